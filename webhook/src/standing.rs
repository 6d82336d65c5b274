//! Whether this replica should be taking reviews.
//!
//! A replica that has lost the API server cannot tell its own trouble from everyone's, so it asks the
//! other replicas. It says that it is unwell before it asks, and so no two can each yield to the other.

mod peers;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mountguard_cluster::{Client, Index, Store};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

pub(crate) use self::peers::{Health, PATH};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// Between checks, however many reviews ask for one.
const MIN_REST: Duration = Duration::from_millis(50);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// Twice a working watch's lag, and well before the index is too old to decide on.
const MAX_HEALTHY_LAG: Duration = Duration::from_secs(20);
/// How long an index that is too old gets to catch up with an API server that answers.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Standing {
    #[default]
    Well,
    /// It stays ready, since no replica is known to do better. It can still say why it cannot decide.
    Unwell,
    /// A peer is well. It is not ready, and sends reviews back.
    Relieved,
    /// The trouble is its own, but no peer answers. It is not ready, and answers what still comes.
    Withdrawn,
    /// Its index has not synced, and a peer is well. After a crash it can still be in the Service.
    Early,
}

impl Standing {
    pub(crate) fn is_aside(self) -> bool {
        matches!(self, Self::Relieved | Self::Withdrawn)
    }

    pub(crate) fn sends_back(self) -> bool {
        matches!(self, Self::Relieved | Self::Early)
    }

    pub(crate) fn health(self) -> Health {
        if self == Self::Well { Health::Well } else { Health::Unwell }
    }

    /// For a replica that is unwell. One that has stepped aside stays there when its peers fall
    /// silent: they may have been replaced by some that it cannot learn of.
    fn beside(self, best_peer: Option<Health>, is_stuck: bool) -> Self {
        match best_peer {
            Some(Health::Well) => Self::Relieved,
            None if is_stuck || self.is_aside() => Self::Withdrawn,
            _ => Self::Unwell,
        }
    }
}

#[derive(Default)]
pub(crate) struct Monitor {
    /// Sent after every check, changed or not.
    standing: watch::Sender<Standing>,
    check_wanted: Notify,
    /// The API server keeps its connections to a replica that has left the Service.
    pub stepped_aside: Arc<Notify>,
}

impl Monitor {
    pub(crate) fn standing(&self) -> Standing {
        *self.standing.borrow()
    }

    pub(crate) async fn relieved(&self) {
        let _ = self.standing.subscribe().wait_for(|it| it.sends_back()).await;
    }

    /// As of the next check, which it asks for now.
    pub(crate) async fn fresh_standing(&self) -> Standing {
        let mut checks = self.standing.subscribe();
        self.check_wanted.notify_one();
        let _ = checks.changed().await;
        self.standing()
    }

    /// `replicas` gives their admin ports, this one's included.
    pub(crate) async fn run(
        &self,
        client: &Client,
        index: &Index<Store>,
        replicas: impl Fn() -> Vec<SocketAddr>,
    ) {
        let mut stuck_since = None;
        loop {
            let (replicas, lag) = (replicas(), index.read().lag().unwrap_or_default());
            let is_behind = lag >= MAX_HEALTHY_LAG;
            // With nobody to take over, there is no hurry to find out.
            let is_in_touch = (replicas.len() < 2 && !is_behind) || client.ping(PING_TIMEOUT).await;
            let is_stale = is_behind && !index.read().is_current();
            stuck_since = stuck_since.or(Some(Instant::now())).filter(|_| is_stale && is_in_touch);

            let before = self.standing();
            let has_synced = index.read().has_synced();
            let after = if !has_synced {
                let is_covered = peers::best_of(replicas).await == Some(Health::Well);
                if is_covered && !index.read().has_synced() {
                    Standing::Early
                } else {
                    Standing::Well
                }
            } else if is_in_touch && !is_behind {
                Standing::Well
            } else {
                if before == Standing::Well {
                    self.set_quietly(Standing::Unwell);
                }
                let is_stuck = stuck_since.is_some_and(|it| it.elapsed() >= TIME_TO_CATCH_UP);
                before.beside(peers::best_of(replicas).await, is_stuck)
            };
            self.standing.send_replace(after);
            if after.is_aside() && !before.is_aside() {
                warn!(standing = ?after, is_in_touch, lag_seconds = lag.as_secs(), "stepping aside");
                self.stepped_aside.notify_waiters();
            } else if before.is_aside() && !after.is_aside() {
                info!(standing = ?after, "taking reviews again");
            }
            sleep(MIN_REST).await;
            let _ = timeout(CHECK_EVERY, self.check_wanted.notified()).await;
        }
    }

    /// In the middle of a check, so those who wait for its end are not woken.
    fn set_quietly(&self, standing: Standing) {
        self.standing.send_if_modified(|it| {
            *it = standing;
            false
        });
    }
}
