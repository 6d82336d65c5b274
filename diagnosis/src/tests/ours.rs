//! Trouble that mountguard itself has a part in.

use mountguard_model::{Kind, ObjectRef};
use serde_json::{Value, json};

use super::objects::{answers, commands};
use super::world::{World, at};
use crate::{Confidence, Holding, Index, Pastes, Refusal, Report, Scope};

pub(super) const IN_USE: &str = r#"Error creating: admission webhook "validate.mountguard.io" denied the request: ReadWriteOnce claim "data" is in use by pod "new" on node "b"."#;

fn evidence(report: &Report) -> String {
    report.stuck[0].1.causes[0]
        .evidence
        .iter()
        .flat_map(|it| [it.to_string(), "\n".into()])
        .collect()
}

/// The pod `new` runs, and a workload `second` of this kind was refused with these words, oldest first.
pub(super) fn refused(kind: &str, refusals: &[&str]) -> World {
    let world =
        World::new().running("new", "web-2", "b").with(kind, "second", json!({"status": {}}));
    (0..).zip(refusals).fold(world, |world, (number, message)| {
        let (about, time) = (json!({"kind": kind, "name": "second"}), at(480 + number));
        let event = json!({"involvedObject": about, "reason": "FailedCreate", "message": message, "firstTimestamp": time});
        world.with("Event", &format!("e{number}"), event)
    })
}

#[test]
fn a_rejection_whose_holder_has_gone_says_that_the_claim_is_free() {
    for (kind, wait) in [("StatefulSet", "120 s"), ("Job", "60 s")] {
        let id = format!("{}/second", kind.to_lowercase());
        let world = || refused(kind, &[IN_USE]);
        assert_eq!(answers(&world().ask(None)), format!("{id} admission-denied"));
        for free in [
            world().without("Pod", "new"),
            world().with("Pod", "new", json!({"status": {"phase": "Succeeded"}})),
        ] {
            let report = free.ask(None);
            assert_eq!(answers(&report), format!("{id} admission-denied claim-free"));
            assert!(
                evidence(&report).contains(&format!("tries again within {wait}")),
                "{}",
                evidence(&report)
            );
            assert!(commands(&report).starts_with(&format!("kubectl -n shop annotate {id}")));
        }
        let taken = world().without("Pod", "new").running("next", "web-2", "b").ask(None);
        assert!(evidence(&taken).contains("pod/next has pvc/data now"));
        assert_eq!(
            answers(&world().without("Pod", "new").ask_dump()),
            format!("{id} admission-denied")
        );
    }
}

#[test]
fn a_refusal_ends_with_a_later_pod_and_not_with_a_claim() {
    let (pod, claim) = ("create Pod second-0 in", "create Claim data-second-0 Pod second-0 in");
    // The Event of the refusal runs from 480 to 500.
    for (success, time, since) in [
        (pod, 501, None),
        (pod, 500, Some(500)),
        (pod, 490, Some(490)),
        (pod, 400, Some(480)),
        (claim, 501, Some(480)),
    ] {
        let index = refused("StatefulSet", &[IN_USE])
            .with("Event", "e0", json!({"lastTimestamp": at(500)}))
            .event("StatefulSet/second", "SuccessfulCreate", success)
            .with("Event", "SuccessfulCreate", json!({"lastTimestamp": at(time)}))
            .into_index();
        let second = index.workload(&ObjectRef::new(Kind::StatefulSet, "shop", "second")).unwrap();
        let holders = vec![Holding { claim: "data".into(), pod: "new".into(), at: at(500) }];
        let expected = since.map(|it| Refusal::Ours { since: Some(at(it)), holders });
        assert_eq!(index.refusal_of(second), expected, "{success} {time}");
    }
}

#[test]
fn a_quota_is_not_hidden_by_the_reservation_of_the_pod_that_it_refused() {
    let quota =
        r#"Error creating: pods "second-x" is forbidden: exceeded quota: none, requested: pods=1"#;
    let reserved = r#"admission webhook "validate.mountguard.io" denied the request: ReadWriteOnce claim "data" is reserved for pod "second-x". That pod was admitted but has not been stored."#;
    let report = refused("ReplicaSet", &[quota, reserved, reserved]).ask(None);
    assert!(evidence(&report).contains("exceeded quota: none"), "{}", evidence(&report));
}

