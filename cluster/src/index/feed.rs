//! Keeps one kind of object in the index up to date.
//!
//! kube's watcher would do, but for one thing: it cannot tell a quiet cluster from a dead
//! connection, and a verdict must know how old its facts may be. So each watch is short, and one
//! that the API server ends on time proves that nothing was missed until then.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use mountguard_model::{Cache, Kind, Name, Text};
use parking_lot::RwLock;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::state::{Progress, State};
use crate::client::Client;
use crate::error::{Error, within};
use crate::list::{Query, identity, parse_or_skip};
use crate::metrics::Resource;
use crate::watch::Change;

const WATCH: Duration = Duration::from_secs(10);
/// After a list or a gap, so that the index is soon known to be current again.
const FIRST_WATCH: Duration = Duration::from_secs(1);
/// How much longer than asked for a watch may last before its connection counts as dead.
const WATCH_SLACK: Duration = Duration::from_secs(5);
/// A whole page would take several times the memory of its text.
const PARSED_AT_ONCE: usize = 32;
const MIN_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

pub(super) struct Feed<C> {
    pub kind: Kind,
    pub client: Client,
    pub state: Arc<RwLock<State<C>>>,
    pub lists: Arc<Semaphore>,
}

impl<C: Cache> Feed<C> {
    pub(super) async fn run(self) {
        let resource = self.kind.plural();
        let (mut version, mut length, mut backoff) = (None, FIRST_WATCH, MIN_BACKOFF);
        // A cache may choose Events by what it knows of their subjects.
        while self.kind == Kind::Event && self.state.read().unlisted() > 1 {
            sleep(MIN_BACKOFF).await;
        }
        loop {
            let step = match &mut version {
                None => self.list().await.map(|listed| version = Some(listed)),
                Some(version) => self
                    .watch(version, length)
                    .await
                    .map(|()| (length, backoff) = (WATCH, MIN_BACKOFF)),
            };
            if let Err(error) = step {
                warn!(resource, %error, "the index is not being updated");
                self.client.metrics.watch_errors.get_or_create(&Resource { resource }).inc();
                // Its history no longer reaches our version (410), or has not reached it (504).
                if matches!(error.code(), Some(410 | 504)) || matches!(error, Error::Unreadable(_))
                {
                    version = None;
                }
                sleep(backoff).await;
                (length, backoff) = (FIRST_WATCH, MAX_BACKOFF.min(backoff * 2));
            }
        }
    }

    /// Updates the index in place, page by page, so that no second copy of it is ever built.
    async fn list(&self) -> Result<Text, Error> {
        let _turn = self.lists.acquire().await;
        let started = Instant::now();
        let (hasher, mut listed) = (RandomState::new(), Vec::new());
        let mut unreadable = Vec::new();
        let take = |items: &[&RawValue]| {
            for chunk in items.chunks(PARSED_AT_ONCE) {
                let mut objects = Vec::new();
                for item in chunk {
                    match parse_or_skip(self.kind, item) {
                        Some(object) => objects.push(object),
                        None => unreadable.extend(identity(item).map(|it| it.id(self.kind))),
                    }
                }
                let mut state = self.state.write();
                for object in objects {
                    listed.push(hasher.hash_one(object.metadata().full_name()));
                    state.cache.apply(object);
                }
            }
            Ok(())
        };
        let query = Query { fields: self.fields(), ..Query::of(self.kind, None) };
        let version = self.client.pages(query, take).await?;
        listed.sort_unstable();
        let is_gone = |name: &Name| listed.binary_search(&hasher.hash_one(name)).is_err();
        let gone: Vec<_> = self.state.read().cache.names(self.kind).filter(is_gone).collect();

        let mut state = self.state.write();
        for name in &gone {
            state.cache.remove(&name.of(self.kind));
        }
        for id in &unreadable {
            state.cache.lose_track_of(id);
        }
        state.cache.mark_listed(self.kind);
        let progress = Progress { version: version.clone(), complete_until: started };
        state.feeds.insert(self.kind, progress);
        info!(resource = self.kind.plural(), objects = listed.len(), "listed");
        Ok(version)
    }

    async fn watch(&self, version: &mut Text, length: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let follow = async {
            let mut changes =
                std::pin::pin!(self.client.watch(self.kind, self.fields(), version, length).await?);
            while let Some(change) = changes.try_next().await? {
                *version = self.record(change);
            }
            Ok::<_, Error>(())
        };
        within(length + WATCH_SLACK, follow).await?;
        if started.elapsed() < length {
            return Err(Error::Unreachable("it ended a watch early".into()));
        }
        let advance = |feed: &mut Progress| feed.complete_until = started + length;
        self.state.write().feeds.entry(self.kind).and_modify(advance);
        Ok(())
    }

    fn fields(&self) -> &'static str {
        if self.kind == Kind::Pod { C::PODS } else { "" }
    }

    /// Returns the resource version that the change brings us to.
    fn record(&self, change: Change) -> Text {
        let version = match &change {
            Change::Applied(object) | Change::Deleted(object) => {
                object.metadata().resource_version.clone()
            }
            Change::Unreadable(_, version) | Change::Bookmark(version) => version.clone(),
        };
        let mut state = self.state.write();
        match change {
            Change::Applied(object) => state.cache.apply(object),
            Change::Deleted(object) => state.cache.remove_last(&object),
            Change::Unreadable(id, _) => state.cache.lose_track_of(&id),
            Change::Bookmark(_) => {}
        }
        state.feeds.entry(self.kind).and_modify(|feed| feed.version.clone_from(&version));
        version
    }
}
