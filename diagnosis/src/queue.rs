//! A pod that waits behind our scheduling gate.
//!
//! The controller's Leases are not read. The pods show its choice, and its condition says the rest.

mod line;
mod wait;

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use mountguard_model::{Kind, ObjectRef, Pod, QUEUED_REASON, STUCK};

use self::line::{Keeper, order};
use self::wait::{Case, Wait};
use crate::age::for_how_long;
use crate::clues::{Clues, STARTING_SECONDS};
use crate::evidence::{Evidence, Message};
use crate::facts::{Circumstance, Fact};
use crate::holder::MAX_RIVALS;
use crate::index::Index;
use crate::pod;
use crate::story::Story;
use crate::strength::Strength;
use crate::table::queue::QUEUED;
use crate::words::{list, ordinal};

/// Its first consumer is then on its way, and has an answer of its own.
pub(crate) fn has_only_waiters(index: &Index, claim: &ObjectRef) -> bool {
    index.users_of(claim).next().is_none() && index.gated_on(claim).any(Pod::is_waiting)
}

/// Whether its release may be only a moment away, as for every pod on a free claim.
pub(crate) fn is_passing_through(clues: &Clues, pod: &Pod) -> bool {
    clues.index.is_live
        && !clues.has_lasted(pod.metadata.created(), STARTING_SECONDS)
        && Wait::of(clues, pod).case == Case::Unheld
}

/// The claim whose line stands still because this pod, which we released, cannot be scheduled.
pub(crate) fn line_stopped_by(clues: &Clues, holder: &Pod) -> Option<ObjectRef> {
    holder.unschedulable_since().and_then(|_| holder.ticket())?;
    let is_stopped = |waiter: &Pod| {
        let wait = Wait::of(clues, waiter);
        wait.case == Case::UnschedulableHolder && wait.holders[0].id() == holder.id()
    };
    let has_a_line =
        |claim: &ObjectRef| clues.index.gated_on(claim).take(MAX_RIVALS).any(is_stopped);
    holder.claims().map(|(_, claim)| claim).find(has_a_line)
}

/// Each group waits for one claim and for one reason, so the answer for its first pod is that for all.
pub(crate) fn groups<'a>(
    clues: &Clues,
    pods: impl Iterator<Item = &'a Pod>,
) -> Vec<Vec<ObjectRef>> {
    let mut lines = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for pod in pods {
        let Wait { claim, case, .. } = Wait::of(clues, pod);
        lines.entry(claim).or_default().entry(case).or_default().push(pod);
    }
    let mut groups = Vec::new();
    for (claim, cases) in lines {
        let line = claim.map(|it| order(clues.index, &it)).unwrap_or_default();
        let places: HashMap<_, _> = line.iter().map(|it| it.id()).zip(0_usize..).collect();
        groups.extend(cases.into_values().map(|pods| {
            let ids = pods.into_iter().map(Pod::id);
            ids.sorted_by_cached_key(|id| (places.get(id).copied(), id.clone())).collect()
        }));
    }
    groups
}

pub(crate) fn examine(clues: &mut Clues, pod: &Pod) {
    pod::note_facts(clues, pod);
    let (index, wait) = (clues.index, Wait::of(clues, pod));
    let mut evidence = Vec::<Evidence>::new();
    let mut strength = Strength::Exact;
    match &wait.claim {
        Some(claim) => {
            let line = if pod.is_in_line() { order(index, claim) } else { Vec::new() };
            evidence.extend(held(index, claim, &wait.holders));
            evidence.push(place(clues, pod, claim, &line).into());
            evidence.extend(next(index, pod, claim, &line, &wait.holders));
        }
        None => evidence.push(format!("{} has mountguard's gate, and no claim", pod.id()).into()),
    }
    match (wait.case, &wait.claim) {
        (Case::NoController, _) => evidence.extend(index.no_leader.clone().map(Evidence::from)),
        (Case::MissingClaim, Some(claim)) if index.claim(claim).is_some() => {
            evidence.push(format!("{claim} is being deleted").into());
        }
        (Case::MissingClaim, Some(claim)) => {
            evidence.push(format!("{claim} is not in namespace {}", claim.namespace).into());
            strength = index.absence(Kind::PersistentVolumeClaim).unwrap_or(strength);
        }
        (Case::Unheld, _) => strength = Strength::Likely,
        _ => {}
    }
    evidence.extend(wait.obstacle.map(Evidence::from));
    let holder = wait.holders.first();
    evidence.extend(holder.and_then(|it| trouble_of(index, it, wait.case)));
    let said = pod.condition(STUCK).filter(|it| it.is_true() && it.reason == QUEUED_REASON);
    let said = said.map(|it| Message::new(format!("status of {}", pod.id()), it.message.as_str()));
    // With no controller it may be from long ago.
    evidence.extend(said.filter(|_| index.no_leader.is_none()).as_ref().map(Message::quote));

    let story = wait.claim.as_ref().map(Story::of).unwrap_or_default();
    for line in evidence {
        clues.add(&story, &QUEUED, strength, line);
    }
    let Some(clue) = clues.clue(&story, &QUEUED) else { return };
    let node = holder.and_then(|it| it.node()).unwrap_or_default();
    let staying = wait.holders.iter().filter(|it| !it.metadata.is_terminating());
    let sharers = staying.map(|it| &it.metadata.name).sorted().join("\n");
    clue.variant = match wait.case {
        // There is nothing left to delete.
        Case::HoldersNodeIsDown if sharers.is_empty() => Case::StuckHolder.variant(),
        case => case.variant(),
    };
    clue.facts.offer(Fact::Claim, wait.claim.as_ref().map_or("", |it| &it.name));
    clue.facts.offer(Fact::Holder, holder.map_or("", |it| &it.metadata.name));
    clue.facts.offer(Fact::Sharers, &sharers);
    clue.facts.offer(Fact::OldNode, node);
    let is_cordoned = index.node(node).is_some_and(|it| it.spec.unschedulable);
    clue.facts.note(Circumstance::OldNodeIsCordoned, is_cordoned);
}

