//! Who has the volume that a pod is waiting for, which decides the fix for Multi-Attach.

use mountguard_model::{
    AccessMode, Beside, HOSTNAME, Kind, Kubelet, PersistentVolumeClaim, Pod, VolumeAttachment,
    is_one_run,
};

use crate::age::Age;
use crate::cause::Variant;
use crate::clues::Clues;
use crate::evidence::Evidence;
use crate::facts::{Circumstance, Fact};
use crate::index::{Hold, Index};
use crate::proof::deleted_node;
use crate::story::Story;
use crate::strength::Strength;
use crate::table::attach::MULTI_ATTACH;
use crate::table::multi_attach as variants;
use crate::unreachable::is_marked_unready;
use crate::words::excerpt;

/// Enough of a claim's pods to find its holder among. Thousands may share a ReadWriteMany claim.
pub(crate) const MAX_RIVALS: usize = 64;

/// Whether something on another node keeps the pod from this claim.
pub(crate) fn examine(clues: &mut Clues, pod: &Pod, claim: &PersistentVolumeClaim) -> bool {
    let (index, name, node) = (clues.index, &claim.spec.volume_name, &pod.spec.node_name);
    let (claim_id, volume) = (claim.id(), index.volumes.get(name));
    let story = &Story::of(&claim_id);
    let complaint = clues.clue(story, &MULTI_ATTACH);
    let names_a_pod = complaint.as_ref().is_some_and(|clue| clue.quotes("pod(s)"));
    let is_elsewhere_in_the_cluster =
        complaint.as_ref().is_some_and(|clue| clue.quotes("different namespaces"));
    let has_complaint = complaint.is_some();
    let own = index.attachment(name, node);
    let is_single_node = volume.map(|it| AccessMode::is_single_node(&it.spec.access_modes));
    let is_shareable =
        volume.is_some_and(|it| !it.spec.access_modes.is_empty()) && is_single_node == Some(false);
    // A complaint that names no volume is not about one that many nodes may have.
    let is_named = clues.current.contains_key(&(story.clone(), MULTI_ATTACH.id));
    let may_be_contested = is_named
        || has_complaint && !is_shareable
        || pod.node().is_some() && is_single_node == Some(true);
    if own.is_some_and(|it| it.status.attached) || !may_be_contested {
        return false;
    }

    let elsewhere = index.attachments_of(name).filter(|it| it.spec.node_name != *node);
    let attachment = elsewhere.min_by_key(|it| !it.status.attached);
    let old_node = attachment.map(|it| it.spec.node_name.as_str());
    let is_other_node = |its: &str| its != node && old_node.is_none_or(|old| old == its);
    let users = index.pods_on(&claim_id, Hold::Lingers).take(MAX_RIVALS);
    let rivals = users.filter(|other| other.node().is_some_and(is_other_node));
    let holder = rivals.min_by_key(|other| (!other.has_mounted(), other.metadata.is_terminating()));
    let is_unattached = index.absence(Kind::VolumeAttachment) == Some(Strength::Exact);
    if attachment.is_none() && (!has_complaint || holder.is_none() && (is_unattached || !is_named))
    {
        // The event is sent once and stays, so it may be all that is left of the conflict.
        if let Some(clue) = clues.clue(story, &MULTI_ATTACH).filter(|_| is_named && own.is_some()) {
            clue.strength = Strength::Faint;
        }
        return false;
    }

    let old_node = old_node.or(holder.and_then(Pod::node)).unwrap_or_default();
    let (down, about_the_node) = state_of(index, (old_node, name), pod, holder);
    let may_be_partial = index.pods_in(&claim_id.namespace) == 1
        && attachment.is_some_and(|it| it.status.detach_error.is_none());
    let is_incomplete = names_a_pod || attachment.is_none() || may_be_partial;
    let variant = down.or_else(|| match holder {
        Some(holder) if is_stuck_leaving(clues, holder) => Some(&variants::STUCK_HOLDER),
        Some(holder) => Some(variant_for(index, pod, holder)),
        // The holder may just be missing from what we have.
        None if is_elsewhere_in_the_cluster || !index.is_live && is_incomplete => None,
        None => Some(&variants::STALE_ATTACHMENT),
    });

    let attached = attachment.into_iter().flat_map(|it| describe_attachment(it, pod));
    let held = match holder {
        Some(holder) => {
            let of = index.workload_of(holder).map(|it| format!(" of {it}")).unwrap_or_default();
            let state = if holder.metadata.is_terminating() { ", and is terminating" } else { "" };
            format!("{}{of} has {claim_id} on {}{state}", holder.id(), holder.spec.node_name)
        }
        None => format!("no pod that can be seen uses {claim_id} on another node"),
    };
    let withheld = holder.into_iter().chain([pod]).find_map(Evidence::of_withheld_failover);
    let about_the_node = about_the_node.into_iter().chain(withheld.filter(|_| down.is_some()));
    for line in attached.chain([held]).map(Evidence::from).chain(about_the_node) {
        clues.add(story, &MULTI_ATTACH, Strength::Exact, line);
    }
    let driver = attachment.map(|it| &it.spec.attacher);
    let plugin = driver.and_then(|driver| index.driver_pods.find(driver, Some(old_node)));
    if let Some(clue) = clues.clue(story, &MULTI_ATTACH) {
        clue.variant = variant;
        clue.facts.offer(Fact::OldNode, old_node);
        clue.facts.offer(Fact::Attachment, attachment.map_or("", |it| &it.metadata.name));
        clue.facts.offer(Fact::Holder, holder.map_or("", |it| &it.metadata.name));
        clue.facts
            .offer(Fact::Pin, &holder.map(|it| beside(index, it).to_string()).unwrap_or_default());
        clue.facts.offer(Fact::HolderNamespace, &claim_id.namespace);
        clue.facts.offer(Fact::OldPlugin, plugin.map_or("", |it| &it.metadata.name));
        clue.facts.offer(Fact::OldPluginNamespace, plugin.map_or("", |it| &it.metadata.namespace));
        clue.facts.note(Circumstance::OldNodeIsUnseen, !index.nodes.contains_key(old_node));
    }
    true
}

