use mountguard_model::{GATE, Name};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::drivers::Injection;
use super::gather::{Listing, Objects, Reach};
use super::marks::{NodeMark, PodMark};
use super::report::{Report, version};

fn one_of<T: DeserializeOwned>(name: &str, mut object: Value) -> T {
    json_patch::merge(&mut object, &json!({"metadata": {"name": name, "namespace": "guard"}}));
    serde_json::from_value(object).unwrap()
}

fn one<T: DeserializeOwned>(name: &str, object: Value) -> Listing<T> {
    Listing { items: vec![one_of(name, object)], reach: Reach::Everywhere }
}

fn switch(account: &str) -> Value {
    let subject = json!({"kind": "ServiceAccount", "name": account, "namespace": "guard"});
    json!({"roleRef": {"name": "mountguard-off"}, "subjects": [subject]})
}

fn installed() -> Objects {
    let webhook = json!({"name": "webhook", "image": "w:1", "args": ["--rwo", "warn"]});
    let entry = json!({
        "name": "validate.mountguard.io",
        "failurePolicy": "Fail",
        "clientConfig": {"service": {"name": "mountguard", "namespace": "guard"}},
        "namespaceSelector": {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["b"]}]},
    });
    let labels = json!({"mountguard.io/rwo": "Warn", "mountguard.io/rollout": "yes", "rwo": "off", "mountguard.io/failover": "fenced"});
    let pod = json!({
        "metadata": {"labels": {"mountguard.io/sidecar": "node"}},
        "spec": {"initContainers": [{"name": "mountguard-sidecar", "image": "s:2"}]},
    });
    Objects {
        deployments: one(
            "mountguard",
            json!({"spec": {"template": {"spec": {"containers": [webhook]}}}}),
        ),
        validating: one("mountguard", json!({"webhooks": [entry]})),
        mutating: one("other", json!({"webhooks": [{"name": "example.com"}]})),
        namespaces: one("shop", json!({"metadata": {"labels": labels}})),
        bindings: one("stop", switch("mountguard")),
        leases: one("data", json!({})),
        turns: one("turn", json!({})),
        secrets: one("mountguard-tls", json!({})),
        pods: one("csi", pod),
        ..Objects::default()
    }
}

#[test]
fn an_install_shows_its_modes_and_has_no_leftovers() {
    let report = json!(Report::new(&installed()));
    for (field, expected) in [
        ("/installs/0/modes/rwo", json!("warn")),
        ("/installs/0/modes/ownership", json!("on-root-mismatch")),
        ("/installs/0/webhooks/0/namespace_selector", json!("a notin (b)")),
        ("/installs/0/switch", json!("stop")),
        ("/overrides/0/mode", json!("failover")),
        ("/overrides/1/valid", json!(false)),
        (
            "/overrides/2",
            json!({"namespace": "shop", "mode": "rwo", "value": "Warn", "valid": true}),
        ),
        ("/sidecars/0/version", json!("2")),
        ("/leftovers", json!([])),
        ("/controllers", json!([])),
    ] {
        assert_eq!(report.pointer(field), Some(&expected), "{field}");
    }
}

#[test]
fn the_switch_counts_only_for_the_webhooks_account_and_where_it_can_be_seen() {
    for (bindings, expected) in [
        (one("stop", switch("mountguard")), Some(true)),
        (one("stop", switch("default")), Some(false)),
        (Listing { items: Vec::new(), reach: Reach::Only("shop".into()) }, None),
    ] {
        let report = Report::new(&Objects { bindings, ..installed() });
        assert_eq!(report.installs[0].switched_off, expected);
    }
}