fn place(clues: &Clues, pod: &Pod, claim: &ObjectRef, line: &[&Pod]) -> String {
    let id = pod.id();
    let Some(place) = line.iter().position(|it| it.metadata.name == id.name) else {
        let gates = list(&pod.foreign_gates().collect_vec());
        return format!("{id} is not yet in line for {claim}, since it has the gate {gates}");
    };
    let age = for_how_long(clues, pod.metadata.created());
    let age = if age.is_empty() { age } else { format!(", and has waited{age}") };
    format!("{id} is {} of {} in line for {claim}{age}", ordinal(place + 1), line.len())
}

fn held(index: &Index, claim: &ObjectRef, holders: &[&Pod]) -> Vec<Evidence> {
    let Some((holder, others)) = holders.split_first() else {
        let csi = index.volume_of(claim).and_then(|it| it.spec.csi.as_ref());
        let nodes = index.nodes_with(claim).filter_map(|name| index.node(name));
        let in_use = nodes.filter(|node| csi.is_some_and(|csi| node.uses(csi))).flat_map(|node| {
            let state = format!("node/{} still has its volume in use", node.metadata.name);
            [state.into()].into_iter().chain(Evidence::of_unready(node))
        });
        let unseen = if index.is_surely_listed(Kind::Pod) { "" } else { " that can be seen" };
        return [format!("no pod{unseen} holds {claim}").into()]
            .into_iter()
            .chain(in_use)
            .collect();
    };
    let of = index.workload_of(holder).map(|it| format!(" of {it}")).unwrap_or_default();
    let place = holder.node().map_or(", and has no node yet".into(), |it| format!(" on {it}"));
    let state = if holder.metadata.is_terminating() { ", and is terminating" } else { "" };
    let others = others.iter().map(|it| it.id()).collect_vec();
    let others = (!others.is_empty()).then(|| format!("it is also held by {}", list(&others)));
    let first = format!("{}{of} holds {claim}{place}{state}", holder.id());
    [first].into_iter().chain(others).map(Evidence::from).collect()
}

/// Those before it, and the other claims that it must get at the same time.
fn next(
    index: &Index,
    pod: &Pod,
    claim: &ObjectRef,
    line: &[&Pod],
    holders: &[&Pod],
) -> Vec<Evidence> {
    let before = line.iter().take_while(|it| it.metadata.name != pod.metadata.name);
    let before = before.map(|it| it.id()).collect_vec();
    let mut evidence = Vec::new();
    if !before.is_empty() {
        evidence.push(format!("before it: {}", list(&before)).into());
    }
    let keeper = holders.first().and_then(|it| Keeper::of(index, it));
    if keeper.is_some() && line.len() > 1 && Keeper::of(index, line[0]) == keeper {
        evidence.push(Evidence::note("a pod of the holder's own workload goes before older ones"));
    }
    let others = pod.awaited_claims().into_keys().filter(|it| *it != claim.name);
    let others = others.map(|it| format!("pvc/{it}")).collect_vec();
    if !others.is_empty() {
        evidence.push(format!("it gets that together with {}", list(&others)).into());
    }
    evidence
}

fn trouble_of(index: &Index, holder: &Pod, case: Case) -> Option<Evidence> {
    match case {
        Case::UnschedulableHolder => {
            let said = holder.condition("PodScheduled")?.message.as_str();
            Some(Message::new(format!("status of {}", holder.id()), said).quote())
        }
        Case::StuckHolder | Case::HoldersNodeIsDown => {
            let name = holder.node()?;
            let gone = || format!("node/{name} no longer exists").into();
            match index.node(name) {
                Some(node) => Evidence::of_unready(node),
                None => index.is_surely_listed(Kind::Node).then(gone),
            }
        }
        _ => None,
    }
}
