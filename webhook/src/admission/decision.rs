//! Reaching a verdict on a new pod from caches that lag in both directions.
//!
//! The same rules are run again each time we learn something. An objection stands only once its
//! grounds have been read from the API server, and an admission only once its volumes are reserved.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, try_join};
use mountguard_cluster::{Entry, LIFETIME, Reservations, Swap};
use mountguard_model::{Kind, ObjectRef, Text};
use mountguard_policy::sharing::{self, Conflict, Reservation, Verdict};
use mountguard_policy::{ClusterView, Consumer, VolumeSource};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};

use super::context::{Context, Undecided};
use super::excerpt::{Excerpt, fetch};
use super::stake::Stake;

const MAX_WAIT_FOR_STORAGE: Duration = Duration::from_secs(5);
const MAX_WAIT_FOR_THE_INDEX: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(10);
const MAX_HOLDERS_READ_AT_ONCE: usize = 8;

pub(super) struct Decision<'a> {
    context: &'a Context,
    pod: &'a Arc<Consumer>,
    deadline: Instant,
    /// Set by the first such wait, so that many holders take no longer than one.
    waits_for_the_index_until: Option<Instant>,
    excerpt: Excerpt<'a>,
    is_excerpt_fresh: bool,
    /// What each volume's Lease listed when it was last read.
    leases: BTreeMap<VolumeSource, Reservations>,
    /// UIDs of holders that the API server has shown to be holders still.
    confirmed: HashSet<Text>,
    /// The nodes that have been read.
    fresh_nodes: HashSet<Text>,
    /// UIDs whose reservations mean nothing any more.
    void: HashSet<Text>,
}

impl<'a> Decision<'a> {
    pub(super) async fn open(
        context: &'a Context,
        pod: &'a Arc<Consumer>,
        deadline: Instant,
    ) -> Result<Self, Undecided> {
        let mut excerpt = Excerpt::gather(context, pod).await?;
        excerpt.add_rivals();
        let (is_excerpt_fresh, leases, confirmed, fresh_nodes, void) = Default::default();
        Ok(Self {
            context,
            pod,
            deadline,
            waits_for_the_index_until: None,
            excerpt,
            is_excerpt_fresh,
            leases,
            confirmed,
            fresh_nodes,
            void,
        })
    }

    pub(super) fn cluster(&self) -> &ClusterView {
        &self.excerpt.cluster
    }

    /// The `stake` is the caller's, who can then give it back even if this future is dropped. With
    /// none, as in a dry run, nothing is written.
    pub(super) async fn run(
        &mut self,
        mut stake: Option<&mut Stake>,
    ) -> Result<Verdict, Undecided> {
        // Each request's future is boxed, or every review would copy the largest about.
        let leases = &self.context.leases;
        let (mut tried, mut written) = (BTreeSet::new(), Vec::new());
        let mut lock: Option<(VolumeSource, OwnedMutexGuard<_>)> = None;
        self.excerpt.add_tenants().await?;
        loop {
            let verdict = self.judge();
            if let Some(conflict) =
                verdict.conflicts.iter().find(|conflict| !self.is_confirmed(conflict))
                && verdict.rejection().is_none_or(|rejection| !self.is_confirmed(rejection))
            {
                lock = None;
                Box::pin(self.confirm(conflict)).await?;
                continue;
            }
            if verdict.rejection().is_some() || verdict.to_reserve.is_empty() {
                return Ok(verdict);
            }
            if !self.context.index.read().is_current() {
                return Err(Undecided::Stale);
            }
            if let Some(format) = self.leases.values().find_map(|listed| listed.newer_format) {
                return Err(Undecided::NewerLease(format));
            }
            let next = verdict.to_reserve.iter().find(|source| !written.contains(*source)).cloned();
            let (Some(source), Some(stake)) = (next, stake.as_deref_mut()) else {
                return Ok(verdict);
            };
            if stake.sources.is_empty() && Box::pin(self.is_duplicate()).await? {
                return Ok(verdict);
            }

            let Some((_, last)) = lock.as_mut().filter(|(held, _)| *held == source) else {
                drop(lock.take());
                let last = leases.lock(&source).await;
                // Whoever we waited for has just written or read it, which spares us a write in vain.
                self.leases.extend(last.clone().map(|listed| (source.clone(), listed)));
                lock = Some((source, last));
                continue;
            };
            let is_first_try = tried.insert(source.clone());
            let wanted = self.with_own_entry(&source, stake);
            **last = Some(match Box::pin(leases.swap(&source, wanted.clone())).await? {
                Swap::Stored(stored) => {
                    written.push(source);
                    // A pod that no replica has checked has no reservation, and may have come meanwhile.
                    self.excerpt.add_latecomers();
                    stored
                }
                failure => {
                    let listed = Box::pin(leases.newer_than(&source, &wanted)).await?;
                    let has_lost = is_first_try && matches!(failure, Swap::Lost);
                    // The client repeats a request after some errors, and can lose to its own write.
                    if has_lost && !listed.lists(&self.pod.uid) {
                        stake.sources.pop();
                    }
                    self.leases.insert(source, listed.clone());
                    listed
                }
            });
        }
    }

