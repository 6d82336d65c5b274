//! What all lines share.

use std::hash::{BuildHasher, RandomState};

use itertools::Itertools;
use mountguard_cluster::Error;
use mountguard_model::{Object, ObjectRef, Text};
use mountguard_policy::Settings;
use tokio::sync::{Mutex, MutexGuard, Semaphore};

use crate::context::Context;
use crate::pace::Pace;
use crate::writer::Writer;

const HEARINGS_AT_ONCE: usize = 16;
const READS_PER_SECOND: u32 = 1000;
const WRITES_PER_SECOND: u32 = 500;
const LOCKS: usize = 1024;

/// Every gated pod waits for a release, so that has budgets of its own, which no incident uses up.
pub(super) struct Desk<'a> {
    pub context: &'a Context,
    pub modes: Settings,
    pub writer: Writer,
    pub reads: Pace,
    pub turns: Semaphore,
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl<'a> Desk<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        let (rwo, claim_annotations) = (context.settings.rwo, context.settings.claim_annotations);
        Self {
            context,
            modes: Settings { rwo, claim_annotations, ..Settings::default() },
            writer: context.writer.with_own_pace(WRITES_PER_SECOND),
            reads: Pace::per_second(READS_PER_SECOND),
            turns: Semaphore::new(HEARINGS_AT_ONCE),
            locks: (0..LOCKS).map(|_| Mutex::default()).collect(),
            hasher: RandomState::new(),
        }
    }

    /// The object as the API server has it now.
    pub(super) async fn read(&self, id: &ObjectRef) -> Result<Option<Object>, Error> {
        self.reads.turn().await;
        self.context.client.get(id).await
    }

    /// The Leases would keep two releases on one claim apart too, but could leave the loser with
    /// some of its other claims.
    pub(super) async fn lock(&self, namespace: &str, claims: &[Text]) -> Vec<MutexGuard<'_, ()>> {
        #[allow(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
        let stripe = |claim| self.hasher.hash_one((namespace, claim)) as usize % LOCKS;
        let mut guards = Vec::new();
        for stripe in claims.iter().map(stripe).sorted().dedup() {
            guards.push(self.locks[stripe].lock().await);
        }
        guards
    }
}
