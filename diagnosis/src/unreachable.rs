//! A volume on a node that has stopped answering.

use mountguard_model::{Node, Pod};

use crate::age::for_how_long;
use crate::clues::Clues;
use crate::evidence::Evidence;
use crate::facts::Fact;
use crate::index::Index;
use crate::proof::deleted_node;
use crate::story::Story;
use crate::strength::Strength;
use crate::table::multi_attach::{DELETED_NODE, UNREADY_NODE};
use crate::table::teardown::NODE_UNREACHABLE;

pub(crate) fn may_be_stranded(index: &Index, pod: &Pod) -> bool {
    let name = &pod.spec.node_name;
    let is_down = if index.nodes.contains_key(name) {
        index.silent_node(name).is_some()
    } else {
        // A kubelet that is alive would have marked the containers too.
        pod.condition("Ready").is_some_and(|it| !it.is_true())
            && pod.container_statuses().all(|it| it.ready)
            && is_marked_unready(index, pod)
    };
    is_down && has_a_volume_there(index, pod)
}

/// A pod that still waits for an attach has nothing to free there, and its node is merely sick.
fn has_a_volume_there(index: &Index, pod: &Pod) -> bool {
    let is_attached = |(_, claim)| {
        let volume = index.claim(&claim).map_or("", |it| &it.spec.volume_name);
        index.attachment(volume, &pod.spec.node_name).is_some_and(|it| it.status.attached)
    };
    let is_there = if pod.is_stuck() {
        pod.claims().next().is_some() && pod.claims().all(is_attached)
    } else {
        pod.metadata.is_terminating() || !pod.has_finished()
    };
    is_there && pod.has_storage()
}

/// Says whether the pod is stranded.
pub(crate) fn examine(clues: &mut Clues, pod: &Pod) -> bool {
    let (index, id, name) = (clues.index, pod.id(), &pod.spec.node_name);
    if !may_be_stranded(index, pod) {
        return false;
    }
    let Some(node) = index.silent_node(name) else {
        let evidence = format!("the node controller has marked {id}, as {name} is not ready");
        let clue = clues.add(&Story::Whole, &NODE_UNREACHABLE, Strength::Vague, evidence);
        clue.variant = Some(&UNREADY_NODE);
        return true;
    };
    let state = if pod.metadata.is_terminating() {
        "stays Terminating until a kubelet there confirms its end"
    } else {
        "may still be running there"
    };
    blame(clues, &Story::Whole, node, format!("{id} has its volumes on {name}, and {state}"));
    say_why_it_stays(clues, pod);
    true
}

pub(crate) fn blame(clues: &mut Clues, story: &Story, node: &Node, what_is_there: String) {
    let name = &node.metadata.name;
    let since = node.unready().and_then(|it| it.last_transition_time.get());
    let silence =
        format!("the kubelet of {name} has been marked as silent{}", for_how_long(clues, since));
    let clue = clues.add(story, &NODE_UNREACHABLE, Strength::Exact, what_is_there);
    clue.say(silence);
    clue.evidence.extend(Evidence::of_unready(node));
    clue.facts.offer(Fact::Node, name);
}

/// For a pod that is long overdue. Says whether its Node has been deleted.
pub(crate) fn examine_orphan(clues: &mut Clues, pod: &Pod) -> bool {
    let (index, name) = (clues.index, &pod.spec.node_name);
    let mut claims = pod.claims().filter_map(|(_, claim)| index.claim(&claim));
    let attachment = claims.find_map(|it| index.attachment(&it.spec.volume_name, name));
    let volume = attachment.map_or("", |it| &it.spec.source.persistent_volume_name);
    if deleted_node(index, name, volume).is_none() {
        return false;
    }
    let evidence = format!("{} is Terminating, and node/{name} no longer exists", pod.id());
    let clue = clues.add(&Story::Whole, &NODE_UNREACHABLE, Strength::Exact, evidence);
    clue.variant = Some(&DELETED_NODE);
    clue.facts.offer(Fact::OldNode, name);
    clue.facts.offer(Fact::Volume, volume);
    clue.facts.offer(Fact::Attachment, attachment.map_or("", |it| &it.metadata.name));
    clue.facts.offer(Fact::Holder, &pod.metadata.name);
    clue.facts.offer(Fact::HolderNamespace, &pod.metadata.namespace);
    say_why_it_stays(clues, pod);
    true
}

fn say_why_it_stays(clues: &mut Clues, pod: &Pod) {
    if let Some(clue) = clues.clue(&Story::Whole, &NODE_UNREACHABLE) {
        clue.evidence.extend(Evidence::of_withheld_failover(pod));
    }
}

/// With no right to read nodes, a pod still shows what the node controller did to it. That is the
/// same for a dead node and for a live one that is not ready.
pub(crate) fn is_marked_unready(index: &Index, pod: &Pod) -> bool {
    let events = index.messages_on(&pod.id(), &pod.metadata.uid);
    let disruption = pod.condition("DisruptionTarget");
    let is_evicted = disruption.is_some_and(|it| it.reason == "DeletionByTaintManager");
    !pod.is_ready() && (is_evicted || events.iter().any(|event| event.reason == "NodeNotReady"))
}
