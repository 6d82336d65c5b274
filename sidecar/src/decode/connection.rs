//! Follows one HTTP/2 connection, and hands each frame to the call that it belongs to.

use std::collections::BTreeMap;

use h2::frame::{Frame, Headers};
use tonic::Code;

use super::{context::Context, frames::Frames, status, stream::Stream};
use crate::call::{EndedBy, Moment, Peer};

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// Calls in flight on one connection.
pub(super) const MAX_STREAMS: usize = 1024;
/// Partial messages and secrets, over all the calls of one connection.
pub(super) const MAX_HELD_BYTES: usize = 1024 * 1024;

/// Why a connection cannot be followed. The text never quotes the connection's bytes.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("a client does not speak plaintext HTTP/2")]
    NotHttp2,
    #[error("cannot decode an HTTP/2 frame: {0}")]
    Frame(String),
    #[error("a connection has more than {MAX_STREAMS} calls in flight")]
    TooManyStreams,
}

#[derive(Default)]
pub(crate) struct Decoder {
    preface_seen: usize,
    from_caller: Frames,
    from_driver: Frames,
    pub(super) streams: BTreeMap<u32, Stream>,
    pub(super) held_bytes: usize,
}

impl Decoder {
    /// Takes the next bytes that `sender` wrote, cut anywhere. After an error, only `give_up`.
    pub(crate) fn feed(
        &mut self,
        sender: Peer,
        bytes: &[u8],
        at: Moment,
        context: &mut Context,
    ) -> Result<(), DecodeError> {
        let bytes = if sender == Peer::Caller { self.skip_preface(bytes)? } else { bytes };
        self.frames_from(sender).push(bytes);
        while let Some(frame) = self.frames_from(sender).next().map_err(DecodeError::Frame)? {
            self.on_frame(sender, frame, at, context)?;
        }
        Ok(())
    }

    /// Ends the calls in flight as their caller sees it when `peer` closes the connection.
    pub(crate) fn close(&mut self, peer: Peer, at: Moment, context: &mut Context) {
        for stream in self.take_streams_above(0) {
            match peer {
                Peer::Caller => stream.cancel(EndedBy::Caller, at, context),
                Peer::Driver => stream.cut(EndedBy::Disconnect, Code::Unavailable, at, context),
            }
        }
    }

    pub(crate) fn give_up(&mut self, at: Moment, context: &mut Context) {
        for stream in self.take_streams_above(0) {
            stream.cut(EndedBy::LostTrack, Code::Unknown, at, context);
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.streams.is_empty()
    }

    fn skip_preface<'a>(&mut self, bytes: &'a [u8]) -> Result<&'a [u8], DecodeError> {
        let expected = &PREFACE[self.preface_seen..];
        let (preface, rest) = bytes.split_at(expected.len().min(bytes.len()));
        self.preface_seen += preface.len();
        if expected.starts_with(preface) { Ok(rest) } else { Err(DecodeError::NotHttp2) }
    }

    fn frames_from(&mut self, sender: Peer) -> &mut Frames {
        match sender {
            Peer::Caller => &mut self.from_caller,
            Peer::Driver => &mut self.from_driver,
        }
    }

    fn on_frame(
        &mut self,
        sender: Peer,
        frame: Frame,
        at: Moment,
        context: &mut Context,
    ) -> Result<(), DecodeError> {
        match (sender, frame) {
            (Peer::Caller, Frame::Headers(headers)) => self.open(headers, at, context)?,
            (Peer::Driver, Frame::Headers(trailers)) if trailers.is_end_stream() => {
                if let Some(stream) = self.take_stream(trailers.stream_id().into()) {
                    stream.answer(&trailers, at, context);
                }
            }
            (_, Frame::Data(data)) => {
                let id = data.stream_id().into();
                let Some(stream) = self.streams.get_mut(&id) else { return Ok(()) };
                let held_by_others = self.held_bytes - stream.held_bytes();
                stream.data(sender, &data, MAX_HELD_BYTES.saturating_sub(held_by_others), context);
                self.held_bytes = held_by_others + stream.held_bytes();

                // A response that ends without trailers.
                if sender == Peer::Driver
                    && data.is_end_stream()
                    && let Some(stream) = self.take_stream(id)
                {
                    stream.cut(EndedBy::Driver, Code::Internal, at, context);
                }
            }
            (_, Frame::Reset(reset)) => {
                let Some(stream) = self.take_stream(reset.stream_id().into()) else {
                    return Ok(());
                };
                match (sender, status::of_reset(reset.reason())) {
                    (Peer::Caller, _) => stream.cancel(EndedBy::Caller, at, context),
                    (Peer::Driver, Code::Cancelled) => stream.cancel(EndedBy::Driver, at, context),
                    (Peer::Driver, code) => stream.cut(EndedBy::Driver, code, at, context),
                }
            }
            (Peer::Driver, Frame::GoAway(go_away)) => {
                for refused in self.take_streams_above(go_away.last_stream_id().into()) {
                    refused.cut(EndedBy::Disconnect, Code::Unavailable, at, context);
                }
            }
            (Peer::Caller, Frame::Settings(settings)) => self.from_driver.allow(&settings),
            (Peer::Driver, Frame::Settings(settings)) => self.from_caller.allow(&settings),
            _ => {}
        }
        Ok(())
    }

    fn open(
        &mut self,
        headers: Headers,
        at: Moment,
        context: &mut Context,
    ) -> Result<(), DecodeError> {
        let id = headers.stream_id().into();
        if self.streams.contains_key(&id) {
            return Ok(());
        }
        if self.streams.len() >= MAX_STREAMS {
            return Err(DecodeError::TooManyStreams);
        }
        if let Some(stream) = Stream::open(headers, at, context) {
            self.streams.insert(id, stream);
        }
        Ok(())
    }

    fn take_stream(&mut self, id: u32) -> Option<Stream> {
        self.streams.remove(&id).inspect(|stream| self.held_bytes -= stream.held_bytes())
    }

    fn take_streams_above(&mut self, last_kept: u32) -> impl Iterator<Item = Stream> + use<> {
        let taken = self.streams.split_off(&last_kept.saturating_add(1));
        self.held_bytes = self.streams.values().map(Stream::held_bytes).sum();
        taken.into_values()
    }
}
