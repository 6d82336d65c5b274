//! The answer for one object.

use jiff::Timestamp;
use mountguard_model::{Kind, ObjectRef, Pod};

use crate::clues::{Clues, MAX_QUOTES, STARTING_SECONDS};
use crate::conclusion::{Conclusion, conclude};
use crate::evidence::Message;
use crate::facts::Fact;
use crate::findings;
use crate::index::Index;
use crate::story::Volumes;
use crate::strength::Strength;
use crate::table::claim::WAIT_FOR_FIRST_CONSUMER;
use crate::table::node::SICK_NODE;
use crate::table::queue::QUEUED;
use crate::table::rest::NOT_A_VOLUME;
use crate::timeline::Timeline;
use crate::{
    claim, described, pod, queue, release, restore, terminating, unreachable, upkeep, workload,
};

#[derive(Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// The surest first. Empty if no volume holds the object up.
    pub causes: Vec<Conclusion>,
    pub timeline: Option<Timeline>,
    /// The pods of a sick node, or those that wait in one line for the same reason.
    pub affected: Vec<ObjectRef>,
    /// It waits, but with no known error and not yet for long, so nothing is said of it.
    pub is_too_young: bool,
    /// A node still has its volume mounted for no pod, and nothing shows for how long.
    pub is_undated: bool,
}

impl Diagnosis {
    pub(crate) fn strength(&self) -> Option<Strength> {
        self.causes.first().map(|it| it.strength)
    }

    pub(crate) fn is_of_a_volume(&self) -> bool {
        self.causes.first().is_some_and(|it| *it.cause != NOT_A_VOLUME)
    }

    /// Whether it only waits its turn, in a line that moves.
    pub(crate) fn is_in_order(&self) -> bool {
        self.causes.first().is_some_and(|it| *it.cause == QUEUED && it.variant.is_none())
    }
}

/// For a pod, a claim, a volume, a snapshot, or a ReplicaSet or other workload that makes its pods
/// itself.
///
/// The cost depends on the object's own volumes and messages, and not on the size of the cluster.
pub fn diagnose(index: &Index, id: &ObjectRef, now: Timestamp) -> Diagnosis {
    examine(Clues::new(index, Some(now)), id, true, &[])
}

/// Whether it is worth examining. It takes no clock, so most that are turn out to be fine.
pub(crate) fn may_trouble_pod(index: &Index, pod: &Pod) -> bool {
    pod.is_stuck()
        || findings::on_volumes(index, pod).next().is_some()
        || pod::fails_later(index, pod)
        || terminating::is_leaving(pod)
        || unreachable::may_be_stranded(index, pod)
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
    (clues.subject, clues.is_named) = (Some(id.clone()), is_named);
    let is_pasted = index.pasted.contains(id);
    if let Some(pod) = index.pod(id).filter(|pod| !is_pasted && terminating::is_leaving(pod)) {
        terminating::examine(&mut clues, pod, loose);
        // How it once started matters only to someone who asks about it.
        if !clues.is_empty() || !is_named && !index.has_only_one_pod() {
            return found(clues);
        }
    }
    if let Some(pod) = index.pod(id).filter(|pod| pod.is_waiting()) {
        if !is_named && queue::is_passing_through(&clues, pod) {
            return Diagnosis { is_too_young: true, ..Diagnosis::default() };
        }
        queue::examine(&mut clues, pod);
        return found(clues);
    }
    let mut timeline = None;
    let (is_stuck, created) = if let Some(pod) = index.pods.get(id) {
        timeline = Timeline::of(index, pod, clues.now);
        let is_stranded =
            !is_pasted && pod.holds_its_volumes() && unreachable::examine(&mut clues, pod);
        pod::examine(&mut clues, pod, timeline.as_ref(), loose);
        if is_pasted {
            described::examine_pod(&mut clues, pod);
        }
        if is_stranded {
            clues.forget(&SICK_NODE);
        }
        if is_named {
            upkeep::of_pod(&mut clues, pod);
        }
        (pod.is_stuck(), pod.waits_since())
    } else if id.kind == Kind::PersistentVolumeClaim {
        if is_named {
            findings::report_on_claim(&mut clues, id);
        }
        clues.volumes = Volumes::of_claim(id);
        clues.read(None, loose);
        if let Some(claim) =
            index.claim(id).filter(|it| !it.is_stuck() || it.metadata.is_terminating())
        {
            upkeep::of_claim(&mut clues, claim);
            return found(clues);
        }
        claim::examine(&mut clues, id);
        described::examine_claim(&mut clues, id);
        if clues.has(&WAIT_FOR_FIRST_CONSUMER) && queue::has_only_waiters(index, id) {
            clues.forget(&WAIT_FOR_FIRST_CONSUMER);
            return found(clues);
        }
        index.claim(id).map_or((false, None), |claim| (claim.is_stuck(), claim.metadata.created()))
    } else {
        clues.read(None, loose);
        match id.kind {
            Kind::PersistentVolume => upkeep::of_volume(&mut clues, id),
            Kind::VolumeSnapshot => restore::examine_snapshot(&mut clues, id),
            Kind::VolumeAttachment => release::examine_attachment(&mut clues, id),
            _ => workload::examine(&mut clues, id),
        }
        return found(clues);
    };

    let is_young = !clues.has_lasted(created, clues.at_most(STARTING_SECONDS));
    let is_starting = index.is_live && !is_named && is_young;
    let has_no_error = clues.is_empty();
    let is_explained = clues.unexplained.is_empty();
    let causes = conclude_in_full(clues);
    let strength = causes.first().map_or(Strength::Bare, |it| it.strength);
    // The kubelet pulls only once the volumes are mounted.
    let is_pulling = index.pod(id).is_some_and(|pod| index.is_pulling(pod));
    let is_elsewhere = causes.iter().all(|it| *it.cause == NOT_A_VOLUME);
    let is_too_young = is_stuck && is_starting && (strength < Strength::Likely || is_elsewhere);
    let is_fine = match (is_stuck, index.pods.contains_key(id)) {
        (true, _) => is_too_young || is_pulling && has_no_error,
        (false, true) if !is_pasted => strength == Strength::Bare && is_explained,
        (false, _) => has_no_error,
    };
    if is_fine {
        let timeline = timeline.filter(|_| !is_too_young);
        return Diagnosis { timeline, is_too_young, ..Diagnosis::default() };
    }
    Diagnosis { causes, timeline, ..Diagnosis::default() }
}

/// For an object that does not wait, and so is fine unless there is a clue.
fn found(clues: Clues) -> Diagnosis {
    if clues.is_empty() {
        return Diagnosis { is_undated: clues.is_undated, ..Diagnosis::default() };
    }
    Diagnosis { causes: conclude_in_full(clues), ..Diagnosis::default() }
}

/// What no rule explains is too weak to be a second cause, so it joins the first one's evidence.
fn conclude_in_full(mut clues: Clues) -> Vec<Conclusion> {
    let mut unexplained = std::mem::take(&mut clues.unexplained);
    let mut causes = conclude(clues);
    unexplained.retain(|line| !causes.iter().any(|it| it.evidence.contains(line)));
    if let Some(first) = causes.first_mut() {
        first.evidence.extend(unexplained.into_iter().take(MAX_QUOTES));
    }
    causes
}
