//! Why a pod has not started: pod -> claim -> volume -> attachment -> node -> driver.

use std::collections::HashSet;

use mountguard_proto::v1::{Finding, Severity};

use super::case::Case;
use super::snapshot::{Message, Snapshot};
use super::timeline::Timeline;
use super::{claim, holder};
use crate::cause::table::attach::{
    ATTACH_NOT_STARTED, ATTACH_STUCK, DEVICE_NAME_IN_USE, INSTANCE_NOT_FOUND, VOLUME_NOT_FOUND,
};
use crate::cause::table::claim::{CLAIM_NOT_FOUND, DUPLICATE_CLAIM, WAIT_FOR_FIRST_CONSUMER};
use crate::cause::table::mount::{CALL_TIMEOUT, DRIVER_NOT_REGISTERED, WRONG_DEVICE};
use crate::cause::table::node::{SICK_NODE, UNKNOWN};
use crate::cause::table::provision::VOLUME_ZONE_CONFLICT;
use crate::cause::{Circumstance, Fact, Phase, Strength};
use crate::object::{Claim, Id, Kind, Pod};
use crate::output::excerpt;

/// An attach that has taken longer than this is not just slow.
const ATTACH_SECONDS: i64 = 60;

/// Adds every clue about a pod, whether it is stuck or was only slow.
pub(super) fn examine(case: &mut Case, pod: &Pod, timeline: Option<&Timeline>) {
    note_facts(case, pod);
    hear(case, pod);
    forget_a_claim_that_came_late(case, pod);
    let is_sketch = case.snapshot.sketches.contains(&pod.id());
    if pod.is_stuck() && !pod.has_mounted() {
        duplicate_claims(case, pod);
        for (_, id) in pod.claims() {
            match case.snapshot.claims.get(&id) {
                Some(claim) if claim.status.phase == "Bound" => bound(case, pod, claim),
                _ => unbound(case, pod, &id),
            }
        }
        node(case, pod);
    }
    if pod.node().is_none() && !is_sketch && case.clue(&UNKNOWN).is_some() {
        // The claim waits for the scheduler, which has reasons of its own.
        case.take(&WAIT_FOR_FIRST_CONSUMER);
    }
    for finding in findings(case.snapshot, pod) {
        report_finding(case, finding);
    }
    if let Some(timeline) = timeline {
        timeline.blame(case, pod);
    }
    if !is_sketch {
        case.overtaken.clear();
    }
}

/// What the sidecars hold against the pod's volumes.
pub(super) fn findings<'a>(
    snapshot: &'a Snapshot,
    pod: &'a Pod,
) -> impl Iterator<Item = &'a Finding> {
    let volumes =
        pod.claims().filter_map(|(_, claim)| snapshot.volume_of(&claim)?.spec.csi.as_ref());
    let all = volumes.filter_map(|csi| snapshot.findings.get(&csi.volume_handle)).flatten();
    all.filter(|finding| pod.is_stuck() || finding.severity() == Severity::Critical)
}

