//! Why a claim has no volume.

use jiff::SignedDuration;
use mountguard_proto::v1::{Outcome, Step};

use super::case::Case;
use super::holder::MAX_RIVALS;
use super::snapshot::Message;
use crate::cause::table::attach::VOLUME_NOT_FOUND;
use crate::cause::table::claim::{ADMISSION_DENIED, NO_STORAGE_CLASS, WAIT_FOR_FIRST_CONSUMER};
use crate::cause::table::provision::{PROVISIONER_LEADER_ELECTION, PROVISIONER_NOT_RESPONDING};
use crate::cause::{Circumstance, Fact, Strength};
use crate::object::{Claim, Id, Kind};
use crate::output::duration;
use crate::sidecar;

/// A call that is open for longer than this is evidence.
const SLOW_CALL_SECONDS: i64 = 10;

pub(super) fn examine(case: &mut Case, id: &Id) {
    let snapshot = case.snapshot;
    let claim = snapshot.claims.get(id);
    if claim.is_some_and(|claim| !claim.is_stuck()) {
        return;
    }
    // The webhook's events on a claim are about some other pod.
    let was_denied = case.clue(&ADMISSION_DENIED).is_some();
    case.hear(&snapshot.messages_on(id, claim.map_or("", |claim| &claim.metadata.uid)), |_, _| {
        false
    });
    case.facts.offer(Fact::Namespace, &id.namespace);
    case.facts.offer(Fact::Claim, &id.name);
    if let Some(claim) = claim {
        if !was_denied {
            case.take(&ADMISSION_DENIED);
        }
        case.facts.note(Circumstance::HasObjects, true);
        pending(case, claim);
    }
}

fn pending(case: &mut Case, claim: &Claim) {
    let (snapshot, id) = (case.snapshot, claim.id());
    case.facts.offer(Fact::Volume, &claim.volume_name());
    if claim.status.phase == "Lost" {
        let evidence =
            format!("{id} is Lost: its volume {} no longer exists", claim.spec.volume_name);
        case.add(&VOLUME_NOT_FOUND, Strength::Exact, evidence);
        return;
    }
    let Some(name) = claim.class() else {
        if claim.spec.volume_name.is_empty() {
            case.add(
                &NO_STORAGE_CLASS,
                Strength::Likely,
                format!("{id} is Pending and has no class"),
            );
        }
        return;
    };
    case.facts.offer(Fact::Class, name);
    let class = snapshot.classes.get(name);
    match (class, snapshot.absence(Kind::StorageClass)) {
        // The events of a class that has since been created are history.
        (Some(_), _) => drop(case.take(&NO_STORAGE_CLASS)),
        (None, Some(strength)) => {
            case.add(
                &NO_STORAGE_CLASS,
                strength,
                format!("{id} names the class {name:?}, which does not exist"),
            );
        }
        (None, None) => {}
    }

    let is_placed = claim.metadata.annotations.selected_node.is_some();
    let waits = class.is_some_and(|class| class.volume_binding_mode == "WaitForFirstConsumer");
    if is_placed || claim.provisioner().is_some() {
        case.take(&WAIT_FOR_FIRST_CONSUMER);
    } else if waits || case.clue(&WAIT_FOR_FIRST_CONSUMER).is_some() {
        return unconsumed(case, &id);
    }
    if let Some(driver) = claim.provisioner().or(class.map(|class| class.provisioner.as_str())) {
        handed_over(case, claim, driver);
    }
}

fn unconsumed(case: &mut Case, claim: &Id) {
    let snapshot = case.snapshot;
    if let Some(pod) = snapshot.users_of(claim).take(MAX_RIVALS).find(|pod| pod.node().is_some()) {
        let evidence = format!(
            "{} is on {} although the scheduler has not placed {claim}",
            pod.id(),
            pod.spec.node_name
        );
        let facts = &mut case.add(&WAIT_FOR_FIRST_CONSUMER, Strength::Exact, evidence).facts;
        facts.note(Circumstance::BypassedScheduler, true);
        facts.offer(
            Fact::Workload,
            &snapshot.workload_of(pod).unwrap_or_else(|| pod.id()).to_string(),
        );
    } else if snapshot.users_of(claim).next().is_none() && snapshot.is_live {
        case.add(&WAIT_FOR_FIRST_CONSUMER, Strength::Likely, format!("no pod uses {claim}"));
    } else {
        let evidence = format!("{claim} is Pending, and its class waits for a pod to be scheduled");
        case.add(&WAIT_FOR_FIRST_CONSUMER, Strength::Faint, evidence);
    }
}

fn handed_over(case: &mut Case, claim: &Claim, driver: &str) {
    let snapshot = case.snapshot;
    case.facts.offer(Fact::Driver, driver);
    if driver == "kubernetes.io/no-provisioner" {
        let evidence =
            format!("the class of {} makes no volumes, and no existing one fits", claim.id());
        case.add(&NO_STORAGE_CLASS, Strength::Vague, evidence);
        return;
    }
    let age = snapshot
        .now
        .zip(claim.metadata.creation_timestamp)
        .map(|(now, made)| now.duration_since(made));
    let age = age
        .filter(SignedDuration::is_positive)
        .map(|age| format!(" for {}", duration(age)))
        .unwrap_or_default();
    let is_overdue = snapshot.has_lasted(claim.metadata.creation_timestamp, 120);
    let has_no_leader = case.clue(&PROVISIONER_LEADER_ELECTION).is_some();
    let has_error = snapshot
        .messages_on(&claim.id(), &claim.metadata.uid)
        .iter()
        .any(|it| it.reason == "ProvisioningFailed");
    let strength =
        if is_overdue && !has_no_leader && !has_error { Strength::Likely } else { Strength::Vague };
    let clue = case.add(
        &PROVISIONER_NOT_RESPONDING,
        strength,
        format!("{} has waited{age} on {driver}", claim.id()),
    );
    clue.evidence.extend(snapshot.provisioners.get(driver).cloned());

    for step in snapshot.steps_of(claim).iter().filter(|step| step.method == "CreateVolume") {
        if let Some(evidence) = hear_step(case, step) {
            case.add(&PROVISIONER_NOT_RESPONDING, Strength::Exact, evidence);
        }
    }
}

/// Reads the errors of a step that a sidecar saw fail. Describes the step if it hangs instead.
pub(super) fn hear_step(case: &mut Case, step: &Step) -> Option<String> {
    if step.outcome() == Outcome::Succeeded {
        return None;
    }
    let errors = [(&step.first_error_code, &step.first_error_message), (&step.code, &step.message)];
    let errors = errors.into_iter().filter(|(code, _)| !code.is_empty()).map(|(code, message)| {
        Message::new(
            "sidecar",
            format!("{}: rpc error: code = {code} desc = {message}", step.method),
        )
    });
    let errors: Vec<_> = errors.collect();
    case.hear(&errors.iter().collect::<Vec<_>>(), |_, _| false);

    let waited = sidecar::duration(step.duration);
    let is_unanswered = matches!(&*step.first_error_code, "" | "DeadlineExceeded" | "Canceled")
        && matches!(&*step.code, "" | "DeadlineExceeded" | "Canceled" | "Aborted");
    (is_unanswered && waited.as_secs() >= SLOW_CALL_SECONDS)
        .then(|| format!("sidecar: {} has had no answer for {}", step.method, duration(waited)))
}
