//! The writes to a workload's status, and their Events.

use jiff::{SignedDuration, Timestamp};
use mountguard_cluster::{NewCondition, Notice, Target};
use mountguard_diagnosis::Refusal;
use mountguard_model::{DISPLACED, Kind, Object, ObjectRef, Text, WOKEN};
use mountguard_policy::turn::wants::has_made;
use mountguard_policy::turn::{Claimant, Try};

use super::queue::{Queue, claim_of};
use crate::context::Context;
use crate::explain::words::some_of;
use crate::metrics::{Act, Outcome};

const MAX_CHORES_PER_ROUND: usize = 16;
/// A pod that restarts beside a companion is back sooner.
const DISPLACED_AFTER: SignedDuration = SignedDuration::from_secs(3);

/// Says whether it did.
pub(super) async fn wake(context: &Context, claimant: &Claimant<'_>, due: Try) -> bool {
    let (workload, now) = (claimant.workload, context.now());
    let named = some_of(claimant.claims().map(|it| format!("pvc/{it}")));
    let message = format!(
        "mountguard had {} try again ({due}). At that time no pod used or had reserved {named}, and no other workload came first.",
        workload.id()
    );
    let condition = condition(WOKEN, due.to_string(), message, now);
    let target = Target::new(workload.kind, &workload.metadata);
    tell(context, Act::Wake, target, condition, "Woken").await == Outcome::Done
}

/// Keeps our conditions on workloads true. False if a write has failed.
pub(super) async fn chores(context: &Context, queue: &Queue) -> bool {
    let has_failed = |it| matches!(it, Outcome::Forbidden | Outcome::Failed);
    let displaced = queue.waiters.keys().filter_map(|id| Displaced::of(context, queue, id));
    for displaced in displaced.take(MAX_CHORES_PER_ROUND) {
        if has_failed(displaced.record(context).await) {
            return false;
        }
    }
    for id in queue.served.iter().take(MAX_CHORES_PER_ROUND) {
        let served = context
            .known
            .read()
            .cache
            .index
            .workload(id)
            .filter(|it| !it.lacks_pods())
            .and_then(|it| Some((Target::new(id.kind, &it.metadata), it.mark()?)));
        let Some((target, mark)) = served else { continue };
        let removal = context.client.remove_condition(&target, mark);
        if has_failed(context.writer.act(Act::Clear, id, removal).await) {
            return false;
        }
    }
    true
}

/// A workload whose claim was taken between two of its pods. Only we saw that, and its place in
/// line must outlast our term.
struct Displaced {
    target: Target,
    claim: ObjectRef,
    by: Text,
    last_held: Timestamp,
}

impl Displaced {
    fn of(context: &Context, queue: &Queue, id: &ObjectRef) -> Option<Self> {
        let is_lasting = |since| context.now().duration_since(since) >= DISPLACED_AFTER;
        let waiter = queue.waiters.get(id).filter(|it| is_lasting(it.seen))?;
        let index = &context.known.read().cache.index;
        let workload = index.workload(id).filter(|it| it.condition(DISPLACED).is_none())?;
        let Refusal::Ours { holders, .. } = index.refusal_of(workload)? else { return None };
        waiter.claims.keys().filter(|name| holders.iter().any(|it| it.claim == **name)).find_map(
            |name| {
                let claim = claim_of(id, name);
                let history = queue.claims.get(&claim)?;
                let own = history.holders.iter().rfind(|it| has_made(workload, &it.pod))?;
                let by = history.holders_now().next().filter(|it| it.seen > own.seen)?.pod.clone();
                let target = Target::new(id.kind, &workload.metadata);
                Some(Self { target, claim, by, last_held: own.seen })
            },
        )
    }

    async fn record(self, context: &Context) -> Outcome {
        let Self { target, claim, by, last_held } = self;
        let pod = ObjectRef::new(Kind::Pod, &claim.namespace, &by);
        match context.read(&pod).await {
            // This write makes it try too, and beside a terminating pod it would be admitted.
            Ok(Some(Object::Pod(it))) if it.holds_its_volumes() => {}
            Ok(_) => return Outcome::Outdated,
            Err(_) => return Outcome::Failed,
        }
        let message = format!(
            "{} had {claim}, and {pod} was on it before the next pod came. Of the workloads that wait for it, the last to have had it is woken first.",
            target.id
        );
        let condition = condition(DISPLACED, "ClaimTaken".into(), message, last_held);
        tell(context, Act::Explain, target, condition, "Displaced").await
    }
}

fn condition(r#type: &'static str, reason: String, message: String, at: Timestamp) -> NewCondition {
    NewCondition { r#type, status: true, reason, message, last_transition_time: at }
}

/// The condition goes first, since its preconditions let only one leader act.
async fn tell(
    context: &Context,
    act: Act,
    about: Target,
    condition: NewCondition,
    reason: &'static str,
) -> Outcome {
    let write = context.client.set_condition(&about, &condition);
    let outcome = context.writer.act(act, &about.id, write).await;
    if outcome == Outcome::Done {
        let (topic, text) = (about.version.to_string(), condition.message);
        context.publish(&Notice { about, is_warning: false, reason, topic, text }).await;
    }
    outcome
}
