//! What a waiting pod is told. Every name here is one that Kubernetes has checked, but a claim's.

use itertools::Itertools;
use mountguard_diagnosis::words::shorten;
use mountguard_model::{ObjectRef, Text};
use mountguard_policy::gate::{Facts, Holding, Obstacle, Release, Wait};

use super::situation::Situation;
use crate::explain::words::{MAX_NAMED, plain, some_of};

const MAX_NAME_BYTES: usize = 253;

fn pvc(name: &str) -> String {
    format!("pvc/{}", shorten(&plain(name), MAX_NAME_BYTES))
}

pub(super) fn released(release: &Release, facts: &Facts) -> String {
    let claims = some_of(release.claims.iter().map(|it| pvc(it)));
    let holders = release
        .claims
        .iter()
        .filter_map(|it| facts.claims.get(it))
        .flat_map(mountguard_policy::gate::Claim::pods);
    let holders = some_of(holders.map(|it| it.id().to_string()).unique());
    match (&release.pin, &release.nominee) {
        _ if claims.is_empty() => "No claim of it is in a mode that makes it wait.".into(),
        (Some(host), _) => format!("Pinned to {host}, where {holders} had {claims}."),
        _ if !holders.is_empty() => format!("It may share {claims} with {holders}."),
        (_, Some(node)) => {
            format!("Its turn: no other pod held {claims}, last attached to {node}.")
        }
        _ => format!("Its turn: no other pod held {claims}."),
    }
}

/// For any pod but the next.
pub(super) fn behind(
    claim: &ObjectRef,
    Situation { next, holder, .. }: &Situation,
    is_front: bool,
) -> String {
    let (claim, next) = (pvc(&claim.name), &next.tenant.name);
    match (holder, is_front) {
        (Some(holder), true) => {
            format!("Waits its turn on {claim}, which pod/{holder} holds. pod/{next} is next.")
        }
        (None, true) => format!("Waits its turn on {claim}. pod/{next} is next."),
        (Some(holder), false) => format!(
            "Waits its turn on {claim}, far back in line. pod/{holder} held it when this was written, and kubectl mountguard why says who does now."
        ),
        (None, false) => format!(
            "Waits its turn on {claim}, far back in line. kubectl mountguard why says where."
        ),
    }
}

pub(super) fn next(wait: Option<&Wait>, namespace: &str) -> String {
    let Some(Wait { claim, obstacle }) = wait else {
        return "It is next in line, but mountguard's controller cannot release it. Fix: read the controller's log. \
                kubectl mountguard release lets a pod go unchecked."
            .into();
    };
    let claim = pvc(claim);
    match obstacle {
        Obstacle::NoClaim => format!(
            "Waits for {claim}, which does not exist or is being deleted. Fix: create the claim, or delete this pod."
        ),
        Obstacle::Held { pod, how: Holding::ReservedUntil(_), .. } if pod.is_empty() => {
            format!("Waits for {claim}, which a newer release of mountguard has reserved.")
        }
        Obstacle::Held { pod, node, how } => {
            let place = node.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
            format!(
                "Next in line for {claim}, which pod/{pod} holds{place}.{}",
                holding(*how, pod, namespace)
            )
        }
        Obstacle::Behind(pod) => format!("Waits its turn on {claim}. pod/{pod} is next."),
        Obstacle::Kept { workload, until } => {
            let workload = format!("{}/{}", workload.kind.to_lowercase(), workload.name);
            let rest = match until {
                Some(_) => " for 2 minutes.".into(),
                None => {
                    format!(". Fix: if that pod does not come, mend {workload} or scale it to 0.")
                }
            };
            format!("Next in line for {claim}, which is kept for the next pod of {workload}{rest}")
        }
        Obstacle::Unfit { node, why, holders } => {
            let named = some_of(holders.iter().map(|it| format!("pod/{it}")));
            let fix = match holders.len() {
                1..=MAX_NAMED => format!(": {}", delete(namespace, holders)),
                _ => ".".into(),
            };
            format!(
                "Waits to join {named} on {claim}, but their node {node} {why}. \
                 Fix: mend that, or delete those pods so that all start on another node{fix}"
            )
        }
        Obstacle::Detaching { node, .. } => {
            format!("Next in line for {claim}, which is free once it is detached from {node}.")
        }
    }
}

fn holding(how: Holding, pod: &Text, namespace: &str) -> String {
    match how {
        Holding::Runs => String::new(),
        Holding::InSameRollout => {
            " The rollout that made this pod may be keeping that one until this one is ready. \
                                   Fix: give the workload the strategy Recreate."
                .into()
        }
        Holding::Terminates => " That pod is stopping.".into(),
        Holding::Overdue => format!(
            " That pod should have stopped by now. Fix: ask kubectl mountguard why -n {namespace} pod/{pod}"
        ),
        Holding::AwaitsNode => " That pod has no node yet.".into(),
        Holding::Unschedulable => format!(
            " No node takes that pod, and it cannot be gated again. Fix: mend that, or delete it: {}",
            delete(namespace, std::slice::from_ref(pod))
        ),
        Holding::ReservedUntil(_) => " That pod was admitted, and has not been stored yet.".into(),
        Holding::Vanished(Some(_)) => " That pod is gone, but may not have stopped yet.".into(),
        Holding::Vanished(None) => {
            " That pod is gone, but a node still uses the volume. Fix: if that node is off, \
                                    taint it node.kubernetes.io/out-of-service:NoExecute."
                .into()
        }
    }
}

fn delete(namespace: &str, pods: &[Text]) -> String {
    format!("kubectl -n {namespace} delete pod {}", pods.iter().join(" "))
}