fn is_stuck_leaving(clues: &Clues, holder: &Pod) -> bool {
    holder.metadata.is_terminating() && Age::of_ending(clues, holder) == Age::Overdue
}

fn describe_attachment(attachment: &VolumeAttachment, pod: &Pod) -> Vec<String> {
    let (id, spec) = (attachment.metadata.id(Kind::VolumeAttachment), &attachment.spec);
    let place =
        pod.node().map(|node| format!(", and {} is on {node}", pod.id())).unwrap_or_default();
    let volume = &spec.source.persistent_volume_name;
    let errors = attachment.status.detach_error.iter();
    let errors = errors.map(|error| format!("{id}: detach error: {}", excerpt(&error.message)));
    let asked = format!("{id} is being deleted, which asks for the detach");
    [format!("pv/{volume} is attached to {}{place}", spec.node_name)]
        .into_iter()
        .chain(attachment.metadata.is_terminating().then_some(asked))
        .chain(errors)
        .collect()
}

/// The holder's successors too, if any of its labels last.
fn beside(index: &Index, holder: &Pod) -> Beside {
    let replaced =
        holder.metadata.owner().filter(|it| index.workload_of(holder).as_ref() != Some(it));
    let labels = holder.metadata.labels.lasting(replaced.as_ref().map(|it| it.name.as_str()));
    let node = &holder.spec.node_name;
    let hostname = index.nodes.get(node).and_then(|it| it.metadata.labels.get(HOSTNAME));
    if labels.is_empty() {
        Beside::Hostname(hostname.unwrap_or(node).into())
    } else {
        Beside::PodsWith(labels)
    }
}

fn variant_for(index: &Index, pod: &Pod, holder: &Pod) -> &'static Variant {
    let is_sibling = pod.metadata.owner() == holder.metadata.owner();
    let will_end = holder.has_mounted()
        && holder.metadata.owner_references.iter().any(|it| is_one_run(&it.kind));
    match index.workload_of(pod).filter(|own| index.workload_of(holder).as_ref() == Some(own)) {
        _ if holder.metadata.is_terminating() => &variants::TERMINATING_HOLDER,
        _ if will_end => &variants::FINISHING_HOLDER,
        Some(own) if own.kind == Kind::Deployment && !is_sibling => &variants::ROLLOUT,
        Some(own) if !matches!(own.kind, Kind::Job | Kind::CronJob) => &variants::SECOND_REPLICA,
        // Only that access mode makes the scheduler itself refuse.
        _ if pod.node().is_none() => &variants::SINGLE_POD,
        _ => &variants::SECOND_WORKLOAD,
    }
}

/// The variant for the node that has the volume, if that is down, and what there is to say of it.
fn state_of(
    index: &Index,
    (name, volume): (&str, &str),
    pod: &Pod,
    holder: Option<&Pod>,
) -> (Option<&'static Variant>, Vec<Evidence>) {
    if let Some(node) = index.nodes.get(name) {
        let unready = Evidence::of_unready(node).into_iter();
        let alive = Evidence::note("its kubelet is alive, so its pods may still be writing");
        return match node.kubelet() {
            Kubelet::Silent => (Some(&variants::DEAD_NODE), unready.collect()),
            Kubelet::Unwell => (None, unready.chain([alive]).collect()),
            Kubelet::Well => (None, Vec::new()),
        };
    }
    if name.is_empty() {
        return (None, Vec::new());
    }
    if deleted_node(index, name, volume).is_some() {
        return (
            Some(&variants::DELETED_NODE),
            vec![format!("node/{name} no longer exists").into()],
        );
    }
    if let Some(holder) = holder.filter(|it| is_marked_unready(index, it)) {
        let evidence = format!(
            "the node controller has marked {} as being on a node that is not ready",
            holder.id()
        );
        return (Some(&variants::UNREADY_NODE), vec![evidence.into()]);
    }
    let is_left_out = index.nodes.contains_key(&pod.spec.node_name);
    let doubt = format!("node/{name} is not in the input, so it may have been deleted");
    (None, is_left_out.then_some(Evidence::Note(doubt)).into_iter().collect())
}
