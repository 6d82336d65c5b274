//! A remedy says as a value what its command says as text, and fits its target.

use mountguard_fixtures::objects::Json;
use mountguard_model::{Action, Cache, Harm, Kind, Kubelet, ObjectRef, Remedy};
use serde_json::{Value, json};

use super::objects::{answers, commands, contested};
use super::world::{World, at};
use crate::Report;
use crate::facts::{Fact, Facts};
use crate::fix::Effect;
use crate::index::Index;
use crate::runbook::{rehearse, steps};
use crate::strength::Strength;

/// Each destructive remedy in a report, with its target.
pub(super) fn harms(report: &Report) -> Vec<(Harm, String)> {
    let fixes = report.stuck.iter().flat_map(|(_, it)| &it.causes).flat_map(|it| &it.fix);
    let remedies = fixes.filter_map(|fix| fix.destructive.as_ref());
    remedies.map(|it| (it.harm(), it.target().to_string())).collect()
}

/// Every step that the pod `new` could be given.
fn runbook_of(world: World) -> String {
    let fixes = rehearse(&world.into_index(), &ObjectRef::new(Kind::Pod, "shop", "new"));
    fixes.into_iter().flat_map(|fix| [fix.text, fix.command.unwrap_or_default()]).collect()
}

fn ready(status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
}

#[test]
fn each_command_does_what_its_remedy_says() {
    let mut facts = Facts::default();
    let web = ObjectRef::new(Kind::Deployment, "shop", "web");
    facts.offer_workload(&Index::default(), web.clone());
    facts.offer(Fact::Namespace, "shop");
    facts.offer(Fact::Node, "b");
    let mut checked = 0;
    for step in steps(&|_| true) {
        let Effect::Changes(action, _) = step.effect else { continue };
        let command = step.word(&facts).command.unwrap();
        let expected = match action {
            Action::RestartRollout => "kubectl -n shop rollout restart deployment/web",
            Action::Cordon => "kubectl cordon b",
            Action::AskForRecreate => "kubectl -n shop annotate deployment/web ",
            _ => "kubectl -n shop patch deployment/web -p '",
        };
        assert!(command.starts_with(expected), "{command}");
        let patch = command.split('\'').nth(1).map(|it| serde_json::from_str::<Value>(it).unwrap());
        let annotation = command.split(' ').find_map(|it| it.split_once('='));
        let annotation =
            annotation.map(|(key, it)| json!({"metadata": {"annotations": {key: it}}}));
        assert_eq!(
            patch.or(annotation),
            Remedy { action, target: web.clone(), uid: None }.patch(),
            "{command}"
        );
        checked += 1;
    }
    assert!(checked > 5);
}

#[test]
fn a_remedy_has_a_uid_only_if_its_target_was_seen() {
    let rollout = || World::new().attached("a", true).running("old", "web-1", "a");
    let seen = rollout().with("Deployment", "web", json!({"status": {"replicas": 2}}));
    for (world, uid) in [(rollout(), None), (seen, Some("web".into()))] {
        let target = ObjectRef::new(Kind::Deployment, "shop", "web");
        let remedy = world.ask(None).stuck[0].1.causes[0].fix[0].remedy.clone();
        assert_eq!(remedy, Some(Remedy { action: Action::UseRecreate, target, uid }));
    }
}

#[test]
fn only_a_silent_or_deleted_node_loses_its_volumes() {
    use Harm::{Detach, ForceDeletePod, TaintOutOfService};
    let held = || contested().running("old", "backup-1", "a");
    let gone = |world: World| world.without("Node", "a");
    let event = |world: World, reason: &str, seconds| {
        world.event("Node/a", reason, "Node a event").with(
            "Event",
            reason,
            json!({"lastTimestamp": at(seconds)}),
        )
    };
    let removed = || event(gone(contested()), "RemovingNode", 10);
    let marked = held().event("Pod/old", "NodeNotReady", "Node is not ready");
    let own_namespace = [Kind::Pod, Kind::PersistentVolumeClaim, Kind::Event];
    for (report, variant, expected) in [
        (
            held().with("Node", "a", ready("Unknown")).ask(None),
            "dead-node",
            vec![(TaintOutOfService, "node/a")],
        ),
        (held().with("Node", "a", ready("False")).ask(None), "second-workload", vec![]),
        (contested().with("Node", "a", ready("False")).ask(None), "stale-attachment", vec![]),
        (contested().with("Node", "a", ready("True")).ask(None), "stale-attachment", vec![]),
        (
            gone(held()).ask(None),
            "dead-node",
            vec![(ForceDeletePod, "pod/old"), (Detach, "volumeattachment/a")],
        ),
        (gone(contested()).ask(None), "dead-node", vec![(Detach, "volumeattachment/a")]),
        (removed().ask_dump(), "dead-node", vec![(Detach, "volumeattachment/a")]),
        (event(removed(), "RegisteredNode", 20).ask_dump(), "", vec![]),
        (event(removed(), "NodeHasSufficientMemory", 20).ask_dump(), "", vec![]),
        (event(gone(held()), "RemovingNode", -9000).ask_dump(), "second-workload", vec![]),
        (gone(held()).ask_dump(), "second-workload", vec![]),
        (marked.ask_as(&own_namespace, None), "unready-node", vec![]),
    ] {
        assert_eq!(answers(&report), format!("pod/new multi-attach {variant}").trim());
        let expected: Vec<_> =
            expected.into_iter().map(|(harm, it)| (harm, it.to_owned())).collect();
        assert_eq!(harms(&report), expected, "{variant}");
    }
}

