//! Workloads whose own pods will collide on a volume.
//!
//! A controller has no reader for its pods' warnings, so the time to tell its owner is when the
//! workload is applied.

#[cfg(test)]
mod tests;

use std::fmt;

use mountguard_model::{Action, Kind, Workload};
use serde_json::json;

use crate::consumer::{Consumer, Controller};
use crate::fix::Fix;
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
    rejects: bool,
    pub fix: Fix,
}

impl fmt::Display for Collision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = match self.fix.action() {
            Some(Action::UseRecreate) => "in a rollout the new pod",
            Some(Action::ForbidOverlap) => "a run that overlaps another",
            _ => "every pod but the first",
        };
        let fate = if self.rejects { "will be rejected" } else { "can hang on Multi-Attach" };
        write!(f, "{} is ReadWriteOnce, so {who} {fate}", self.source)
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
    let mut contested = contested(workload, cluster, settings, &mut warnings).into_iter();
    let found = contested.find(|(_, mode)| *mode != Rwo::Off).zip(overlap(workload));
    let collision = |((source, mode), fix)| Collision { source, rejects: Rwo::rejects(mode), fix };
    (found.map(collision), warnings)
}

/// Switches a Deployment that would hang in a rollout to Recreate, where that was asked for.
pub fn mutate(workload: &Workload, cluster: &ClusterView, settings: &Settings) -> Mutation {
    let mut mutation = Mutation::default();
    let annotation = workload.metadata.annotations.get(Rollout::KEY).zip(Some(Place::Workload));
    let namespace = cluster.namespace_labels(&workload.metadata.namespace);
    let rollout = chosen(annotation, namespace, &mut mutation.warnings);
    if rollout.unwrap_or(settings.rollout) != Rollout::Recreate {
        return mutation;
    }
    // The whole field, since `rollingUpdate` is invalid beside Recreate.
    let mut recreate = || mutation.set(&["spec", "strategy"], json!({"type": "Recreate"}));
    if workload.spec.strategy.is_contradictory() {
        recreate();
    } else if overlap(workload).and_then(|fix| fix.action()) == Some(Action::UseRecreate)
        && let Some((source, _)) = contested(workload, cluster, settings, &mut Vec::new()).first()
    {
        recreate();
        mutation.warnings.push(Warning::SwitchedToRecreate(source.clone()));
    }
    mutation
}

/// If the workload runs two pods at once, the change that stops that from mattering.
fn overlap(workload: &Workload) -> Option<Fix> {
    let (spec, job) = (&workload.spec, workload.template_spec());
    let replicas = spec.replicas.unwrap_or(1);
    let is_parallel = job.parallelism.unwrap_or(1).min(job.completions.unwrap_or(i64::MAX)) > 1;
    let may_overlap = spec.concurrency_policy.as_deref().is_none_or(|policy| policy == "Allow");
    let patch = |action| Some(Fix::patch(action, workload.id()));
    match workload.kind {
        Kind::Deployment if replicas > 1 => Some(Fix::BecomeStatefulSet),
        Kind::Deployment if replicas == 1 && spec.strategy.keeps_single_replica() => {
            patch(Action::UseRecreate)
        }
        Kind::StatefulSet if replicas > 1 => Some(Fix::ClaimTemplates),
        Kind::DaemonSet => Some(Fix::EphemeralVolume),
        Kind::Job | Kind::CronJob if is_parallel => patch(Action::RunOneAtATime),
        Kind::CronJob if may_overlap => patch(Action::ForbidOverlap),
        _ => None,
    }
}

/// The volumes that two of the workload's pods could not both have.
fn contested(
    workload: &Workload,
    cluster: &ClusterView,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> Vec<(VolumeSource, Rwo)> {
    let pod = template(workload);
    let only_node = Placement::of(&pod, cluster).only_node();
    if workload.kind == Kind::DaemonSet && only_node.is_some() {
        return Vec::new();
    }
    // Pods of one template have every term in common. A DaemonSet's are sent to their nodes regardless.
    let stay_together = match only_node {
        Some(node) => !is_moving(workload, &pod, node, cluster),
        None => !pod.beside().is_empty() && workload.kind != Kind::DaemonSet,
    };
    let mut guarded = GuardedVolume::all(&pod, cluster, settings, warnings);
    guarded.retain(|volume| match volume.backing {
        Backing::Unknown => false,
        _ if volume.mode == Rwo::Exclusive => true,
        backing => backing == Backing::Disk && !stay_together,
    });
    guarded.iter().map(|volume| (volume.source.clone(), volume.mode)).collect()
}

/// Whether it is a Deployment that is now pinned to `node`, while a pod of it is on another.
fn is_moving(workload: &Workload, template: &Consumer, node: &str, cluster: &ClusterView) -> bool {
    let own = Controller { kind: "Deployment".into(), name: workload.metadata.name.clone() };
    workload.kind == Kind::Deployment
        && cluster.pods_on(template.sources()).into_iter().any(|pod| {
            pod.node().is_some_and(|old| old != node) && pod.workload().as_ref() == Some(&own)
        })
}
