//! Why a pod has not started: its messages, each of its claims, and its node.

use std::collections::HashSet;

use itertools::Itertools;
use mountguard_model::{ClaimPhase, HOSTNAME, Kind, ObjectRef, Pod};

use crate::clues::Clues;
use crate::evidence::{Evidence, Message};
use crate::facts::{Circumstance, Fact};
use crate::index::Index;
use crate::source::Source;
use crate::story::{Story, Volumes};
use crate::strength::Strength;
use crate::table::claim::{CLAIM_NOT_FOUND, DUPLICATE_CLAIM, WAIT_FOR_FIRST_CONSUMER};
use crate::table::node::SICK_NODE;
use crate::table::queue::QUEUED;
use crate::table::rest::{CLAIM_UNBOUND, NOT_A_VOLUME, UNKNOWN};
use crate::timeline::Timeline;
use crate::trouble::Trouble;
use crate::{
    claim, complaint, findings, in_use, ownership, remount, subpath, two_nodes, volume, waits,
};

/// Adds every clue about a pod, whether it is stuck or was only slow. `loose` is pasted text that
/// names no object.
pub(crate) fn examine(
    clues: &mut Clues,
    pod: &Pod,
    timeline: Option<&Timeline>,
    loose: &[&Message],
) {
    let index = clues.index;
    let is_pasted = index.pasted.contains(&pod.id());
    note_facts(clues, pod);
    read_messages(clues, pod);
    if !is_pasted {
        clues.history.clear();
    }
    clues.read(Some(pod), loose);
    if !is_pasted {
        // Whatever was pasted beside it, it has no gate now.
        clues.forget(&QUEUED);
    }
    forget_claims_that_came_late(clues, pod);
    // By name, so that the order of its volumes changes nothing.
    for id in pod.claims().map(|(_, claim)| claim).sorted().dedup() {
        let bound = index.claim(&id).filter(|claim| claim.status.phase == ClaimPhase::Bound);
        clues.facts_of(&Story::of(&id)).offer(Fact::Claim, &id.name);
        bound.inspect(|claim| volume::note_facts(clues, pod, claim));
        match bound {
            _ if !pod.is_stuck() || pod.has_mounted() => {}
            Some(claim) => volume::examine(clues, pod, claim),
            None => unbound(clues, pod, &id),
        }
    }
    if pod.is_stuck() && !pod.has_mounted() {
        duplicate_claims(clues, pod);
        node(clues, pod);
    }
    if !is_pasted {
        waits::examine(clues, pod);
    }
    let has_reasons = [&UNKNOWN, &CLAIM_UNBOUND, &NOT_A_VOLUME].iter().any(|it| clues.has(it));
    if pod.node().is_none() && !is_pasted && has_reasons {
        // The claim waits for the scheduler, which has reasons of its own.
        clues.forget(&WAIT_FOR_FIRST_CONSUMER);
    }
    two_nodes::examine(clues, pod);
    remount::examine(clues, pod);
    subpath::examine(clues, pod);
    crashes(clues, pod, loose);
    findings::report_on_volumes(clues, pod);
    if let Some(timeline) = timeline {
        timeline.blame(clues, pod);
    }
    ownership::explain_a_slow_start(clues, pod);
    waits::give_way(clues);
}

/// Whether it is past its mounts, and still has an answer to get.
pub(crate) fn fails_later(index: &Index, pod: &Pod) -> bool {
    !pod.has_finished()
        && (waits::for_an_image(pod).is_some()
            || ownership::may_be_our_doing(index, pod)
            || two_nodes::rivals(index, pod).next().is_some()
            || !remount::failures(index, pod).is_empty()
            || subpath::unmountable(index, pod).next().is_some()
            || !Trouble::all(index, pod, None).is_empty())
}

fn crashes(clues: &mut Clues, pod: &Pod, loose: &[&Message]) {
    let troubles = Trouble::all(clues.index, pod, clues.now);
    if !troubles.is_empty() && clues.index.pasted.contains(&pod.id()) {
        // Its description has the same words, which were read without its mounts.
        for cause in complaint::CAUSES {
            clues.forget(cause);
        }
    }
    let ours = ownership::examine(clues, pod, &troubles, loose);
    for (_, trouble) in troubles.iter().enumerate().filter(|(place, _)| Some(*place) != ours) {
        in_use::report(clues, pod, trouble);
    }
}

