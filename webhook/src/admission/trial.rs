//! Reaching a verdict on a new pod from caches that lag in both directions.
//!
//! The same rules are run again each time we learn something. An objection stands only once its
//! grounds have been read from the API server, and an admission only once its volumes are reserved.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mountguard_policy::object::{Kind, Name, Text};
use mountguard_policy::sharing::{self, Conflict, Reservation, Verdict};
use mountguard_policy::{Cluster, Consumer, Source};
use tokio::time::Instant;

use super::facts::Facts;
use super::{Admission, Undecided};
use crate::reservation::{Book, Entry, LIFETIME};

const MAX_WAIT_FOR_STORAGE: Duration = Duration::from_secs(5);
const MAX_HOLDERS_READ_AT_ONCE: usize = 8;

pub(super) struct Trial<'a> {
    admission: &'a Admission,
    pod: &'a Arc<Consumer>,
    deadline: Instant,
    facts: Facts<'a>,
    are_facts_fresh: bool,
    books: BTreeMap<Source, Book>,
    /// UIDs of holders that the API server has shown to be holders still.
    confirmed: HashSet<Text>,
    /// The nodes that have been read.
    fresh_nodes: HashSet<Text>,
    /// UIDs whose reservations mean nothing any more.
    void: HashSet<Text>,
}

impl<'a> Trial<'a> {
    pub(super) async fn open(
        admission: &'a Admission,
        pod: &'a Arc<Consumer>,
        deadline: Instant,
    ) -> Result<Self, Undecided> {
        let mut facts = Facts::gather(admission, pod).await?;
        facts.add_rivals();
        let (are_facts_fresh, books, confirmed, fresh_nodes, void) = Default::default();
        Ok(Self {
            admission,
            pod,
            deadline,
            facts,
            are_facts_fresh,
            books,
            confirmed,
            fresh_nodes,
            void,
        })
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.facts.cluster
    }

    /// Each source is added to `reserved` before it is written, so that the caller can give it back
    /// even if this future is dropped. With no `reserved`, as in a dry run, nothing is written.
    pub(super) async fn run(
        &mut self,
        mut reserved: Option<&mut Vec<Source>>,
    ) -> Result<Verdict, Undecided> {
        let leases = &self.admission.leases;
        let mut written = Vec::new();
        let mut turn = None;
        loop {
            let verdict = self.judge();
            if let Some(conflict) =
                verdict.conflicts.iter().find(|conflict| !self.is_confirmed(conflict))
                && verdict.rejection().is_none_or(|rejection| !self.is_confirmed(rejection))
            {
                turn = None;
                self.confirm(conflict).await?;
                continue;
            }
            if verdict.rejection().is_some() || verdict.to_reserve.is_empty() {
                return Ok(verdict);
            }
            if !self.admission.index.read().is_current() {
                return Err(Undecided::Stale);
            }
            let next = verdict.to_reserve.iter().find(|source| !written.contains(*source)).cloned();
            let (Some(source), Some(reserved)) = (next, reserved.as_deref_mut()) else {
                return Ok(verdict);
            };
            if reserved.is_empty() && self.is_duplicate().await? {
                return Ok(verdict);
            }

            if turn.as_ref().is_none_or(|(held, _)| *held != source) {
                drop(turn.take());
                turn = Some((source.clone(), leases.turn(&source).await));
            }
            if !reserved.contains(&source) {
                reserved.push(source.clone());
            }
            if leases.swap(&source, self.book_with_own_entry(&source)).await? {
                written.push(source);
            } else {
                self.books.insert(source.clone(), leases.fetch(&source).await?);
            }
        }
    }

    /// The verdict on all that we know, having first looked up the reservations that it depends on.
    pub(super) fn judge(&mut self) -> Verdict {
        loop {
            let reservations: Vec<_> = self
                .books
                .values()
                .flat_map(|book| self.live_entries(book))
                .map(|entry| entry.reservation)
                .collect();
            for reserved in &reservations {
                self.facts.add_volumes_of(&reserved.pod);
            }
            let verdict = sharing::judge(
                self.pod,
                self.cluster(),
                &reservations,
                &self.admission.settings,
                Timestamp::now(),
            );
            let mut has_news = false;
            for source in &verdict.to_reserve {
                if !self.books.contains_key(source) {
                    let book = self.admission.leases.cached(source);
                    has_news |= !book.entries.is_empty();
                    self.books.insert(source.clone(), book);
                }
            }
            if !has_news {
                return verdict;
            }
        }
    }