    /// The verdict on all that we know, having first looked up the reservations that it depends on.
    pub(super) fn judge(&mut self) -> Verdict {
        let (settings, now) = (&self.context.settings, (self.context.leases.clock)());
        loop {
            let entries = self.leases.values().flat_map(|listed| self.live_entries(listed));
            let reservations: Vec<_> = entries.map(|entry| entry.reservation).collect();
            for reserved in &reservations {
                self.excerpt.add_volumes_of(&reserved.pod);
            }
            let verdict = sharing::judge(self.pod, self.cluster(), &reservations, settings, now);
            let mut has_news = false;
            for source in &verdict.to_reserve {
                if !self.leases.contains_key(source) {
                    let listed = self.context.leases.cached(source);
                    has_news |= !listed.entries.is_empty();
                    self.leases.insert(source.clone(), listed);
                }
            }
            if !has_news {
                return verdict;
            }
        }
    }

    fn live_entries(&self, listed: &Reservations) -> Vec<Entry> {
        let (index, now) = (self.context.index.read(), (self.context.leases.clock)());
        let is_live = |Reservation { pod, expires }: &Reservation| {
            *expires > now && !self.void.contains(&pod.uid) && !index.cache.has_departed(&pod.uid)
        };
        listed.entries.iter().filter(|entry| is_live(&entry.reservation)).cloned().collect()
    }

    fn with_own_entry(&self, source: &VolumeSource, stake: &mut Stake) -> Reservations {
        let mut listed = self.leases.get(source).cloned().unwrap_or_default();
        listed.entries = self.live_entries(&listed);
        let (pod, expires) = (self.pod.clone(), (self.context.leases.clock)() + LIFETIME);
        let since = self.context.index.read().pods_version();
        let entry = Entry { reservation: Reservation { pod, expires }, since };
        stake.enter(source, &mut listed.entries, entry);
        listed
    }

    /// Whether a holder has this pod's name. Then the create is about to fail, and a reservation
    /// for it would block others after the real holder has gone.
    async fn is_duplicate(&mut self) -> Result<bool, Undecided> {
        let name = &self.pod.name;
        let mut entries = self.leases.values().flat_map(|listed| self.live_entries(listed));
        if self.cluster().pod(name).is_none()
            && !entries.any(|entry| entry.reservation.pod.name == *name)
        {
            return Ok(false);
        }
        let unread = Some(name.of(Kind::Pod)).filter(|it| !self.excerpt.has_read(it));
        self.excerpt.read(unread).await?;
        Ok(self.cluster().pod(name).is_some())
    }

    fn is_confirmed(&self, conflict: &Conflict) -> bool {
        conflict.holders.first().is_none_or(|holder| self.confirmed.contains(&holder.uid))
            && conflict.node.as_ref().is_none_or(|node| self.fresh_nodes.contains(node))
    }

    /// Reads what the conflict rests on. Afterwards its first holder is confirmed or out of the way.
    async fn confirm(&mut self, conflict: &Conflict) -> Result<(), Undecided> {
        let unconfirmed =
            conflict.holders.iter().filter(|holder| !self.confirmed.contains(&holder.uid));
        let holders: Vec<_> = unconfirmed.take(MAX_HOLDERS_READ_AT_ONCE).collect();
        let mut objects: Vec<_> = holders.iter().map(|holder| holder.name.of(Kind::Pod)).collect();
        let node = conflict.node.iter().filter(|node| self.fresh_nodes.insert((*node).clone()));
        objects.extend(node.map(|node| ObjectRef::new(Kind::Node, "", node)));
        let mut was_stored: Vec<_> = holders.iter().map(|it| self.is_stored(it)).collect();
        let awaited = holders.first().filter(|it| !self.is_stored(it));
        let (context, wait) = (self.context, awaited.map(|it| self.await_index(it)));
        let read = async {
            OptionFuture::from(wait).await;
            for (was_stored, holder) in was_stored.iter_mut().zip(&holders) {
                *was_stored |= context.has_indexed(holder);
            }
            fetch(context, objects).await
        };
        let found = if std::mem::replace(&mut self.is_excerpt_fresh, true) {
            self.excerpt.apply(read.await?)
        } else {
            let (found, ()) = try_join(read, self.excerpt.refresh()).await?;
            self.excerpt.add_rivals();
            let found = self.excerpt.apply(found);
            // If its predecessor has gone, the pods that ran beside that one let it back.
            let predecessor = self.cluster().pod(&self.pod.name).map(|it| it.name.of(Kind::Pod));
            self.excerpt.read(predecessor).await?;
            found
        };

        for (position, holder) in holders.into_iter().enumerate() {
            let has_been_stored = was_stored[position] || found.contains(&holder.uid);
            // A reservation under the name of another holder was for a create that failed.
            if has_been_stored || self.cluster().pod(&holder.name).is_some() {
                self.settle(holder);
            } else if conflict.holders.first() == Some(holder) {
                self.await_storage(holder).await?;
            }
        }
        Ok(())
    }

