//! The fix for a newcomer that a holder is in the way of.

use mountguard_model::{Action, HOSTNAME, Kind, ObjectRef};

use super::conflict::Harm;
use super::holder::Holder;
use crate::consumer::{Consumer, Controller};
use crate::fix::{Change, Fix, Pin, StuckJob};
use crate::guarded::GuardedVolume;
use crate::source::VolumeSource;
use crate::view::ClusterView;

pub(super) fn fix(
    newcomer: &Consumer,
    holder: Holder,
    volume: &GuardedVolume,
    harm: Harm,
    cluster: &ClusterView,
) -> Fix {
    if holder.pod.name.namespace != newcomer.name.namespace {
        let is_claim = matches!(volume.source, VolumeSource::Claim(_));
        return if is_claim { Change::OwnDiskForClaim } else { Change::OwnDiskForPod }.into();
    }
    let change = within_workload(newcomer, holder).unwrap_or_else(|| {
        match pin(newcomer, holder, volume.source, cluster) {
            _ if matches!(harm, Harm::Exclusive(_)) => Change::StopHolder,
            Some(pin) if pin.has_been_added_to(newcomer) => Change::AwaitEnd,
            Some(pin) if harm == Harm::PinnedElsewhere || newcomer.node.is_some() => {
                Change::ReplacePin(pin)
            }
            Some(pin) => Change::AddPin(pin),
            None => Change::AwaitScheduling,
        }
    });
    let is_pin = matches!(change, Change::AddPin(_) | Change::ReplacePin(_));
    Fix {
        unlisted_driver: volume.unlisted_driver.clone(),
        may_be_debug_copy: is_pin && newcomer.may_be_debug_copy && holder.pod.node.is_some(),
        stuck_job: stuck_job(newcomer).filter(|_| is_pin && volume.mode.rejects()),
        change,
    }
}

/// Whether the newcomer comes after the holder, as opposed to running beside one that stays.
pub(super) fn takes_turns(
    newcomer: &Consumer,
    holder: &Consumer,
    harm: Harm,
    change: &Change,
) -> bool {
    let ends = |pod: &Consumer| pod.controller.as_ref().is_none_or(Controller::is_one_run);
    harm == Harm::PinnedElsewhere
        || change.action().is_some()
        || matches!(change, Change::StopOldPodFirst | Change::AwaitRetry)
        || ends(holder) && ends(newcomer)
}

/// If the two are of one workload, the change to that.
fn within_workload(newcomer: &Consumer, holder: Holder) -> Option<Change> {
    let is_sibling = newcomer.has_controller_of(holder.pod);
    // A controller retries under a new name, so this is most likely its own last attempt.
    if is_sibling && holder.reserved_until.is_some() {
        return Some(Change::AwaitRetry);
    }
    let workload = newcomer.workload().filter(|own| holder.pod.workload().as_ref() == Some(own))?;
    let patch = |action, kind| {
        Change::patch(action, ObjectRef::new(kind, &newcomer.name.namespace, &workload.name))
    };
    Some(match (workload.built_in_kind(), is_sibling) {
        (Some(kind @ Kind::Deployment), false) => patch(Action::UseRecreate, kind),
        (Some(kind @ Kind::CronJob), false) => patch(Action::ForbidOverlap, kind),
        (Some(kind @ (Kind::Job | Kind::CronJob)), _) => patch(Action::RunOneAtATime, kind),
        _ if workload.is("StatefulSet") => Change::ClaimTemplates,
        _ if workload.is("DaemonSet") => Change::EphemeralVolume,
        // Its pods are steps, not replicas, and they mean to share.
        _ if workload.is_one_run() => return None,
        (_, false) => Change::StopOldPodFirst,
        (_, true) => Change::BecomeStatefulSet,
    })
}

fn pin(
    newcomer: &Consumer,
    holder: Holder,
    source: &VolumeSource,
    cluster: &ClusterView,
) -> Option<Pin> {
    if holder.pod.controller.as_ref().is_some_and(Controller::is_one_run) {
        return Some(Pin::among_runs(newcomer, holder.pod, source));
    }
    let hostname = || holder.node.and_then(|node| cluster.nodes().get(node)?.get(HOSTNAME));
    Pin::beside(holder.pod).or_else(|| Some(Pin::Hostname(hostname()?.into())))
}

fn stuck_job(newcomer: &Consumer) -> Option<StuckJob> {
    let job = newcomer.controller.as_ref().filter(|it| it.built_in_kind() == Some(Kind::Job))?;
    let job = ObjectRef::new(Kind::Job, &newcomer.name.namespace, &job.name);
    let is_scheduled = newcomer.workload().is_some_and(|workload| workload.is("CronJob"));
    Some(if is_scheduled { StuckJob::OfCronJob(Some(job)) } else { StuckJob::Lone(job) })
}
