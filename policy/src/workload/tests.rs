use serde_json::{Value, json};

use super::*;
use crate::testing::{cluster, csi_driver};
use mountguard_fixtures::objects::*;

const ROLLOUT: &str = "mountguard.io/rollout";

fn making(kind: &str, template: &Json, spec: Value) -> Json {
    let template = json!({"template": template.0});
    let template =
        if kind == "CronJob" { json!({"jobTemplate": {"spec": template}}) } else { template };
    Json::new(kind, "shop", "web").spec(template).spec(spec)
}

fn workload(kind: &str, spec: Value) -> Json {
    making(kind, &pod("web"), spec)
}

fn parsed(workload: &Json) -> Workload {
    Workload { kind: workload.kind(), ..workload.parse() }
}

fn running() -> Json {
    pod("old").of_deployment("web", "1").running_on("n1")
}

fn pinned_to(host: &str) -> Json {
    making("Deployment", &pod("web").selecting(HOST, host), json!({"strategy": {}}))
}

fn volume_at(key: &str, value: &str) -> Json {
    let required = json!({"nodeSelectorTerms": [term(key, "In", &[value])]});
    volume("data").spec(json!({"nodeAffinity": {"required": required}}))
}

#[test]
fn a_lone_node_is_a_pin_unless_a_cloud_could_add_another() {
    let collides_on = |node: Json| {
        let mut cluster = ClusterView::default();
        for object in [node, claim("data"), volume("data")] {
            cluster.apply(object.object());
        }
        let web = parsed(&workload("Deployment", json!({})));
        check(&web, &cluster, &Settings::default()).0.is_some()
    };
    assert!(!collides_on(Json::new("Node", "", "laptop")));
    assert!(collides_on(node(1, "a")));
}

fn rolling(amounts: impl Into<Value>) -> Json {
    workload(
        "Deployment",
        json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": amounts.into()}}),
    )
}

