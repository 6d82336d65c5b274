//! Why a pod has not started: pod -> claim -> volume -> attachment -> node -> driver.

use std::collections::HashSet;

use itertools::Itertools;
use mountguard_model::{
    ClaimPhase, Kind, NodeSelectorTerm, ObjectRef, PersistentVolume, PersistentVolumeClaim, Pod,
    Requirement, Strategy,
};

use crate::cause::Strength;
use crate::clues::Clues;
use crate::evidence::{Evidence, Message};
use crate::facts::{Circumstance, Fact};
use crate::index::Index;
use crate::matcher::Phase;
use crate::sidecar::{Finding, FindingKind, Method, Severity};
use crate::table::attach::{
    ATTACH_NOT_STARTED, ATTACH_STUCK, DEVICE_NAME_IN_USE, INSTANCE_NOT_FOUND, VOLUME_NOT_FOUND,
};
use crate::table::claim::{CLAIM_NOT_FOUND, DUPLICATE_CLAIM, WAIT_FOR_FIRST_CONSUMER};
use crate::table::mount::{CALL_TIMEOUT, DRIVER_NOT_REGISTERED, WRONG_DEVICE};
use crate::table::node::{SICK_NODE, UNKNOWN};
use crate::table::provision::VOLUME_ZONE_CONFLICT;
use crate::timeline::{self, Timeline};

use crate::{claim, holder};

/// An attach that has taken longer than this is not just slow.
const ATTACH_SECONDS: i64 = 60;
const CONTROLLER_ATTACHES: &str = "volumes.kubernetes.io/controller-managed-attach-detach";

/// Adds every clue about a pod, whether it is stuck or was only slow.
pub(crate) fn examine(clues: &mut Clues, pod: &Pod, timeline: Option<&Timeline>) {
    note_facts(clues, pod);
    read_messages(clues, pod);
    forget_a_claim_that_came_late(clues, pod);
    let is_pasted = clues.index.pasted.contains(&pod.id());
    if pod.is_stuck() && !pod.has_mounted() {
        duplicate_claims(clues, pod);
        for (_, id) in pod.claims() {
            match clues.index.claims.get(&id) {
                Some(claim) if claim.status.phase == ClaimPhase::Bound => bound(clues, pod, claim),
                _ => unbound(clues, pod, &id),
            }
        }
        node(clues, pod);
    }
    if pod.node().is_none() && !is_pasted && clues.clue(&UNKNOWN).is_some() {
        // The claim waits for the scheduler, which has reasons of its own.
        clues.take(&WAIT_FOR_FIRST_CONSUMER);
    }
    for finding in findings(clues.index, pod) {
        report_finding(clues, finding);
    }
    if let Some(timeline) = timeline {
        timeline.blame(clues, pod);
    }
    if !is_pasted {
        clues.history.clear();
    }
}

/// What the sidecars hold against the pod's volumes.
pub(crate) fn findings<'a>(index: &'a Index, pod: &'a Pod) -> impl Iterator<Item = &'a Finding> {
    let volumes = pod.claims().filter_map(|(_, claim)| index.volume_of(&claim)?.spec.csi.as_ref());
    let all = volumes.filter_map(|csi| index.findings.get(&csi.volume_handle)).flatten();
    all.filter(|finding| pod.is_stuck() || finding.severity == Severity::Critical)
}

fn note_facts(clues: &mut Clues, pod: &Pod) {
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
    if let Some(workload) = index.workload_of(pod).or_else(|| (!is_pasted).then(|| pod.id())) {
        let strategy = index.workloads.get(&workload).map(|it| &it.spec.strategy);
        facts.note(Circumstance::HasRecreate, strategy.is_some_and(Strategy::is_recreate));
        let is_bare = matches!(workload.kind, Kind::Pod | Kind::Job | Kind::CronJob);
        facts.note(Circumstance::IsBarePod, is_bare);
        facts.offer_workload(workload);
    }
}

fn read_messages(clues: &mut Clues, pod: &Pod) {
    let (index, id) = (clues.index, pod.id());
    let mut messages = index.messages_on(&id, &pod.metadata.uid);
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

    let is_pasted = index.pasted.contains(&id);
    let is_attached = |volume: &str| {
        index.attachment(volume, &pod.spec.node_name).is_some_and(|it| it.status.attached)
    };
    clues.read(&messages, |phase, volume| match phase {
        Phase::Schedule => pod.node().is_some(),
        _ if is_pasted => false,
        Phase::Attach => pod.has_mounted() || volume.is_some_and(is_attached),
        Phase::Mount => pod.has_mounted(),
        Phase::Elect | Phase::Class | Phase::Provision => false,
    });
    if clues.is_empty() && pod.is_stuck() {
        let mut warnings = messages.iter().filter(|it| it.text.starts_with("Warning"));
        let complaint = warnings.rfind(|it| it.reason != "FailedScheduling");
        if let Some(message) = status.last().or(complaint.copied()) {
            clues.add(&UNKNOWN, Strength::Bare, message.quote());
        }
    }
}

