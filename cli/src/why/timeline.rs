//! Where a pod's start-up time went.
//!
//! Nothing records the ownership walk. It is the gap between the end of `NodePublishVolume` and the
//! pod's sandbox. Without a sidecar that gap starts at the attach, and so takes in the mount calls.

use jiff::{SignedDuration, Timestamp};
use mountguard_proto::v1::{Outcome, Step};
use serde::Serialize;

use super::case::Case;
use super::snapshot::{Message, Snapshot};
use crate::cause::Strength;
use crate::cause::table::start::FSGROUP_SLOW;
use crate::object::{Claim, Pod};
use crate::output::{self, duration};
use crate::sidecar;

/// The gap also holds the making of the sandbox, which takes a second or two.
const SLOW_WHEN_MEASURED: i64 = 5;
const SLOW_WHEN_ESTIMATED: i64 = 20;
const BEYOND_DOUBT: i64 = 30;
/// Events that the kubelet sends only once it is done with the volumes.
const PAST_THE_VOLUMES: [&str; 5] =
    ["AddedInterface", "FailedCreatePodSandBox", "Pulling", "Pulled", "Created"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Part {
    Schedule,
    Provision,
    Attach,
    Stage,
    Publish,
    /// Stage, publish and sandbox together, where no sidecar tells them apart.
    Mount,
    Ownership,
    Sandbox,
    Start,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Span {
    pub step: Part,
    pub start: Timestamp,
    #[serde(rename = "seconds", serialize_with = "output::seconds")]
    pub duration: SignedDuration,
    pub finished: bool,
    pub estimate: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(super) struct Timeline(pub Vec<Span>);

/// When something began and, if it has, when it ended.
#[derive(Clone, Copy)]
struct Interval(Timestamp, Option<Timestamp>);

impl Interval {
    fn of(step: &Step) -> Option<Self> {
        let start = sidecar::timestamp(step.start)?;
        let end = start.checked_add(sidecar::duration(step.duration)).ok();
        Some(Self(start, end.filter(|_| step.outcome() == Outcome::Succeeded)))
    }

    fn join(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.zip(other.1).map(|(one, other)| one.max(other)))
    }
}

/// Whether a sidecar's step was taken on the way to starting this pod.
pub(super) fn is_for(step: &Step, pod: &Pod, created: Option<Timestamp>) -> bool {
    match step.method.as_str() {
        "NodePublishVolume" => step.pod_uid == pod.metadata.uid,
        "CreateVolume" | "ControllerPublishVolume" | "NodeStageVolume" => Interval::of(step)
            .is_some_and(|Interval(start, end)| {
                end.is_none_or(|end| Some(end) >= created)
                    && pod.started().is_none_or(|started| start.as_second() <= started.as_second())
            }),
        _ => false,
    }
}

impl Timeline {
    /// None where the times are unknown, or have been overwritten by a restart.
    pub(super) fn of(snapshot: &Snapshot, pod: &Pod) -> Option<Self> {
        let (created, now) = (pod.metadata.creation_timestamp?, snapshot.now?);
        if pod.containers().any(|container| container.restart_count > 0) {
            return None;
        }
        let events = snapshot.messages_on(&pod.id(), &pod.metadata.uid);
        let claims: Vec<_> =
            pod.claims().filter_map(|(_, claim)| snapshot.claims.get(&claim)).collect();
        let calls = |method: &str| {
            let steps = claims.iter().flat_map(|claim| snapshot.steps_of(claim));
            let steps =
                steps.filter(|step| step.method == method && is_for(step, pod, Some(created)));
            steps.filter_map(Interval::of).reduce(Interval::join)
        };
        let time_of =
            |condition| pod.condition(condition).filter(|it| it.holds())?.last_transition_time;
        let scheduled = pod.node().map(|_| time_of("PodScheduled").unwrap_or(created));
        // The condition can lag behind the image pull, so an earlier event is closer.
        let past_events = events.iter().filter(|event| PAST_THE_VOLUMES.contains(&&*event.reason));
        let mounted = past_events
            .filter_map(|event| event.first)
            .chain(time_of("PodReadyToStartContainers"))
            .chain(pod.started())
            .min();

        let mut spans = Vec::new();
        let mut add = |step, interval: Option<Interval>, estimate| {
            spans.extend(interval.map(|Interval(start, end)| Span {
                step,
                start,
                duration: end.unwrap_or(now).duration_since(start).max(SignedDuration::ZERO),
                finished: end.is_some(),
                estimate,
            }));
        };
        add(Part::Schedule, Some(Interval(created, scheduled)), false);
        add(
            Part::Provision,
            calls("CreateVolume").or_else(|| provisioning(snapshot, &claims, created)),
            false,
        );
        let Some(scheduled) = scheduled else { return Some(Self(spans)) };

        let attach = match calls("ControllerPublishVolume") {
            Some(Interval(_, end @ Some(_))) => Some(Interval(scheduled, end)),
            _ => attaching(snapshot, pod, &claims, &events, scheduled, mounted),
        };
        let (stage, publish) = (calls("NodeStageVolume"), calls("NodePublishVolume"));
        add(Part::Attach, attach, false);
        add(Part::Stage, stage, false);
        add(Part::Publish, publish, false);

        let is_walked = is_walked(snapshot, pod);
        let failures = events
            .iter()
            .filter(|it| it.reason == "FailedMount" && !it.text.contains("unmounted volumes="));
        let last_failure = failures.map(|it| it.last.unwrap_or(now)).max();
        if stage.is_some() || publish.is_some() {
            let published = publish
                .and_then(|Interval(_, end)| end)
                .filter(|_| stage.is_none_or(|it| it.1.is_some()));
            // The gap may also be a wait for another volume.
            let waited = last_failure > published || attach.is_some_and(|it| it.1.is_none());
            let is_seen = |claim: &&Claim| {
                snapshot.steps_of(claim).iter().any(|it| it.pod_uid == pod.metadata.uid)
            };
            let step = match (waited, is_walked) {
                (true, _) => Part::Mount,
                (false, true) => Part::Ownership,
                (false, false) => Part::Sandbox,
            };
            add(step, published.map(|end| Interval(end, mounted)), !claims.iter().all(is_seen));
        } else if claims.iter().all(|claim| !claim.is_stuck()) {
            // With no trace of an attach, the wait could as well be that.
            let is_attached =
                attach.is_some() || claims.iter().all(|claim| needs_no_attach(snapshot, claim));
            let step = if is_walked && is_attached && last_failure.is_none() {
                Part::Ownership
            } else {
                Part::Mount
            };
            let attached = attach.map_or(Some(scheduled), |Interval(_, end)| end);
            add(step, attached.map(|end| Interval(end, mounted)), true);
        }
        add(Part::Start, mounted.map(|mounted| Interval(mounted, pod.started())), false);
        Some(Self(spans))
    }

    /// Adds the ownership walk as a cause, if it was slow.
    pub(super) fn blame(&self, case: &mut Case, pod: &Pod) {
        if pod.has_mounted() && pod.is_stuck() {
            // That walk is over, and something else is in the way.
            case.take(&FSGROUP_SLOW);
            return;
        }
        let Some(walk) = self.0.iter().find(|span| span.step == Part::Ownership) else { return };
        let may_walk = pod.spec.security_context.fs_group_change_policy != "OnRootMismatch";
        let strength = match (walk.estimate, walk.duration.as_secs()) {
            (false, BEYOND_DOUBT..) => Strength::Exact,
            (false, SLOW_WHEN_MEASURED..) => Strength::Likely,
            (true, SLOW_WHEN_ESTIMATED..) if walk.finished && may_walk => Strength::Likely,
            (true, SLOW_WHEN_ESTIMATED..) => Strength::Faint,
            _ => return,
        };
        let (time, group) =
            (duration(walk.duration), pod.spec.security_context.fs_group.unwrap_or_default());
        let since = if walk.estimate {
            "its volumes were attached"
        } else {
            "the driver had mounted its volumes"
        };
        let what = if walk.finished {
            format!("got its sandbox {time} after")
        } else {
            format!("has no sandbox {time} after")
        };
        let clue = case.add(
            &FSGROUP_SLOW,
            strength,
            format!("the pod has fsGroup {group}, and {what} {since}"),
        );
        if walk.estimate {
            clue.say(
                "note: that is an estimate. Without a sidecar it includes the driver's mount calls, and once events have expired the attach too"
                    .into(),
            );
        }
    }
}

/// From the claims' creation to their volumes', as far as the pod had to wait for it.
fn provisioning(snapshot: &Snapshot, claims: &[&Claim], created: Timestamp) -> Option<Interval> {
    let waits = claims.iter().filter_map(|claim| {
        let start = claim.metadata.creation_timestamp?.max(created);
        if claim.is_stuck() {
            return Some(Interval(start, None));
        }
        let made = snapshot.volumes.get(&claim.spec.volume_name)?.metadata.creation_timestamp?;
        (made > start).then_some(Interval(start, Some(made)))
    });
    waits.reduce(Interval::join)
}

fn attaching(
    snapshot: &Snapshot,
    pod: &Pod,
    claims: &[&Claim],
    events: &[&Message],
    scheduled: Timestamp,
    mounted: Option<Timestamp>,
) -> Option<Interval> {
    let last = |reason: &str| {
        events.iter().filter(|event| event.reason == reason).filter_map(|event| event.last).max()
    };
    let (succeeded, failed) = (last("SuccessfulAttachVolume"), last("FailedAttachVolume"));
    let states = claims
        .iter()
        .map(|claim| snapshot.attachments_of(&claim.spec.volume_name))
        .filter(|all| !all.is_empty());
    let is_here = states.map(|all| {
        all.iter().any(|it| it.spec.node_name == pod.spec.node_name && it.status.attached)
    });
    let is_attached = is_here.reduce(|one, other| one && other);
    if mounted.is_none() && !is_attached.unwrap_or(failed <= succeeded) {
        return Some(Interval(scheduled, None));
    }
    // Events expire, and a volume that was on the node already has none. Its attachment remains.
    let own = claims
        .iter()
        .filter_map(|claim| snapshot.attachment(&claim.spec.volume_name, &pod.spec.node_name));
    let asked = own.filter_map(|attachment| attachment.metadata.creation_timestamp).max();
    let end = succeeded.or(asked.filter(|_| failed.is_none()))?;
    Some(Interval(scheduled, Some(end.max(scheduled))))
}

fn needs_no_attach(snapshot: &Snapshot, claim: &Claim) -> bool {
    snapshot.volumes.get(&claim.spec.volume_name).is_some_and(|volume| match &volume.spec.csi {
        Some(csi) => snapshot.attaches(&csi.driver) == Some(false),
        None => volume.spec.local.is_some(),
    })
}

/// Whether the kubelet applies fsGroup to any of the pod's claims. What is unknown counts as yes.
fn is_walked(snapshot: &Snapshot, pod: &Pod) -> bool {
    let mut writable = pod.claims().filter(|(volume, _)| {
        !volume.persistent_volume_claim.as_ref().is_some_and(|it| it.read_only)
    });
    pod.spec.security_context.fs_group.is_some()
        && writable.any(|(_, claim)| {
            let Some(volume) = snapshot.volume_of(&claim) else { return true };
            let driver = volume.spec.csi.as_ref().and_then(|csi| snapshot.drivers.get(&csi.driver));
            volume.spec.volume_mode != "Block"
                && match driver.map(|driver| driver.spec.fs_group_policy.as_str()) {
                    Some("None") => false,
                    Some("File") => true,
                    _ => volume
                        .spec
                        .access_modes
                        .iter()
                        .any(|mode| mode.starts_with("ReadWriteOnce")),
                }
        })
}
