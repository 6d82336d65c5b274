//! A remedy says as a value what its command says as text.

use mountguard_model::{Action, Kind, ObjectRef, Remedy};
use serde_json::{Value, json};

use super::runbook::steps;
use super::world::World;
use crate::facts::{Fact, Facts};

#[test]
fn each_command_does_what_its_remedy_says() {
    let mut facts = Facts::default();
    facts.offer_workload(ObjectRef::new(Kind::Deployment, "", "web"));
    for (fact, name) in [
        (Fact::Namespace, "shop"),
        (Fact::Node, "new"),
        (Fact::OldNode, "old"),
        (Fact::Attachment, "csi-1"),
    ] {
        facts.offer(fact, name);
    }
    let fixes = steps().map(|step| step.fill(&facts));
    let fixes: Vec<_> =
        fixes.filter_map(|fix| Some((fix.remedy?, fix.command?, fix.precondition))).collect();
    assert_eq!(fixes.len(), 10);
    for (remedy, command, precondition) in fixes {
        let Remedy { action, target, .. } = &remedy;
        let expected = match action {
            Action::RestartRollout => format!("kubectl -n shop rollout restart {target}"),
            Action::Cordon => format!("kubectl cordon {}", target.name),
            Action::Drain => format!("kubectl drain {} ", target.name),
            Action::TaintOutOfService => {
                format!("kubectl taint node {} node.kubernetes.io/out-of-service", target.name)
            }
            Action::DeleteNode | Action::DeleteAttachment => {
                format!("kubectl delete {} {}", target.kind, target.name)
            }
            _ => format!("kubectl -n {} patch {target} -p '", target.namespace),
        };
        assert!(command.starts_with(&expected), "{command}");
        let patch =
            command.split('\'').nth(1).map(|json| serde_json::from_str::<Value>(json).unwrap());
        assert_eq!(
            (patch, precondition.is_some()),
            (remedy.patch(), action.guard().is_some()),
            "{command}"
        );
    }
}

#[test]
fn a_remedy_has_a_uid_only_if_its_target_was_seen() {
    let rollout = || World::new().attached("a", true).running("old", "web-1", "a");
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    for (world, action, target, uid) in [
        (rollout(), Action::UseRecreate, ObjectRef::new(Kind::Deployment, "shop", "web"), None),
        (
            rollout().with("Deployment", "web", json!({"status": {"replicas": 2}})),
            Action::UseRecreate,
            ObjectRef::new(Kind::Deployment, "shop", "web"),
            Some("web"),
        ),
        (
            rollout().with("Node", "a", down),
            Action::TaintOutOfService,
            ObjectRef::new(Kind::Node, "", "a"),
            Some("a"),
        ),
        (
            World::new().attached("a", true),
            Action::DeleteAttachment,
            ObjectRef::new(Kind::VolumeAttachment, "", "a"),
            Some("a"),
        ),
    ] {
        let report = world.ask(None);
        let remedies = report.stuck[0].1.causes[0].fix.iter().filter_map(|fix| fix.remedy.clone());
        assert_eq!(
            remedies.collect::<Vec<_>>(),
            [Remedy { action, target, uid: uid.map(Into::into) }]
        );
    }
}
