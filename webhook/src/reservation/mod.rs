//! Reservations: a Lease for each volume, listing the pods that were lately admitted to it.
//!
//! Between a pod's admission and its arrival in every replica's index, only its reservation shows
//! that it exists. Leases are written with compare-and-swap, so of two pods that both found a volume
//! free, one must look again.

mod format;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use mountguard_policy::Source;
use tokio::sync::{Mutex, MutexGuard};
use tracing::warn;

pub(crate) use self::format::{Book, Entry, LIFETIME};
use self::format::{LABEL, has_expired, lease_name};
use crate::api::{Api, Error};
use crate::metrics::Resource;
use crate::owner::Owner;

const RESOURCE: &str = "leases";
const TURNSTILES: usize = 1024;
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const SWEEPS_IN_FLIGHT: usize = 4;
/// How long a write that no review is waiting for may take.
const CHORE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Leases {
    api: Api,
    owner: Owner,
    stored: kube::Api<Lease>,
    cache: Store<Lease>,
    turnstiles: Arc<[Mutex<()>; TURNSTILES]>,
    hasher: RandomState,
}

impl Leases {
    /// Starts caching Leases and sweeping up those that have expired.
    pub(crate) fn watch(api: Api, owner: Owner) -> Self {
        let leases = kube::Api::namespaced(api.client.clone(), &api.namespace);
        let (cache, writer) = reflector::store();
        let metrics = api.metrics.clone();
        let changes = watcher(leases.clone(), watcher::Config::default().labels(LABEL))
            .default_backoff()
            .modify(|lease: &mut Lease| lease.metadata.managed_fields = None)
            .reflect(writer);
        tokio::spawn(changes.for_each(move |change| {
            if let Err(error) = change {
                warn!(resource = RESOURCE, %error, "reservations are not being watched");
                metrics.watch_errors.get_or_create(&Resource { resource: RESOURCE }).inc();
            }
            std::future::ready(())
        }));
        let turnstiles = Arc::new(std::array::from_fn(|_| Mutex::default()));
        let this =
            Self { api, owner, stored: leases, cache, turnstiles, hasher: RandomState::new() };
        tokio::spawn(this.clone().sweep());
        this
    }

    /// Possibly out of date, in which case [`swap`](Self::swap) will say so.
    pub(crate) fn cached(&self, source: &Source) -> Book {
        let lease =
            self.cache.get(&ObjectRef::new(&lease_name(source)).within(&self.api.namespace));
        lease.map(|lease| Book::read(&lease)).unwrap_or_default()
    }

    pub(crate) async fn fetch(&self, source: &Source) -> Result<Book, Error> {
        let name = lease_name(source);
        let lease = self.api.read(RESOURCE, || self.stored.get_opt(&name)).await?;
        Ok(lease.as_ref().map(Book::read).unwrap_or_default())
    }

    /// Lets this replica's writers to one volume go one at a time. Otherwise each round of
    /// compare-and-swap has one winner, and n pods make n² requests.
    pub(crate) async fn turn(&self, source: &Source) -> MutexGuard<'_, ()> {
        #[allow(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
        self.turnstiles[self.hasher.hash_one(source) as usize % TURNSTILES].lock().await
    }

    /// Stores `book`, unless the Lease has changed since it was read.
    pub(crate) async fn swap(&self, source: &Source, book: Book) -> Result<bool, Error> {
        let is_new = book.version.is_none();
        let (mut lease, options) =
            (book.into_lease(source, Timestamp::now())?, PostParams::default());
        lease.metadata.owner_references = self.owner.borrow().clone().map(|owner| vec![owner]);
        let written = if is_new {
            self.api.send(RESOURCE, self.stored.create(&options, &lease)).await
        } else {
            self.api.send(RESOURCE, self.stored.replace(&lease.name_any(), &options, &lease)).await
        };
        match written {
            Ok(_) => Ok(true),
            // It may or may not have been written, which the caller's next read will show.
            Err(Error::Unreachable(_)) => Ok(false),
            // On a create, 404 means that our namespace is missing.
            Err(error) if error.code() == Some(409) || (error.code() == Some(404) && !is_new) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// Withdraws a rejected pod's reservations. Any that this fails to withdraw will expire.
    pub(crate) async fn give_back(self, uid: String, sources: Vec<Source>) {
        let withdraw = async |source: &Source| loop {
            let mut book = self.fetch(source).await?;
            let before = book.entries.len();
            book.entries.retain(|entry| entry.reservation.pod.uid != uid);
            if book.entries.len() == before || self.swap(source, book).await? {
                return Ok::<_, Error>(());
            }
        };
        for source in &sources {
            if !matches!(tokio::time::timeout(CHORE_TIMEOUT, withdraw(source)).await, Ok(Ok(()))) {
                warn!(%source, "could not give back a reservation, so it is left to expire");
            }
        }
    }

    async fn sweep(self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            let expired = self.cache.state_filter(|lease| has_expired(lease, Timestamp::now()));
            futures::stream::iter(expired)
                .for_each_concurrent(SWEEPS_IN_FLIGHT, |lease| self.delete(lease))
                .await;
        }
    }

    /// Fails, as it should, if the Lease has been renewed or another replica has deleted it.
    async fn delete(&self, lease: Arc<Lease>) {
        let unchanged =
            Preconditions { resource_version: lease.resource_version(), uid: lease.uid() };
        let (name, options) = (lease.name_any(), DeleteParams::default().preconditions(unchanged));
        let deleted = tokio::time::timeout(
            CHORE_TIMEOUT,
            self.api.send(RESOURCE, self.stored.delete(&name, &options)),
        );
        if let Ok(Err(error)) = deleted.await
            && !matches!(error.code(), Some(404 | 409))
        {
            warn!(lease = name, %error, "could not delete an expired reservation");
        }
    }
}
