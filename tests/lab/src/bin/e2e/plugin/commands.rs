//! Every command but `why`.

use mountguard_lab::install::{self, DRIVER};
use mountguard_lab::objects::{Object, claim, disk, parse_all, pod, unplaced, workload};
use mountguard_lab::process::{Process, sh, try_sh, try_sh_with};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use mountguard_lab::{api, lab, paper};
use mountguard_model::GATE;
use serde_json::{Value, json};

use super::ask::{as_tenant, ask};
use crate::shared::{SIDECAR_IMAGE, installed};

crate::harness::tests! {
    Kubelets: status_shows_the_install_and_what_it_cannot_read,
    Kubelets: inject_gives_the_pod_that_the_webhook_gives,
    Kubelets: calls_and_devices_list_and_watch,
    Lab: audit_finds_the_rollout_that_will_hang,
    Lab: release_lifts_our_gate_alone_with_the_callers_rights,
    Lab: status_finds_what_an_uninstall_left,
}

fn having<'a>(list: &'a Value, field: &str, value: &str) -> Vec<&'a Value> {
    api::items(list).iter().filter(|item| item[field] == value).collect()
}

fn status_shows_the_install_and_what_it_cannot_read() {
    let space = installed();
    space.label("mountguard.io/rwo", "warn");
    let status = ask("status");
    let install = having(&status["installs"], "namespace", "mountguard")[0];
    assert_eq!(
        (&install["modes"]["rwo"], &install["switched_off"]),
        (&json!("deny"), &json!(false))
    );
    let validate = having(&install["webhooks"], "name", "validate.mountguard.io")[0];
    assert_eq!(validate["failure_policy"], "Fail");
    assert_eq!(having(&status["overrides"], "namespace", &space.name)[0]["value"], "warn");
    assert!(having(&status["leftovers"], "namespace", "mountguard").is_empty());
    for node in [Some("node-1"), Some("node-2"), None] {
        let pod = install::driver_pod(node);
        let sidecar = having(&status["sidecars"], "pod", api::name_of(&pod))[0];
        assert_eq!((&sidecar["version"], &sidecar["ready"]), (&json!("lab"), &json!(true)));
    }
    assert!(sh("kubectl mountguard status").contains("mountguard lab in mountguard: in force"));

    let limited = ask(&format!("status {}", as_tenant(&space)));
    assert_eq!((&limited["installed"], &limited["leftovers"]), (&Value::Null, &json!([])));
    assert!(limited["unread"].to_string().contains("could not list deployments outside"));
}

fn status_finds_what_an_uninstall_left() {
    let space = Space::unguarded();
    let secret = Object::new("Secret", "mountguard-tls").with(json!({"stringData": {"k": "v"}}));
    space.create(&secret.label("app.kubernetes.io/managed-by", "mountguard"));
    space.create(&Object::new("Lease", "data").label("mountguard.io/reservation", "true"));
    space.kubectl(&format!(
        "create rolebinding off --role mountguard-off --serviceaccount {}:mountguard",
        space.name
    ));
    let status = ask("status");
    let left = having(&status["leftovers"], "namespace", &space.name);
    let objects: Vec<_> = left.iter().map(|it| &it["object"]).collect();
    assert_eq!(objects, ["rolebinding/off", "secret/mountguard-tls", "lease/data"]);
}

fn release_lifts_our_gate_alone_with_the_callers_rights() {
    let space = Space::unguarded();
    // With no claim to be had, a controller that another test has started leaves them gated.
    let (ours, theirs) = (json!({"name": GATE}), json!({"name": "example.com/quota"}));
    for (name, gates) in [("a", json!([ours])), ("b", json!([ours])), ("c", json!([theirs, ours]))]
    {
        space.create(&unplaced(name, "data").spec(json!({"schedulingGates": gates})));
    }
    let gates = || ["a", "b", "c"].map(|it| space.get("Pod", it)["spec"]["schedulingGates"].take());
    let before = gates();
    let refused = try_sh(&format!("kubectl mountguard release {}", as_tenant(&space)));
    assert!(!refused.is_ok && refused.stdout.contains("cannot patch"), "{}", refused.stdout);
    let dry = ask(&format!("release -n {} --dry-run", space.name));
    assert_eq!(dry["shared_claims"][0]["released"], json!(["a", "b", "c"]));
    assert_eq!(gates(), before);

    ask(&format!("release -n {} pod/b", space.name));
    assert_eq!(gates(), [json!([ours]), Value::Null, json!([theirs, ours])]);
    let rest = ask(&format!("release -n {}", space.name));
    assert_eq!(rest["released"][1]["other_gates"], json!(["example.com/quota"]));
    assert_eq!(gates(), [Value::Null, Value::Null, json!([theirs])]);
}

