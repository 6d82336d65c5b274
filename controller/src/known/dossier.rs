//! Who asks for what, and telling them when it changes.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use futures::future::select_all;
use tokio::sync::Notify;

use super::key::Key;

/// One lead that some dossier has.
pub(super) struct Want {
    /// The index has what the API server has: the object, or that there is none.
    is_read: AtomicBool,
    /// Otherwise nothing keeps it up to date, and each use reads it again.
    is_watched: bool,
    changes: AtomicU32,
    changed: Notify,
}

#[derive(Default)]
pub(super) struct Wants(HashMap<Key, Arc<Want>>);

/// Keeps all that one diagnosis reads in the index.
#[derive(Default)]
pub(crate) struct Dossier {
    wants: Vec<Arc<Want>>,
    /// The sum of their changes when it was made.
    changes: u32,
}

impl Wants {
    /// `is_read` counts only for a lead that nobody had.
    pub(super) fn add(&mut self, key: Key, is_read: bool, is_watched: bool) -> Arc<Want> {
        let (is_read, changes) = (is_read.into(), 0.into());
        let new = || Arc::new(Want { is_read, is_watched, changes, changed: Notify::new() });
        self.0.entry(key).or_insert_with(new).clone()
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub(super) fn is_unread(&self, key: Key) -> bool {
        self.0.get(&key).is_some_and(|want| !want.is_read.load(Relaxed))
    }

    pub(super) fn touch(&self, key: Key) {
        if let Some(want) = self.0.get(&key) {
            want.changes.fetch_add(1, Relaxed);
            want.changed.notify_waiters();
        }
    }

    /// Returns whether it is wanted, in which case the index must take the change.
    pub(super) fn mark_changed(&self, key: Key) -> bool {
        let Some(want) = self.0.get(&key) else { return false };
        // The first reading of an object is news to nobody: they all wait for it.
        if want.is_read.swap(true, Relaxed) {
            self.touch(key);
        }
        true
    }

    pub(super) fn mark_unread(&self, key: Key) {
        self.0.get(&key).inspect(|want| want.is_read.store(false, Relaxed));
    }

    pub(super) fn sweep(&mut self) {
        self.0.retain(|_, want| Arc::strong_count(want) > 1);
    }
}

impl Dossier {
    pub(super) fn of(mut wants: Vec<Arc<Want>>) -> Self {
        wants.shrink_to_fit();
        Self { changes: changes_of(&wants), wants }
    }

    pub(super) fn push(&mut self, want: Arc<Want>) {
        self.changes = self.changes.wrapping_add(want.changes.load(Relaxed));
        self.wants.push(want);
    }

    /// Has whatever no watch follows read again.
    pub(crate) fn reopen(&self) {
        for want in self.wants.iter().filter(|want| !want.is_watched) {
            want.is_read.store(false, Relaxed);
        }
    }

    /// Waits until anything in it is no longer as it was when it was gathered.
    pub(crate) async fn changed(&self) {
        if self.wants.is_empty() {
            return pending().await;
        }
        let next = select_all(self.wants.iter().map(|want| Box::pin(want.changed.notified())));
        if changes_of(&self.wants) == self.changes {
            next.await;
        }
    }
}

fn changes_of(wants: &[Arc<Want>]) -> u32 {
    wants.iter().fold(0, |sum, want| sum.wrapping_add(want.changes.load(Relaxed)))
}
