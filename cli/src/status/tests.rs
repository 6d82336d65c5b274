use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::drivers::Injection;
use super::gather::{Listing, Objects, Reach};
use super::report::{Report, version};

fn one<T: DeserializeOwned>(name: &str, mut object: Value) -> Listing<T> {
    json_patch::merge(&mut object, &json!({"metadata": {"name": name, "namespace": "guard"}}));
    Listing { items: vec![serde_json::from_value(object).unwrap()], reach: Reach::Everywhere }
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
    let labels = json!({"mountguard.io/rwo": "Warn", "mountguard.io/rollout": "yes", "rwo": "off"});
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
        ("/overrides/0/valid", json!(false)),
        (
            "/overrides/1",
            json!({"namespace": "shop", "mode": "rwo", "value": "Warn", "valid": true}),
        ),
        ("/sidecars/0/version", json!("2")),
        ("/leftovers", json!([])),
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
    let own = "validatingwebhookconfiguration/mountguard rolebinding/stop secret/mountguard-tls lease/data";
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
