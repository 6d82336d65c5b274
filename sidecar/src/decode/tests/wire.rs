//! Writes HTTP/2 frames by hand, so that tests can also write those that no library would.

use prost::Message;

use crate::{call::Peer, decode::connection::PREFACE, testing::method_path};

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const SETTINGS: u8 = 4;
pub(super) const END_STREAM: u8 = 1;
const RESET: u8 = 3;
const GO_AWAY: u8 = 7;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;
const MAX_FRAME: usize = 16 * 1024;

#[derive(Clone, Debug)]
pub(super) struct Wire(pub(super) Vec<(Peer, Vec<u8>)>);

impl Wire {
    pub(super) fn new() -> Self {
        Self(vec![(Peer::Caller, PREFACE.to_vec())])
    }

    pub(super) fn frame(
        mut self,
        from: Peer,
        kind: u8,
        flags: u8,
        stream: u32,
        body: &[u8],
    ) -> Self {
        let length = u32::try_from(body.len()).unwrap().to_be_bytes();
        self.0.push((from, [&length[1..], &[kind, flags], &stream.to_be_bytes(), body].concat()));
        self
    }

    pub(super) fn open(self, stream: u32, method: &str) -> Self {
        self.headers(
            Peer::Caller,
            0,
            stream,
            &[(":method", "POST"), (":path", &method_path(method))],
        )
    }

    pub(super) fn call(self, stream: u32, method: &str, request: &impl Message) -> Self {
        self.open(stream, method).data(Peer::Caller, stream, &framed(request))
    }

    pub(super) fn data(self, from: Peer, stream: u32, data: &[u8]) -> Self {
        data.chunks(MAX_FRAME).fold(self, |wire, part| wire.frame(from, DATA, 0, stream, part))
    }

    pub(super) fn status(self, stream: u32, code: &str, message: &str) -> Self {
        let trailers = [("grpc-status", code), ("grpc-message", message)];
        self.headers(Peer::Driver, END_STREAM, stream, &trailers)
    }

    pub(super) fn reset(self, from: Peer, stream: u32, reason: h2::Reason) -> Self {
        self.frame(from, RESET, 0, stream, &u32::from(reason).to_be_bytes())
    }

    pub(super) fn go_away(self, last_stream: u32) -> Self {
        self.frame(Peer::Driver, GO_AWAY, 0, 0, &[last_stream.to_be_bytes(), [0; 4]].concat())
    }

    /// As HPACK literals, over a HEADERS and a CONTINUATION frame.
    pub(super) fn headers(
        self,
        from: Peer,
        flags: u8,
        stream: u32,
        fields: &[(&str, &str)],
    ) -> Self {
        let string = |text: &str| {
            let length = u8::try_from(text.len()).ok().filter(|length| *length < 127).unwrap();
            [&[length], text.as_bytes()].concat()
        };
        let field = |(name, value): &(&str, &str)| [vec![0], string(name), string(value)].concat();
        let block: Vec<_> = fields.iter().flat_map(field).collect();
        let (first, second) = block.split_at(block.len() / 2);
        self.frame(from, HEADERS, flags, stream, first).frame(
            from,
            CONTINUATION,
            END_HEADERS,
            stream,
            second,
        )
    }
}

pub(super) fn framed(message: &impl Message) -> Vec<u8> {
    let length = u32::try_from(message.encoded_len()).unwrap().to_be_bytes();
    [&[0], &length[..], &message.encode_to_vec()].concat()
}