    fn live_entries(&self, book: &Book) -> Vec<Entry> {
        let (index, now) = (self.admission.index.read(), Timestamp::now());
        let is_live = |Reservation { pod, expires }: &Reservation| {
            *expires > now && !self.void.contains(&pod.uid) && !index.has_departed(&pod.uid)
        };
        book.entries.iter().filter(|entry| is_live(&entry.reservation)).cloned().collect()
    }

    /// A retry under the same name renews its entry instead of adding one.
    fn book_with_own_entry(&self, source: &Source) -> Book {
        let mut book = self.books.get(source).cloned().unwrap_or_default();
        book.entries = self.live_entries(&book);
        book.entries.retain(|entry| entry.reservation.pod.name != self.pod.name);
        book.entries.push(Entry {
            reservation: Reservation {
                pod: self.pod.clone(),
                expires: Timestamp::now() + LIFETIME,
            },
            since: self.admission.index.read().pods_version(),
        });
        book
    }

    /// Whether a holder has this pod's name. Then the create is about to fail, and a reservation
    /// for it would block others after the real holder has gone.
    async fn is_duplicate(&mut self) -> Result<bool, Undecided> {
        let name = &self.pod.name;
        let mut entries = self.books.values().flat_map(|book| self.live_entries(book));
        if self.cluster().pod(name).is_none()
            && !entries.any(|entry| entry.reservation.pod.name == *name)
        {
            return Ok(false);
        }
        self.facts.read([(Kind::Pod, name.clone())]).await?;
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
        let mut objects: Vec<_> =
            holders.iter().map(|holder| (Kind::Pod, holder.name.clone())).collect();
        if !std::mem::replace(&mut self.are_facts_fresh, true) {
            self.facts.refresh().await?;
            self.facts.add_rivals();
            // If its predecessor has gone, the pods that ran beside that one let it back.
            objects
                .extend(self.cluster().pod(&self.pod.name).map(|it| (Kind::Pod, it.name.clone())));
        }
        let node = conflict.node.iter().filter(|node| self.fresh_nodes.insert((*node).clone()));
        objects.extend(node.map(|node| (Kind::Node, Name::global(node))));
        let was_stored: Vec<_> = holders.iter().map(|holder| self.is_stored(holder)).collect();
        let found = self.facts.read(objects).await?;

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
        let booked = self.books.iter().filter_map(|(source, book)| {
            Some((source.clone(), book.entries.iter().find(is_holders)?.since.clone()))
        });
        let booked: Vec<_> = booked.collect();
        let patience = patience(self.deadline.duration_since(Instant::now()));
        if let Some((_, since)) = booked.first()
            && self.admission.api.sees_stored(holder, since, patience).await
        {
            self.facts.read([(Kind::Pod, holder.name.clone())]).await?;
            self.settle(holder);
            return Ok(());
        }
        // Meanwhile it may have been given back.
        for (source, _) in booked {
            self.books.insert(source.clone(), self.admission.leases.fetch(&source).await?);
        }
        self.confirmed.insert(holder.uid.clone());
        Ok(())
    }

    /// Records what a fresh read has shown of a holder that cannot still be on its way to storage.
    fn settle(&mut self, holder: &Consumer) {
        if !self.is_stored(holder) {
            self.void.insert(holder.uid.clone());
        }
        self.confirmed.extend(self.facts.cluster.pod(&holder.name).map(|pod| pod.uid.clone()));
    }

    fn is_stored(&self, holder: &Consumer) -> bool {
        self.cluster().pod(&holder.name).is_some_and(|stored| stored.uid == holder.uid)
    }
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
    fn a_longer_timeout_buys_a_longer_look() {
        for (remaining, expected) in [(0, 0), (1500, 750), (7500, 3750), (22_500, 5000)] {
            assert_eq!(patience(Duration::from_millis(remaining)).as_millis(), expected);
        }
    }
}
