//! What the objects add to the messages.

use mountguard_model::Kind;
use serde_json::{Value, json};

use super::world::{World, at};
use crate::sidecar::Method;
use crate::{Report, Stage};

const MULTI_ATTACH: &str =
    r#"Multi-Attach error for volume "pv" Volume is already used by pod(s) old"#;
const NO_VOLUME: &str = r#"AttachVolume.Attach failed for volume "pv" : rpc error: code = NotFound desc = Volume "vol-1" not found"#;
const CLAIM: &str = "PersistentVolumeClaim";

pub(super) fn answers(report: &Report) -> String {
    let each = report.stuck.iter().flat_map(|(id, diagnosis)| {
        diagnosis.causes.iter().map(move |it| {
            format!(
                "{} {} {}",
                id.as_ref().unwrap(),
                it.cause.id,
                it.variant_id().unwrap_or_default()
            )
        })
    });
    each.map(|answer| answer.trim().to_owned()).collect::<Vec<_>>().join(", ")
}

pub(super) fn commands(report: &Report) -> String {
    report.stuck[0].1.causes[0]
        .fix
        .iter()
        .filter_map(|fix| fix.command.as_deref())
        .collect::<Vec<_>>()
        .join("\n")
}

pub(super) fn contested() -> World {
    World::new().attached("a", true).event("Pod/new", "FailedAttachVolume", MULTI_ATTACH)
}

pub(super) fn no_volumes() -> Value {
    json!({"spec": {"volumes": null}})
}

fn pending() -> World {
    World::new()
        .with("Pod", "new", json!({"spec": {"nodeName": null}}))
        .with(CLAIM, "data", json!({"spec": {"volumeName": null, "storageClassName": "fast"}, "status": {"phase": "Pending"}}))
}

fn with_fs_group(policy: Option<&str>, sandbox: i64) -> World {
    let ready = json!({"type": "PodReadyToStartContainers", "status": "True", "lastTransitionTime": at(sandbox)});
    let container = json!({"state": {"running": {"startedAt": at(sandbox + 1)}}});
    World::new().attached("b", true).with(
        "Pod",
        "new",
        json!({
            "spec": {"securityContext": {"fsGroup": 2000, "fsGroupChangePolicy": policy}},
            "status": {"phase": "Running", "conditions": [ready], "containerStatuses": [container]},
        }),
    )
}

#[test]
fn each_multi_attach_variant_has_its_own_fix() {
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let leaving = || {
        contested().running("old", "web-1", "a").with(
            "Pod",
            "old",
            json!({"metadata": {"deletionTimestamp": at(620)}}),
        )
    };
    for (world, variant, command) in [
        (
            contested().running("old", "web-1", "a"),
            "rollout",
            "kubectl -n shop patch deployment/web",
        ),
        (World::new().attached("a", true).running("old", "web-1", "a"), "rollout", "Recreate"),
        (contested().running("old", "backup-1", "a"), "second-workload", "edit deployment/web"),
        (contested().running("old", "web-2", "a"), "second-workload", "edit deployment/web"),
        (
            contested().running("old", "backup-1", "a").with(
                "Pod",
                "new",
                json!({"spec": {"nodeName": null}}),
            ),
            "second-workload",
            "describe pod old",
        ),
        (leaving(), "terminating-holder", "wait --for=delete pod/old"),
        (leaving().with("Node", "a", down), "dead-node", "kubectl taint node a "),
        (contested(), "stale-attachment", "kubectl describe volumeattachment a"),
    ] {
        let report = world.ask(None);
        assert_eq!(answers(&report), format!("pod/new multi-attach {variant}"));
        assert!(commands(&report).contains(command), "{}", commands(&report));
    }
}

#[test]
fn namespace_rights_are_enough_to_tell_a_rollout() {
    let kinds = [Kind::Pod, Kind::PersistentVolumeClaim, Kind::Event];
    let report = contested().running("old", "web-1", "a").ask_as(&kinds, Some("deployment/web"));
    assert_eq!(answers(&report), "pod/new multi-attach rollout");
}

#[test]
fn a_dump_of_one_pod_does_not_prove_that_its_holder_is_gone() {
    let alone = || {
        let nameless = r#"Multi-Attach error for volume "pv" Volume is already exclusively attached to one node"#;
        World::new().attached("a", true).event("Pod/new", "FailedAttachVolume", nameless)
    };
    let with_others = alone().running("other", "api-1", "b").with("Pod", "other", no_volumes());
    let failed_detach = json!({"status": {"detachError": {"message": "no route"}}});
    for (report, expected) in [
        (alone().ask_dump(), "pod/new multi-attach"),
        (alone().ask(None), "pod/new multi-attach stale-attachment"),
        (with_others.ask_dump(), "pod/new multi-attach stale-attachment"),
        (
            alone().with("VolumeAttachment", "a", failed_detach).ask_dump(),
            "pod/new multi-attach stale-attachment, pvc/data unmount-failed detach",
        ),
    ] {
        assert_eq!(answers(&report), expected);
    }
}

