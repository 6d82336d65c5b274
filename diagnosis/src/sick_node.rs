//! Many pods that fail on one node, while their siblings run elsewhere, are one problem.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use mountguard_model::{Kind, ObjectRef, Pod, PodPhase};

use crate::cause::{Cause, Strength};
use crate::clues::{Clues, STARTING_SECONDS};
use crate::diagnose::Diagnosis;
use crate::evidence::Evidence;
use crate::facts::Fact;
use crate::index::Index;
use crate::table::node::{SICK_NODE, UNKNOWN};
use crate::table::{attach, claim, provision, start};
use crate::words::count;

const MIN_PODS: usize = 3;

/// Text that names no object has no key.
pub(crate) type Diagnoses = BTreeMap<Option<ObjectRef>, Diagnosis>;

struct SickNode<'a> {
    name: &'a str,
    pods: Vec<&'a Pod>,
    evidence: Vec<Evidence>,
}

/// Replaces the answers for a sick node's pods with one for the node.
pub(crate) fn gather(
    index: &Index,
    now: Option<Timestamp>,
    is_in_scope: impl Fn(&ObjectRef) -> bool,
    diagnoses: &mut Diagnoses,
) {
    let is_suspect = |pod: &Pod| {
        let first = diagnoses.get(&Some(pod.id())).map(|diagnosis| diagnosis.causes.first());
        is_in_scope(&pod.id())
            && first.is_none_or(|first| first.is_some_and(|it| !follows_the_pod(it.cause)))
    };
    for node in find(index, is_suspect) {
        let id = ObjectRef::new(Kind::Node, "", node.name);
        let answer = absorb(Clues::new(index, now), node, diagnoses);
        diagnoses.insert(Some(id), answer);
    }
}

/// Makes the node's answer out of those of its pods.
fn absorb(mut clues: Clues, node: SickNode, diagnoses: &mut Diagnoses) -> Diagnosis {
    let SickNode { name, pods, mut evidence } = node;
    let is_sure = |diagnosis: &Diagnosis| diagnosis.strength() >= Some(Strength::Likely);
    // A dump does not say when it was taken, so its newest pods may be stuck or just starting.
    let may_be_starting = |pod: &&&Pod| {
        let created = pod.metadata.created();
        pod.is_stuck()
            && created.is_some()
            && !clues.has_lasted(created, STARTING_SECONDS)
            && !diagnoses.get(&Some(pod.id())).is_some_and(is_sure)
    };
    let starting = pods.iter().filter(may_be_starting).count();
    let is_proven = pods.len() - starting >= MIN_PODS;
    let doubt = format!("{starting} of them may only be starting, for all that the input shows");
    evidence.extend((!is_proven).then_some(Evidence::Note(doubt)));

    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for pod in &pods {
        // A guess about the node replaces no sure answer.
        if let Entry::Occupied(diagnosis) = diagnoses.entry(Some(pod.id()))
            && (is_proven || !is_sure(diagnosis.get()))
            && let Some(conclusion) = diagnosis.remove().causes.into_iter().next()
        {
            by_cause.entry(conclusion.cause.id).or_default().push(conclusion);
        }
    }
    evidence.extend(by_cause.iter().map(|(cause, found)| {
        let example = found[0].evidence.first().map(Evidence::to_string).unwrap_or_default();
        format!("{cause} on {}, such as {example}", count(found.len(), "pod")).into()
    }));

    clues.facts.offer(Fact::Node, name);
    for line in evidence {
        clues.add(&SICK_NODE, if is_proven { Strength::Exact } else { Strength::Faint }, line);
    }
    let mut causes = clues.conclude();
    // The commonest known cause has a fix of its own, which may spare the node.
    by_cause.retain(|cause, _| ![UNKNOWN.id, SICK_NODE.id].contains(cause));
    causes.extend(by_cause.into_values().max_by_key(Vec::len).into_iter().flatten().next());
    Diagnosis { causes, timeline: None, affected: pods.into_iter().map(Pod::id).collect() }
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
fn find<'a>(index: &'a Index, is_suspect: impl Fn(&Pod) -> bool) -> Vec<SickNode<'a>> {
    let mut by_node = BTreeMap::<&str, Vec<&Pod>>::new();
    // Running pods less failing ones, for each family on each node and in all.
    let mut health = HashMap::<_, i64>::new();
    for pod in index.pods().filter(|pod| pod.status.phase != PodPhase::Succeeded) {
        let Some(node) = pod.node() else { continue };
        by_node.entry(node).or_default().push(pod);
        for place in [Some(node), None] {
            *health.entry((family(pod), place)).or_default() +=
                if pod.is_failing() { -1 } else { 1 };
        }
    }

    let judge = |(name, pods): (&'a str, Vec<&'a Pod>)| {
        let unready = index.nodes.get(name).and_then(|node| Evidence::of_unready(node));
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
        let share =
            format!("{} of {} on {name} are failing", failing.len(), count(pods.len(), "pod"));
        let siblings = format!("{with_siblings} of those have siblings that run on other nodes");
        let evidence =
            [format!("{share}, and {siblings}").into()].into_iter().chain(unready).collect();
        failing.sort_by_key(|pod| pod.id());
        Some(SickNode { name, pods: failing, evidence })
    };
    by_node.into_iter().filter_map(judge).collect()
}

/// What siblings have in common. A table of pods shows no owners, but it shows their names.
fn family(pod: &Pod) -> (&str, &str) {
    let name = pod.metadata.name.as_str();
    let owner = pod.metadata.owner_references.first().map(|owner| owner.name.as_str());
    let stem = name.rsplit_once('-').map_or(name, |(stem, _)| stem);
    (&pod.metadata.namespace, owner.unwrap_or(stem))
}
