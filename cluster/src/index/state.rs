//! What the feeds write to, and how recent that is.

use std::collections::HashMap;
use std::time::Duration;

use mountguard_diagnosis as diagnosis;
use mountguard_model::{Kind, Name, Object, ObjectRef, Text};
use tokio::time::Instant;

/// Reservations cover a pod for longer than this, so an index this far behind still misses nobody.
pub const MAX_LAG: Duration = Duration::from_secs(30);

/// Something that watches can keep up to date.
pub trait Cache: Send + Sync + 'static {
    const KINDS: &[Kind];
    /// A field selector.
    const PODS: &str = "";

    /// Adds an object, or replaces the one of its name.
    fn apply(&mut self, object: Object);
    fn remove(&mut self, id: &ObjectRef);
    fn names(&self, kind: Kind) -> impl Iterator<Item = Name>;
    /// It now has every object of this kind.
    fn mark_listed(&mut self, _: Kind) {}
}

impl Cache for diagnosis::Index {
    const KINDS: &[Kind] = &diagnosis::KINDS;

    fn apply(&mut self, object: Object) {
        self.apply(object);
    }

    fn remove(&mut self, id: &ObjectRef) {
        self.remove(id);
    }

    fn names(&self, kind: Kind) -> impl Iterator<Item = Name> {
        self.names(kind).into_iter()
    }

    fn mark_listed(&mut self, kind: Kind) {
        self.mark_listed(kind);
    }
}

pub struct State<C> {
    pub cache: C,
    pub(super) feeds: HashMap<Kind, Progress>,
}

/// How far a feed has come. There is none until its first list is whole.
pub(super) struct Progress {
    pub version: Text,
    /// Every change before this instant is in the index.
    pub complete_until: Instant,
}

impl<C: Cache> State<C> {
    pub(super) fn new(cache: C) -> Self {
        Self { cache, feeds: HashMap::new() }
    }

    pub fn has_synced(&self) -> bool {
        self.feeds.len() == C::KINDS.len()
    }

    pub fn is_current(&self) -> bool {
        self.has_synced() && self.feeds.values().all(|feed| feed.complete_until.elapsed() < MAX_LAG)
    }

    /// A resource version from before any pod that is not in the index yet.
    pub fn pods_version(&self) -> Text {
        self.feeds.get(&Kind::Pod).map(|feed| feed.version.clone()).unwrap_or_default()
    }
}
