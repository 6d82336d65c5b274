//! Reservations: a Lease for each volume, listing the pods that were lately admitted to it.
//!
//! Between a pod's admission and its arrival in every replica's index, only its reservation shows
//! that it exists. Leases are written with compare-and-swap, so of two pods that both found a volume
//! free, one must look again.

pub(crate) mod format;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::Preconditions;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use mountguard_policy::VolumeSource;
use mountguard_policy::sharing::Reservation;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};
use tokio::time::{sleep, timeout};
use tracing::warn;

use self::format::{LABEL, Reservations, date_no_later_than, has_expired, lease_name};
use crate::error::Error;
use crate::home::{Home, RESOURCE};
use crate::metrics::Resource;

/// Well under the bound on all requests, so that a review's reads do not queue behind the writes of
/// reviews that came later.
const MAX_WRITES_IN_FLIGHT: usize = 24;
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const SWEEPS_IN_FLIGHT: usize = 4;
/// How long a write that no review is waiting for may take.
const CHORE_TIMEOUT: Duration = Duration::from_secs(15);

/// For a program that has no cache of them.
impl Home {
    pub async fn reservations(
        &self,
        source: &VolumeSource,
        now: Timestamp,
    ) -> Result<Reservations, Error> {
        let lease = self.read(&lease_name(source)).await?;
        Ok(lease.map(|it| Reservations::read(&it, now)).unwrap_or_default())
    }

    /// Fails if the Lease has changed since `reservations` were read. Returns them as now stored.
    pub async fn reserve(
        &self,
        source: &VolumeSource,
        reservations: Reservations,
        now: Timestamp,
    ) -> Result<Reservations, Error> {
        let stored = self.swap(reservations.into_lease(source, now)?).await?;
        Ok(Reservations::read(&stored, now))
    }
}

/// How a compare-and-swap ended.
#[derive(Debug)]
pub enum Swap {
    Stored(Reservations),
    /// The Lease had changed since it was read.
    Lost,
    /// It may or may not have been written.
    Unanswered,
}

type WriteLocks = HashMap<VolumeSource, Weak<Mutex<Option<Reservations>>>>;

#[derive(Clone)]
pub struct Leases {
    pub home: Home,
    /// By which reservations expire.
    pub clock: fn() -> Timestamp,
    cache: Store<Lease>,
    /// Each lasts while a review holds it or waits for it.
    write_locks: Arc<parking_lot::Mutex<WriteLocks>>,
    write_turns: Arc<Semaphore>,
}

impl Leases {
    /// Starts caching Leases and sweeping up those that have expired.
    pub fn watch(home: Home, clock: fn() -> Timestamp) -> Self {
        let client = home.client.clone();
        let (cache, writer) = reflector::store();
        let metrics = client.metrics.clone();
        let changes = watcher(home.leases.clone(), watcher::Config::default().labels(LABEL))
            .default_backoff()
            .modify(move |lease: &mut Lease| {
                lease.metadata.managed_fields = None;
                date_no_later_than(lease, clock());
            })
            .reflect(writer);
        let watching = changes.for_each(move |change| {
            if let Err(error) = change {
                warn!(resource = RESOURCE, %error, "reservations are not being watched");
                metrics.watch_errors.get_or_create(&Resource { resource: RESOURCE }).inc();
            }
            std::future::ready(())
        });
        client.tasks.spawn(RESOURCE, watching);
        let write_turns = Arc::new(Semaphore::new(MAX_WRITES_IN_FLIGHT));
        let this = Self { home, clock, cache, write_locks: Arc::default(), write_turns };
        client.tasks.spawn("sweep", this.clone().sweep());
        this
    }

    /// Possibly out of date, in which case [`swap`](Self::swap) will say so.
    pub fn cached(&self, source: &VolumeSource) -> Reservations {
        let lease = self.cached_lease(source);
        lease.map(|lease| Reservations::read(&lease, (self.clock)())).unwrap_or_default()
    }

    fn cached_lease(&self, source: &VolumeSource) -> Option<Arc<Lease>> {
        self.cache.get(&ObjectRef::new(&lease_name(source)).within(&self.home.namespace))
    }

