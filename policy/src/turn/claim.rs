//! What bears on one claim.

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{
    CsiSource, Object, ObjectMeta, ObjectRef, PersistentVolume, Pod, Text, VolumePhase,
};

use super::wants::Presence;
use crate::consumer::{Consumer, Controller};
use crate::settings::Settings;
use crate::sharing::is_open_to_all;
use crate::source::VolumeSource;
use crate::view::ClusterView;

/// Time for whoever has deleted a pod to make it again.
pub const SETTLING: SignedDuration = SignedDuration::from_secs(2);
/// The like for an operator, of which nothing shows whether it wants to.
pub const OPERATOR_GRACE: SignedDuration = SignedDuration::from_mins(2);

/// One that only a single node can have. Who uses it now shows in the pods.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    /// When it was first seen with no pod.
    pub unheld_since: Timestamp,
    /// The end of the last reservation whose pod may yet be stored.
    pub reserved_until: Option<Timestamp>,
    /// Pods that have had it, and when each was last known to.
    pub past_holders: Vec<(Text, Timestamp)>,
    /// The custom resources that made its recent holders, or else the one that owns it.
    pub operators: Vec<Text>,
    /// Its disk may be in use through another PersistentVolume, or it was not read.
    pub is_out_of_sight: bool,
}

/// What is kept of a pod that has not finished.
#[derive(Clone, Debug)]
pub struct User {
    pub name: Text,
    pub(super) owner: Option<ObjectRef>,
    pub(super) claims: Vec<Text>,
    pub(super) is_terminating: bool,
    ready_since: Option<Timestamp>,
}

impl User {
    pub fn of(pod: &Pod) -> Option<Self> {
        let ready = pod.condition("Ready").filter(|it| it.is_true() && pod.holds_its_volumes());
        (!pod.has_finished()).then(|| Self {
            name: pod.metadata.name.clone(),
            owner: pod.metadata.owner(),
            claims: pod.claims().map(|(_, claim)| claim.name).collect(),
            is_terminating: pod.metadata.is_terminating(),
            ready_since: ready.map(|it| it.last_transition_time.get().unwrap_or_default()),
        })
    }

    pub fn presence(&self, min_ready_seconds: i64, now: Timestamp) -> Presence {
        let has_lasted = |since| now.duration_since(since).as_secs().max(0) >= min_ready_seconds;
        if self.ready_since.is_some_and(has_lasted) {
            Presence::Available
        } else {
            Presence::Unavailable
        }
    }
}

/// Whether the webhook lets any pod use it, by its defaults. `objects` are the claim, its volume
/// and its driver. The webhook's settings may differ, so a rejection over the claim outranks this.
pub fn is_unguarded(claim: &ObjectRef, objects: impl IntoIterator<Item = Object>) -> bool {
    let mut view = ClusterView::default();
    objects.into_iter().for_each(|it| view.apply(it));
    let source = VolumeSource::Claim(claim.full_name());
    is_open_to_all(&source, &Consumer::default(), &view, &Settings::default())
}

/// Whether another volume of this one's handle gives a second claim the same disk. A recovery with
/// Retain leaves a Released one behind, which does not.
pub fn is_twin(other: &PersistentVolume, of: &CsiSource) -> bool {
    other.status.phase == VolumePhase::Bound
        && other.spec.csi.as_ref().is_some_and(|it| it.driver == of.driver)
}

/// Whether a holder went so shortly before the last one that its operator may still replace it.
pub fn is_recent_holder(seen: Timestamp, last: Timestamp) -> bool {
    last.duration_since(seen) < OPERATOR_GRACE
}

/// The name of its controller, if that may replace it and we cannot read whether it means to.
pub fn operator_of(metadata: &ObjectMeta) -> Option<Text> {
    let controller = Controller::of(metadata.controller()?);
    (controller.built_in_kind().is_none() && !controller.is_one_run()).then_some(controller.name)
}