    /// For a holder that is reserved but does not exist. It is about to be stored, or has been
    /// deleted already, or was refused after we admitted it.
    async fn await_storage(&mut self, holder: &Consumer) -> Result<(), Undecided> {
        let is_holders = |entry: &&Entry| entry.reservation.pod.uid == holder.uid;
        let reserved = self.leases.iter().filter_map(|(source, listed)| {
            Some((source.clone(), listed.entries.iter().find(is_holders)?.since.clone()))
        });
        let reserved: Vec<_> = reserved.collect();
        let patience = patience(self.deadline.duration_since(Instant::now()));
        if let Some((_, since)) = reserved.first()
            && (self.context.has_indexed(holder)
                || self.context.client.sees_stored(holder, since, patience).await)
        {
            self.excerpt.read([holder.name.of(Kind::Pod)]).await?;
            self.settle(holder);
            return Ok(());
        }
        // Meanwhile it may have been given back, and a cached Lease must not bring it back confirmed.
        let mut is_listed = reserved.is_empty();
        for (source, _) in reserved {
            let listed = self.context.leases.fetch(&source).await?;
            is_listed |= listed.lists(&holder.uid);
            self.leases.insert(source, listed);
        }
        self.confirmed.extend(is_listed.then(|| holder.uid.clone()));
        Ok(())
    }

    /// A reserved pod is nearly always about to be stored, and waiting for that costs no request.
    fn await_index<'h>(&mut self, holder: &'h Consumer) -> impl Future<Output = ()> + use<'a, 'h> {
        let remaining = self.deadline.duration_since(Instant::now());
        let wait = wait_for_the_index(remaining, self.context.client.round_trip());
        let until = *self.waits_for_the_index_until.get_or_insert(Instant::now() + wait);
        let context = self.context;
        async move {
            while !context.has_indexed(holder) && Instant::now() < until {
                sleep(LOOK_EVERY).await;
            }
        }
    }

    /// Records what a fresh read has shown of a holder that cannot still be on its way to storage.
    fn settle(&mut self, holder: &Consumer) {
        if !self.is_stored(holder) {
            self.void.insert(holder.uid.clone());
        }
        self.confirmed.extend(self.excerpt.cluster.pod(&holder.name).map(|pod| pod.uid.clone()));
    }

    fn is_stored(&self, holder: &Consumer) -> bool {
        self.cluster().pod(&holder.name).is_some_and(|stored| stored.uid == holder.uid)
    }
}

/// It only saves requests, so it gets none of the time that they may need: the holder, its history
/// and the Lease are read one after another.
fn wait_for_the_index(remaining: Duration, round_trip: Duration) -> Duration {
    MAX_WAIT_FOR_THE_INDEX.min(remaining.saturating_sub(round_trip * 3) / 3)
}

/// How long to look for a reserved pod. Running out of time would fail open, on a volume that we
/// know to be reserved. Giving up early would reject on behalf of a pod that may be gone.
fn patience(remaining: Duration) -> Duration {
    MAX_WAIT_FOR_STORAGE.min(remaining / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_api_server_leaves_no_time_to_wait_for_the_index() {
        for (remaining, round_trip, expected) in
            [(1750, 0, 500), (1750, 250, 333), (1750, 600, 0), (600, 900, 0), (8750, 900, 500)]
        {
            let [remaining, round_trip] = [remaining, round_trip].map(Duration::from_millis);
            assert_eq!(wait_for_the_index(remaining, round_trip).as_millis(), expected);
        }
    }

    #[test]
    fn a_longer_timeout_buys_a_longer_look() {
        for (remaining, expected) in [(0, 0), (1750, 875), (8750, 4375), (26_250, 5000)] {
            assert_eq!(patience(Duration::from_millis(remaining)).as_millis(), expected);
        }
    }
}