#[test]
fn follows_the_chain_to_the_broken_link() {
    let failing = || {
        World::new().attached("b", false).event("Pod/new", "FailedAttachVolume", NO_VOLUME).with(
            "VolumeAttachment",
            "b",
            json!({"status": {"attachError": {"message": NO_VOLUME}}}),
        )
    };
    let class = |mode: &str| {
        pending().with(
            "StorageClass",
            "fast",
            json!({"provisioner": "disk", "volumeBindingMode": mode}),
        )
    };
    let volume = |name: &str| json!({"name": name, "persistentVolumeClaim": {"claimName": name.trim_end_matches('2')}});
    let volumes = |names: &[&str]| json!({"spec": {"volumes": names.iter().map(|name| volume(name)).collect::<Vec<_>>()}});
    for (world, cause) in [
        (World::new(), "attach-not-started"),
        (World::new().attached("b", false), "attach-stuck"),
        (World::new().attached("b", true), "unknown"),
        (
            World::new().attached("b", true).event("Pod/new", "FailedAttachVolume", MULTI_ATTACH),
            "unknown",
        ),
        (
            World::new().with("CSINode", "b", json!({"spec": {"drivers": null}})),
            "csi-driver-not-registered",
        ),
        (failing(), "volume-not-found"),
        (
            failing().with("Node", "b", json!({"spec": {"providerID": "aws:///zone/i-0c"}})),
            "instance-not-found",
        ),
        (
            failing().with("Node", "b", json!({"spec": {"providerID": "k3s://b"}})),
            "volume-not-found",
        ),
        (World::new().with("Pod", "new", volumes(&["typo"])), "claim-not-found"),
        (
            World::new().attached("b", true).with("Pod", "new", volumes(&["data", "data2"])),
            "duplicate-claim-in-pod",
        ),
        (
            World::new().attached("b", true).call(Method::NodeStageVolume, 5, 90_000, false),
            "csi-call-timeout",
        ),
        (pending(), "no-storage-class"),
        (class("Immediate"), "provisioner-not-responding"),
        (
            class("Immediate").event(
                "PersistentVolumeClaim/data",
                "ProvisioningFailed",
                "bad parameter",
            ),
            "provisioner-failing",
        ),
        (
            class("WaitForFirstConsumer").with("Pod", "new", json!({"spec": {"nodeName": "b"}})),
            "wait-for-first-consumer",
        ),
        (
            class("WaitForFirstConsumer").event(
                "Pod/new",
                "FailedScheduling",
                "0/2 nodes are available: 2 Insufficient cpu.",
            ),
            "not-a-volume resources",
        ),
    ] {
        assert_eq!(answers(&world.ask(None)), format!("pod/new {cause}"));
    }
}

#[test]
fn a_claim_that_came_after_its_pod_is_missing_only_once_it_is_deleted() {
    for missed in [
        r#"0/2 nodes are available: persistentvolumeclaim "data" not found."#,
        r#"running PreFilter plugin "VolumeBinding": error getting PVC "shop/data": could not find v1.PersistentVolumeClaim "shop/data""#,
    ] {
        let world = || pending().event("Pod/new", "FailedScheduling", missed);
        assert_eq!(answers(&world().ask(None)), "pod/new no-storage-class");
        let deleted =
            world().with(CLAIM, "data", json!({"metadata": {"deletionTimestamp": at(599)}}));
        assert_eq!(
            answers(&deleted.ask(None)),
            "pod/new claim-not-found, pod/new no-storage-class"
        );
    }
}

#[test]
fn events_of_an_earlier_pod_of_that_name_do_not_count() {
    let world = || {
        World::new().attached("b", true).event(
            "Pod/new",
            "FailedMount",
            r#"secret "tls" not found"#,
        )
    };
    assert_eq!(answers(&world().ask(None)), "pod/new secret-not-found");
    assert_eq!(
        answers(&world().with("Pod", "new", json!({"metadata": {"uid": "2"}})).ask(None)),
        "pod/new unknown"
    );
}

