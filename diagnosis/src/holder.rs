//! Who has the volume that a pod is waiting for, which decides the fix for Multi-Attach.

use mountguard_model::{AccessMode, Condition, Kind, PersistentVolumeClaim, Pod};

use crate::cause::{Strength, Variant};
use crate::clues::Clues;
use crate::evidence::Evidence;
use crate::facts::Fact;
use crate::index::Index;
use crate::table::attach::MULTI_ATTACH;
use crate::table::multi_attach as variants;
use crate::words::excerpt;

/// Enough of a claim's pods to find its holder among. Thousands may share a ReadWriteMany claim.
pub(crate) const MAX_RIVALS: usize = 64;

/// Whether something on another node keeps the pod from this claim.
pub(crate) fn examine(clues: &mut Clues, pod: &Pod, claim: &PersistentVolumeClaim) -> bool {
    let (index, name, node) = (clues.index, &claim.spec.volume_name, &pod.spec.node_name);
    let volume = index.volumes.get(name);
    let complaint = clues.clue(&MULTI_ATTACH);
    let complaint = complaint.filter(|it| it.facts.get(Fact::Volume).is_none_or(|it| it == name));
    let names_a_pod = complaint.as_ref().is_some_and(|clue| clue.quotes("pod(s)"));
    let is_elsewhere_in_the_cluster =
        complaint.as_ref().is_some_and(|clue| clue.quotes("different namespaces"));
    let has_complaint = complaint.is_some();
    let own = index.attachment(name, node);
    let is_single_node = volume.is_some_and(|it| AccessMode::is_single_node(&it.spec.access_modes));
    let may_be_contested = has_complaint || pod.node().is_some() && is_single_node;
    if own.is_some_and(|it| it.status.attached) || !may_be_contested {
        return false;
    }

    let attachment = index.attachments_of(name).find(|it| it.spec.node_name != *node);
    let old_node = attachment.map(|it| it.spec.node_name.as_str());
    let claim_id = claim.id();
    let is_other_node = |its: &str| its != node && old_node.is_none_or(|old| old == its);
    let users = index.users_of(&claim_id).take(MAX_RIVALS);
    let rivals = users.filter(|other| other.node().is_some_and(is_other_node));
    let holder = rivals.min_by_key(|other| (!other.has_mounted(), other.metadata.is_terminating()));
    if attachment.is_none()
        && (!has_complaint
            || holder.is_none() && index.absence(Kind::VolumeAttachment) == Some(Strength::Exact))
    {
        // The event is sent once and stays, so it may be all that is left of the conflict.
        let is_history = has_complaint && own.is_some();
        if let Some(clue) =
            clues.clue(&MULTI_ATTACH).filter(|it| is_history && it.variant.is_none())
        {
            clue.strength = Strength::Faint;
        }
        return false;
    }

    let old_node = old_node.or(holder.and_then(Pod::node));
    let death = old_node.and_then(|node| death_of(index, node, holder));
    let may_be_partial =
        index.pods.len() == 1 && attachment.is_some_and(|it| it.status.detach_error.is_none());
    let is_incomplete = names_a_pod || attachment.is_none() || may_be_partial;
    let variant = match holder {
        _ if death.is_some() => Some(&variants::DEAD_NODE),
        Some(holder) => Some(variant_for(index, pod, holder)),
        // The holder may just be missing from what we have.
        None if is_elsewhere_in_the_cluster || !index.is_live && is_incomplete => None,
        None => Some(&variants::STALE_ATTACHMENT),
    };

    let mut evidence = Vec::new();
    if let Some(attachment) = attachment {
        let id = attachment.metadata.id(Kind::VolumeAttachment);
        let place = pod.node().map(|node| format!(", and {} is on {node}", pod.id()));
        let (old_node, place) = (&attachment.spec.node_name, place.unwrap_or_default());
        evidence.push(format!("pv/{name} is attached to {old_node}{place}"));
        let error = attachment.status.detach_error.as_ref();
        evidence
            .extend(error.map(|error| format!("{id}: detach error: {}", excerpt(&error.message))));
    }
    evidence.push(match holder {
        Some(holder) => {
            let of = index.workload_of(holder).map(|it| format!(" of {it}")).unwrap_or_default();
            let state = if holder.metadata.is_terminating() { ", and is terminating" } else { "" };
            format!("{}{of} has {claim_id} on {}{state}", holder.id(), holder.spec.node_name)
        }
        None => format!("no pod that can be seen uses {claim_id} on another node"),
    });
    for line in evidence.into_iter().map(Evidence::from).chain(death) {
        let clue = clues.add(&MULTI_ATTACH, Strength::Exact, line);
        clue.variant = clue.variant.or(variant);
        clue.facts.offer(Fact::Volume, name);
        clue.facts.offer(Fact::OldNode, old_node.unwrap_or_default());
        clue.facts.offer(Fact::Attachment, attachment.map_or("", |it| &it.metadata.name));
        clue.facts.offer(Fact::Holder, holder.map_or("", |it| &it.metadata.name));
        clue.facts.offer(Fact::HolderNamespace, &claim_id.namespace);
    }
    true
}

fn variant_for(index: &Index, pod: &Pod, holder: &Pod) -> &'static Variant {
    let is_sibling = pod.metadata.owner() == holder.metadata.owner();
    match index.workload_of(pod).filter(|own| index.workload_of(holder).as_ref() == Some(own)) {
        _ if holder.metadata.is_terminating() => &variants::TERMINATING_HOLDER,
        Some(own) if own.kind == Kind::Deployment && !is_sibling => &variants::ROLLOUT,
        Some(own) if own.kind != Kind::CronJob => &variants::SECOND_REPLICA,
        // Only that access mode makes the scheduler itself refuse.
        _ if pod.node().is_none() => &variants::SINGLE_POD,
        _ => &variants::SECOND_WORKLOAD,
    }
}

/// How we know that a node is down.
fn death_of(index: &Index, name: &str, holder: Option<&Pod>) -> Option<Evidence> {
    if let Some(node) = index.nodes.get(name) {
        return Evidence::of_unready(node);
    }
    let holder = holder?;
    if index.absence(Kind::Node) == Some(Strength::Exact) {
        return Some(format!("node/{name} no longer exists").into());
    }
    // With no right to read nodes, the holder still shows what the node controller did to it.
    let id = holder.id();
    let events = index.messages_on(&id, &holder.metadata.uid);
    let is_ready = holder.condition("Ready").is_some_and(Condition::is_true);
    let disruption = holder.condition("DisruptionTarget");
    let is_evicted = disruption.is_some_and(|it| it.reason == "DeletionByTaintManager");
    let is_marked = is_evicted || events.iter().any(|event| event.reason == "NodeNotReady");
    let evidence = format!("the node controller has marked {id} as being on a node that is down");
    (!is_ready && is_marked).then(|| evidence.into())
}
