//! The answer for one object.

use jiff::Timestamp;
use mountguard_model::{Kind, ObjectRef};

use crate::clues::{Clues, STARTING_SECONDS};
use crate::conclusion::{Conclusion, conclude};
use crate::evidence::Message;
use crate::facts::Fact;
use crate::index::Index;
use crate::story::Volumes;
use crate::strength::Strength;
use crate::timeline::Timeline;
use crate::{claim, pod, workload};

#[derive(Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// The surest first. Empty if no volume holds the object up.
    pub causes: Vec<Conclusion>,
    pub timeline: Option<Timeline>,
    /// The pods of a sick node.
    pub affected: Vec<ObjectRef>,
    /// It waits, but with no known error and not yet for long, so nothing is said of it.
    pub is_too_young: bool,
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
    examine(Clues::new(index, Some(now)), id, true, &[])
}

/// Unless it `is_named`, an object that may just be starting counts as fine. `loose` is pasted text
/// that names no object, and is taken to be about this one.
pub(crate) fn examine(
    mut clues: Clues,
    id: &ObjectRef,
    is_named: bool,
    loose: &[&Message],
) -> Diagnosis {
    let index = clues.index;
    clues.facts.offer(Fact::Namespace, &id.namespace);
    let is_pasted = index.pasted.contains(id);
    let mut timeline = None;
    let (is_stuck, created) = if let Some(pod) = index.pods.get(id) {
        timeline = Timeline::of(index, pod, clues.now);
        pod::examine(&mut clues, pod, timeline.as_ref(), loose);
        (pod.is_stuck(), pod.waits_since())
    } else if id.kind == Kind::PersistentVolumeClaim {
        clues.volumes = Volumes::of_claim(id);
        clues.read(None, loose);
        claim::examine(&mut clues, id);
        index.claim(id).map_or((false, None), |claim| (claim.is_stuck(), claim.metadata.created()))
    } else {
        clues.read(None, loose);
        workload::examine(&mut clues, id);
        (false, None)
    };

    let is_starting = index.is_live && !is_named && !clues.has_lasted(created, STARTING_SECONDS);
    let has_no_error = clues.is_empty();
    let causes = conclude(clues);
    let strength = causes.first().map_or(Strength::Bare, |it| it.strength);
    // The kubelet pulls only once the volumes are mounted.
    let is_pulling = index.pod(id).is_some_and(|pod| index.is_pulling(pod));
    let is_too_young = is_stuck && is_starting && strength < Strength::Likely;
    let is_fine = match (is_stuck, index.pods.contains_key(id)) {
        (true, _) => is_too_young || is_pulling && has_no_error,
        (false, true) if !is_pasted => strength == Strength::Bare,
        (false, _) => has_no_error,
    };
    if is_fine {
        let timeline = timeline.filter(|_| !is_too_young);
        return Diagnosis { timeline, is_too_young, ..Diagnosis::default() };
    }
    Diagnosis { causes, timeline, ..Diagnosis::default() }
}
