//! Feeds a connection's decoder and shields the relay from it: if the decoder fails or panics,
//! that connection is relayed unobserved from then on.

use std::{
    cell::{Cell, RefCell},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use crate::{
    call::{Moment, Peer},
    decode::{
        connection::{DecodeError, Decoder},
        context::Context,
    },
    fault::Fault,
    inbox::{Event, Inbox},
};

/// Further connections are relayed but not decoded.
const MAX_OBSERVED: usize = 256;

/// What all of the taps share.
pub(super) struct Taps {
    inbox: Arc<Inbox>,
    context: RefCell<Context>,
    observed: Cell<usize>,
}

pub(super) struct Tap<'a> {
    taps: &'a Taps,
    state: RefCell<State>,
}

enum State {
    /// The decoder's buffers are allocated after the first bytes have been forwarded.
    Unused,
    Decoding(Box<Decoder>),
    Unobserved,
}

impl Taps {
    pub(super) fn new(inbox: Arc<Inbox>) -> Self {
        Self { inbox, context: RefCell::default(), observed: Cell::new(0) }
    }

    pub(super) fn open(&self) -> Tap<'_> {
        Tap { taps: self, state: RefCell::new(State::Unused) }
    }

    fn start_decoding(&self) -> State {
        if self.observed.get() >= MAX_OBSERVED {
            let cause = format!("a connection is unobserved, as {MAX_OBSERVED} are already open");
            self.inbox.fault(Fault::Overload, cause);
            return State::Unobserved;
        }
        self.observed.update(|open| open + 1);
        State::Decoding(Box::default())
    }
}

impl Tap<'_> {
    pub(super) fn forwarded(&self, sender: Peer, bytes: &[u8], at: Moment) {
        if matches!(*self.state.borrow(), State::Unused) {
            self.state.replace(self.taps.start_decoding());
        }
        self.decode(|decoder, context| decoder.feed(sender, bytes, at, context));
    }

    pub(super) fn closed(&self, by: Peer) {
        self.decode(|decoder, context| {
            decoder.close(by, Moment::now(), context);
            Ok(())
        });
    }

    /// Whether it is certain that no call is in flight.
    pub(super) fn is_idle(&self) -> bool {
        match &*self.state.borrow() {
            State::Unused => true,
            State::Decoding(decoder) => decoder.is_idle(),
            State::Unobserved => false,
        }
    }

    fn decode(&self, step: impl FnOnce(&mut Decoder, &mut Context) -> Result<(), DecodeError>) {
        let mut state = self.state.borrow_mut();
        let State::Decoding(decoder) = &mut *state else { return };
        let context = &mut *self.taps.context.borrow_mut();

        let fault = match catch_unwind(AssertUnwindSafe(|| step(decoder, context))) {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(Event::Fault(Fault::Decode, error.to_string())),
            Err(_) => Some(Event::Fault(Fault::Panic, "the decoder panicked".to_owned())),
        };
        if let Some(fault) = fault {
            decoder.give_up(Moment::now(), context);
            context.events.push(fault);
            *state = State::Unobserved;
            self.taps.observed.update(|open| open - 1);
        }
        if !context.events.is_empty() {
            self.taps.inbox.send(context.events.drain(..));
        }
    }
}

impl Drop for Tap<'_> {
    fn drop(&mut self) {
        // Calls are left only if shutdown cut them, which to a caller is a lost driver.
        self.closed(Peer::Driver);
        if matches!(self.state.get_mut(), State::Decoding(_)) {
            self.taps.observed.update(|open| open - 1);
        }
    }
}
