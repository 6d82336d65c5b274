//! Many pods that fail on one node, while their siblings run elsewhere, are one problem.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use super::Scope;
use super::case::Case;
use super::report::{Outcome, Outcomes, STARTING_SECONDS};
use super::snapshot::Snapshot;
use crate::cause::table::node::{SICK_NODE, UNKNOWN};
use crate::cause::table::{attach, claim, provision, start};
use crate::cause::{Cause, Fact, Strength};
use crate::object::{Id, Kind, Pod};
use crate::output::{count, excerpt};

const MIN_PODS: usize = 3;

struct SickNode<'a> {
    name: &'a str,
    pods: Vec<&'a Pod>,
    evidence: Vec<String>,
}

/// Replaces the answers for a sick node's pods with one for the node.
pub(super) fn gather(snapshot: &Snapshot, scope: &Scope, outcomes: &mut Outcomes) {
    let is_suspect = |pod: &Pod| {
        let clue = outcomes.get(&Some(pod.id())).map(|outcome| outcome.clues.first());
        scope.covers(&pod.id())
            && clue.is_none_or(|clue| clue.is_some_and(|clue| !follows_the_pod(clue.cause)))
    };
    for node in find(snapshot, is_suspect) {
        let id = Id::new(Kind::Node, "", node.name);
        let outcome = absorb(snapshot, node, outcomes);
        outcomes.insert(Some(id), outcome);
    }
}

/// Makes the node's answer out of those of its pods.
fn absorb(snapshot: &Snapshot, node: SickNode, outcomes: &mut Outcomes) -> Outcome {
    let SickNode { name, pods, mut evidence } = node;
    let is_sure = |outcome: &Outcome| outcome.strength() >= Some(Strength::Likely);
    // A dump does not say when it was taken, so its newest pods may be stuck or just starting.
    let may_be_starting = |pod: &&&Pod| {
        let created = pod.metadata.creation_timestamp;
        pod.is_stuck()
            && created.is_some()
            && !snapshot.has_lasted(created, STARTING_SECONDS)
            && !outcomes.get(&Some(pod.id())).is_some_and(is_sure)
    };
    let starting = pods.iter().filter(may_be_starting).count();
    let is_proven = pods.len() - starting >= MIN_PODS;
    evidence.extend((!is_proven).then(|| {
        format!("note: {starting} of them may only be starting, for all that the input shows")
    }));

    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for pod in &pods {
        // A guess about the node replaces no sure answer.
        if let Entry::Occupied(outcome) = outcomes.entry(Some(pod.id()))
            && (is_proven || !is_sure(outcome.get()))
            && let Some(clue) = outcome.remove().clues.into_iter().next()
        {
            by_cause.entry(clue.cause.id).or_default().push(clue);
        }
    }
    evidence.extend(by_cause.iter().map(|(cause, clues)| {
        let example = clues[0].evidence.first().map_or("", String::as_str);
        format!("{cause} on {}, such as {example}", count(clues.len(), "pod"))
    }));

    let mut case = Case::new(snapshot);
    case.facts.offer(Fact::Node, name);
    for line in evidence {
        case.add(&SICK_NODE, if is_proven { Strength::Exact } else { Strength::Faint }, line);
    }
    let mut clues = case.verdict();
    // The commonest known cause has a fix of its own, which may spare the node.
    by_cause.retain(|cause, _| ![UNKNOWN.id, SICK_NODE.id].contains(cause));
    clues.extend(by_cause.into_values().max_by_key(Vec::len).into_iter().flatten().next());
    Outcome { clues, timeline: None, affected: pods.into_iter().map(Pod::id).collect() }
}

/// Whether a pod would take this cause with it to any other node.
fn follows_the_pod(cause: &Cause) -> bool {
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
fn find<'a>(snapshot: &'a Snapshot, is_suspect: impl Fn(&Pod) -> bool) -> Vec<SickNode<'a>> {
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
        Some(SickNode { name, pods: failing, evidence })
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
