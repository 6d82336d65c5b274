//! The answer for one object.

use jiff::Timestamp;
use mountguard_model::{Kind, ObjectRef};

use crate::cause::Strength;
use crate::clues::{Clues, Conclusion, STARTING_SECONDS};
use crate::evidence::Message;
use crate::facts::{Circumstance, Fact};
use crate::index::Index;
use crate::timeline::Timeline;
use crate::{claim, pod};

#[derive(Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// The surest first. Empty if no volume holds the object up.
    pub causes: Vec<Conclusion>,
    pub timeline: Option<Timeline>,
    /// The pods of a sick node.
    pub affected: Vec<ObjectRef>,
}

impl Diagnosis {
    pub(crate) fn strength(&self) -> Option<Strength> {
        self.causes.first().map(|it| it.strength)
    }
}

/// For a pod, a claim, or a ReplicaSet or other workload that makes its pods itself.
///
/// The cost depends on the object's own volumes and messages, and not on the size of the cluster.
pub fn diagnose(index: &Index, id: &ObjectRef, now: Timestamp) -> Diagnosis {
    examine(Clues::new(index, Some(now)), id, true)
}

/// Unless it `is_named`, an object that may just be starting counts as fine.
pub(crate) fn examine(mut clues: Clues, id: &ObjectRef, is_named: bool) -> Diagnosis {
    let index = clues.index;
    clues.facts.offer(Fact::Namespace, &id.namespace);
    let is_pasted = index.pasted.contains(id);
    let mut timeline = None;
    let (is_stuck, created) = if let Some(pod) = index.pods.get(id) {
        timeline = Timeline::of(index, pod, clues.now);
        pod::examine(&mut clues, pod, timeline.as_ref());
        (pod.is_stuck(), pod.metadata.created())
    } else if id.kind == Kind::PersistentVolumeClaim {
        claim::examine(&mut clues, id);
        index.claim(id).map_or((false, None), |claim| (claim.is_stuck(), claim.metadata.created()))
    } else {
        examine_workload(&mut clues, id);
        (false, None)
    };

    let is_starting = index.is_live && !is_named && !clues.has_lasted(created, STARTING_SECONDS);
    let has_no_error = clues.is_empty();
    let causes = clues.conclude();
    let strength = causes.first().map_or(Strength::Bare, |it| it.strength);
    let is_fine = match (is_stuck, index.pods.contains_key(id)) {
        (true, _) => is_starting && strength < Strength::Likely,
        (false, true) if !is_pasted => strength == Strength::Bare,
        (false, _) => has_no_error,
    };
    if is_fine {
        return Diagnosis { timeline: timeline.filter(|_| !is_stuck), ..Diagnosis::default() };
    }
    Diagnosis { causes, timeline, affected: Vec::new() }
}

/// A workload that cannot make its pods, or anything that is known only by its messages.
fn examine_workload(clues: &mut Clues, id: &ObjectRef) {
    let index = clues.index;
    let workload = index.workloads.get(id);
    clues.facts.note(Circumstance::HasObjects, workload.is_some());
    match id.kind {
        Kind::Pod => clues.facts.offer(Fact::Pod, &id.name),
        Kind::Node => clues.facts.offer(Fact::Node, &id.name),
        Kind::ReplicaSet if workload.is_none() => {}
        _ => clues.facts.offer_workload(index.top_of(id)),
    }
    let mut messages = index.messages_on(id, workload.map_or("", |it| &it.metadata.uid));
    let mut failures = Vec::new();
    if let Some(workload) = workload {
        messages.retain(|message| message.reason == "FailedCreate" && workload.lacks_pods());
        // It lasts, where an event expires after an hour.
        let conditions = workload.status.iter().flat_map(|status| &status.conditions);
        let failed = conditions.filter(|it| it.r#type == "ReplicaFailure" && it.is_true());
        let texts = failed.map(|failure| format!("FailedCreate {}", failure.message));
        failures.extend(texts.map(|text| Message::new(format!("status of {id}"), text)));
        // Each retry differs only in the name that the pod would have had.
        messages.drain(..messages.len().saturating_sub(1));
    }
    messages.extend(failures.iter().filter(|_| messages.is_empty()).collect::<Vec<_>>());
    clues.read(&messages, |_, _| false);
}
