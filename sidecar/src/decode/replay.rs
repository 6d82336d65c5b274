//! Replays a recorded connection through the decoder, for tests and for fuzzing.

use std::collections::BTreeSet;

use super::{
    body::PREFIX,
    connection::{Decoder, MAX_HELD_BYTES, MAX_STREAMS},
    context::Context,
};
use crate::{
    call::{Moment, Peer},
    fault::Fault,
    inbox::Event,
};

/// A recording is a series of writes: `>` from the caller or `<` from the driver, a length of two
/// bytes, and the data. Any bytes are some recording, which suits a fuzzer.
pub(super) fn writes(mut recording: &[u8]) -> impl Iterator<Item = (Peer, &[u8])> {
    std::iter::from_fn(move || {
        let ([sender, length @ ..], rest) = recording.split_first_chunk::<3>()?;
        let (data, rest) = rest.split_at(rest.len().min(u16::from_be_bytes(*length).into()));
        recording = rest;
        Some((if *sender == b'<' { Peer::Driver } else { Peer::Caller }, data))
    })
}

/// Decodes `writes`, all at one moment, and then the caller's hanging up.
///
/// Panics unless the decoder keeps its bounds, and begins and ends each call exactly once.
pub(super) fn replay<'a>(writes: impl Iterator<Item = (Peer, &'a [u8])>, at: Moment) -> Vec<Event> {
    let (mut decoder, mut context) = (Decoder::default(), Context::default());
    for (sender, bytes) in writes {
        if let Err(error) = decoder.feed(sender, bytes, at, &mut context) {
            decoder.give_up(at, &mut context);
            context.events.push(Event::Fault(Fault::Decode, error.to_string()));
            break;
        }
        assert!(decoder.streams.len() <= MAX_STREAMS);
        assert!(decoder.held_bytes <= MAX_HELD_BYTES + MAX_STREAMS * 2 * PREFIX);
    }
    decoder.close(Peer::Caller, at, &mut context);

    let mut in_flight = BTreeSet::new();
    for event in &context.events {
        match event {
            Event::Began(call) => assert!(in_flight.insert(call.id), "{} began twice", call.id),
            Event::Ended(id, ..) => assert!(in_flight.remove(id), "{id} ended without beginning"),
            Event::Fault(..) => {}
        }
    }
    assert!(in_flight.is_empty(), "{in_flight:?} never ended");
    context.events
}

/// Replays `recording` twice, cut at different points.
///
/// # Panics
///
/// If the decoder does, breaks a promise, or depends on where its input is cut.
#[cfg(feature = "fuzzing")]
pub fn fuzz(recording: &[u8]) {
    let at = Moment::now();
    let halves = writes(recording).flat_map(|(sender, bytes)| {
        <[_; 2]>::from(bytes.split_at(bytes.len() / 2)).map(|half| (sender, half))
    });
    assert_eq!(replay(writes(recording), at), replay(halves, at));
}
