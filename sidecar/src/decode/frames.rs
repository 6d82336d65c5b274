//! One direction's HTTP/2 frames, read by h2's codec from bytes that are pushed to it.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use bytes::{Buf, Bytes, BytesMut};
use futures::StreamExt;
use h2::{
    Codec,
    frame::{Frame, Settings},
};
use tokio::io::{AsyncRead, Join, ReadBuf, Sink};

const MAX_FRAME: usize = 4 * 1024 * 1024;
const MAX_HEADER_LIST: usize = 1024 * 1024;
/// The largest HPACK table that a sender may switch to.
const MAX_HEADER_TABLE: usize = 64 * 1024;

pub(super) struct Frames(Codec<Join<Pushed, Sink>, Bytes>);

impl Default for Frames {
    fn default() -> Self {
        let mut codec = Codec::new(tokio::io::join(Pushed::default(), tokio::io::sink()));
        codec.set_max_recv_header_list_size(MAX_HEADER_LIST);
        codec.set_recv_header_table_size(MAX_HEADER_TABLE);
        Self(codec)
    }
}

impl Frames {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.0.get_mut().reader_mut().0.extend_from_slice(bytes);
    }

    /// `None` until more bytes are pushed.
    pub(super) fn next(&mut self) -> Result<Option<Frame>, String> {
        match self.0.poll_next_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(Ok(frame))) => Ok(Some(frame)),
            Poll::Ready(Some(Err(error))) => Err(error.to_string()),
            Poll::Ready(None) | Poll::Pending => Ok(None),
        }
    }

    /// Follows the receiver's frame size up, never down: larger frames may still be on their way.
    pub(super) fn allow(&mut self, receiver: &Settings) {
        let announced = receiver.max_frame_size().unwrap_or_default() as usize;
        self.0.set_max_recv_frame_size(announced.min(MAX_FRAME).max(self.0.max_recv_frame_size()));
    }
}

/// A reader that is pending while it is empty. It needs no waker, as `next` follows each `push`.
#[derive(Default)]
struct Pushed(BytesMut);

impl AsyncRead for Pushed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.0.is_empty() {
            return Poll::Pending;
        }
        let length = self.0.len().min(into.remaining());
        into.put_slice(&self.0[..length]);
        self.0.advance(length);
        Poll::Ready(Ok(()))
    }
}
