//! What to say of an object that nobody has asked about.
//!
//! It is the diagnosis that a question would get, less whatever is not worth a Warning: a wait for
//! something other than a volume, a wait that has only begun, and trouble that is over.

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Kind, ObjectRef, PersistentVolumeClaim, Pod};

use crate::clues::Clues;
use crate::conclusion::{Conclusion, Confidence};
use crate::diagnose::{Diagnosis, examine, may_trouble_pod};
use crate::holder::MAX_RIVALS;
use crate::index::Index;
use crate::release::is_detaching;
use crate::table::claim::{ADMISSION_DENIED, WAIT_FOR_FIRST_CONSUMER};
use crate::table::mount::WRONG_DEVICE;
use crate::table::rest::{HISTORY, NOT_A_VOLUME, UNKNOWN};
use crate::table::start::{
    CONFIGMAP_NOT_FOUND, FSGROUP_SLOW, KEY_NOT_FOUND, SECRET_NOT_FOUND, SELINUX_SLOW,
    SUBPATH_FAILED,
};
use crate::words::duration;
use crate::{findings, queue, upkeep, workload};

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// Only a change to it, or news of it, can make it stuck.
    Fine,
    /// It is not stuck, but time alone could make it so.
    Unsettled,
    /// It waits for something other than a volume, or for its turn.
    Elsewhere,
    Stuck(Box<Conclusion>),
}

impl Index {
    /// When a pod, claim or workload began the wait that it is in. None if it waits for nothing, or
    /// nothing shows since when.
    pub fn waiting_since(&self, id: &ObjectRef) -> Option<Timestamp> {
        if let Some(pod) = self.pod(id) {
            let placed = pod.condition("PodScheduled").filter(|it| it.is_true());
            return match pod.metadata.deletion_asked() {
                None if pod.is_stuck() => {
                    pod.waits_since().max(placed.and_then(|it| it.last_transition_time.get()))
                }
                asked => asked,
            };
        }
        let metadata = self.metadata(id)?;
        let is_pending = self.claim(id).is_some_and(PersistentVolumeClaim::is_stuck);
        let refused = || {
            workload::with_parts(self, id).filter_map(|it| workload::refused_since(self, it)).min()
        };
        metadata.deletion_asked().or(metadata.created().filter(|_| is_pending)).or_else(refused)
    }

    /// A wait that is shorter than `patience` is not yet trouble.
    pub fn standing(&self, id: &ObjectRef, now: Timestamp, patience: SignedDuration) -> Standing {
        if self.pod(id).is_some_and(Pod::has_our_gate) {
            return Standing::Elsewhere;
        }
        if self.waiting_since(id).is_some_and(|since| now.duration_since(since) < patience) {
            return Standing::Unsettled;
        }
        let causes = |id: &ObjectRef, is_named| {
            let clues = Clues { patience: Some(patience.as_secs()), ..Clues::new(self, Some(now)) };
            with_open_step(examine(clues, id, is_named, &[]))
        };
        match (self.pod(id), self.claim(id)) {
            (Some(pod), _) if may_trouble_pod(self, pod) => of_pod(self, pod, causes(id, false)),
            (_, Some(claim)) => of_claim(self, claim, causes),
            _ if id.kind.is_workload() && self.top_of(id) == *id => {
                let refused = workload::with_parts(self, id).flat_map(|it| causes(&it.id(), true));
                first(refused, is_our_rejection).unwrap_or(Standing::Fine)
            }
            // These get no answer themselves, but may at any time give one to their sufferers.
            _ if id.kind == Kind::VolumeAttachment
                && self.attachment_named(&id.name).is_some_and(is_detaching) =>
            {
                Standing::Unsettled
            }
            _ if self
                .volume(id)
                .and_then(|it| it.spec.csi.as_ref())
                .is_some_and(|it| self.has_warning_on(&it.volume_handle)) =>
            {
                Standing::Unsettled
            }
            _ => Standing::Fine,
        }
    }
}

/// A Warning has no room for the timeline, which may be all that is known.
fn with_open_step(Diagnosis { mut causes, timeline, .. }: Diagnosis) -> Vec<Conclusion> {
    let open = timeline.into_iter().flat_map(|it| it.0).find(|span| !span.finished);
    if let Some((unknown, span)) = causes.iter_mut().find(|it| *it.cause == UNKNOWN).zip(open) {
        let step = format!("its {} step has taken {} so far", span.stage, duration(span.duration));
        unknown.evidence.insert(0, step.into());
    }
    causes
}