/// A pod that was created a moment before its claim keeps the scheduler's event about that.
fn forget_a_claim_that_came_late(clues: &mut Clues, pod: &Pod) {
    let index = clues.index;
    let missed = clues.clue(&CLAIM_NOT_FOUND).and_then(|clue| clue.facts.get(Fact::Claim));
    let id = |name| ObjectRef::new(Kind::PersistentVolumeClaim, &pod.metadata.namespace, name);
    if missed.is_some_and(|name| index.has_claim(&id(name))) {
        clues.take(&CLAIM_NOT_FOUND);
    }
}

fn duplicate_claims(clues: &mut Clues, pod: &Pod) {
    let mut seen = HashSet::new();
    for (_, claim) in pod.claims().filter(|_| pod.node().is_some()) {
        if !seen.insert(claim.clone()) {
            let evidence = format!("{} lists {claim} more than once under volumes", pod.id());
            clues.add(&DUPLICATE_CLAIM, Strength::Likely, evidence);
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
            clues.add(&CLAIM_NOT_FOUND, strength, evidence).facts.offer(Fact::Claim, &id.name);
        }
        None => claim::examine(clues, id),
    }
}

fn bound(clues: &mut Clues, pod: &Pod, claim: &PersistentVolumeClaim) {
    let index = clues.index;
    let name = &claim.spec.volume_name;
    let volume = index.volumes.get(name);
    let driver = volume.and_then(|volume| volume.spec.csi.as_ref()).map(|csi| csi.driver.as_str());
    clues.facts.offer(Fact::Claim, &claim.metadata.name);
    clues.facts.offer(Fact::Volume, name);
    clues.facts.offer(Fact::Driver, driver.unwrap_or_default());

    let is_contested = holder::examine(clues, pod, claim);
    let Some(node) = pod.node() else {
        let place = volume.map(|it| place_of(it)).filter(|place| !place.is_empty());
        if let Some((clue, place)) = clues.clue(&VOLUME_ZONE_CONFLICT).zip(place) {
            clue.say(format!("pv/{name} can be used only where {place}"));
            clue.facts.offer(Fact::Volume, name);
        }
        return;
    };
    if !is_contested {
        attachment(clues, pod, name, driver);
    }
    for call in index.calls_for(claim).iter().filter(|call| timeline::is_for(call, pod)) {
        if let Some(evidence) = claim::read_call(clues, call) {
            let is_attach = call.method == Method::ControllerPublishVolume;
            let stuck = if is_attach { &ATTACH_STUCK } else { &CALL_TIMEOUT };
            clues.add(stuck, Strength::Likely, evidence).facts.offer(Fact::Volume, name);
        }
    }
    let Some((driver, registrations)) = driver.zip(index.csi_nodes.get(node)) else { return };
    let Some(registered) = registrations.node_id(driver) else {
        clues.take(&ATTACH_NOT_STARTED);
        let evidence = format!("csinode/{node} does not list {driver}");
        clues.add(&DRIVER_NOT_REGISTERED, Strength::Exact, evidence);
        return;
    };
    // It has registered since.
    if let Some(clue) = clues.clue(&DRIVER_NOT_REGISTERED)
        && clue.facts.get(Fact::Driver) == Some(driver)
    {
        clue.say(Evidence::Note(format!("csinode/{node} lists {driver} now")));
        clue.strength = Strength::Vague;
    }
    which_is_missing(clues, node, registered);
}

/// Where a volume can be used, in words. Empty if that is anywhere.
fn place_of(volume: &PersistentVolume) -> String {
    let rule = |Requirement { key, operator, values }: &_| {
        format!("{key} {operator} ({})", values.join(", "))
    };
    let term = |term: &NodeSelectorTerm| term.match_expressions.iter().map(rule).join(" and ");
    let terms = volume.spec.node_affinity.required.iter().flat_map(|it| &it.node_selector_terms);
    terms.map(term).join(", or ")
}

