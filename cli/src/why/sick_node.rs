//! Many pods that fail on one node, while their siblings run elsewhere, are one problem.

use std::collections::{BTreeMap, HashMap};

use super::snapshot::Snapshot;
use crate::cause::Cause;
use crate::cause::table::{attach, claim, provision, start};
use crate::object::{Id, Pod};
use crate::output::{count, excerpt};

pub(super) const MIN_PODS: usize = 3;

pub(super) struct SickNode<'a> {
    pub name: &'a str,
    pub pods: Vec<Id>,
    pub evidence: Vec<String>,
}

/// Whether a pod would take this cause with it to any other node.
pub(super) fn follows_the_pod(cause: &Cause) -> bool {
    [
        &claim::CLAIM_NOT_FOUND,
        &claim::DUPLICATE_CLAIM,
        &claim::WAIT_FOR_FIRST_CONSUMER,
        &provision::CLOUD_PERMISSION_DENIED,
        &attach::MULTI_ATTACH,
        &attach::VOLUME_NOT_FOUND,
        &attach::RBD_IMAGE_IN_USE,
        &start::KEY_NOT_FOUND,
        &start::SECRET_NOT_FOUND,
        &start::CONFIGMAP_NOT_FOUND,
        &start::FSGROUP_SLOW,
        &start::SELINUX_SLOW,
    ]
    .contains(&cause)
}

/// `is_suspect` leaves out the pods that fail for a reason of their own.
pub(super) fn find<'a>(
    snapshot: &'a Snapshot,
    is_suspect: impl Fn(&Pod) -> bool,
) -> Vec<SickNode<'a>> {
    let mut by_node = BTreeMap::<&str, Vec<&Pod>>::new();
    // Running pods less failing ones, for each family on each node and in all.
    let mut health = HashMap::<_, i64>::new();
    for pod in snapshot.pods.values().filter(|pod| pod.status.phase != "Succeeded") {
        let Some(node) = pod.node() else { continue };
        by_node.entry(node).or_default().push(pod);
        for place in [Some(node), None] {
            *health.entry((family(pod), place)).or_default() +=
                if pod.is_failing() { -1 } else { 1 };
        }
    }

    let judge = |(name, pods): (&'a str, Vec<&'a Pod>)| {
        let unready = snapshot.nodes.get(name).and_then(|node| node.unready());
        let runs_elsewhere =
            |pod: &&'a Pod| health[&(family(pod), None)] > health[&(family(pod), Some(name))];
        let mut failing: Vec<_> =
            pods.iter().copied().filter(|pod| pod.is_failing() && is_suspect(pod)).collect();
        // A few crashing containers are ordinary. They count only where most of a node's pods fail.
        if failing.len() * 2 < pods.len() {
            failing.retain(|pod| pod.is_stuck());
        }
        let with_siblings = failing.iter().copied().filter(runs_elsewhere).count();
        if failing.len() < MIN_PODS || (with_siblings * 2 <= failing.len() && unready.is_none()) {
            return None;
        }
        let mut evidence = vec![format!(
            "{} of {} on {name} are failing, and {with_siblings} of those have siblings that run on other nodes",
            failing.len(),
            count(pods.len(), "pod"),
        )];
        evidence.extend(
            unready.map(|ready| format!("node/{name} is not ready: {}", excerpt(&ready.message))),
        );
        Some(SickNode { name, pods: failing.into_iter().map(Pod::id).collect(), evidence })
    };
    by_node.into_iter().filter_map(judge).collect()
}

/// What siblings have in common. A table of pods shows no owners, but it shows their names.
fn family(pod: &Pod) -> (&str, &str) {
    let name = pod.metadata.name.as_str();
    let owner = pod.metadata.owner_references.first().map(|owner| owner.name.as_str());
    (
        &pod.metadata.namespace,
        owner.unwrap_or_else(|| name.rsplit_once('-').map_or(name, |(stem, _)| stem)),
    )
}
