use proptest::prelude::*;

use super::*;
use mountguard_fixtures::objects::Json;
use mountguard_fixtures::seeded;

/// A node pod whose driver container has these fields.
fn pod(driver: Value) -> Json {
    let plugin = Json(json!({"name": "plugin", "securityContext": {"privileged": true},
        "volumeMounts": [{"name": "socket", "mountPath": "/csi"}]}));
    let registrar = json!({"name": "registrar", "env": [{"name": "CSI_ENDPOINT", "value": "/csi/csi.sock"}],
        "args": ["--csi-address=$(CSI_ENDPOINT)", "--kubelet-registration-path=/var/lib/kubelet/plugins/x/csi.sock"]});
    Json(json!({"metadata": {"name": "node"},
        "spec": {"containers": [registrar, plugin.with(driver).0], "volumes": [{"name": "socket"}]}}))
}

fn usual() -> Json {
    pod(json!({"args": ["--endpoint=unix:///csi/csi.sock"]}))
}

fn patched(pod: &Json, patch: &Patch) -> Json {
    let mut pod = pod.clone();
    json_patch::patch(&mut pod.0, patch).unwrap();
    pod
}

fn injected(pod: &Json, driver: &Driver) -> Result<Json, Obstacle> {
    let sidecar =
        Sidecar { image_pull_secrets: vec!["registry".into()], ..Sidecar::new("sidecar:1".into()) };
    Ok(patched(pod, &add(&pod.parse(), driver, &sidecar)?))
}

fn sidecar_of(pod: &Json) -> Value {
    injected(pod, &Driver::default()).unwrap().0["spec"]["initContainers"][0].clone()
}

#[test]
#[rustfmt::skip]
fn the_driver_moves_and_the_sidecar_takes_its_place() {
    let env = |value: &str| json!([{"name": "CSI_ENDPOINT", "value": value}]);
    let private = "unix:///mountguard/csi.sock";
    for (case, before, after) in [
        ("a literal flag -> the flag", json!({"args": ["--endpoint=unix:/csi/csi.sock"]}), json!({"args": [format!("--endpoint={private}")]})),
        ("a flag in two words -> the second", json!({"command": ["x", "-endpoint", "unix://csi/csi.sock", "-v"]}), json!({"command": ["x", "-endpoint", private, "-v"]})),
        ("a repeated flag -> the last", json!({"args": ["--endpoint=/a", "--endpoint=/csi/csi.sock"]}), json!({"args": ["--endpoint=/a", "--endpoint=/mountguard/csi.sock"]})),
        ("a flag from a variable -> the variable", json!({"args": ["--endpoint=$(CSI_ENDPOINT)"], "env": env("unix:/csi/csi.sock")}), json!({"args": ["--endpoint=$(CSI_ENDPOINT)"], "env": env(private)})),
        ("a variable alone -> the variable", json!({"args": ["--http-endpoint=:80"], "env": env("unix:///csi/csi.sock")}), json!({"args": ["--http-endpoint=:80"], "env": env(private)})),
    ] {
        let (original, result) = (pod(before.clone()), injected(&pod(before), &Driver::default()).unwrap());
        let spec = &result.0["spec"];
        for (field, expected) in after.as_object().unwrap() {
            assert_eq!(&spec["containers"][1][field], expected, "{case}");
        }
        assert_eq!(spec["containers"][0], original.0["spec"]["containers"][0], "{case}");
        assert_eq!(spec["initContainers"][0]["args"][0], "--listen=unix:///csi/csi.sock", "{case}");
    }
}

