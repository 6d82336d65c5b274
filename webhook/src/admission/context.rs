//! What every review is decided with.

use std::sync::Arc;

use mountguard_cluster::{Client, Gatekeeper, Index, Leases, MAX_LAG, Pool, Store};
use mountguard_policy::{Consumer, Settings};

/// Bounds the reads and the reservations that one review can cause. No node attaches this many.
pub(super) const MAX_VOLUMES: usize = 256;

pub(crate) struct Context {
    pub settings: Settings,
    pub client: Client,
    pub pool: Pool,
    pub index: Index<Store>,
    pub leases: Leases,
    pub gatekeeper: Gatekeeper,
}

impl Context {
    /// Whether the index has seen the pod stored, even if it has gone since.
    pub(super) fn has_indexed(&self, pod: &Consumer) -> bool {
        self.index.read().cache.has_seen(pod)
    }
}

/// Why the rules could not be applied.
#[derive(Debug, thiserror::Error)]
pub(super) enum Undecided {
    #[error("the index has not synced yet")]
    NotSynced,
    #[error("the index is over {} s old", MAX_LAG.as_secs())]
    Stale,
    #[error("it has over {MAX_VOLUMES} volumes")]
    TooManyVolumes,
    #[error("a newer release has reserved its volume, in a Lease of version {0}")]
    NewerLease(u64),
    #[error("the API server did not answer in time")]
    OutOfTime,
    #[error(transparent)]
    Api(#[from] mountguard_cluster::Error),
    #[error(transparent)]
    SharedRead(#[from] Arc<mountguard_cluster::Error>),
}
