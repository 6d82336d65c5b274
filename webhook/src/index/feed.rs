//! Keeps one kind of object in the index up to date.
//!
//! kube's watcher would do, but for one thing: it cannot tell a quiet cluster from a dead
//! connection, and a verdict must know how old its facts may be. So each watch is short, and one
//! that the API server ends on time proves that nothing was missed until then.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use futures::TryStreamExt;
use mountguard_policy::object::{Kind, Name, Text};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::{Index, Progress};
use crate::api::{Api, Change, Error, plural};
use crate::metrics::Resource;

const WATCH: Duration = Duration::from_secs(10);
/// After a list or a gap, so that the index is soon known to be current again.
const FIRST_WATCH: Duration = Duration::from_secs(1);
/// How much longer than asked for a watch may last before its connection counts as dead.
const WATCH_SLACK: Duration = Duration::from_secs(5);
const PAGE_TIMEOUT: Duration = Duration::from_mins(1);
const MIN_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

pub(super) struct Feed {
    pub kind: Kind,
    pub api: Api,
    pub index: Index,
}

impl Feed {
    pub(super) async fn run(self) {
        let resource = plural(self.kind);
        let (mut version, mut length, mut backoff) = (None, FIRST_WATCH, MIN_BACKOFF);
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
                self.api.metrics.watch_errors.get_or_create(&Resource { resource }).inc();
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
        let started = Instant::now();
        let (hasher, mut listed, mut next) = (RandomState::new(), Vec::new(), None);
        let version = loop {
            let page = within(PAGE_TIMEOUT, self.api.list(self.kind, next)).await?;
            let mut state = self.index.0.write();
            for object in page.objects {
                listed.push(hasher.hash_one(object.metadata().full_name()));
                state.apply(object);
            }
            next = page.next;
            if next.is_none() {
                break page.version;
            }
        };
        listed.sort_unstable();
        let is_gone = |name: &Name| listed.binary_search(&hasher.hash_one(name)).is_err();
        let gone: Vec<_> = self.index.read().store.names(self.kind).filter(is_gone).collect();

        let mut state = self.index.0.write();
        for name in &gone {
            state.remove(self.kind, name);
        }
        state
            .feeds
            .insert(self.kind, Progress { version: version.clone(), complete_until: started });
        info!(resource = plural(self.kind), kept = state.store.count(self.kind), "listed");
        Ok(version)
    }

    async fn watch(&self, version: &mut Text, length: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let follow = async {
            let mut changes = std::pin::pin!(self.api.watch(self.kind, version, length).await?);
            while let Some(change) = changes.try_next().await? {
                *version = self.record(change);
            }
            Ok(())
        };
        within(length + WATCH_SLACK, follow).await?;
        if started.elapsed() < length {
            return Err(Error::Unreachable(anyhow::anyhow!("it ended a watch early")));
        }
        self.index
            .0
            .write()
            .feeds
            .entry(self.kind)
            .and_modify(|feed| feed.complete_until = started + length);
        Ok(())
    }

    /// Returns the resource version that the change brings us to.
    fn record(&self, change: Change) -> Text {
        let version = match &change {
            Change::Applied(object) | Change::Deleted(object) => {
                object.metadata().resource_version.clone()
            }
            Change::Bookmark(version) => version.clone(),
        };
        let mut state = self.index.0.write();
        match change {
            Change::Applied(object) => state.apply(object),
            Change::Deleted(object) => state.remove(self.kind, &object.metadata().full_name()),
            Change::Bookmark(_) => {}
        }
        state.feeds.entry(self.kind).and_modify(|feed| feed.version.clone_from(&version));
        version
    }
}

async fn within<T>(
    limit: Duration,
    step: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    timeout(limit, step)
        .await
        .map_err(|_| Error::Unreachable(anyhow::anyhow!("no answer in {limit:?}")))?
}
