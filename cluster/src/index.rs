//! The cluster as watches have shown it.

mod feed;
pub(crate) mod state;

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};

use self::feed::Feed;
use self::state::{Cache, State};
use crate::client::Client;

pub struct Index<C>(Arc<RwLock<State<C>>>);

impl<C: Cache> Index<C> {
    /// Starts a feed for each of the cache's kinds. They run as long as the program does.
    pub fn watch(client: &Client, cache: C) -> Self {
        let state = Arc::new(RwLock::new(State::new(cache)));
        for &kind in C::KINDS {
            tokio::spawn(Feed { kind, client: client.clone(), state: state.clone() }.run());
        }
        Self(state)
    }

    pub fn read(&self) -> RwLockReadGuard<'_, State<C>> {
        self.0.read()
    }
}

impl<C> Clone for Index<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[cfg(test)]
mod tests;
