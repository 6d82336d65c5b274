//! What this replica tells the kubelet and its peers.

use std::sync::Arc;

use mountguard_certs::Tls;
use mountguard_cluster::{Index, Store};
use tokio_util::sync::CancellationToken;

use crate::standing::{Health, Monitor};

#[derive(Clone)]
pub(crate) struct Readiness {
    pub index: Index<Store>,
    pub tls: Tls,
    pub monitor: Arc<Monitor>,
    pub leaving: CancellationToken,
}

/// Why the replica is not ready.
type Obstacle = &'static str;

impl Readiness {
    pub(super) fn check(&self) -> Result<(), Obstacle> {
        self.health()?;
        if self.is_out_of_service() {
            return Err("this replica is not following the API server\n");
        }
        Ok(())
    }

    /// One that is starting or stopping can take over from nobody, and is no sign of an outage.
    pub(super) fn health(&self) -> Result<Health, Obstacle> {
        if self.leaving.is_cancelled() {
            Err("shutting down\n")
        } else if !self.tls.has_certificate() {
            Err("there is no certificate yet\n")
        } else if !self.index.read().has_synced() {
            Err("the index has not synced yet\n")
        } else {
            Ok(self.monitor.standing().health())
        }
    }

    /// Whether the API server should stop using its connections to this replica.
    pub(super) fn is_out_of_service(&self) -> bool {
        let standing = self.monitor.standing();
        self.leaving.is_cancelled() || standing.is_aside() || standing.sends_back()
    }
}
