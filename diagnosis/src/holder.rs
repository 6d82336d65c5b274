//! Who has the volume that a pod is waiting for, which decides the fix for Multi-Attach.

use mountguard_model::{AccessMode, Condition, Kind, PersistentVolumeClaim, Pod};

use crate::cause::{Strength, Variant};
use crate::clues::Clues;
use crate::facts::Fact;
use crate::index::Index;
use crate::table::attach::MULTI_ATTACH;
use crate::table::multi_attach::{
    DEAD_NODE, ROLLOUT, SECOND_REPLICA, SECOND_WORKLOAD, SINGLE_POD, STALE_ATTACHMENT,
    TERMINATING_HOLDER,
};
use crate::words::excerpt;

/// Enough of a claim's pods to find its holder among. Thousands may share a ReadWriteMany claim.
pub(crate) const MAX_RIVALS: usize = 64;

/// Whether something on another node keeps the pod from this claim.
pub(crate) fn examine(clues: &mut Clues, pod: &Pod, claim: &PersistentVolumeClaim) -> bool {
    let (index, name, node) = (clues.index, &claim.spec.volume_name, &pod.spec.node_name);
    let volume = index.volumes.get(name);
    let complaint = clues
        .clue(&MULTI_ATTACH)
        .filter(|clue| clue.facts.get(Fact::Volume).is_none_or(|it| it == name));
    let names_a_pod = complaint.as_ref().is_some_and(|clue| clue.quotes("pod(s)"));
    let is_elsewhere_in_the_cluster =
        complaint.as_ref().is_some_and(|clue| clue.quotes("different namespaces"));
    let has_complaint = complaint.is_some();
    let own = index.attachment(name, node);
    if own.is_some_and(|it| it.status.attached)
        || !(has_complaint
            || pod.node().is_some()
                && volume.is_some_and(|it| AccessMode::is_single_node(&it.spec.access_modes)))
    {
        return false;
    }

    let attachment = index.attachments_of(name).find(|it| it.spec.node_name != *node);
    let old_node = attachment.map(|it| it.spec.node_name.as_str());
    let claim_id = claim.id();
    let holder = index
        .users_of(&claim_id)
        .take(MAX_RIVALS)
        .filter(|other| {
            other.node().is_some_and(|its| its != node && old_node.is_none_or(|old| old == its))
        })
        .min_by_key(|other| (!other.has_mounted(), other.metadata.is_terminating()));
    if attachment.is_none()
        && (!has_complaint
            || holder.is_none() && index.absence(Kind::VolumeAttachment) == Some(Strength::Exact))
    {
        // The event is sent once and stays, so it may be all that is left of the conflict.
        if let Some(clue) = clues
            .clue(&MULTI_ATTACH)
            .filter(|clue| has_complaint && own.is_some() && clue.variant.is_none())
        {
            clue.strength = Strength::Faint;
        }
        return false;
    }

    let old_node = old_node.or(holder.and_then(Pod::node));
    let death = old_node.and_then(|node| death_of(index, node, holder));
    let may_be_partial =
        index.pods.len() == 1 && attachment.is_some_and(|it| it.status.detach_error.is_none());
    let variant = match holder {
        _ if death.is_some() => Some(&DEAD_NODE),
        Some(holder) => Some(variant_for(index, pod, holder)),
        // The holder may just be missing from what we have.
        None if is_elsewhere_in_the_cluster
            || !index.is_live && (names_a_pod || attachment.is_none() || may_be_partial) =>
        {
            None
        }
        None => Some(&STALE_ATTACHMENT),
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
    evidence.extend(death);

    for line in evidence {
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
    match index.workload_of(pod).filter(|own| index.workload_of(holder).as_ref() == Some(own)) {
        _ if holder.metadata.is_terminating() => &TERMINATING_HOLDER,
        Some(own)
            if own.kind == Kind::Deployment && pod.metadata.owner() != holder.metadata.owner() =>
        {
            &ROLLOUT
        }
        Some(own) if own.kind != Kind::CronJob => &SECOND_REPLICA,
        // Only that access mode makes the scheduler itself refuse.
        _ if pod.node().is_none() => &SINGLE_POD,
        _ => &SECOND_WORKLOAD,
    }
}

/// How we know that a node is down.
fn death_of(index: &Index, name: &str, holder: Option<&Pod>) -> Option<String> {
    if let Some(node) = index.nodes.get(name) {
        return node
            .unready()
            .map(|ready| format!("node/{name} is not ready: {}", excerpt(&ready.message)));
    }
    let holder = holder?;
    if index.absence(Kind::Node) == Some(Strength::Exact) {
        return Some(format!("node/{name} no longer exists"));
    }
    // With no right to read nodes, the holder still shows what the node controller did to it.
    let events = index.messages_on(&holder.id(), &holder.metadata.uid);
    let is_ready = holder.condition("Ready").is_some_and(Condition::is_true);
    let is_evicted = holder
        .condition("DisruptionTarget")
        .is_some_and(|it| it.reason == "DeletionByTaintManager");
    (!is_ready && (is_evicted || events.iter().any(|event| event.reason == "NodeNotReady"))).then(
        || {
            format!(
                "the node controller has marked {} as being on a node that is down",
                holder.id()
            )
        },
    )
}
