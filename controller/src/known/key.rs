//! Eight bytes that stand for a name.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use mountguard_diagnosis::Lead;
use mountguard_model::ObjectRef;

/// Seeded anew in each process, so that nobody can choose two names with one key. Among a million,
/// chance does so once in 30 million starts.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    pub(crate) const MIN: Self = Self(u64::MIN);
    pub(crate) const MAX: Self = Self(u64::MAX);

    pub(crate) fn of(value: &impl Hash) -> Self {
        Self(HASHER.hash_one(value))
    }

    pub(super) fn to_bytes(self) -> [u8; 8] {
        self.0.to_ne_bytes()
    }

    pub(super) fn from_bytes(bytes: [u8; 8]) -> Self {
        Self(u64::from_ne_bytes(bytes))
    }

    pub(super) fn of_referral(id: &ObjectRef) -> Self {
        Self::of(&("referral", id))
    }

    /// Unlike the object's own, it tells of every change and keeps nothing in the index.
    pub(crate) fn of_change(id: &ObjectRef) -> Self {
        Self::of(&("change", id))
    }

    pub(crate) fn of_line(claim: &ObjectRef) -> Self {
        Self::of(&("line", claim))
    }

    /// Of the pods that are past the gate and have not ended: those that start, and those that run.
    pub(crate) fn of_holders(claim: &ObjectRef) -> [Self; 2] {
        let running = Lead::Users { claim: claim.clone(), are_running: true };
        [Self::of(&("starting", claim)), Self::of(&running)]
    }

    pub(crate) fn of_object(id: &ObjectRef) -> Self {
        Self::of(&Lead::Object(id.clone()))
    }
}