#[test]
#[rustfmt::skip]
fn warnings() {
    let none = || json!({});
    let by_helm = |workload: Json| workload.annotation("meta.helm.sh/release-name", "web");
    let two = || json!({"replicas": 2});
    let mode = |mode: &str| vec![claim("data").annotation("mountguard.io/rwo", mode)];
    for (row, objects, workload) in [
        ("one replica, rolling -> Recreate", vec![], workload("Deployment", none())),
        ("one replica, 99% unavailable -> Recreate", vec![], rolling(json!({"maxUnavailable": "99%"}))),
        ("one replica, one unavailable -> nothing", vec![], rolling(json!({"maxUnavailable": 1}))),
        ("one replica, no surge -> nothing", vec![], rolling(json!({"maxSurge": 0}))),
        ("one replica, Recreate -> nothing", vec![], workload("Deployment", json!({"strategy": {"type": "Recreate"}}))),
        ("one replica, pinned where it runs -> nothing", vec![running()], pinned_to("host-1")),
        ("one replica, pinned to another node now -> Recreate", vec![running()], pinned_to("host-2")),
        ("no replica -> nothing", vec![], workload("Deployment", json!({"replicas": 0}))),
        ("two replicas -> use a StatefulSet", vec![], workload("Deployment", two())),
        ("two replicas, pinned -> nothing", vec![], making("Deployment", &pod("web").selecting(HOST, "host-1"), two())),
        ("two replicas, pinned, exclusive -> use a StatefulSet", mode("exclusive"), making("Deployment", &pod("web").on("n1"), two())),
        ("two replicas with affinity -> nothing", vec![], making("Deployment", &pod("web").beside("web"), two())),
        ("two replicas with ephemeral claims -> nothing", vec![], making("Deployment", &pod("web").volumes(json!([{"ephemeral": {}}])), two())),
        ("two replicas on a missing claim -> nothing", vec![], making("Deployment", &pod("web").claiming("later"), two())),
        ("two replicas, off -> nothing", mode("off"), workload("Deployment", two())),
        ("two replicas, warn -> can hang on Multi-Attach", mode("warn"), workload("Deployment", two())),
        ("a StatefulSet of one -> nothing", vec![], workload("StatefulSet", none())),
        ("a StatefulSet of two -> from volumes to volumeClaimTemplates", vec![], workload("StatefulSet", two())),
        ("a StatefulSet with a claim template -> nothing", vec![], workload("StatefulSet", json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}))),
        ("a DaemonSet -> ephemeral", vec![], workload("DaemonSet", none())),
        ("a DaemonSet on one node -> nothing", mode("exclusive"), making("DaemonSet", &pod("web").selecting(HOST, "host-3"), none())),
        ("a DaemonSet in a zone of one node -> ephemeral", vec![], making("DaemonSet", &pod("web").selecting(ZONE, "b"), none())),
        ("its volume's zone has one node -> Recreate", vec![volume_at(ZONE, "b")], workload("Deployment", none())),
        ("its pool has one node -> Recreate", vec![node(1, "a").label("nodepool", "db")], making("Deployment", &pod("web").selecting("nodepool", "db"), none())),
        ("it avoids all nodes but one -> Recreate", vec![], making("Deployment", &pod("web").node_terms([term(HOST, "NotIn", &["host-1", "host-2"])]), none())),
        ("a local volume -> nothing", vec![volume_at(HOST, "host-1")], workload("Deployment", two())),
        ("a local volume, under its driver's key -> nothing", vec![volume_at("topology.topolvm.io/node", "x")], workload("Deployment", two())),
        ("a label whose value is its node's name -> nothing", vec![node(1, "a").label("box", "n1"), volume_at("box", "n1")], workload("Deployment", two())),
        ("either of two hosts -> use a StatefulSet", vec![], making("Deployment", &pod("web").node_terms([term(HOST, "In", &["host-1"]), term(HOST, "In", &["host-2"])]), two())),
        ("two replicas, pinned to another node now -> Recreate", vec![running()], pinned_to("host-2").spec(two())),
        ("a ReplicaSet of two -> use a StatefulSet", vec![], workload("ReplicaSet", two())),
        ("by hand -> patch deployment web", vec![], workload("Deployment", none())),
        ("by Helm -> annotate deployment web mountguard.io/rollout=recreate", vec![], by_helm(workload("Deployment", none()))),
        ("a CronJob by Helm -> Forbid in the source that Helm applies", vec![], by_helm(workload("CronJob", none()))),
        ("an unlisted driver with no attach step -> networkDrivers", vec![csi_driver("ebs.csi.aws.com", false)], workload("Deployment", two())),
        ("a Job -> nothing", vec![], workload("Job", none())),
        ("a parallel Job -> \"parallelism\":1", vec![], workload("Job", json!({"parallelism": 3}))),
        ("a parallel Job with one completion -> nothing", vec![], workload("Job", json!({"parallelism": 3, "completions": 1}))),
        ("a CronJob -> Forbid", vec![], workload("CronJob", none())),
        ("a CronJob that replaces -> nothing", vec![], workload("CronJob", json!({"concurrencyPolicy": "Replace"}))),
        ("a parallel CronJob -> {\"jobTemplate\":{\"spec\":{\"parallelism\":1}}}", vec![], workload("CronJob", json!({"jobTemplate": {"spec": {"parallelism": 2}}}))),
    ] {
        let (collision, warnings) = check(&parsed(&workload), &cluster(&objects), &Settings::default());
        let words = collision.map(|it| format!("{it} {}", it.fix));
        assert_eq!(warnings, [], "{row}");
        match row.rsplit(" -> ").next().unwrap() {
            "nothing" => assert_eq!(words, None, "{row}"),
            fix => assert!(words.as_ref().is_some_and(|it| it.contains(fix)), "{row}: {words:?}"),
        }
    }
}

#[test]
#[rustfmt::skip]
fn rollout_recreate() {
    let asking = |workload: Json| workload.annotation(ROLLOUT, "Recreate");
    let surging = || rolling(json!({"maxSurge": "25%"}));
    for (row, objects, workload) in [
        ("not asked for -> kept", vec![], surging()),
        ("asked for on the workload -> switched", vec![], asking(surging())),
        ("asked for on the namespace -> switched", vec![namespace().label(ROLLOUT, "recreate")], surging()),
        ("the workload opts out -> kept", vec![namespace().label(ROLLOUT, "recreate")], surging().annotation(ROLLOUT, "off")),
        ("pinned where it runs -> kept", vec![running()], asking(pinned_to("host-1"))),
        ("pinned to another node now -> switched", vec![running()], asking(pinned_to("host-2"))),
        ("applied again over a stored Recreate -> switched", vec![], asking(surging().spec(json!({"strategy": {"type": "Recreate"}})))),
        ("its volume's zone has one node -> switched", vec![volume_at(ZONE, "b")], asking(surging())),
        ("two replicas -> kept", vec![], asking(surging().spec(json!({"replicas": 2})))),
        ("a shareable volume -> kept", vec![volume("data").spec(json!({"accessModes": ["ReadWriteMany"]}))], asking(surging())),
    ] {
        let (cluster, mut patched) = (cluster(&objects), workload.clone());
        json_patch::patch(&mut patched.0, &mutate(&parsed(&workload), &cluster, &Settings::default()).patch).unwrap();
        let switched = workload.clone().spec(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}));
        assert_eq!(patched.0, if row.ends_with("switched") { switched.0 } else { workload.0 }, "{row}");
        assert!(mutate(&parsed(&patched), &cluster, &Settings::default()).patch.is_empty(), "{row}");
    }
}