pub(crate) fn note_facts(clues: &mut Clues, pod: &Pod) {
    let (index, facts) = (clues.index, &mut clues.facts);
    let is_pasted = index.pasted.contains(&pod.id());
    facts.offer(Fact::Namespace, &pod.metadata.namespace);
    facts.offer(Fact::Pod, &pod.metadata.name);
    facts.offer(Fact::Node, &pod.spec.node_name);
    facts.note(Circumstance::HasObjects, !is_pasted);
    facts.note(Circumstance::IsUnscheduled, !is_pasted && pod.node().is_none());
    facts.note(Circumstance::HasRootMismatch, pod.has_on_root_mismatch());
    let selinux = pod.security_context().se_linux_change_policy;
    facts.note(Circumstance::HasMountOption, selinux.is_some_and(|it| it == "MountOption"));
    facts.note(Circumstance::CannotMove, pod.spec.node_selector.get(HOSTNAME).is_some());
    if !is_pasted || pod.metadata.owner().is_some() {
        facts.offer_workload_of(index, pod);
    }
    clues.volumes = Volumes::of_pod(index, pod);
    for volume in &pod.spec.volumes {
        let facts = clues.facts_of(&Story::of_volume(pod, volume));
        facts.offer(Fact::Mount, &volume.name);
        Source::in_pod(index, pod, volume).offer_to(facts);
    }
}

fn read_messages(clues: &mut Clues, pod: &Pod) {
    let id = pod.id();
    let mut messages = clues.index.messages_on(&id, &pod.metadata.uid);
    let refusal =
        pod.condition("PodScheduled").filter(|it| !it.is_true() && !it.message.is_empty());
    if refusal.is_some() {
        // The condition has the scheduler's latest word, and its events the earlier ones.
        messages.retain(|message| message.reason != "FailedScheduling");
    }
    let refusal = refusal.map(|it| format!("Unschedulable: {}", it.message));
    let waits = pod.waiting().filter(|it| !it.message.is_empty());
    let texts = refusal.into_iter().chain(waits.map(|it| format!("{}: {}", it.reason, it.message)));
    let status: Vec<_> = texts.map(|text| Message::new(format!("status of {id}"), text)).collect();
    messages.extend(&status);

    let complaint = clues.read(Some(pod), &messages);
    if let Some(message) =
        status.last().or(complaint).filter(|_| clues.current.is_empty() && pod.is_stuck())
    {
        clues.add(&Story::Whole, &UNKNOWN, Strength::Bare, message.quote());
    }
}

/// A pod that was created a moment before its claim keeps the scheduler's event about that.
fn forget_claims_that_came_late(clues: &mut Clues, pod: &Pod) {
    let index = clues.index;
    let id =
        |name: &str| ObjectRef::new(Kind::PersistentVolumeClaim, &pod.metadata.namespace, name);
    let has_all = pod.claims().next().is_some() && pod.claims().all(|it| index.has_claim(&it.1));
    clues.current.retain(|_, clue| {
        let has_come =
            clue.mentions.get(Fact::Claim).map_or(has_all, |it| index.has_claim(&id(it)));
        *clue.cause != CLAIM_NOT_FOUND || !has_come
    });
}

fn duplicate_claims(clues: &mut Clues, pod: &Pod) {
    let mut seen = HashSet::new();
    for (_, claim) in pod.claims().filter(|_| pod.node().is_some()) {
        if !seen.insert(claim.clone()) {
            let evidence = format!("{} lists {claim} more than once under volumes", pod.id());
            clues.add(&Story::of(&claim), &DUPLICATE_CLAIM, Strength::Likely, evidence);
        }
    }
}

fn unbound(clues: &mut Clues, pod: &Pod, id: &ObjectRef) {
    let index = clues.index;
    let is_missing = !index.claims.contains_key(id) && !index.pasted.contains(&pod.id());
    match index.absence(Kind::PersistentVolumeClaim).filter(|_| is_missing) {
        Some(strength) => {
            let evidence =
                format!("{} names {id}, which is not in namespace {}", pod.id(), id.namespace);
            let clue = clues.add(&Story::of(id), &CLAIM_NOT_FOUND, strength, evidence);
            clue.facts.note(Circumstance::ClaimIsAbsent, true);
        }
        None => claim::examine(clues, id),
    }
}

fn node(clues: &mut Clues, pod: &Pod) {
    let (index, name) = (clues.index, &pod.spec.node_name);
    if let Some(node) = index.nodes.get(name) {
        if let Some(evidence) = Evidence::of_unready(node) {
            clues.add(&Story::Whole, &SICK_NODE, Strength::Likely, evidence);
        }
        if node.status.conditions.iter().any(|it| it.r#type == "DiskPressure" && it.is_true()) {
            let message = Message::new(format!("node/{name}"), "DiskPressure True");
            clues.read_in(&Story::Whole, &[&message]);
        }
    }
    findings::report_on_node(clues, name);
}