#[test]
fn a_workload_with_no_pod_is_explained_by_failed_create() {
    let denial = r#"Error creating: admission webhook "validate.mountguard.io" denied the request: ReadWriteOnce claim "data" is in use by pod "old". Fix: use the Recreate strategy: kubectl -n shop patch deployment web -p '{}'"#;
    let world = |replicas: i64| {
        let owners = json!({"ownerReferences": [{"kind": "Deployment", "name": "web"}]});
        World::new()
            .running("new", "web-2", "b")
            .with("Deployment", "web", json!({"status": {"replicas": 1}}))
            .with(
                "ReplicaSet",
                "web-3",
                json!({"metadata": owners, "status": {"replicas": replicas}}),
            )
            .event("ReplicaSet/web-3", "FailedCreate", denial)
    };
    for target in [None, Some("deploy/web")] {
        let report = world(0).ask(target);
        assert_eq!(answers(&report), "deployment/web admission-denied");
        assert!(commands(&report).starts_with("kubectl -n shop patch deployment/web"));
        assert_eq!(answers(&world(1).ask(target)), "");
    }
}

#[test]
fn the_walk_is_the_gap_after_the_publish_call() {
    let measured = |policy, sandbox| {
        let staged = with_fs_group(policy, sandbox).call(Method::NodeStageVolume, 4, 30, true);
        staged.call(Method::NodePublishVolume, 5, 5, true).ask(Some("pod/new"))
    };
    let walk = |report: &Report| {
        let spans = &report.stuck[0].1.timeline.as_ref().unwrap().0;
        spans
            .iter()
            .find(|span| span.stage == Stage::Ownership)
            .map(|it| (it.duration.as_millis(), it.estimate))
    };
    let report = measured(None, 75);
    assert_eq!(answers(&report), "pod/new fsgroup-chown-slow");
    assert_eq!(walk(&report), Some((69_995, false)));
    assert!(commands(&report).contains("OnRootMismatch"));
    assert!(!commands(&measured(Some("OnRootMismatch"), 75)).contains("OnRootMismatch"));
    assert_eq!(walk(&with_fs_group(None, 75).ask(Some("pod/new"))), Some((75_000, true)));

    let late_secret = with_fs_group(None, 75)
        .call(Method::NodePublishVolume, 5, 5, true)
        .event("Pod/new", "FailedMount", r#"secret "tls" not found"#)
        .with("Event", "FailedMount", json!({"lastTimestamp": at(40)}));
    assert_eq!(answers(&late_secret.ask(Some("pod/new"))), "");

    let quick = measured(None, 6);
    assert_eq!((answers(&quick), quick.healthy.len()), (String::new(), 1));
    let unwalked = with_fs_group(None, 75).with(
        "CSIDriver",
        "disk",
        json!({"spec": {"fsGroupPolicy": "None"}}),
    );
    assert_eq!(answers(&unwalked.ask(Some("pod/new"))), "");
}

#[test]
fn a_pod_that_may_just_be_starting_is_counted() {
    let created = json!({"metadata": {"creationTimestamp": at(590)}});
    let report = World::new().attached("b", true).with("Pod", "new", created).ask(None);
    assert_eq!((answers(&report), report.too_young), (String::new(), 1));
}

#[test]
fn a_pod_that_a_dump_lacks_is_gone_only_beside_others_of_its_namespace() {
    let beside = |namespace: &str| {
        let other = json!({"metadata": {"namespace": namespace}, "status": {"phase": "Succeeded"}});
        let world = World::new().event("Pod/new", "FailedMount", r#"secret "tls" not found"#);
        let report = world.without("Pod", "new").with("Pod", "other", other).ask_dump();
        (answers(&report), report.left_out.len())
    };
    assert_eq!(beside("bank"), ("pod/new secret-not-found".into(), 0));
    assert_eq!(beside("shop"), (String::new(), 1));
}

#[test]
fn a_pod_must_mount_again_after_its_node_has_restarted() {
    let restarted = |seconds| {
        let lost = json!({"type": "PodReadyToStartContainers", "status": "False", "lastTransitionTime": at(seconds)});
        let ended = json!({"restartCount": 1, "state": {"terminated": {"reason": "Unknown", "startedAt": at(1)}}});
        let status =
            json!({"phase": "Running", "conditions": [lost], "containerStatuses": [ended]});
        World::new().attached("b", true).with("Pod", "new", json!({"status": status}))
    };
    let error = r#"MountVolume.MountDevice failed for volume "pv" : Failed to find device path"#;
    let report = restarted(300)
        .event("Pod/new", "FailedMount", error)
        .with("Event", "FailedMount", json!({"lastTimestamp": at(500)}))
        .ask(None);
    assert_eq!(answers(&report), "pod/new device-not-found");
    assert_eq!(restarted(595).ask(None).too_young, 1);
}
