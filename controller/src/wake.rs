//! Has a rejected workload try again once its claims are free, which Kubernetes may not do for 17
//! minutes.
//!
//! ```text
//! known ──> queue: who waits, and since when a claim has had no pod
//!             └──> hearing: fresh reads of one namespace ──> policy::turn ──> a condition, an Event
//! ```
//!
//! Any write to a workload makes its controller try again. So one that waits is written to only
//! when it is its turn, or when it has the first right to its claim.

mod acts;
mod hearing;
mod queue;
#[cfg(test)]
mod tests;
mod waiter;

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use self::queue::Queue;
use crate::context::Context;

const HEARINGS_AT_ONCE: usize = 4;
/// A round costs in proportion to the waiters, so with many they are further apart.
const WAITERS_PER_SECOND: usize = 512;
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(crate) async fn run(context: &Context) {
    let (mut queue, mut chores_from) = (Queue::default(), Instant::now());
    loop {
        queue.observe(&context.known.read().cache, context.now());
        queue.meet_holders(context).await;
        let due = queue.due(&context.known.read().cache, context.now());
        let hearings = stream::iter(due).map(|it| Box::pin(hearing::hold(context, &queue, it)));
        let results: Vec<_> = hearings.buffer_unordered(HEARINGS_AT_ONCE).collect().await;
        for (id, next) in results.into_iter().flatten() {
            queue.adjourn(&id, next, context.now());
        }
        if Instant::now() >= chores_from && !Box::pin(acts::chores(context, &queue)).await {
            chores_from = Instant::now() + AFTER_FAILURE;
        }
        sleep(Duration::from_secs(1 + (queue.waiters.len() / WAITERS_PER_SECOND) as u64)).await;
    }
}
