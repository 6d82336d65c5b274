//! The cluster as the watches have shown it, and how recent that is.

mod feed;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hashlink::LruCache;
use mountguard_policy::Store;
use mountguard_policy::object::{Kind, Name, Object, Text};
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::time::Instant;

use crate::api::Api;

/// Reservations cover a pod for longer than this, so an index this far behind still misses nobody.
pub(crate) const MAX_LAG: Duration = Duration::from_secs(30);

/// Forgetting a departure costs a question to the API server, never a wrong verdict.
const MAX_DEPARTURES: usize = 16_384;

#[derive(Clone)]
pub(crate) struct Index(Arc<RwLock<State>>);

pub(crate) struct State {
    pub store: Store,
    /// The UIDs of pods that have stopped holding their volumes, which voids their reservations.
    departed: LruCache<Text, ()>,
    feeds: HashMap<Kind, Progress>,
}

/// How far a feed has come. There is none until its first list is whole.
struct Progress {
    version: Text,
    /// Every change before this instant is in the index.
    complete_until: Instant,
}

impl Index {
    /// Starts the feeds, which run as long as the program does.
    pub(crate) fn watch(api: &Api) -> Self {
        let state = State {
            store: Store::default(),
            departed: LruCache::new(MAX_DEPARTURES),
            feeds: HashMap::new(),
        };
        let index = Self(Arc::new(RwLock::new(state)));
        for kind in Kind::ALL {
            tokio::spawn(feed::Feed { kind, api: api.clone(), index: index.clone() }.run());
        }
        index
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, State> {
        self.0.read()
    }
}

impl State {
    pub(crate) fn has_synced(&self) -> bool {
        self.feeds.len() == Kind::ALL.len()
    }

    pub(crate) fn is_current(&self) -> bool {
        self.has_synced() && self.feeds.values().all(|feed| feed.complete_until.elapsed() < MAX_LAG)
    }

    pub(crate) fn has_departed(&self, uid: &str) -> bool {
        self.departed.contains_key(uid)
    }

    /// A resource version from before any pod that is not in the index yet.
    pub(crate) fn pods_version(&self) -> Text {
        self.feeds.get(&Kind::Pod).map(|feed| feed.version.clone()).unwrap_or_default()
    }

    fn apply(&mut self, object: Object) {
        if let Some(uid) = self.store.apply(object) {
            self.departed.insert(uid, ());
        }
    }

    fn remove(&mut self, kind: Kind, name: &Name) {
        if let Some(uid) = self.store.remove(kind, name) {
            self.departed.insert(uid, ());
        }
    }
}