fn note_facts(case: &mut Case, pod: &Pod) {
    let (snapshot, facts) = (case.snapshot, &mut case.facts);
    let (context, is_sketch) = (&pod.spec.security_context, snapshot.sketches.contains(&pod.id()));
    facts.offer(Fact::Namespace, &pod.metadata.namespace);
    facts.offer(Fact::Pod, &pod.metadata.name);
    facts.offer(Fact::Node, &pod.spec.node_name);
    facts.note(Circumstance::HasObjects, !is_sketch);
    facts.note(Circumstance::IsUnscheduled, !is_sketch && pod.node().is_none());
    facts.note(Circumstance::HasRootMismatch, context.fs_group_change_policy == "OnRootMismatch");
    facts.note(Circumstance::HasMountOption, context.se_linux_change_policy == "MountOption");
    if let Some(workload) = snapshot.workload_of(pod).or_else(|| (!is_sketch).then(|| pod.id())) {
        let strategy = snapshot.workloads.get(&workload).map(|it| it.spec.strategy.r#type.as_str());
        facts.note(Circumstance::HasRecreate, strategy == Some("Recreate"));
        facts.note(
            Circumstance::IsBarePod,
            matches!(workload.kind, Kind::Pod | Kind::Job | Kind::CronJob),
        );
        facts.offer(Fact::Workload, &workload.to_string());
    }
}

fn hear(case: &mut Case, pod: &Pod) {
    let (snapshot, id) = (case.snapshot, pod.id());
    let mut messages = snapshot.messages_on(&id, &pod.metadata.uid);
    let refusal = pod.condition("PodScheduled").filter(|it| !it.holds() && !it.message.is_empty());
    if refusal.is_some() {
        // The condition has the scheduler's latest word, and its events the earlier ones.
        messages.retain(|message| message.reason != "FailedScheduling");
    }
    let refusal = refusal.map(|it| format!("Unschedulable: {}", it.message));
    let waits = pod
        .waiting()
        .filter(|it| !it.message.is_empty())
        .map(|it| format!("{}: {}", it.reason, it.message));
    let status: Vec<_> = refusal
        .into_iter()
        .chain(waits)
        .map(|text| Message::new(format!("status of {id}"), text))
        .collect();
    messages.extend(&status);

    let is_sketch = snapshot.sketches.contains(&id);
    let is_attached = |volume: &str| {
        snapshot.attachment(volume, &pod.spec.node_name).is_some_and(|it| it.status.attached)
    };
    case.hear(&messages, |phase, volume| match phase {
        Phase::Schedule => pod.node().is_some(),
        _ if is_sketch => false,
        Phase::Attach => pod.has_mounted() || volume.is_some_and(is_attached),
        Phase::Mount => pod.has_mounted(),
        Phase::Elect | Phase::Class | Phase::Provision => false,
    });
    if case.is_empty() && pod.is_stuck() {
        let complaint = messages
            .iter()
            .rfind(|it| it.text.starts_with("Warning") && it.reason != "FailedScheduling");
        if let Some(message) = status.last().or(complaint.copied()) {
            case.add(
                &UNKNOWN,
                Strength::Bare,
                format!("{}: {}", message.origin, excerpt(&message.text)),
            );
        }
    }
}

/// A pod that was created a moment before its claim keeps the scheduler's event about that.
fn forget_a_claim_that_came_late(case: &mut Case, pod: &Pod) {
    let snapshot = case.snapshot;
    let missed = case.clue(&CLAIM_NOT_FOUND).and_then(|clue| clue.facts.get(Fact::Claim));
    let id = |name| Id::new(Kind::PersistentVolumeClaim, &pod.metadata.namespace, name);
    if missed.is_some_and(|name| snapshot.has_claim(&id(name))) {
        case.take(&CLAIM_NOT_FOUND);
    }
}

fn duplicate_claims(case: &mut Case, pod: &Pod) {
    let mut seen = HashSet::new();
    for (_, claim) in pod.claims().filter(|_| pod.node().is_some()) {
        if !seen.insert(claim.clone()) {
            case.add(
                &DUPLICATE_CLAIM,
                Strength::Likely,
                format!("{} lists {claim} more than once under volumes", pod.id()),
            );
        }
    }
}

fn unbound(case: &mut Case, pod: &Pod, id: &Id) {
    let snapshot = case.snapshot;
    let is_missing = !snapshot.claims.contains_key(id) && !snapshot.sketches.contains(&pod.id());
    match snapshot.absence(Kind::PersistentVolumeClaim).filter(|_| is_missing) {
        Some(strength) => {
            let evidence =
                format!("{} names {id}, which is not in namespace {}", pod.id(), id.namespace);
            case.add(&CLAIM_NOT_FOUND, strength, evidence).facts.offer(Fact::Claim, &id.name);
        }
        None => claim::examine(case, id),
    }
}

fn bound(case: &mut Case, pod: &Pod, claim: &Claim) {
    let snapshot = case.snapshot;
    let name = &claim.spec.volume_name;
    let volume = snapshot.volumes.get(name);
    let driver = volume.and_then(|volume| volume.spec.csi.as_ref()).map(|csi| csi.driver.as_str());
    case.facts.offer(Fact::Claim, &claim.metadata.name);
    case.facts.offer(Fact::Volume, name);
    case.facts.offer(Fact::Driver, driver.unwrap_or_default());

    let is_contested = holder::examine(case, pod, claim);
    let Some(node) = pod.node() else {
        let place = volume.map(crate::object::Volume::place).filter(|place| !place.is_empty());
        if let Some((clue, place)) = case.clue(&VOLUME_ZONE_CONFLICT).zip(place) {
            clue.say(format!("pv/{name} can be used only where {place}"));
            clue.facts.offer(Fact::Volume, name);
        }
        return;
    };
    if !is_contested {
        attachment(case, pod, name, driver);
    }
    let since = pod.metadata.creation_timestamp;
    for step in
        snapshot.steps_of(claim).iter().filter(|step| super::timeline::is_for(step, pod, since))
    {
        if let Some(evidence) = claim::hear_step(case, step) {
            let stuck =
                if step.method.starts_with("Controller") { &ATTACH_STUCK } else { &CALL_TIMEOUT };
            case.add(stuck, Strength::Likely, evidence).facts.offer(Fact::Volume, name);
        }
    }
    let Some((driver, registrations)) = driver.zip(snapshot.csi_nodes.get(node)) else { return };
    let Some(registered) = registrations.node_id(driver) else {
        case.take(&ATTACH_NOT_STARTED);
        let evidence = format!("csinode/{node} does not list {driver}");
        case.add(&DRIVER_NOT_REGISTERED, Strength::Exact, evidence);
        return;
    };
    // It has registered since.
    if let Some(clue) = case.clue(&DRIVER_NOT_REGISTERED)
        && clue.facts.get(Fact::Driver) == Some(driver)
    {
        clue.say(format!("note: csinode/{node} lists {driver} now"));
        clue.strength = Strength::Vague;
    }
    which_is_missing(case, node, registered);
}

fn attachment(case: &mut Case, pod: &Pod, volume: &str, driver: Option<&str>) {
    let (snapshot, node) = (case.snapshot, &pod.spec.node_name);
    let Some(attachment) = snapshot.attachment(volume, node) else {
        let scheduled = pod.condition("PodScheduled").and_then(|it| it.last_transition_time);
        if let Some(strength) = snapshot.absence(Kind::VolumeAttachment)
            && driver.and_then(|driver| snapshot.attaches(driver)) == Some(true)
            && snapshot.has_lasted(scheduled.or(pod.metadata.creation_timestamp), ATTACH_SECONDS)
        {
            let evidence = format!("there is no VolumeAttachment of pv/{volume} for node {node}");
            let clue = case.add(&ATTACH_NOT_STARTED, strength.min(Strength::Vague), evidence);
            if snapshot
                .nodes
                .get(node)
                .is_some_and(|it| it.metadata.annotations.controller_attaches.is_none())
            {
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
    case.facts.offer(Fact::Attachment, &id.name);
    if let Some(error) = &attachment.status.attach_error {
        let message = Message::new(id.to_string(), format!("attach error: {}", error.message));
        case.hear(&[&message], |_, _| false);
        case.add(&UNKNOWN, Strength::Bare, format!("{id}: {}", excerpt(&message.text)));
    } else {
        let is_overdue =
            snapshot.has_lasted(attachment.metadata.creation_timestamp, ATTACH_SECONDS);
        let strength = if is_overdue { Strength::Likely } else { Strength::Faint };
        case.add(
            &ATTACH_STUCK,
            strength,
            format!("{id} is not attached, and {} has reported no error", attachment.spec.attacher),
        );
    }
}

/// Drivers say "volume not found" when it is the machine that they cannot find.
fn which_is_missing(case: &mut Case, node: &str, registered: &str) {
    let Some(provider_id) =
        case.snapshot.nodes.get(node).map(|node| node.spec.provider_id.as_str())
    else {
        return;
    };
    let machine = |id: &str| id.rsplit('/').next().unwrap_or(id).to_ascii_lowercase();
    let (ours, theirs) = (machine(provider_id), machine(registered));
    // Many drivers register an ID of another sort, such as the node's name.
    let speaks_ebs =
        |evidence: &String| provider_id.starts_with("aws:") && evidence.contains("\"vol-");
    let is_comparable = registered.contains("/instances/")
        || (theirs != node && ours.len() == theirs.len())
        || case.clue(&VOLUME_NOT_FOUND).is_some_and(|clue| clue.evidence.iter().any(speaks_ebs));
    if provider_id.is_empty() || !is_comparable {
        return;
    }
    if ours == theirs {
        if let Some(clue) = case.clue(&VOLUME_NOT_FOUND) {
            clue.say(format!("node/{node} and its CSINode agree that the machine is {registered}"));
        }
        return;
    }
    let misread = case.take(&VOLUME_NOT_FOUND);
    if misread.is_some() || case.clue(&INSTANCE_NOT_FOUND).is_some() {
        let evidence = format!(
            "node/{node} has the providerID {provider_id}, but the driver registered it as {registered}"
        );
        let clue = case.add(&INSTANCE_NOT_FOUND, Strength::Exact, evidence);
        clue.evidence.extend(misread.into_iter().flat_map(|clue| clue.evidence));
    }
}

fn node(case: &mut Case, pod: &Pod) {
    let (snapshot, name) = (case.snapshot, &pod.spec.node_name);
    if let Some(node) = snapshot.nodes.get(name) {
        if let Some(ready) = node.unready() {
            let evidence = format!("node/{name} is not ready: {}", excerpt(&ready.message));
            case.add(&SICK_NODE, Strength::Likely, evidence);
        }
        if node.status.conditions.iter().any(|it| it.r#type == "DiskPressure" && it.holds()) {
            let message = Message::new(format!("node/{name}"), "DiskPressure True");
            case.hear(&[&message], |_, _| false);
        }
    }
    for finding in snapshot.findings.get(name).into_iter().flatten() {
        report_finding(case, finding);
    }
}

fn report_finding(case: &mut Case, finding: &Finding) {
    let (blamed, strength) = match (finding.kind.as_str(), finding.severity()) {
        ("wrong-device" | "device-shared", _) | ("device-name-conflict", Severity::Critical) => {
            (&WRONG_DEVICE, Strength::Exact)
        }
        ("device-name-conflict", _) => (&DEVICE_NAME_IN_USE, Strength::Likely),
        ("device-name-reused", Severity::Warning) => (&DEVICE_NAME_IN_USE, Strength::Faint),
        ("node-exhausted", _) => {
            let message = Message::new(
                "sidecar",
                format!("{} {}", finding.summary, finding.evidence.join(", ")),
            );
            return case.hear(&[&message], |_, _| false);
        }
        _ => return,
    };
    for line in [&finding.summary].into_iter().chain(&finding.evidence) {
        case.add(blamed, strength, format!("sidecar: {}", excerpt(line)));
    }
}