    pub async fn fetch(&self, source: &VolumeSource) -> Result<Reservations, Error> {
        let lease = self.home.read(&lease_name(source)).await?;
        let Some(lease) = lease else { return Ok(Reservations::default()) };
        // The cache's copy of the same write is dated no later than when it was first seen.
        let cached = self.cache.get(&ObjectRef::from_obj(&lease));
        let cached = cached.filter(|it| it.resource_version() == lease.resource_version());
        Ok(Reservations::read(cached.as_deref().unwrap_or(&lease), (self.clock)()))
    }

    /// After a [`swap`](Self::swap) has failed. The write that came first has often reached the cache.
    pub async fn newer_than(
        &self,
        source: &VolumeSource,
        tried: &Reservations,
    ) -> Result<Reservations, Error> {
        let cached = self.cached(source);
        let is_news = tried.version.is_none() && cached.version.is_some();
        if is_news { Ok(cached) } else { self.fetch(source).await }
    }

    /// Lets this replica's writers to one volume go one at a time. Otherwise each round of
    /// compare-and-swap has one winner, and n pods make n² requests. It guards what the writer
    /// before knew the Lease to list.
    pub async fn lock(&self, source: &VolumeSource) -> OwnedMutexGuard<Option<Reservations>> {
        let lock = {
            let mut locks = self.write_locks.lock();
            locks.retain(|_, it| it.strong_count() > 0);
            let lock = locks.get(source).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(source.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// Stores `reservations`, unless the Lease has changed since it was read.
    pub async fn swap(
        &self,
        source: &VolumeSource,
        reservations: Reservations,
    ) -> Result<Swap, Error> {
        // One that was in the cache all along may have been deleted since, and proves nothing.
        let was_unknown = reservations.version.is_none() && self.cached_lease(source).is_none();
        let _turn = self.write_turns.acquire().await;
        if was_unknown && self.cached_lease(source).is_some() {
            return Ok(Swap::Lost);
        }
        self.write(source, reservations).await
    }

    /// Takes no turn, which a chore could keep from the reviews for long.
    async fn write(
        &self,
        source: &VolumeSource,
        reservations: Reservations,
    ) -> Result<Swap, Error> {
        let is_new = reservations.version.is_none();
        match self.home.reserve(source, reservations, (self.clock)()).await {
            Ok(stored) => Ok(Swap::Stored(stored)),
            Err(Error::Unreachable(_) | Error::TimedOut(_)) => Ok(Swap::Unanswered),
            // On a create, 404 means that our namespace is missing.
            Err(error) if error.code() == Some(409) || (error.code() == Some(404) && !is_new) => {
                Ok(Swap::Lost)
            }
            Err(error) => Err(error),
        }
    }

    /// Withdraws a rejected pod's reservations. Any that this fails to withdraw will expire.
    pub async fn give_back(&self, sources: &[VolumeSource], is_its: impl Fn(&Reservation) -> bool) {
        let withdraw = async |source: &VolumeSource| loop {
            let mut reservations = self.fetch(source).await?;
            let is_listed = reservations.entries.iter().any(|entry| is_its(&entry.reservation));
            reservations.entries.retain(|entry| !is_its(&entry.reservation));
            if !is_listed || matches!(self.write(source, reservations).await?, Swap::Stored(_)) {
                return Ok::<_, Error>(());
            }
        };
        for source in sources {
            if !matches!(timeout(CHORE_TIMEOUT, withdraw(source)).await, Ok(Ok(()))) {
                warn!(%source, "could not give back a reservation, so it is left to expire");
            }
        }
    }

    async fn sweep(self) {
        loop {
            sleep(SWEEP_EVERY).await;
            let now = (self.clock)();
            let expired = futures::stream::iter(self.cache.state_filter(|it| has_expired(it, now)));
            expired.for_each_concurrent(SWEEPS_IN_FLIGHT, |lease| self.delete(lease)).await;
        }
    }

    /// Fails, as it should, if the Lease has been renewed or another replica was first.
    async fn delete(&self, lease: Arc<Lease>) {
        let name = lease.name_any();
        let unchanged =
            Preconditions { resource_version: lease.resource_version(), uid: lease.uid() };
        let chore = self.home.delete(&name, unchanged);
        if let Ok(Err(error)) = timeout(CHORE_TIMEOUT, chore).await
            && !error.is_outdated()
        {
            warn!(lease = name, %error, "could not sweep up a reservation");
        }
    }
}