#[test]
fn a_driver_that_our_sidecar_keeps_down_is_put_down_to_us() {
    let driver = |state: Value| {
        let registrar = json!({"name": "registrar", "args": ["--kubelet-registration-path=/plugins/disk/csi.sock"]});
        let sidecar = json!({"name": "mountguard-sidecar", "image": "example.com/typo:1"});
        let spec = json!({"nodeName": "b", "containers": [registrar], "initContainers": [sidecar]});
        let status = json!({"phase": "Pending", "initContainerStatuses": [{"name": "mountguard-sidecar", "state": state}]});
        let install =
            json!({"namespace": "ops", "labels": {"app.kubernetes.io/name": "mountguard"}});
        World::new()
            .attached("b", true)
            .with("CSINode", "b", json!({"spec": {"drivers": null}}))
            .with("Pod", "disk-b", json!({"spec": spec, "status": status}))
            .with("Deployment", "guard", json!({"metadata": install}))
            .ask(Some("pod/new"))
    };
    let report = driver(json!({"waiting": {"reason": "ImagePullBackOff"}}));
    assert_eq!(answers(&report), "pod/new csi-driver-not-registered sidecar-down");
    assert!(
        evidence(&report)
            .contains("shop/disk-b, with the image example.com/typo:1, is in ImagePullBackOff")
    );
    assert_eq!(
        commands(&report),
        "kubectl -n ops create rolebinding guard-off --role guard-off --serviceaccount ops:guard\nkubectl -n shop delete pod disk-b"
    );
    let report = driver(json!({"running": {}}));
    assert_eq!(answers(&report), "pod/new csi-driver-not-registered");
    assert!(commands(&report).contains("kubectl -n shop describe pod disk-b"));
}

#[test]
fn a_crash_after_we_spared_the_walk_points_to_us() {
    const SPARED: &str = "fsGroupChangePolicy=OnRootMismatch";
    for (changes, exit_code, last_words, expected) in [
        (SPARED, 1, "open /data/db: permission denied", Some(Confidence::Medium)),
        (SPARED, 1, "", Some(Confidence::Low)),
        (SPARED, 137, "", None),
        (SPARED, 0, "", None),
        ("supplementalGroups+=7", 1, "permission denied", None),
        ("", 1, "permission denied", None),
    ] {
        let ended = json!({"terminated": {"exitCode": exit_code, "message": last_words}});
        let container = json!({"name": "db", "restartCount": 3, "lastState": ended, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
        let pod = json!({
            "metadata": {"annotations": {"mountguard.io/ownership-changed": changes}},
            "spec": {"securityContext": {"fsGroup": 5, "fsGroupChangePolicy": "OnRootMismatch", "supplementalGroups": [7]}},
            "status": {"containerStatuses": [container]},
        });
        let report = World::new().running("new", "web-2", "b").with("Pod", "new", pod).ask(None);
        let found =
            report.stuck.first().map(|(_, it)| (it.causes[0].cause.id, it.causes[0].confidence()));
        assert_eq!(
            found,
            expected.map(|it| ("ownership-changed", it)),
            "{changes} {exit_code} {last_words}"
        );
    }
}

#[test]
fn so_does_its_description() {
    let (mut index, mut pastes) = (Index::default(), Pastes::default());
    let described = "Name: db\nNamespace: shop\nNode: a/10.0.0.1\n\
        Annotations: mountguard.io/ownership-changed: fsGroup=5->supplementalGroups,supplementalGroups+=7\n\
        Status: Running\nContainers:\ndb:\nState: Waiting\nReason: CrashLoopBackOff\n\
        Last State: Terminated\nReason: Error\nExit Code: 1\nReady: False\nRestart Count: 4";
    pastes.read("in", 1, described);
    pastes.add_to(&mut index);
    let report = Report::new(&index, &Scope::default(), None).unwrap();
    assert_eq!(answers(&report), "pod/db ownership-changed");
    assert!(
        evidence(&report).starts_with("mountguard set fsGroup=5->supplementalGroups on pod/db")
    );
}
