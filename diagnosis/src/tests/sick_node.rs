//! When several pods' trouble is their node's.

use mountguard_model::Harm;
use serde_json::{Value, json};

use super::objects::{answers, no_volumes};
use super::remedies::harms;
use super::world::{World, at};
use crate::Confidence;

/// Forty pods are pending on node `b`, and each has a sibling in this phase on node `a`.
fn forty_pairs(phase: &str) -> World {
    (0..40).fold(World::new().running("new", "web-2", "b"), |world, app| {
        let (stuck, sibling) = (format!("stuck-{app}"), format!("sibling-{app}"));
        let owner = format!("app{app}-1");
        world
            .pod(&stuck, &owner, "b")
            .with("Pod", &stuck, no_volumes())
            .pod(&sibling, &owner, "a")
            .with("Pod", &sibling, no_volumes())
            .with("Pod", &sibling, json!({"status": {"phase": phase}}))
    })
}

#[test]
fn forty_pods_on_one_node_are_one_answer_if_their_siblings_run() {
    let report = forty_pairs("Running").ask(None);
    assert_eq!(
        (answers(&report), report.stuck[0].1.affected.len()),
        ("node/b sick-node".into(), 40)
    );
    assert!(!answers(&forty_pairs("Pending").ask(None)).contains("sick-node"));
}

#[test]
fn a_dump_must_show_that_pods_have_waited_before_their_node_is_surely_sick() {
    for (latest, confidence) in [(5, Confidence::Low), (300, Confidence::High)] {
        let created = json!({"metadata": {"creationTimestamp": at(latest)}});
        let report = forty_pairs("Running").with("Pod", "new", created).ask_dump();
        assert_eq!(answers(&report), "node/b sick-node");
        assert_eq!(report.stuck[0].1.causes[0].confidence(), confidence);
    }
}

#[test]
fn a_sick_node_hides_no_known_cause() {
    let error = "driver name disk not found in the list of registered CSI drivers";
    let world = || forty_pairs("Running").event("Pod/stuck-7", "FailedMount", error);
    assert_eq!(answers(&world().ask(None)), "node/b sick-node, node/b csi-driver-not-registered");
    assert_eq!(
        answers(&world().ask_dump()),
        "pod/stuck-7 csi-driver-not-registered, node/b sick-node"
    );
}

/// Three pods on node `b` have this status and this event, and a sibling of theirs runs on `a`.
fn three(status: &Value, event: &str) -> World {
    let world = World::new().running("new", "web-2", "a").with("Pod", "new", no_volumes());
    ["x", "y", "z"].into_iter().fold(world, |world, name| {
        let about = json!({"kind": "Pod", "name": name});
        world
            .pod(name, "web-2", "b")
            .with("Pod", name, no_volumes())
            .with("Pod", name, json!({"status": status}))
            .with(
                "Event",
                name,
                json!({"involvedObject": about, "message": event, "lastTimestamp": at(590)}),
            )
    })
}

fn waiting(reason: &str) -> Value {
    json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]})
}

#[test]
fn only_pods_that_fail_there_now_count_against_a_node() {
    let evicted = |why: &str, seconds| {
        let ended = json!({"type": "Ready", "status": "False", "lastTransitionTime": at(seconds)});
        json!({"phase": "Failed", "message": why, "conditions": [ended]})
    };
    let mut sandboxed = waiting("ContainerCreating");
    sandboxed["conditions"] = json!([{"type": "PodReadyToStartContainers", "status": "True"}]);
    for (status, event, is_sick) in [
        (waiting("ContainerCreating"), "", true),
        (waiting("ContainerCreating"), r#"Pulling image "big""#, false),
        (sandboxed, "", false),
        (waiting("ImagePullBackOff"), "", false),
        (waiting("CreateContainerConfigError"), "", false),
        (
            waiting("ContainerCreating"),
            "MountVolume.MountDevice failed: Structure needs cleaning",
            false,
        ),
        (evicted("The node was low on resource: memory.", 500), "", true),
        (evicted("The node was low on resource: memory.", 0), "", false),
        (evicted("Container app exceeded its local ephemeral storage limit", 500), "", false),
        (evicted("", 500), "", false),
    ] {
        let answers = answers(&three(&status, event).ask(None));
        assert_eq!(answers.contains("sick-node"), is_sick, "{status} {event}: {answers}");
    }
}

#[test]
fn a_pod_that_pulls_its_image_waits_for_no_volume() {
    let report = three(&waiting("ContainerCreating"), r#"Pulling image "big""#).ask(Some("pod/x"));
    assert_eq!((answers(&report), report.healthy.len()), (String::new(), 1));
}

#[test]
fn a_node_is_drained_only_on_its_kubelets_word() {
    let out_of_files = "MountVolume.SetUp failed: open /proc/mounts: too many open files";
    for (ready, event, expected) in [
        ("True", "", vec![]),
        (
            "True",
            "MountVolume.SetUp failed: driver name d not found in the list of registered CSI drivers",
            vec![],
        ),
        (
            "True",
            "MountVolume.SetUp failed: mkdir /var/lib/kubelet/x/globalmount/a: no space left on device",
            vec![],
        ),
        ("True", out_of_files, vec![Harm::Drain]),
        ("False", "", vec![Harm::Drain]),
        ("Unknown", "", vec![Harm::TaintOutOfService]),
    ] {
        let node = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
        let report = three(&waiting("ContainerCreating"), event).with("Node", "b", node).ask(None);
        assert!(answers(&report).starts_with("node/b sick-node"), "{}", answers(&report));
        assert_eq!(
            harms(&report).into_iter().map(|(harm, _)| harm).collect::<Vec<_>>(),
            expected,
            "{ready} {event}"
        );
    }
}
