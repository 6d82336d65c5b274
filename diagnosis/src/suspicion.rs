//! What is worth a closer look, told from one object or Event alone.

use mountguard_model::{Event, Kind, Object, ObjectRef, Text};

use crate::evidence::Message;
use crate::index::Index;
use crate::release::is_detaching;
use crate::sidecar::Severity;

/// Most that are will be fine in a moment, as every pod is one while it starts.
pub fn is_suspect(object: &Object) -> bool {
    match object {
        // A wait in line is no trouble, and a line may be long.
        Object::Pod(pod) if pod.has_our_gate() => false,
        Object::Pod(pod) => {
            let is_well = pod.has_finished() || pod.is_ready() && !pod.is_stuck();
            let is_leaving = pod.metadata.is_terminating();
            (if is_leaving { pod.has_storage() } else { !is_well })
                || pod.is_marked_stuck()
                || pod.withheld_failover().is_some()
        }
        Object::Claim(it) => {
            it.is_stuck() || it.metadata.is_terminating() || it.is_growing() == Some(true)
        }
        Object::Attachment(it) => is_detaching(it),
        Object::Workload(it) => {
            !matches!(it.kind, Kind::Deployment | Kind::CronJob) && it.lacks_pods()
                || it.mark().is_some()
        }
        _ => false,
    }
}

/// Whether it makes a suspect of an object that looks well.
pub fn raises_suspicion(event: &Event) -> bool {
    event.r#type == "Warning"
        && event.subject().is_some_and(|subject| is_alarming(subject.kind, &event.reason))
}

fn is_alarming(kind: Kind, reason: &str) -> bool {
    match kind {
        Kind::Pod => reason == "FailedMount",
        // The webhook's events on a claim are about some other pod.
        Kind::PersistentVolumeClaim => !reason.starts_with("SecondPod"),
        Kind::PersistentVolume => true,
        _ => kind.is_workload() && reason == "FailedCreate",
    }
}

impl Index {
    /// Whether one of its Events [raises suspicion](raises_suspicion).
    pub fn has_alarm_on(&self, id: &ObjectRef) -> bool {
        let alarms =
            |it: &Message| it.text.starts_with("Warning") && is_alarming(id.kind, &it.reason);
        self.messages.get(id).is_some_and(|all| all.iter().any(alarms))
    }

    /// Whether a sidecar warns of the volume with this handle.
    pub fn has_warning_on(&self, handle: &str) -> bool {
        self.findings.get(handle).into_iter().flatten().any(|it| it.severity != Severity::Info)
    }

    /// The claims whose calls could explain this suspect, each with a node on which they would be
    /// made. With none, they are the controller's.
    pub fn calls_wanted_for(&self, id: &ObjectRef) -> Vec<(ObjectRef, Option<Text>)> {
        let (claims, nodes): (Vec<_>, Vec<_>) = match self.pod(id) {
            // One that runs and is marked may owe that to a sidecar that a new leader has yet to hear.
            Some(pod)
                if pod.is_stuck() || pod.metadata.is_terminating() || pod.is_marked_stuck() =>
            {
                (
                    pod.claims().map(|(_, claim)| claim).collect(),
                    pod.node().map(Text::from).into_iter().collect(),
                )
            }
            None if self
                .claim(id)
                .is_some_and(|it| !it.is_stuck() || it.provisioner().is_some()) =>
            {
                (vec![id.clone()], self.nodes_with(id).cloned().collect())
            }
            None if id.kind == Kind::VolumeAttachment => (
                self.sufferers(id),
                self.attachment_named(&id.name)
                    .map(|it| it.spec.node_name.clone())
                    .into_iter()
                    .collect(),
            ),
            _ => return Vec::new(),
        };
        let places = || nodes.iter().cloned().map(Some).chain([None]);
        claims.iter().flat_map(|claim| places().map(|place| (claim.clone(), place))).collect()
    }
}
