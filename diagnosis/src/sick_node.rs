//! Many pods that fail on one node, while their siblings run elsewhere, are one problem.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Kind, ObjectRef, Pod};

use crate::cause::Cause;
use crate::clues::{Clues, STARTING_SECONDS};
use crate::conclusion::conclude;
use crate::diagnose::Diagnosis;
use crate::evidence::Evidence;
use crate::facts::Fact;
use crate::index::Index;
use crate::story::Story;
use crate::strength::Strength;
use crate::table::node::{DISK_FULL, OUT_OF_FILES, SICK_NODE, UNKNOWN};
use crate::table::{attach, claim, mount, provision, start};
use crate::words::count;

const MIN_PODS: usize = 3;
/// How long an evicted pod counts against its node.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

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
    for node in find(index, now, is_suspect) {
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
        let created = pod.waits_since();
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
    let own_faults = [OUT_OF_FILES.id, DISK_FULL.id].into_iter().filter_map(|it| by_cause.get(it));
    let own_faults =
        own_faults.flatten().filter(|it| it.strength >= Strength::Likely).collect_vec();
    let fault = own_faults
        .iter()
        .find_map(|it| it.testimony.clone())
        .filter(|_| own_faults.len() >= MIN_PODS);
    for line in evidence {
        let strength = if is_proven { Strength::Exact } else { Strength::Faint };
        clues.add(&Story::Whole, &SICK_NODE, strength, line).testimony.clone_from(&fault);
    }
    let mut causes = conclude(clues);
    // The commonest known cause has a fix of its own, which may spare the node.
    by_cause.retain(|cause, _| ![UNKNOWN.id, SICK_NODE.id].contains(cause));
    causes.extend(by_cause.into_values().max_by_key(Vec::len).into_iter().flatten().next());
    Diagnosis { causes, affected: pods.into_iter().map(Pod::id).collect(), ..Diagnosis::default() }
}

/// Whether a pod would take this cause with it to any other node.
fn follows_the_pod(cause: &Cause) -> bool {
    [
        &claim::CLAIM_NOT_FOUND,
        &claim::DUPLICATE_CLAIM,
        &claim::WAIT_FOR_FIRST_CONSUMER,
        &claim::NO_STORAGE_CLASS,
        &claim::ACCESS_MODE_UNSUPPORTED,
        &provision::CLOUD_PERMISSION_DENIED,
        &provision::CLOUD_QUOTA_EXCEEDED,
        &provision::PROVISIONER_LEADER_ELECTION,
        &provision::PROVISIONER_NOT_RESPONDING,
        &provision::PROVISIONER_FAILING,
        &provision::VOLUME_ZONE_CONFLICT,
        &attach::MULTI_ATTACH,
        &attach::VOLUME_NOT_FOUND,
        &attach::RBD_IMAGE_IN_USE,
        &mount::FILESYSTEM_CORRUPT,
        &mount::BAD_SUPERBLOCK,
        &start::KEY_NOT_FOUND,
        &start::SECRET_NOT_FOUND,
        &start::CONFIGMAP_NOT_FOUND,
        &start::FSGROUP_SLOW,
        &start::SELINUX_SLOW,
    ]
    .contains(&cause)
}

/// `is_suspect` leaves out the pods that fail for a reason of their own.
fn find<'a>(
    index: &'a Index,
    now: Option<Timestamp>,
    is_suspect: impl Fn(&Pod) -> bool,
) -> Vec<SickNode<'a>> {
    let mut by_node = BTreeMap::<&str, Vec<&Pod>>::new();
    // Running pods less failing ones, for each family on each node and in all.
    let mut health = HashMap::<_, i64>::new();
    for pod in index.pods().filter(|pod| says_something_of_its_node(index, pod, now)) {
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

/// Whether it runs or fails there now, and waits for nothing that any node would have to wait for.
fn says_something_of_its_node(index: &Index, pod: &Pod, now: Option<Timestamp>) -> bool {
    if pod.has_finished() {
        let changes = pod.status.conditions.iter().filter_map(|it| it.last_transition_time.get());
        let ended = changes.chain(pod.metadata.created()).max();
        let is_recent =
            now.zip(ended).is_some_and(|(now, ended)| now.duration_since(ended) < RECENT);
        // The kubelet's words when the eviction is for the node's sake, and not for the pod's limit.
        return is_recent
            && ["The node ", "the node had"].iter().any(|it| pod.status.message.contains(it));
    }
    let waits_for = |words| pod.waiting().any(|waiting| waiting.reason.contains(words));
    // With a sandbox and no error, it pulls an image. The Event about that may have expired.
    let is_pulling = waits_for("ContainerCreating")
        && pod.has_sandbox()
        && pod.waiting().all(|it| it.message.is_empty());
    !(pod.metadata.is_terminating()
        || waits_for("Image")
        || waits_for("CreateContainerConfigError")
        || pod.is_stuck() && (is_pulling || index.is_pulling(pod)))
}

/// What siblings have in common. A table of pods shows no owners, but it shows their names.
fn family(pod: &Pod) -> (&str, &str) {
    let name = pod.metadata.name.as_str();
    let owner = pod.metadata.owner_references.first().map(|owner| owner.name.as_str());
    let stem = name.rsplit_once('-').map_or(name, |(stem, _)| stem);
    (&pod.metadata.namespace, owner.unwrap_or(stem))
}