#[test]
#[rustfmt::skip]
fn a_pod_that_is_not_understood_is_left_alone() {
    let at = |endpoint: &str| pod(json!({"args": [format!("--endpoint={endpoint}")]}));
    let mounting = |mounts: Value| pod(json!({"args": ["--endpoint=/csi/csi.sock"], "volumeMounts": mounts}));
    let twin = json!({"name": "twin", "args": ["--endpoint=/csi/csi.sock"]});
    for (case, pod, reason) in [
        ("no endpoint", pod(json!({})), "none of its containers"),
        ("a shell script", pod(json!({"command": ["sh", "-c", "x --endpoint=/csi/csi.sock"]})), "none of its containers"),
        ("two candidates", usual().spec(json!({"containers": [twin, twin]})), "could be the driver"),
        ("TCP", at("tcp://127.0.0.1:1"), "not written out"),
        ("a variable from a ConfigMap", at("$(FROM_ELSEWHERE)"), "not written out"),
        ("a path built from a variable", at("unix:///$(FOLDER)/csi.sock"), "not written out"),
        ("a path that climbs", at("/csi/../csi.sock"), "not written out"),
        ("a socket on no volume", at("/tmp/csi.sock"), "not on a volume"),
        ("a socket among mounts", mounting(json!([{"name": "socket", "mountPath": "/csi", "mountPropagation": "Bidirectional"}])), "not on a volume"),
        ("our folder in use", mounting(json!([{"name": "socket", "mountPath": "/mountguard/"}])), "already uses \"/mountguard\""),
        ("our volume's name in use", usual().volumes(json!([{"name": "mountguard-state"}])), "already uses"),
        ("a user from the image", pod(json!({"args": ["--endpoint=/csi/csi.sock"], "securityContext": null})), "is unknown"),
        ("non-root, with no user", usual().spec(json!({"securityContext": {"runAsNonRoot": true}})), "is unknown"),
        ("Windows", usual().spec(json!({"nodeSelector": {"kubernetes.io/os": "windows"}})), "Windows"),
        ("resources for the pod", usual().spec(json!({"resources": {"requests": {"cpu": "1"}}})), "whole pod"),
    ] {
        let said = injected(&pod, &Driver::default()).unwrap_err().to_string();
        assert!(said.contains(reason), "{case}: {said}");
    }
}

#[test]
fn the_sidecar_runs_as_the_driver_does_with_nothing_added() {
    let as_1000 = usual().spec(json!({"securityContext": {"runAsUser": 1000, "runAsGroup": 1000}}));
    for (pod, user) in [(usual(), 0), (as_1000, 1000)] {
        let sidecar = sidecar_of(&pod);
        let context = &sidecar["securityContext"];
        assert_eq!((&context["runAsUser"], &context["runAsGroup"]), (&json!(user), &json!(user)));
        assert_eq!(context["capabilities"], json!({"drop": ["ALL"]}));
        for absent in [&context["privileged"], &sidecar["livenessProbe"], &sidecar["ports"]] {
            assert!(absent.is_null());
        }
    }
}

#[test]
fn under_an_scc_the_sidecar_names_no_seccomp_profile() {
    let profile = |pod: Json| sidecar_of(&pod)["securityContext"]["seccompProfile"].clone();
    assert_eq!(profile(usual()), json!({"type": "RuntimeDefault"}));
    assert_eq!(profile(usual().annotation("openshift.io/scc", "rook-ceph-csi")), Value::Null);
}

const EKS: &str = "eks.amazonaws.com/skip-containers";
const AZURE: &str = "azure.workload.identity/skip-containers";

#[test]
fn the_sidecar_is_kept_from_the_drivers_cloud_identity() {
    for (key, before, after) in [
        (EKS, None, "mountguard-sidecar"),
        (EKS, Some("a,b"), "a,b,mountguard-sidecar"),
        (EKS, Some("a\n"), "a,mountguard-sidecar\n"),
        (EKS, Some("a, mountguard-sidecar"), "a, mountguard-sidecar,mountguard-sidecar"),
        (EKS, Some("mountguard-sidecar,a"), "mountguard-sidecar,a"),
        (AZURE, None, "mountguard-sidecar"),
        (AZURE, Some("a; b"), "a; b;mountguard-sidecar"),
    ] {
        let original = before.into_iter().fold(usual(), |pod, names| pod.annotation(key, names));
        let result = injected(&original, &Driver::default()).unwrap();
        assert_eq!(result.0["metadata"]["annotations"][key], after);
        assert_eq!(patched(&result, &remove(&result.parse()).unwrap()).0, original.0, "{after}");
    }
}

