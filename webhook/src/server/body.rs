//! Reading a request's body, up to a bound.

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;

/// The API server takes objects of up to 3 MiB, and a review of an update holds two.
pub(super) const MAX_BODY_MIB: usize = 8;
/// The most that is allocated on the word of a header.
const MAX_RESERVED: u16 = u16::MAX;

/// None if the body is too large. It is still read to its end, because a client that is cut off
/// while it sends sees a reset and not our answer.
pub(super) async fn read(mut body: Body) -> Result<Option<Vec<u8>>, axum::Error> {
    let expected = body.size_hint().lower().try_into().unwrap_or(MAX_RESERVED);
    let mut kept = Some(Vec::with_capacity(expected.into()));
    while let Some(frame) = body.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        kept = kept.filter(|bytes| bytes.len() + chunk.len() <= MAX_BODY_MIB << 20);
        if let Some(bytes) = &mut kept {
            bytes.extend_from_slice(&chunk);
        }
    }
    Ok(kept)
}
