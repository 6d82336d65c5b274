//! Workloads whose own pods will collide on a volume.
//!
//! A controller has no reader for its pods' warnings, so the time to tell its owner is when the
//! workload is applied.

#[cfg(test)]
mod tests;

use serde_json::json;

use super::consumer::Controller;
use super::fix::Fix;
use super::guard::{Guard, Nature};
use super::object::{Workload, WorkloadKind};
use super::placement::Placement;
use super::settings::{Mode, Rollout, Rwo};
use super::{Cluster, Consumer, Mutation, Settings, Source};

/// A pod as the workload would make it, with only the volumes that all its pods have in common.
pub fn template(workload: &Workload) -> Consumer {
    let maker = workload.pod_maker();
    let mut pod = maker.template.clone();
    pod.metadata.namespace.clone_from(&workload.metadata.namespace);
    // A StatefulSet's claim template takes the place of a volume of the same name.
    let is_own =
        |name: &str| maker.volume_claim_templates.iter().any(|claim| claim.metadata.name == name);
    let shared = pod
        .spec
        .volumes
        .iter()
        .filter(|volume| volume.ephemeral.is_none() && !is_own(&volume.name));
    pod.spec.volumes = shared.cloned().collect();
    Consumer::new(&pod)
}

/// Warnings for a workload that is being applied: the problem, then the fix.
pub fn check(workload: &Workload, cluster: &Cluster, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    let contested = contested(workload, cluster, settings, &mut warnings)
        .into_iter()
        .find(|(_, mode)| *mode != Rwo::Off);
    if let Some(((source, mode), fix)) = contested.zip(collision(workload)) {
        let who = match fix {
            Fix::Recreate => "in a rollout the new pod",
            Fix::ForbidOverlap => "a run that overlaps another",
            _ => "every pod but the first",
        };
        let fate = if mode.rejects() { "will be rejected" } else { "can hang on Multi-Attach" };
        let (kind, name) = (format!("{:?}", workload.kind), &workload.metadata);
        warnings.push(format!("{source} is ReadWriteOnce, so {who} {fate}"));
        warnings.push(format!("Fix: {}", fix.spelled_for(&name.namespace, &kind, &name.name)));
    }
    warnings
}

/// Switches a Deployment that would hang in a rollout to Recreate, where that was asked for.
pub fn mutate(workload: &Workload, cluster: &Cluster, settings: &Settings) -> Mutation {
    let mut mutation = Mutation::default();
    let annotation = workload.metadata.annotations.rollout.as_deref().zip(Some("the workload"));
    let namespace = cluster.namespace_labels(&workload.metadata.namespace);
    let rollout = Rollout::chosen(annotation, namespace, &mut mutation.warnings);
    if rollout.unwrap_or(settings.rollout) != Rollout::Recreate {
        return mutation;
    }
    // The whole field, since `rollingUpdate` is invalid beside Recreate.
    let mut recreate = || mutation.set(&["spec", "strategy"], json!({"type": "Recreate"}));
    if workload.spec.strategy.is_contradictory() {
        recreate();
    } else if collision(workload) == Some(Fix::Recreate)
        && let Some((source, _)) = contested(workload, cluster, settings, &mut Vec::new()).first()
    {
        recreate();
        mutation
            .warnings
            .push(format!("set the strategy to Recreate, since {source} is ReadWriteOnce"));
    }
    mutation
}

/// If the workload runs two pods at once, the change that stops that from mattering.
fn collision(workload: &Workload) -> Option<Fix> {
    let (spec, job) = (&workload.spec, workload.pod_maker());
    let replicas = spec.replicas.unwrap_or(1);
    let is_parallel = job.parallelism.unwrap_or(1).min(job.completions.unwrap_or(i64::MAX)) > 1;
    match workload.kind {
        WorkloadKind::Deployment if replicas > 1 => Some(Fix::BecomeStatefulSet),
        WorkloadKind::Deployment if replicas == 1 && spec.strategy.keeps_single_replica() => {
            Some(Fix::Recreate)
        }
        WorkloadKind::StatefulSet if replicas > 1 => Some(Fix::ClaimTemplates),
        WorkloadKind::DaemonSet => Some(Fix::EphemeralVolume),
        WorkloadKind::Job | WorkloadKind::CronJob if is_parallel => Some(Fix::OneAtATime),
        WorkloadKind::CronJob
            if spec.concurrency_policy.as_deref().is_none_or(|policy| policy == "Allow") =>
        {
            Some(Fix::ForbidOverlap)
        }
        _ => None,
    }
}

/// The volumes that two of the workload's pods could not both have.
fn contested(
    workload: &Workload,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Vec<(Source, Rwo)> {
    let pod = template(workload);
    let only_node = Placement::of(&pod, cluster).only_node();
    if workload.kind == WorkloadKind::DaemonSet && only_node.is_some() {
        return Vec::new();
    }
    // Pods of one template have every term in common. A DaemonSet's are sent to their nodes regardless.
    let stay_together = match only_node {
        Some(node) => !is_moving(workload, &pod, node, cluster),
        None => !pod.beside().is_empty() && workload.kind != WorkloadKind::DaemonSet,
    };
    let guards = Guard::all(&pod, cluster, settings, warnings).into_iter().filter(|guard| {
        match guard.nature {
            Nature::Unknown => false,
            _ if guard.mode == Rwo::Exclusive => true,
            nature => nature == Nature::Disk && !stay_together,
        }
    });
    guards.map(|guard| (guard.source.clone(), guard.mode)).collect()
}

/// Whether it is a Deployment that is now pinned to `node`, while a pod of it is on another.
fn is_moving(workload: &Workload, template: &Consumer, node: &str, cluster: &Cluster) -> bool {
    let own = Controller { kind: "Deployment".into(), name: workload.metadata.name.clone() };
    workload.kind == WorkloadKind::Deployment
        && cluster.pods_on(template.sources()).into_iter().any(|pod| {
            pod.node().is_some_and(|old| old != node) && pod.workload().as_ref() == Some(&own)
        })
}
