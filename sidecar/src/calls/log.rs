//! The calls in flight and the most recent finished ones.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::call::{Call, CallId};

const MAX_LIFECYCLE: usize = 1024;
/// Probes and statistics are kept apart, or they would soon push out every mount.
const MAX_ROUTINE: usize = 256;

#[derive(Default)]
pub(crate) struct CallLog {
    /// Bounded by the inbox.
    in_flight: BTreeMap<CallId, Arc<Call>>,
    lifecycle: VecDeque<Arc<Call>>,
    routine: VecDeque<Arc<Call>>,
}

impl CallLog {
    pub(crate) fn began(&mut self, call: Arc<Call>) {
        self.in_flight.insert(call.id, call);
    }

    pub(crate) fn take_in_flight(&mut self, id: CallId) -> Option<Call> {
        self.in_flight.remove(&id).map(Arc::unwrap_or_clone)
    }

    pub(crate) fn ended(&mut self, call: Arc<Call>) {
        let (calls, limit) = match call.method.op() {
            Some(_) => (&mut self.lifecycle, MAX_LIFECYCLE),
            None => (&mut self.routine, MAX_ROUTINE),
        };
        if calls.len() == limit {
            calls.pop_front();
        }
        calls.push_back(call);
    }

    /// Oldest first.
    pub(crate) fn in_flight(&self) -> impl Iterator<Item = &Arc<Call>> {
        self.in_flight.values()
    }

    /// In the order in which they began.
    pub(crate) fn all(&self) -> Vec<&Arc<Call>> {
        let mut all: Vec<_> =
            self.in_flight().chain(&self.lifecycle).chain(&self.routine).collect();
        all.sort_by_key(|call| call.id);
        all
    }
}
