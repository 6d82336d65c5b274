//! Frees the volumes of dead nodes, and says on each pod that it leaves there why.
//!
//! ```text
//! known ──> vigil: which nodes are lost, and since when
//!             ├──> hearing: fresh reads of one node ──> policy::failover ──> steps, Events
//!             └──> board: the condition on each pod that stays
//! ```

mod board;
mod hearing;
#[cfg(test)]
mod tests;
mod vigil;
mod words;

use std::time::Duration;

use futures::{StreamExt, stream};
use mountguard_policy::failover::Rules;
use tokio::time::sleep;

use self::board::Board;
use self::hearing::Court;
use self::vigil::Vigils;
use crate::context::Context;

const HEARINGS_AT_ONCE: usize = 4;
/// A round looks at each node and each suspect, so with many they are further apart.
const LOOKS_PER_SECOND: usize = 4096;

pub(crate) async fn run(context: &Context, rules: &Rules) {
    let (mut vigils, mut board) = (Vigils::default(), Board::new(context));
    loop {
        if context.known.read().is_current() {
            vigils.observe(&context.known.read().cache, context.now());
            let court = Court::new(context, rules, &vigils);
            let due = vigils.due(context, rules);
            let hearings = stream::iter(due).map(|(name, vigil)| Box::pin(court.hear(name, vigil)));
            hearings.buffer_unordered(HEARINGS_AT_ONCE).collect::<()>().await;
            Box::pin(board.update(&vigils, rules)).await;
        } else {
            vigils.distrust();
        }
        let looks = {
            let known = &context.known.read().cache;
            known.index.nodes().len() + known.suspects.held().count()
        };
        sleep(Duration::from_secs(1 + (looks / LOOKS_PER_SECOND) as u64)).await;
    }
}