fn first(
    causes: impl IntoIterator<Item = Conclusion>,
    counts: impl Fn(&Conclusion) -> bool,
) -> Option<Standing> {
    let stands = |it: &Conclusion| it.variant != Some(&HISTORY) && *it.cause != NOT_A_VOLUME;
    causes.into_iter().find(|it| stands(it) && counts(it)).map(|it| Standing::Stuck(Box::new(it)))
}

fn is_sure(conclusion: &Conclusion) -> bool {
    conclusion.confidence() > Confidence::Low
}

fn is_our_rejection(conclusion: &Conclusion) -> bool {
    *conclusion.cause == ADMISSION_DENIED
        && conclusion.evidence.iter().any(|it| it.words().contains("mountguard.io\" denied"))
}

fn of_pod(index: &Index, pod: &Pod, causes: Vec<Conclusion>) -> Standing {
    let has_a_finding = findings::on_volumes(index, pod).next().is_some();
    let fails_to_mount = index.events_in_life_of(pod).iter().any(|it| it.reason == "FailedMount");
    let mut claims = pod.claims().filter_map(|(_, claim)| index.claim(&claim));
    let awaits_a_disk = claims.any(|it| it.is_stuck() && it.provisioner().is_some());
    let awaits_the_scheduler =
        pod.node().is_none() && pod.unschedulable_since().is_none() && !awaits_a_disk;
    let awaits_a_mount = pod.is_stuck()
        && !pod.has_mounted()
        && !awaits_the_scheduler
        && !index.is_pulling(pod)
        && !pod.waiting().any(|it| it.reason.starts_with("CreateContainer"));
    let is_elsewhere = index.is_pulling(pod) && pod.is_stuck()
        || causes.iter().any(|it| *it.cause == NOT_A_VOLUME);
    let counts = |it: &Conclusion| {
        if [&SECRET_NOT_FOUND, &CONFIGMAP_NOT_FOUND, &KEY_NOT_FOUND].contains(&it.cause) {
            // It may be missed for a variable instead.
            fails_to_mount
        } else if !pod.has_storage() {
            is_sure(it) && (fails_to_mount && awaits_a_mount || *it.cause == SUBPATH_FAILED)
        } else if awaits_a_mount {
            is_sure(it) || !is_elsewhere
        } else {
            let is_over = [&FSGROUP_SLOW, &SELINUX_SLOW].contains(&it.cause);
            !is_over && (has_a_finding || is_sure(it) && *it.cause != UNKNOWN)
        }
    };
    let otherwise = if is_elsewhere || awaits_the_scheduler {
        Standing::Elsewhere
    } else {
        Standing::Unsettled
    };
    first(causes, counts).unwrap_or(otherwise)
}

fn of_claim(
    index: &Index,
    claim: &PersistentVolumeClaim,
    causes: impl Fn(&ObjectRef, bool) -> Vec<Conclusion>,
) -> Standing {
    let id = claim.id();
    let harms = |pod: &&Pod| findings::on_volumes(index, pod).any(|(its, _)| its == id);
    let sufferer = index.users_of(&id).take(MAX_RIVALS).find(harms);
    if sufferer.is_none() && !claim.is_stuck() && !upkeep::may_trouble_claim(index, claim) {
        return Standing::Fine;
    }
    // Whose disk is whose shows only on a pod.
    let of_disk =
        sufferer.and_then(|pod| first(causes(&pod.id(), false), |it| *it.cause == WRONG_DEVICE));
    let own = causes(&id, true);
    let awaits_a_turn = claim.is_stuck() && queue::has_only_waiters(index, &id);
    if own.first().map_or(awaits_a_turn, |it| *it.cause == WAIT_FOR_FIRST_CONSUMER) {
        return Standing::Elsewhere;
    }
    let counts = |it: &Conclusion| claim.is_stuck() || sufferer.is_some() || is_sure(it);
    of_disk.or_else(|| first(own, counts)).unwrap_or(Standing::Unsettled)
}