fn inject_gives_the_pod_that_the_webhook_gives() {
    drop(installed());
    let file = lab::source("tests/lab/manifests/driver.yaml");
    let args = &install::driver_pod(None)["spec"]["initContainers"][0]["args"];
    let extra = api::items(args).iter().skip(5).map(|arg| format!("--extra-arg {arg}"));
    let injected = sh(&format!(
        "kubectl mountguard inject -f '{file}' --image {SIDECAR_IMAGE} --image-pull-policy Never {}",
        extra.collect::<Vec<_>>().join(" ")
    ));

    let templates = |yaml: &str| {
        let workloads = parse_all(yaml).into_iter().map(|it| it.0["spec"]["template"].clone());
        workloads.filter(Value::is_object).collect::<Vec<_>>()
    };
    let stored = |template: Value| {
        let pod = Object::new("Pod", "probe").with(template);
        let mut pod =
            api::dry_run(DRIVER, &pod.spec(json!({"automountServiceAccountToken": false})));
        assert!(pod.is_ok(), "{pod:?}");
        (pod.body["metadata"]["annotations"].take(), pod.body["spec"].take())
    };
    let original = std::fs::read_to_string(&file).unwrap();
    let (plain, by_plugin) = (templates(&original), templates(&injected));
    assert_eq!(by_plugin.len(), 2);
    for (plain, by_plugin) in plain.into_iter().zip(by_plugin) {
        assert_eq!(by_plugin["spec"]["initContainers"][0]["image"], SIDECAR_IMAGE);
        assert_eq!(stored(by_plugin), stored(plain));
    }
    assert_eq!(try_sh_with("kubectl mountguard inject --remove -f -", &injected).stdout, original);
}

fn calls_and_devices_list_and_watch() {
    let space = installed();
    space.create(&disk("data"));
    let (volume, id) = (space.volume("data"), space.volume_id("data"));
    let filter = format!("--volume {}", api::name_of(&volume));
    let [calls, devices] = ["calls", "devices"].map(|command| {
        Process::start("kubectl", format!("mountguard {command} --watch {filter}").split(' '))
    });
    // So that all that follows comes from the watch.
    until("the lists", || calls.log().contains("CreateVolume") && devices.log().contains("NODE"));

    space.start(&pod("db").claiming("data").pinned("node-2"));
    until("the watches", || calls.log().contains("NodePublish") && devices.log().contains(&id));
    let listed = ask(&format!("calls {filter} --node node-2"));
    let mut methods: Vec<_> = api::items(&listed["calls"]).iter().map(|it| &it["method"]).collect();
    // Kubernetes may repeat a call.
    methods.dedup();
    assert_eq!(methods, ["ControllerPublishVolume", "NodeStageVolume", "NodePublishVolume"]);
    eventually("the disk to be verified", || {
        let listed = ask(&format!("devices {filter}"));
        let device = having(&listed["devices"], "side", "node").pop()?;
        (device["holder"]["verification"] == "verified")
            .then(|| assert_eq!(device["node"], "node-2"))
    });

    space.stop("db");
    until("the name to be free", || devices.log().contains("free"));
    let limited = ask(&format!("calls {}", as_tenant(&space)));
    assert_eq!(limited["calls"], json!([]));
}

fn audit_finds_the_rollout_that_will_hang() {
    paper::add_shared_nodes();
    let space = Space::unguarded();
    space.create(&claim("data"));
    space.create(&workload("Deployment", "db", unplaced("db", "data")));
    let tenant = as_tenant(&space);
    for flags in [format!("-n {}", space.name), tenant.clone()] {
        let audit = ask(&format!("audit {flags} --fail-on never"));
        assert_eq!(having(&audit["findings"], "kind", "will-hang")[0]["object"], "deployment/db");
        assert!(!try_sh(&format!("kubectl mountguard audit {flags}")).is_ok);
    }
    let audit = ask(&format!("audit {tenant} --fail-on never"));
    let fix = having(&audit["findings"], "kind", "will-hang")[0]["fix"].as_str().unwrap();
    sh(&fix[fix.find("kubectl -n").unwrap()..]);
    assert_eq!(ask(&format!("audit {tenant}"))["findings"], json!([]));
}
