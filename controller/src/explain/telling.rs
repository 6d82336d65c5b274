//! The writes that bring what an object says of itself in line with its standing.

use jiff::{SignedDuration, Timestamp};
use mountguard_cluster::{NewCondition, Notice, Target};
use mountguard_diagnosis::{Conclusion, Standing};
use mountguard_model::{Condition, ObjectRef, Pod, STUCK, STUCK_REASON, UNSTUCK_REASON};

use super::words::{Words, camel_case};
use crate::context::Context;
use crate::known::{Known, Told};
use crate::metrics::{Act, Outcome};

/// Half of the hour that an Event lasts.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(30);
const OVER: &str = "No volume holds it up now.";

pub(super) struct Telling {
    target: Target,
    condition: Option<NewCondition>,
    notice: Option<Notice>,
}

/// Whether a condition or an Event of ours says that it is stuck.
pub(super) fn is_marked(known: &Known, id: &ObjectRef) -> bool {
    known.notices.warning_on(id).is_some() || known.index.pod(id).and_then(mark_of).is_some()
}

/// That of a gated pod is its line's to keep.
fn mark_of(pod: &Pod) -> Option<&Condition> {
    pod.condition(STUCK).filter(|it| it.is_true() && !pod.has_our_gate())
}

impl Telling {
    /// None if there is nothing to write.
    pub(super) fn of(
        known: &Known,
        id: &ObjectRef,
        standing: &Standing,
        now: Timestamp,
    ) -> Option<Self> {
        let metadata = known.index.metadata(id)?;
        let target = Target::new(id.kind, metadata);
        let (pod, warning) = (known.index.pod(id), known.notices.warning_on(id));
        let (condition, notice) = match standing {
            Standing::Stuck(cause) => {
                let words = Words::of(cause);
                let notice = stuck_notice(&target, cause, &words);
                let stands = |it: &Told| {
                    it.event == notice.name() && now.duration_since(it.at) < RENEW_AFTER
                };
                let condition = pod.and_then(|pod| stuck_condition(pod, cause, &words, now));
                (condition, (!warning.is_some_and(stands)).then_some(notice))
            }
            // It is about to go, or else to get another cause.
            Standing::Unsettled if metadata.is_terminating() => (None, None),
            _ => (
                pod.and_then(mark_of)
                    .map(|_| condition(false, "Resolved".into(), OVER.into(), now)),
                warning.map(|_| Notice {
                    about: target.clone(),
                    is_warning: false,
                    reason: UNSTUCK_REASON,
                    topic: String::new(),
                    text: OVER.into(),
                }),
            ),
        };
        (condition.is_some() || notice.is_some()).then_some(Self { target, condition, notice })
    }

    pub(super) fn changes_the_condition(&self) -> bool {
        self.condition.is_some()
    }

    /// The condition goes first, as its preconditions show that the pod is still as it was judged.
    pub(super) async fn write(&self, context: &Context) -> Outcome {
        let (Self { target, condition, notice }, mut outcome) = (self, Outcome::Done);
        if let Some(new) = condition {
            let act = if new.status { Act::Explain } else { Act::Clear };
            outcome = context
                .writer
                .act(act, &target.id, context.client.set_condition(target, new))
                .await;
        }
        // Without the right to the one, the other still tells the cause.
        let Some(notice) = notice.as_ref().filter(|_| outcome != Outcome::Outdated) else {
            return outcome;
        };
        let published = context.publish(notice).await;
        if published != Outcome::Done {
            return published;
        }
        let (event, uid, is_warning) = (notice.name(), target.uid.clone(), notice.is_warning);
        let told = Told { event, uid, is_warning, at: context.now() };
        context.known.write().cache.notices.record(target.id.clone(), told);
        outcome
    }
}

fn stuck_notice(about: &Target, cause: &Conclusion, words: &Words) -> Notice {
    Notice {
        about: about.clone(),
        is_warning: true,
        reason: STUCK_REASON,
        topic: format!("{}: {}", cause.cause.id, cause.advice().summary),
        text: format!("{}: {words}", cause.cause.id),
    }
}

fn stuck_condition(
    pod: &Pod,
    cause: &Conclusion,
    words: &Words,
    now: Timestamp,
) -> Option<NewCondition> {
    let (reason, old) = (camel_case(cause.cause.id), mark_of(pod));
    if old.is_some_and(|it| it.reason == reason && words.are_the_gist_of(&it.message)) {
        return None;
    }
    let since = old.and_then(|it| it.last_transition_time.get());
    Some(condition(true, reason, words.to_string(), since.unwrap_or(now)))
}

fn condition(status: bool, reason: String, message: String, since: Timestamp) -> NewCondition {
    NewCondition { r#type: STUCK, status, reason, message, last_transition_time: since }
}