#[test]
fn nothing_is_left_over_unless_the_webhook_is_known_to_be_gone() {
    let own = "validatingwebhookconfiguration/mountguard rolebinding/stop secret/mountguard-tls lease/data lease/turn";
    for (reach, is_installed, expected) in [
        (Reach::Everywhere, Some(false), format!("{own} pod/csi")),
        (Reach::Only("guard".into()), None, own.into()),
        (Reach::Only("shop".into()), None, String::new()),
        (Reach::Nowhere, None, String::new()),
    ] {
        let deployments = Listing { items: Vec::new(), reach };
        let report = Report::new(&Objects { deployments, ..installed() });
        let objects: Vec<_> = report.leftovers.iter().map(|it| &*it.object).collect();
        assert_eq!((report.installed, objects.join(" ")), (is_installed, expected));
    }
}

fn with_a_controller(mut seen: Objects) -> Objects {
    let program = json!({"name": "controller", "image": "w:1", "args": ["--sick-node=move", "--failover=proven"]});
    let deployment = json!({
        "metadata": {"labels": {"app.kubernetes.io/name": "mountguard-controller"}},
        "spec": {"template": {"spec": {"containers": [program]}}},
    });
    seen.deployments.items.extend(one("mountguard-controller", deployment).items);
    seen
}

#[test]
#[rustfmt::skip]
fn a_controller_has_a_leader_while_its_lease_is_fresh() {
    let lease = |holder: &str, renewed: &str| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 12, "renewTime": format!("2026-01-01T{renewed}.000000Z")});
        Some(one("any", json!({"spec": spec})).items.pop())
    };
    for (case, read, expected) in [
        ("fresh", lease("pod-a_0f", "11:59:58"), json!([true, "pod-a", 2])),
        ("our clock is behind", lease("pod-a_0f", "12:00:09"), json!([true, "pod-a", 0])),
        ("expired", lease("pod-a_0f", "11:59:00"), json!([false, "pod-a", 60])),
        ("given up", lease("", "11:59:58"), json!([false, null, 2])),
        ("there is none", Some(None), json!([false, null, null])),
        ("it may not be read", None, json!([null, null, null])),
    ] {
        let mut seen = with_a_controller(installed());
        let (name, now) = (Name::new("guard", "mountguard-controller"), "2026-01-01T12:00:00Z".parse().unwrap());
        seen.elections.extend(read.map(|lease| (name, (lease, now))));
        let report = json!(Report::new(&seen));
        let it = &report["controllers"][0];
        assert_eq!(json!([it["has_leader"], it["leader"], it["lease_age_seconds"]]), expected, "{case}");
        assert_eq!((&it["switched_off"], &it["modes"]), (&json!(true), &json!({"failover": "proven", "sick-node": "move"})));
        assert_eq!(report["installs"].as_array().unwrap().len(), 1);
    }
}

