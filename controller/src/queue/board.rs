//! Telling each pod of one line what it waits for.
//!
//! Only the front is kept up to date, or each release would cost a write for every pod behind it.

use std::collections::HashMap;
use std::time::Duration;

use mountguard_cluster::{NewCondition, Notice, Target};
use mountguard_model::{Kind, Object, ObjectRef, QUEUED_REASON, STUCK, Text};
use mountguard_policy::gate::Waiter;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::situation::Situation;
use super::words;
use crate::context::Context;
use crate::known::Key;
use crate::metrics::{Act, Outcome};

const FRONT: usize = 8;
/// Most waits are over by then, and are not worth a write.
const PATIENCE: Duration = Duration::from_secs(1);
/// Half of the hour that an Event lasts.
const RENEW_AFTER: Duration = Duration::from_mins(30);
const MAX_PAUSE: Duration = Duration::from_mins(5);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
/// Then the front is looked at again.
const MAX_PER_ROUND: usize = 32;

struct Message {
    pod: ObjectRef,
    uid: Text,
    text: String,
    is_warning: bool,
}

struct Board<'a> {
    context: &'a Context,
    claim: &'a ObjectRef,
    /// By UID, what each was last told, and when.
    told: HashMap<Text, (Key, Instant)>,
}

pub(super) async fn keep(
    context: &Context,
    claim: &ObjectRef,
    mut situation: watch::Receiver<Option<Situation>>,
) {
    let (mut board, mut next_look) =
        (Board { context, claim, told: HashMap::new() }, Instant::now() + MAX_PAUSE);
    loop {
        drop(timeout_at(next_look, situation.changed()).await);
        sleep(PATIENCE).await;
        next_look = Instant::now() + MAX_PAUSE;
        loop {
            let Some(now) = situation.borrow_and_update().clone() else { break };
            let warning_due = now.since + context.settings.stuck_after.unsigned_abs();
            if warning_due > Instant::now() {
                next_look = next_look.min(warning_due);
            }
            let messages = board.untold(&now, warning_due <= Instant::now());
            let has_more = messages.len() == MAX_PER_ROUND;
            if let Err(outcome) = board.tell_all(messages).await {
                let pause =
                    if outcome == Outcome::Outdated { Duration::ZERO } else { AFTER_FAILURE };
                next_look = Instant::now() + pause;
                sleep_until(next_look).await;
            } else if has_more {
                continue;
            }
            break;
        }
    }
}

impl Message {
    fn key(&self) -> Key {
        Key::of(&(&self.text, self.is_warning))
    }
}

impl Board<'_> {
    fn untold(&mut self, situation: &Situation, has_lasted: bool) -> Vec<Message> {
        let (known, claim) = (self.context.known.read(), self.claim);
        let Some(line) = known.cache.lines.of(claim) else { return Vec::new() };
        // Those that have left are dropped now and then, and not at each release.
        if self.told.len() > 2 * line.waiters().len() {
            self.told.retain(|uid, _| line.has(uid));
        }
        let message = |(place, waiter): (usize, &Waiter)| {
            let (is_next, is_front) = (*waiter == *situation.next, place < FRONT);
            let told =
                self.told.get(&waiter.tenant.uid).filter(|(_, at)| at.elapsed() < RENEW_AFTER);
            // A pod in several lines is told by one.
            if told.is_some() && !is_next && !is_front || waiter.claims.first() != Some(&claim.name)
            {
                return None;
            }
            let text = if is_next {
                words::next(situation.wait.as_ref(), &claim.namespace)
            } else {
                words::behind(claim, situation, is_front)
            };
            let is_blocked =
                situation.wait.as_ref().is_none_or(|it| it.obstacle.may_need_a_person());
            let message = Message {
                pod: ObjectRef::new(Kind::Pod, &claim.namespace, &waiter.tenant.name),
                uid: waiter.tenant.uid.clone(),
                text,
                is_warning: is_next && is_blocked && has_lasted,
            };
            told.is_none_or(|(key, _)| *key != message.key()).then_some(message)
        };
        line.waiters().map(|it| &**it).enumerate().filter_map(message).take(MAX_PER_ROUND).collect()
    }

    /// It goes on past a pod that fails, and returns the last failure.
    async fn tell_all(&mut self, messages: Vec<Message>) -> Result<(), Outcome> {
        let mut result = Ok(());
        for message in messages {
            match Box::pin(self.tell(&message)).await {
                Ok(()) => {
                    _ = self.told.insert(message.uid.clone(), (message.key(), Instant::now()));
                }
                failure => result = failure,
            }
        }
        result
    }

    async fn tell(
        &self,
        Message { pod: id, uid, text, is_warning }: &Message,
    ) -> Result<(), Outcome> {
        let context = self.context;
        let pod = match context.read(id).await.map_err(|_| Outcome::Failed)? {
            Some(Object::Pod(pod)) if pod.metadata.uid == *uid && pod.is_in_line() => pod,
            _ => return Ok(()),
        };
        let (about, old) =
            (Target::new(Kind::Pod, &pod.metadata), pod.condition(STUCK).filter(|it| it.is_true()));
        if old.is_none_or(|it| it.message != *text) {
            let since = old.and_then(|it| it.last_transition_time.get());
            let new = NewCondition {
                r#type: STUCK,
                status: true,
                reason: QUEUED_REASON.into(),
                message: text.clone(),
                last_transition_time: since.unwrap_or_else(|| context.now()),
            };
            context
                .writer
                .act(Act::Explain, id, context.client.set_condition(&about, &new))
                .await
                .done()?;
        }
        // `kubectl describe` shows no condition's message.
        let (reason, is_warning) =
            (if *is_warning { "TurnBlocked" } else { QUEUED_REASON }, *is_warning);
        context
            .publish(&Notice { about, is_warning, reason, topic: text.clone(), text: text.clone() })
            .await
            .done()
    }
}