fn attachment(clues: &mut Clues, pod: &Pod, volume: &str, driver: Option<&str>) {
    let (index, node) = (clues.index, &pod.spec.node_name);
    let Some(attachment) = index.attachment(volume, node) else {
        let scheduled = pod.condition("PodScheduled").and_then(|it| it.last_transition_time.get());
        if let Some(strength) = index.absence(Kind::VolumeAttachment)
            && driver.and_then(|driver| index.attaches(driver)) == Some(true)
            && clues.has_lasted(scheduled.or(pod.metadata.created()), ATTACH_SECONDS)
        {
            let evidence = format!("there is no VolumeAttachment of pv/{volume} for node {node}");
            let clue = clues.add(&ATTACH_NOT_STARTED, strength.min(Strength::Vague), evidence);
            let annotations = index.nodes.get(node).map(|it| &it.metadata.annotations);
            if annotations.is_some_and(|it| it.get(CONTROLLER_ATTACHES).is_none()) {
                clue.say(format!(
                    "node/{node} lacks the annotation controller-managed-attach-detach"
                ));
                clue.strength = Strength::Likely;
            }
        }
        return;
    };
    if attachment.status.attached {
        return;
    }
    let id = attachment.metadata.id(Kind::VolumeAttachment);
    clues.facts.offer(Fact::Attachment, &id.name);
    if let Some(error) = &attachment.status.attach_error {
        let message = Message::new(id.to_string(), format!("attach error: {}", error.message));
        clues.read(&[&message], |_, _| false);
        clues.add(&UNKNOWN, Strength::Bare, message.quote());
    } else {
        let is_overdue = clues.has_lasted(attachment.metadata.created(), ATTACH_SECONDS);
        let strength = if is_overdue { Strength::Likely } else { Strength::Faint };
        let evidence =
            format!("{id} is not attached, and {} has reported no error", attachment.spec.attacher);
        clues.add(&ATTACH_STUCK, strength, evidence);
    }
}

/// Drivers say "volume not found" when it is the machine that they cannot find.
fn which_is_missing(clues: &mut Clues, node: &str, registered: &str) {
    let provider_id = clues.index.nodes.get(node).map_or("", |node| &node.spec.provider_id);
    let machine = |id: &str| id.rsplit('/').next().unwrap_or(id).to_ascii_lowercase();
    let (ours, theirs) = (machine(provider_id), machine(registered));
    // Many drivers register an ID of another sort, such as the node's name.
    let is_comparable = registered.contains("/instances/")
        || (theirs != node && ours.len() == theirs.len())
        || provider_id.starts_with("aws:")
            && clues.clue(&VOLUME_NOT_FOUND).is_some_and(|clue| clue.quotes("\"vol-"));
    if provider_id.is_empty() || !is_comparable {
        return;
    }
    if ours == theirs {
        if let Some(clue) = clues.clue(&VOLUME_NOT_FOUND) {
            clue.say(format!("node/{node} and its CSINode agree that the machine is {registered}"));
        }
        return;
    }
    let misread = clues.take(&VOLUME_NOT_FOUND);
    if misread.is_some() || clues.clue(&INSTANCE_NOT_FOUND).is_some() {
        let evidence = format!(
            "node/{node} has the providerID {provider_id}, but the driver registered it as {registered}"
        );
        let clue = clues.add(&INSTANCE_NOT_FOUND, Strength::Exact, evidence);
        clue.evidence.extend(misread.into_iter().flat_map(|clue| clue.evidence));
    }
}

fn node(clues: &mut Clues, pod: &Pod) {
    let (index, name) = (clues.index, &pod.spec.node_name);
    if let Some(node) = index.nodes.get(name) {
        if let Some(evidence) = Evidence::of_unready(node) {
            clues.add(&SICK_NODE, Strength::Likely, evidence);
        }
        if node.status.conditions.iter().any(|it| it.r#type == "DiskPressure" && it.is_true()) {
            let message = Message::new(format!("node/{name}"), "DiskPressure True");
            clues.read(&[&message], |_, _| false);
        }
    }
    for finding in index.findings.get(name).into_iter().flatten() {
        report_finding(clues, finding);
    }
}

fn report_finding(clues: &mut Clues, finding: &Finding) {
    use FindingKind::{DeviceNameConflict, DeviceNameReused, DeviceShared, WrongDevice};
    let (blamed, strength) = match (finding.kind, finding.severity) {
        (WrongDevice | DeviceShared, _) | (DeviceNameConflict, Severity::Critical) => {
            (&WRONG_DEVICE, Strength::Exact)
        }
        (DeviceNameConflict, _) => (&DEVICE_NAME_IN_USE, Strength::Likely),
        (DeviceNameReused, Severity::Warning) => (&DEVICE_NAME_IN_USE, Strength::Faint),
        (FindingKind::NodeExhausted, _) => {
            let text = format!("{} {}", finding.summary, finding.evidence.join(", "));
            return clues.read(&[&Message::new("sidecar", text)], |_, _| false);
        }
        _ => return,
    };
    for line in [&finding.summary].into_iter().chain(&finding.evidence) {
        clues.add(blamed, strength, Message::new("sidecar", line).quote());
    }
}