#[test]
#[rustfmt::skip]
fn marks_are_leftovers_only_when_no_controller_can_be_anywhere() {
    let marked = |r#type: &str, status: &str, reason: &str| {
        json!({"status": {"conditions": [{"type": r#type, "status": status, "reason": reason, "message": "m"}]}})
    };
    let seen = || {
        let nodes = [
            ("sick", marked("mountguard.io/Sick", "True", "NodeExhausted")),
            ("recovered", marked("mountguard.io/Sick", "False", "Recovered")),
            ("tainted", json!({"spec": {"taints": [{"key": "mountguard.io/sick"}]}})),
            ("well", marked("Ready", "True", "")),
        ];
        let pods = [("a", "True"), ("b", "True"), ("over", "False")];
        let pods = pods.map(|(name, status)| (name, marked("mountguard.io/Stuck", status, "MultiAttach")));
        let mut seen = installed();
        seen.add_node_marks(nodes.into_iter().map(|(name, it)| one_of::<NodeMark>(name, it)));
        seen.add_marks(pods.into_iter().map(|(name, it)| one_of::<PodMark>(name, it)));
        seen
    };
    let mut half_seen = seen();
    half_seen.deployments.reach = Reach::Only("guard".into());
    for seen in [with_a_controller(seen()), half_seen] {
        let report = json!(Report::new(&seen));
        assert_eq!(report["stuck_pods"], json!([{"cause": "multi-attach", "namespace": "guard", "pods": ["a", "b"]}]));
        assert_eq!(report["sick_nodes"], json!([
            {"node": "sick", "cause": "node-exhausted", "tainted": false, "message": "m"},
            {"node": "tainted", "cause": null, "tainted": true, "message": ""},
        ]));
        assert_eq!(report["leftovers"], json!([]));
    }
    let report = Report::new(&seen());
    let left: Vec<_> = report.leftovers.iter().map(|it| &*it.object).collect();
    assert_eq!(left, ["node/sick", "node/recovered", "node/tainted", "pod/a", "pod/b"]);
    assert!(report.sick_nodes.is_empty() && report.stuck_pods.is_empty());
}

#[test]
#[rustfmt::skip]
fn gated_pods_are_a_problem_only_with_no_leader_that_lifts_gates() {
    let waiter = |name, claim: &str, day: u8, gates: &[&str]| one_of::<PodMark>(name, json!({
        "metadata": {"creationTimestamp": format!("2026-01-0{day}T00:00:00Z")},
        "spec": {"schedulingGates": gates.iter().map(|it| json!({"name": it})).collect::<Vec<_>>(), "volumes": [{"persistentVolumeClaim": {"claimName": claim}}]},
        "status": {"conditions": [{"type": "mountguard.io/Stuck", "status": "True", "reason": "Queued"}]},
    }));
    let led = |holder: &str, releaser: &str, renewed: &str| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 12, "renewTime": format!("2026-01-01T{renewed}.000000Z")});
        let lease = one_of("any", json!({"metadata": {"annotations": {"mountguard.io/releases-gates": releaser}}, "spec": spec}));
        let mut seen = with_a_controller(installed());
        seen.elections.insert(Name::new("guard", "mountguard-controller"), (Some(lease), "2026-01-01T12:00:00Z".parse().unwrap()));
        seen
    };
    let (mut half_seen, mut scaled_down) = (installed(), led("", "a", "11:59:58"));
    half_seen.deployments.reach = Reach::Only("guard".into());
    scaled_down.deployments.items[1].status = Some(mountguard_model::WorkloadStatus::default());
    for (mut seen, expected) in [
        (led("a", "a", "11:59:58"), None),
        (led("", "a", "11:59:58"), None),
        (with_a_controller(installed()), None),
        (half_seen, None),
        (led("a", "a", "11:59:00"), Some("has no leader")),
        (led("old", "a", "11:59:58"), Some("an older release, or one that cannot see the off switch")),
        (scaled_down, Some("has no replica that is ready")),
        (installed(), Some("is not installed")),
    ] {
        assert!(Report::new(&seen).gates.is_none());
        seen.has_listed_pods = true;
        assert_eq!(json!(Report::new(&seen).gates), json!({"pods": 0, "stranded": null, "longest_lines": []}));
        let (ours, both) = (&[GATE][..], &[GATE, "example.com/quota"][..]);
        seen.add_marks([waiter("a", "one", 4, ours), waiter("b", "two", 3, ours), waiter("c", "two", 2, ours), waiter("d", "two", 1, both)].into_iter());
        let report = Report::new(&seen);
        let gates = report.gates.unwrap();
        assert_eq!(gates.stranded.is_some(), expected.is_some(), "{expected:?}");
        assert!(gates.stranded.zip(expected).is_none_or(|(it, end)| it.ends_with(end)), "{expected:?}");
        assert_eq!((gates.pods, report.stuck_pods.len()), (4, 0));
        assert_eq!(json!(gates.longest_lines), json!([
            {"namespace": "guard", "claim": "two", "pods": 2, "oldest": "c", "since": "2026-01-02T00:00:00Z"},
            {"namespace": "guard", "claim": "one", "pods": 1, "oldest": "a", "since": "2026-01-04T00:00:00Z"},
        ]));
    }
}

#[test]
fn a_node_that_was_failed_over_is_shown_with_or_without_a_controller() {
    let record = json!({"version": 1, "uid": "u", "bootID": "b", "volumes": ["disk^vol-1"]});
    let node = json!({
        "metadata": {"annotations": {"mountguard.io/failed-over": record.to_string()}},
        "spec": {"taints": [{"key": "mountguard.io/failed-over"}]},
    });
    for mut seen in [installed(), with_a_controller(installed())] {
        seen.add_node_marks([one_of("lost", node.clone()), one_of("well", json!({}))].into_iter());
        let report = json!(Report::new(&seen));
        let lost = json!([{"node": "lost", "ready": false, "volumes": ["disk^vol-1"]}]);
        assert_eq!((&report["failed_over_nodes"], &report["leftovers"]), (&lost, &json!([])));
    }
}

#[test]
fn replicas_that_share_their_node_are_pointed_out() {
    let replica = |owner: &str, node: &str| {
        let owner =
            json!({"kind": "ReplicaSet", "name": format!("{owner}-5f"), "controller": true});
        let metadata = json!({"labels": {"pod-template-hash": "5f"}, "ownerReferences": [owner]});
        one("a", json!({"metadata": metadata, "spec": {"nodeName": node}})).items.remove(0)
    };
    for (second, expected) in [
        (replica("mountguard", "a"), Some("a")),
        (replica("mountguard", "b"), None),
        (replica("mountguard", ""), None),
        (replica("other", "a"), None),
    ] {
        let replicas = vec![replica("mountguard", "a"), second];
        let report = Report::new(&Objects { replicas, ..installed() });
        assert_eq!(report.installs[0].only_node.as_deref(), expected);
    }
}

#[test]
#[rustfmt::skip]
fn a_driver_pod_lacks_the_sidecar_only_where_the_webhook_would_add_it() {
    let target = json!({"namespace": "guard", "serviceAccounts": ["csi"], "driver": {"profile": "ebs"}});
    let injection: Injection = serde_json::from_value(json!({"nodeLabels": {"pool": "a"}, "targets": [target]})).unwrap();
    let plugin = json!({"name": "ebs-plugin", "args": ["--endpoint=/csi/s"], "volumeMounts": [{"name": "s", "mountPath": "/csi"}]});
    let pinned = |node: &str| {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        json!({"nodeSelector": null, "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}})
    };
    for (case, change, expected) in [
        ("it selects the pool", json!({}), Some("it was created while")),
        ("a daemon in the pool", pinned("in-pool"), Some("it was created while")),
        ("it cannot take one", json!({"containers": []}), Some("it has no container")),
        ("a daemon elsewhere", pinned("other"), None),
        ("in the pool by chance", json!({"nodeSelector": null, "nodeName": "in-pool"}), None),
        ("another account", json!({"serviceAccountName": "web"}), None),
        ("Windows", json!({"os": {"name": "windows"}}), None),
        ("it has one", json!({"initContainers": [{"name": "mountguard-sidecar"}]}), None),
    ] {
        let mut spec = json!({"serviceAccountName": "csi", "nodeSelector": {"pool": "a"}, "containers": [plugin]});
        json_patch::merge(&mut spec, &change);
        let missed = injection.missed(&one("a", json!({"spec": spec})).items[0], &one("in-pool", json!({})).items);
        assert_eq!(missed.is_some(), expected.is_some(), "{case}");
        assert!(missed.zip(expected).is_none_or(|(it, start)| it.reason.starts_with(start)), "{case}");
    }
}

#[test]
fn a_version_is_the_tag_or_the_digest() {
    for (image, expected) in [
        ("host:5000/sidecar:1.2", "1.2"),
        ("host:5000/sidecar", "latest"),
        ("sidecar:1.2@sha256:ab", "1.2"),
        ("sidecar@sha256:ab", "sha256:ab"),
    ] {
        assert_eq!(version(image), expected);
    }
}
