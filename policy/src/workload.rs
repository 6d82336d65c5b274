//! Workloads whose own pods will collide on a volume.
//!
//! A controller has no reader for its pods' warnings, so the time to tell its owner is when the
//! workload is applied.

#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use mountguard_model::{Action, Kind, Text, Workload};
use serde_json::json;

use crate::consumer::{Consumer, Controller};
use crate::fix::{Change, Fix};
use crate::guarded::{Backing, GuardedVolume};
use crate::patch::Mutation;
use crate::placement::Placement;
use crate::settings::{Mode, Rollout, Rwo, Settings, chosen};
use crate::source::VolumeSource;
use crate::view::ClusterView;
use crate::warning::{Place, Warning};

/// It prints as the problem, without the fix.
#[derive(Debug)]
pub struct Collision {
    source: VolumeSource,
    fate: Fate,
    pub fix: Fix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
enum Fate {
    #[strum(to_string = "can hang on Multi-Attach")]
    Hangs,
    #[strum(to_string = "will be rejected")]
    IsRejected,
    #[strum(to_string = "will wait for ever")]
    Waits,
}

impl fmt::Display for Collision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = match self.fix.change.action() {
            Some(Action::UseRecreate) => "in a rollout the new pod",
            Some(Action::ForbidOverlap) => "a run that overlaps another",
            _ => "every pod but the first",
        };
        write!(f, "{} is ReadWriteOnce, so {who} {}", self.source, self.fate)
    }
}

/// A pod as the workload would make it, with only the volumes that all its pods have in common.
pub fn template(workload: &Workload) -> Consumer {
    let mut pod = workload.template();
    pod.spec.volumes.retain(|volume| volume.ephemeral.is_none());
    Consumer::new(&pod)
}

/// For a workload that is being applied.
pub fn check(
    workload: &Workload,
    cluster: &ClusterView,
    settings: &Settings,
) -> (Option<Collision>, Vec<Warning>) {
    let mut warnings = Vec::new();
    let mut found = overlaps(workload, cluster, settings, &mut warnings).into_iter();
    let found = found.find(|overlap| overlap.mode != Rwo::Off);
    (found.map(|overlap| overlap.into_collision(workload)), warnings)
}

/// Switches a Deployment that would hang in a rollout to Recreate, where that was asked for. Under
/// `queue` it always would, so there only an annotation or a label can decline.
pub fn mutate(workload: &Workload, cluster: &ClusterView, settings: &Settings) -> Mutation {
    let mut mutation = Mutation::default();
    let annotation = workload.metadata.annotations.get(Rollout::KEY).zip(Some(Place::Workload));
    let namespace = cluster.namespace_labels(&workload.metadata.namespace);
    let rollout: Option<Rollout> = chosen(annotation, namespace, &mut mutation.warnings);
    let is_queued = || {
        let pod = template(workload);
        let volumes = GuardedVolume::all(&pod, cluster, settings, &mut Vec::new());
        volumes.iter().any(|it| it.mode == Rwo::Queue)
    };
    if !rollout.map_or_else(
        || settings.rollout == Rollout::Recreate || is_queued(),
        |it| it == Rollout::Recreate,
    ) {
        return mutation;
    }
    // The whole field, since `rollingUpdate` is invalid beside Recreate.
    let mut recreate = || mutation.set(&["spec", "strategy"], json!({"type": "Recreate"}));
    if workload.spec.strategy.is_contradictory() {
        recreate();
    } else if let Some(overlap) = overlaps(workload, cluster, settings, &mut Vec::new()).first()
        && overlap.change.action() == Some(Action::UseRecreate)
    {
        recreate();
        mutation.warnings.push(Warning::SwitchedToRecreate(overlap.source.clone()));
    }
    mutation
}

/// A volume that two of the workload's pods would want at once, and could not both have.
struct Overlap {
    source: VolumeSource,
    mode: Rwo,
    fate: Fate,
    unlisted_driver: Option<Text>,
    change: Change,
}

impl Overlap {
    fn into_collision(self, workload: &Workload) -> Collision {
        let Self { source, fate, unlisted_driver, change, .. } = self;
        let fix = Fix { unlisted_driver, ..change.into() }.for_workload(&workload.metadata);
        Collision { source, fate, fix }
    }
}

