//! Why a workload cannot make its pods.

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Kind, ObjectRef, Pod, Text, Workload};
use regex::regex;

use crate::clues::Clues;
use crate::evidence::{Evidence, Message};
use crate::facts::{Circumstance, Fact};
use crate::holder::MAX_RIVALS;
use crate::index::Index;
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
    match workload {
        Some(workload) => refusals(clues, workload),
        None => drop(clues.read(None, &index.messages_on(id, ""))),
    }
}

/// A workload and those that make its pods for it, as far as the index has them.
pub(crate) fn with_parts<'a>(
    index: &'a Index,
    id: &'a ObjectRef,
) -> impl Iterator<Item = &'a Workload> {
    index.parts.get(id).into_iter().flatten().chain([id]).filter_map(|it| index.workload(it))
}

/// Why a workload's pods are refused, as far as its Events and its status tell.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Ours {
        since: Option<Timestamp>,
        holders: Vec<Holding>,
    },
    /// By a quota, say.
    Theirs,
}

/// A pod that one of our rejections names as the holder of a claim.
#[derive(Debug, PartialEq, Eq)]
pub struct Holding {
    pub claim: Text,
    pub pod: Text,
    pub at: Timestamp,
}

impl Refusal {
    /// The pods that it names as holders of this claim.
    pub fn holders_of<'a>(&'a self, claim: &'a str) -> impl Iterator<Item = &'a Holding> {
        let all = if let Self::Ours { holders, .. } = self { &holders[..] } else { &[] };
        all.iter().filter(move |it| it.claim == claim)
    }
}

impl Index {
    /// None if nothing tells, as when its Events have expired.
    pub fn refusal_of(&self, workload: &Workload) -> Option<Refusal> {
        let failures = Failures::of(self, workload);
        let message = failures.telling()?;
        if !message.text.contains("mountguard.io\"") {
            // The words in its status are those of the first failure, which may be long past.
            return (!failures.events.is_empty()).then_some(Refusal::Theirs);
        }
        let holding = |it: &Message| {
            let in_use = regex!(r#"ReadWriteOnce claim "([^"]+)" is in use by pod "([^"]+)""#);
            let (_, [claim, pod]) = in_use.captures(&it.text)?.extract();
            Some(Holding { claim: claim.into(), pod: pod.into(), at: it.last? })
        };
        let holders = failures.newest_first().filter_map(holding).collect();
        Some(Refusal::Ours { since: failures.began(), holders })
    }
}

/// Its failures to create a pod, less those that a later success has ended.
struct Failures<'a> {
    /// Oldest first.
    events: Vec<&'a Message>,
    /// It lasts, where an event expires after an hour. It keeps the first failure's words.
    status: Option<Message>,
    last_success: Option<Timestamp>,
}

impl<'a> Failures<'a> {
    fn of(index: &'a Index, workload: &Workload) -> Self {
        let id = workload.id();
        let mut events = index.messages_on(&id, &workload.metadata.uid);
        // A StatefulSet gives the same reason for a claim that it has made.
        let made_a_pod =
            |it: &&&Message| it.reason == "SuccessfulCreate" && !it.text.contains(" Claim ");
        let last_success = events.iter().filter(made_a_pod).filter_map(|it| it.last).max();
        // Times are cut to the second, and a second replica fails in that of the first one's success.
        let stands = |it: &Message| it.last.is_none() || it.last >= last_success;
        events.retain(|it| it.reason == "FailedCreate" && workload.lacks_pods() && stands(it));
        let status = workload.condition("ReplicaFailure").filter(|it| it.is_true()).map(|it| {
            let (text, time) =
                (format!("FailedCreate {}", it.message), it.last_transition_time.get());
            Message { last: time, ..Message::new(format!("status of {id}"), text) }
        });
        Self { events, status, last_success }
    }

    fn newest_first(&self) -> impl Iterator<Item = &Message> {
        self.events.iter().rev().copied().chain(&self.status)
    }

    /// Each retry differs only in the name that the pod would have had. But one that met the
    /// reservation of its own last attempt does not say why that attempt failed.
    fn telling(&self) -> Option<&Message> {
        let tells = |it: &&Message| !it.text.contains("was admitted but has not been stored");
        self.newest_first().find(tells).or(self.newest_first().next())
    }

    fn began(&self) -> Option<Timestamp> {
        // One Event counts all failures with the same words, also those from before a success.
        let of_events = self.events.iter().filter_map(|it| it.first).min();
        let of_events = of_events.and(of_events.max(self.last_success));
        of_events.into_iter().chain(self.status.as_ref().and_then(|it| it.last)).min()
    }
}

pub(crate) fn refused_since(index: &Index, workload: &Workload) -> Option<Timestamp> {
    Failures::of(index, workload).began()
}

/// The claim over which we reject its pods.
pub(crate) fn refused_claim(index: &Index, workload: &Workload) -> Option<ObjectRef> {
    let failures = Failures::of(index, workload);
    let text = &failures.telling()?.text;
    let name = regex!(r#"ReadWriteOnce claim "([^"]+)""#).captures(text)?.get(1)?.as_str();
    Some(ObjectRef::new(Kind::PersistentVolumeClaim, &workload.metadata.namespace, name))
}

fn refusals(clues: &mut Clues, workload: &Workload) {
    let failures = Failures::of(clues.index, workload);
    let Some(message) = failures.telling() else { return };
    clues.read(None, &[message]);
    if message.text.contains("ReadWriteOnce claim") {
        holder_now(clues, workload, failures.began());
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