#[test]
fn a_disk_is_repaired_or_given_up_only_on_an_outright_report() {
    let failing = |error: &str| {
        let error = format!(r#"MountVolume.MountDevice failed for volume "pv" : {error}"#);
        World::new().attached("b", true).event("Pod/new", "FailedMount", &error).ask(None)
    };
    let missing = r#"AttachVolume.Attach failed for volume "pv" : InvalidVolume.NotFound"#;
    let unattached = World::new().event("Pod/new", "FailedAttachVolume", missing);
    let lost =
        World::new().with("PersistentVolumeClaim", "data", json!({"status": {"phase": "Lost"}}));
    for (report, expected, command) in [
        (failing("fsck found errors on device /dev/sdb"), Some(Harm::RepairFileSystem), "e2fsck"),
        (
            failing("mount -t xfs: Structure needs cleaning"),
            Some(Harm::RepairFileSystem),
            "xfs_repair",
        ),
        (failing("wrong fs type, bad option, bad superblock"), None, "dmesg"),
        (unattached.ask(None), Some(Harm::DeleteClaim), "delete pvc data"),
        (failing(r#"code = NotFound desc = Volume "vol-1" not found"#), None, "get pv pv"),
        (failing("reason given by server: No such file or directory"), None, "describe pv pv"),
        (lost.ask(None), None, "get pv pv"),
        (
            failing("rbd image pool/one is still being used"),
            Some(Harm::Fence),
            "rbd status pool/one",
        ),
    ] {
        assert_eq!(harms(&report).first().map(|(harm, _)| *harm), expected, "{command}");
        assert!(commands(&report).contains(command), "{}", commands(&report));
    }
}

#[test]
fn a_guess_moves_no_pod() {
    let attaching = |since| {
        let created = json!({"metadata": {"creationTimestamp": at(since)}});
        World::new().attached("b", false).with("VolumeAttachment", "b", created).ask(None)
    };
    for (report, strength) in [(attaching(0), Strength::Likely), (attaching(590), Strength::Faint)]
    {
        assert_eq!(report.stuck[0].1.strength(), Some(strength));
        assert_eq!(commands(&report).contains("cordon"), strength == Strength::Likely);
    }
}

#[test]
#[rustfmt::skip]
fn each_kind_of_workload_gets_only_the_commands_that_work_on_it() {
    for (kind, name, has, lacks) in [
        ("StatefulSet", "db", &["edit statefulset/db", "rollout restart statefulset/db", "cordon b"][..], &["delete job"][..]),
        ("DaemonSet", "agent", &["edit daemonset/agent", "rollout restart"], &["To move the pod"]),
        ("ReplicaSet", "solo", &["edit replicaset/solo", "keeps a stuck pod"], &["rollout restart"]),
        ("Job", "once", &["The spec of job/once cannot be changed"], &["rollout restart", "edit job", "patch job/once -p '{\"spec\":{\"template"]),
        ("Job", "nightly-29000000", &["edit cronjob/nightly", "delete job nightly-29000000"], &["rollout restart", "{\"template"]),
        ("ReplicationController", "old", &["the source that its controller applies", "keeps a stuck pod"], &["edit pod", "cannot be changed"]),
        ("Workflow", "build", &["The spec of pod/new cannot be changed"], &["rollout restart", "edit pod"]),
    ] {
        let owner = json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name}]}});
        let runbook = runbook_of(World::new().with("Pod", "new", owner));
        assert!(has.iter().all(|it| runbook.contains(it)), "{kind}: {runbook}");
        assert_eq!(lacks.iter().find(|it| runbook.contains(*it)), None, "{kind}");
    }
}

#[test]
fn what_a_tool_manages_is_changed_at_its_source() {
    let helm = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}, "status": {"replicas": 2}});
    let managed = |world: World| world.with("Deployment", "web", helm.clone());
    let report = managed(contested().running("old", "web-1", "a")).ask(None);
    assert!(report.stuck[0].1.causes[0].fix[0].text.contains("in the source that Helm applies"));
    let runbook = runbook_of(managed(World::new()));
    assert!(runbook.contains("annotate deployment/web mountguard.io/rollout=recreate"));
    assert!(!runbook.contains("shop edit") && !runbook.contains(r#"{"template""#), "{runbook}");
}

#[test]
fn of_two_copies_of_a_node_the_later_or_else_the_better_counts() {
    let copy = |status, version: &str| {
        Json::new("Node", "", "a")
            .with(ready(status))
            .with(json!({"metadata": {"resourceVersion": version}}))
    };
    for (mut copies, expected) in [
        ([copy("True", "9"), copy("Unknown", "10")], Kubelet::Silent),
        ([copy("True", "10"), copy("Unknown", "9")], Kubelet::Well),
        ([copy("True", ""), copy("Unknown", "")], Kubelet::Well),
    ] {
        for _ in ["one order", "the other"] {
            let mut index = Index::default();
            copies.iter().map(Json::object).for_each(|it| index.apply(it));
            assert_eq!(index.nodes["a"].kubelet(), expected);
            copies.reverse();
        }
    }
}