fn overlaps(
    workload: &Workload,
    cluster: &ClusterView,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> Vec<Overlap> {
    let pod = template(workload);
    let placement = Placement::of(&pod, cluster);
    let is_pinned = placement.is_pinned();
    if workload.kind == Kind::DaemonSet && is_pinned {
        return Vec::new();
    }
    // Pods of one template have every term in common. A DaemonSet's are sent to their nodes regardless.
    let are_drawn_together = !pod.beside().is_empty() && workload.kind != Kind::DaemonSet;
    let overlap = |volume: GuardedVolume| {
        let can_wait =
            workload.kind != Kind::DaemonSet && volume.why_no_wait(&pod, cluster).is_none();
        let fate = match volume.mode {
            mode if mode.gates() && can_wait => Fate::Waits,
            mode if mode.rejects() => Fate::IsRejected,
            _ => Fate::Hangs,
        };
        let change = match volume.backing {
            Backing::Unknown => None,
            // Runs that end are what a line is for.
            _ if fate == Fate::Waits && matches!(workload.kind, Kind::Job | Kind::CronJob) => None,
            _ if volume.mode.is_for_one_pod() => to_one_pod(workload),
            Backing::NetworkFileSystem => None,
            Backing::Disk if is_pinned => to_move(workload, &pod, &placement, cluster),
            Backing::Disk if fate == Fate::Waits => None,
            Backing::Disk => to_one_pod(workload).filter(|_| !are_drawn_together),
        }?;
        let GuardedVolume { source, mode, unlisted_driver, .. } = volume;
        Some(Overlap { source: source.clone(), mode, fate, unlisted_driver, change })
    };
    GuardedVolume::all(&pod, cluster, settings, warnings).into_iter().filter_map(overlap).collect()
}

/// If the workload runs two pods at once, the change that stops that from mattering.
fn to_one_pod(workload: &Workload) -> Option<Change> {
    let (spec, job) = (&workload.spec, workload.template_spec());
    let replicas = spec.replicas.unwrap_or(1);
    let is_parallel = job.parallelism.unwrap_or(1).min(job.completions.unwrap_or(i64::MAX)) > 1;
    let may_overlap = spec.concurrency_policy.as_deref().is_none_or(|policy| policy == "Allow");
    let patch = |action| Some(Change::patch(action, workload.id()));
    match workload.kind {
        Kind::Deployment | Kind::ReplicaSet if replicas > 1 => Some(Change::BecomeStatefulSet),
        Kind::Deployment if replicas == 1 && spec.strategy.keeps_single_replica() => {
            patch(Action::UseRecreate)
        }
        Kind::StatefulSet if replicas > 1 => Some(Change::ClaimTemplates),
        Kind::DaemonSet => Some(Change::EphemeralVolume),
        Kind::Job | Kind::CronJob if is_parallel => patch(Action::RunOneAtATime),
        Kind::CronJob if may_overlap => patch(Action::ForbidOverlap),
        _ => None,
    }
}

/// If it is a Deployment that is now pinned away from a pod of its own, the change that lets it move.
fn to_move(
    workload: &Workload,
    template: &Consumer,
    placement: &Placement,
    cluster: &ClusterView,
) -> Option<Change> {
    let (replicas, strategy) = (workload.spec.replicas.unwrap_or(1), &workload.spec.strategy);
    let keeps_an_old_pod = match replicas {
        ..=0 => false,
        1 => strategy.keeps_single_replica(),
        _ => !strategy.is_recreate(),
    };
    let own = Controller { kind: "Deployment".into(), name: workload.metadata.name.clone() };
    // Without the node's labels, only a change of the pin shows it.
    let is_left_behind = |pod: &Arc<Consumer>| {
        let is_ruled_out = |old| match cluster.nodes().get(old) {
            None if template.node.is_none() => pod.constraints != template.constraints,
            _ => placement.excludes(old),
        };
        pod.node().is_some_and(is_ruled_out) && pod.workload().as_ref() == Some(&own)
    };
    let is_moving = || cluster.pods_on(template.sources()).into_iter().any(is_left_behind);
    (workload.kind == Kind::Deployment && keeps_an_old_pod && is_moving())
        .then(|| Change::patch(Action::UseRecreate, workload.id()))
}
