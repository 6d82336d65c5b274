//! Why a workload cannot make its pods.

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Kind, ObjectRef, Pod, Workload};

use crate::clues::Clues;
use crate::evidence::{Evidence, Message};
use crate::facts::{Circumstance, Fact};
use crate::holder::MAX_RIVALS;
use crate::story::Story;
use crate::strength::Strength;
use crate::table::claim::{ADMISSION_DENIED, CLAIM_IS_FREE};
use crate::words::duration;

/// The longest that controllers wait between two attempts.
const MAX_BACK_OFF: SignedDuration = SignedDuration::from_secs(1000);
const MAX_BACK_OFF_OF_A_JOB: SignedDuration = SignedDuration::from_mins(1);

/// Also for anything else that is known only by its messages.
pub(crate) fn examine(clues: &mut Clues, id: &ObjectRef) {
    let index = clues.index;
    let workload = index.workloads.get(id);
    clues.facts.note(Circumstance::HasObjects, workload.is_some());
    match id.kind {
        Kind::Pod => clues.facts.offer(Fact::Pod, &id.name),
        Kind::Node => clues.facts.offer(Fact::Node, &id.name),
        Kind::ReplicaSet if workload.is_none() => {}
        kind if kind.is_workload() => clues.facts.offer_workload(index, index.top_of(id)),
        _ => {}
    }
    let messages = index.messages_on(id, workload.map_or("", |it| &it.metadata.uid));
    match workload {
        Some(workload) => refusals(clues, workload, messages),
        None => drop(clues.read(None, &messages)),
    }
}

fn refusals(clues: &mut Clues, workload: &Workload, mut events: Vec<&Message>) {
    let id = workload.id();
    events.retain(|message| message.reason == "FailedCreate" && workload.lacks_pods());
    // It lasts, where an event expires after an hour. It keeps the first failure's words.
    let conditions = workload.status.iter().flat_map(|status| &status.conditions);
    let condition = conditions.filter(|it| it.r#type == "ReplicaFailure").find(|it| it.is_true());
    let status = condition
        .map(|it| Message::new(format!("status of {id}"), format!("FailedCreate {}", it.message)));

    // Each retry differs only in the name that the pod would have had. But one that met the
    // reservation of its own last attempt does not say why that attempt failed.
    let newest_first = || events.iter().rev().copied().chain(&status);
    let telling =
        newest_first().find(|it| !it.text.contains("was admitted but has not been stored"));
    let Some(message) = telling.or(newest_first().next()) else { return };
    clues.read(None, &[message]);

    let began = events.iter().filter_map(|it| it.first);
    let began = began.chain(condition.and_then(|it| it.last_transition_time.get())).min();
    if message.text.contains("ReadWriteOnce claim") {
        holder_now(clues, workload, began);
    }
}

/// Our own rejection names the holder of that moment.
fn holder_now(clues: &mut Clues, workload: &Workload, began: Option<Timestamp>) {
    let (index, now, id) = (clues.index, clues.now, workload.id());
    let Some(clue) = clues.clue(&Story::Whole, &ADMISSION_DENIED) else { return };
    let Some((claim, named)) = clue.mentions.get(Fact::Claim).zip(clue.mentions.get(Fact::Holder))
    else {
        return;
    };
    let claim = ObjectRef::new(Kind::PersistentVolumeClaim, &id.namespace, claim);
    let named = ObjectRef::new(Kind::Pod, &id.namespace, named);
    let shows_the_namespace =
        index.claim(&claim).is_some() && (index.is_live || index.pods_in(&id.namespace) > 0);
    let Some(absence) = index.absence(Kind::Pod).filter(|_| shows_the_namespace) else { return };
    if index.pod(&named).is_some_and(Pod::holds_its_volumes) {
        return;
    }
    if let Some(holder) = index.users_of(&claim).take(MAX_RIVALS).find(|it| it.holds_its_volumes())
    {
        return clue.say(format!("{named} is gone, and {} has {claim} now", holder.id()));
    }
    // The wait doubles each time, so it is never longer than all the waits before it.
    let longest = if id.kind == Kind::Job { MAX_BACK_OFF_OF_A_JOB } else { MAX_BACK_OFF };
    let so_far = now.zip(began).map(|(now, began)| now.duration_since(began));
    let wait = so_far.map_or(longest, |it| it.clamp(SignedDuration::from_secs(10), longest));
    clue.evidence.insert(0, format!("{claim} is free: no pod holds it now").into());
    clue.say(format!("{id} tries again within {}", duration(wait)));
    if absence < Strength::Exact && index.pod(&named).is_none() {
        clue.say(Evidence::note("the input may have left that pod out"));
        clue.strength = Strength::Likely;
    }
    clue.variant = Some(&CLAIM_IS_FREE);
    clue.facts.offer(Fact::Refused, &id.to_string());
}