#[test]
fn of_the_kubelets_folder_only_the_sockets_part_is_mounted() {
    let mounts =
        json!([{"name": "kubelet", "mountPath": "/k/", "mountPropagation": "Bidirectional"}]);
    let pod = pod(json!({"args": ["--endpoint=/k/plugins/x/csi.sock"], "volumeMounts": mounts}));
    let expected = json!({"name": "kubelet", "mountPath": "/k/plugins/x", "subPath": "plugins/x"});
    assert_eq!(sidecar_of(&pod)["volumeMounts"][0], expected);
}

#[test]
fn only_a_node_pod_that_has_not_chosen_shares_its_processes() {
    for (case, spec, role, expected) in [
        ("a node pod -> shared", json!({}), Role::Node, json!(true)),
        ("hostPID -> unset", json!({"hostPID": true}), Role::Node, Value::Null),
        ("refused -> kept", json!({"shareProcessNamespace": false}), Role::Node, json!(false)),
        ("a controller -> unset", json!({}), Role::Controller, Value::Null),
    ] {
        let result = injected(&usual().spec(spec), &Driver { role, ..Driver::default() }).unwrap();
        assert_eq!(result.0["spec"]["shareProcessNamespace"], expected, "{case}");
    }
}

#[test]
fn each_profile_is_recognised_and_has_ports_of_its_own() {
    let mut ports = std::collections::BTreeSet::new();
    for (container, account, profile) in [
        ("ebs-plugin", "ebs-csi-node-sa", Profile::Ebs),
        ("gce-pd-driver", "csi-gce-pd-node-sa", Profile::GcePd),
        ("azuredisk", "csi-azuredisk-node-sa", Profile::AzureDisk),
        ("csi-rbdplugin", "rbd-csi-nodeplugin", Profile::CephRbd),
        ("csi-rbdplugin", "rook-csi-rbd-plugin-sa", Profile::RookRbd),
        ("plugin", "default", Profile::Generic),
    ] {
        let pod = pod(json!({"name": container, "args": ["--endpoint=/csi/csi.sock"]}));
        let pod = pod.spec(json!({"serviceAccountName": account}));
        assert_eq!((Profile::of(&pod.parse()), Role::of(&pod.parse())), (profile, Role::Node));
        for role in [Role::Node, Role::Controller] {
            let driver = Driver { profile, role, ..Driver::default() };
            assert!(injected(&pod, &driver).is_ok());
            assert!(ports.insert(driver.api_port()) && ports.insert(driver.admin_port()));
        }
    }
}

#[test]
fn removal_keeps_what_was_edited_meanwhile() {
    let edit = |mut pod: Json| {
        pod.0["spec"]["volumes"].as_array_mut().unwrap().push(json!({"name": "later"}));
        pod.0["spec"]["containers"].as_array_mut().unwrap().insert(0, json!({"name": "first"}));
        pod.label("team", "storage")
    };
    let edited = edit(injected(&usual(), &Driver::default()).unwrap());
    assert_eq!(patched(&edited, &remove(&edited.parse()).unwrap()).0, edit(usual()).0);

    let without_record = edited.annotation(UNDO, "");
    assert_eq!(remove(&without_record.parse()), Err(Obstacle::NoUndo));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn adding_twice_changes_nothing_and_removing_restores(extras in prop::sample::subsequence(vec![
        json!({"metadata": {"labels": {"app": "csi"}}}),
        json!({"metadata": {"annotations": {"a/b": "~"}}}),
        json!({"spec": {"initContainers": [{"name": "setup", "fromTheFuture": 1}]}}),
        json!({"spec": {"imagePullSecrets": [{"name": "registry"}]}}),
        json!({"spec": {"imagePullSecrets": [{"name": "theirs"}]}}),
        json!({"spec": {"hostPID": true}}),
        json!({"spec": {"shareProcessNamespace": true}}),
        json!({"spec": {"fromTheFuture": {"a": [1]}}}),
    ], 0..=8)) {
        let original = extras.into_iter().fold(usual(), Json::with);
        let once = injected(&original, &Driver::default()).unwrap();
        prop_assert!(has_sidecar(&once.parse()));
        prop_assert_eq!(&injected(&once, &Driver::default()).unwrap().0, &once.0);
        prop_assert_eq!(&patched(&once, &remove(&once.parse()).unwrap()).0, &original.0);
        prop_assert!(remove(&original.parse()).unwrap().is_empty());
    }
}
