//! The bounded queue from the relay to the observer. Sending never waits: when it is full, whole
//! calls are dropped and counted, so the observer never sees a call begin and miss its end.

use std::{collections::HashSet, mem};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    call::{Call, CallId, End, Reply},
    fault::Fault,
};

/// Queued events, plus the place kept for the end of each call in flight.
pub(crate) const CAPACITY: usize = 4096;

#[derive(Debug, PartialEq)]
pub(crate) enum Event {
    Began(Box<Call>),
    Ended(CallId, End, Option<Reply>),
    Fault(Fault, String),
}

/// State that the relay publishes. It is a value, not an event, so that no overflow can lose it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RelayStatus {
    pub(crate) listening: bool,
    pub(crate) stopping: bool,
    pub(crate) driver_reachable: bool,
    /// `None` until the first connection, and if the driver is in another PID namespace.
    pub(crate) driver_pid: Option<i32>,
}

pub(crate) struct Batch {
    pub(crate) events: Vec<Event>,
    pub(crate) dropped: u64,
    pub(crate) relay: RelayStatus,
}

#[derive(Default)]
pub(crate) struct Inbox {
    queue: Mutex<Queue>,
    arrived: Notify,
}

#[derive(Default)]
struct Queue {
    events: Vec<Event>,
    in_flight: HashSet<CallId>,
    dropped: u64,
    relay: RelayStatus,
}

impl Inbox {
    pub(crate) fn send(&self, events: impl IntoIterator<Item = Event>) {
        let mut queue = self.queue.lock();
        events.into_iter().for_each(|event| queue.push(event));
        drop(queue);
        self.arrived.notify_one();
    }

    pub(crate) fn fault(&self, fault: Fault, message: String) {
        self.send([Event::Fault(fault, message)]);
    }

    pub(crate) fn update_status(&self, update: impl FnOnce(&mut RelayStatus)) {
        let mut queue = self.queue.lock();
        let before = queue.relay;
        update(&mut queue.relay);
        if queue.relay != before {
            drop(queue);
            self.arrived.notify_one();
        }
    }

    pub(crate) async fn arrival(&self) {
        self.arrived.notified().await;
    }

    pub(crate) fn take(&self) -> Batch {
        let mut queue = self.queue.lock();
        Batch {
            events: mem::take(&mut queue.events),
            dropped: mem::take(&mut queue.dropped),
            relay: queue.relay,
        }
    }
}

impl Queue {
    fn push(&mut self, event: Event) {
        let free = CAPACITY.saturating_sub(self.events.len() + self.in_flight.len());
        match &event {
            Event::Began(call) if free >= 2 => drop(self.in_flight.insert(call.id)),
            Event::Fault(..) if free >= 1 => {}
            Event::Ended(id, ..) if self.in_flight.remove(id) => {}
            // Its beginning was dropped, and counted then.
            Event::Ended(..) => return,
            Event::Began(_) | Event::Fault(..) => return self.dropped += 1,
        }
        self.events.push(event);
    }
}

#[cfg(test)]
mod tests;
