//! Whether a controller leads that would release a pod, if one were gated now.

use std::sync::Arc;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use mountguard_model::RELEASES_GATES;
use tracing::warn;

use crate::election::holder;
use crate::home::{Home, RESOURCE};
use crate::metrics::Resource;

/// Longer than it takes to replace a leader that was killed, so that no pod slips by meanwhile.
const FRESH: SignedDuration = SignedDuration::from_secs(20);

#[derive(Clone)]
pub struct Gatekeeper {
    home: Home,
    leases: Store<Lease>,
    name: Arc<ObjectRef<Lease>>,
}

impl Gatekeeper {
    /// Follows the leader's Lease, which need not exist.
    pub fn watch(home: &Home, lease: &str) -> Self {
        let (leases, writer) = reflector::store();
        let only = watcher::Config::default().fields(&format!("metadata.name={lease}"));
        let changes = watcher(home.leases.clone(), only).default_backoff().reflect(writer);
        let errors = home.client.metrics.watch_errors.clone();
        home.client.tasks.spawn("gatekeeper", async move {
            let report = |error| {
                warn!(%error, "the controller's Lease is not being watched");
                errors.get_or_create(&Resource { resource: RESOURCE }).inc();
            };
            changes.for_each(async |change| change.map_or_else(report, drop)).await;
        });
        Self {
            home: home.clone(),
            leases,
            name: ObjectRef::new(lease).within(&home.namespace).into(),
        }
    }

    /// A watch that has stalled must not let a second writer in, so a no is confirmed.
    pub async fn is_there(&self, now: Timestamp) -> bool {
        let stored = async || self.home.read(&self.name.name).await.ok().flatten();
        self.is_seen(now) || stored().await.is_some_and(|it| releases_gates(&it, now))
    }

    pub fn is_seen(&self, now: Timestamp) -> bool {
        self.leases.get(&self.name).is_some_and(|it| releases_gates(&it, now))
    }
}

/// Whether the leader's Lease is fresh, and is not held by a clean-up or by a release that knows no
/// gates. With no holder, one replica is handing over to another.
pub(crate) fn releases_gates(lease: &Lease, now: Timestamp) -> bool {
    let renewed = lease.spec.as_ref().and_then(|it| it.renew_time.as_ref());
    let promised_by = lease.annotations().get(RELEASES_GATES);
    renewed.is_some_and(|it| now.duration_since(it.0).abs() < FRESH)
        && promised_by.is_some_and(|it| holder(lease).is_none_or(|holder| holder == it))
}
