//! Collects the first gRPC message of a request or a response from its DATA frames.

/// A larger message is relayed, but not read.
pub(super) const MAX_MESSAGE: usize = 256 * 1024;
/// A flag for compression, and a length.
pub(super) const PREFIX: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("is compressed")]
    Compressed,
    #[error("is larger than {MAX_MESSAGE} bytes")]
    TooLarge,
    #[error("does not fit beside the other calls on its connection")]
    NoRoom,
    #[error("is not the protobuf that CSI defines")]
    Malformed(#[from] prost::DecodeError),
}

#[derive(Default)]
pub(super) struct Body(Vec<u8>);

impl Body {
    /// Returns the message once all of it is here. Holds at most `room` bytes between calls.
    pub(super) fn push(&mut self, data: &[u8], room: usize) -> Result<Option<&[u8]>, Unreadable> {
        let wanted = (PREFIX + MAX_MESSAGE).saturating_sub(self.0.len());
        self.0.extend_from_slice(&data[..data.len().min(wanted)]);

        let Some(([compressed, length @ ..], message)) = self.0.split_first_chunk::<PREFIX>()
        else {
            return Ok(None);
        };
        match u32::from_be_bytes(*length) as usize {
            _ if *compressed != 0 => Err(Unreadable::Compressed),
            length if length > MAX_MESSAGE => Err(Unreadable::TooLarge),
            length if length <= message.len() => Ok(Some(&message[..length])),
            _ if self.0.len() > room => Err(Unreadable::NoRoom),
            _ => Ok(None),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}
