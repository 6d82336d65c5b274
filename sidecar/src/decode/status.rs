//! gRPC's status and deadline headers. tonic's own parser panics on malformed details.

use std::{borrow::Cow, time::Duration};

use h2::Reason;
use http::HeaderMap;
use tonic::Code;

pub(super) fn code(trailers: &HeaderMap) -> Code {
    trailers.get("grpc-status").map_or(Code::Unknown, |code| Code::from_bytes(code.as_bytes()))
}

/// Not yet redacted.
pub(super) fn message(trailers: &HeaderMap) -> Option<Cow<'_, str>> {
    let encoded = trailers.get("grpc-message").filter(|message| !message.is_empty())?;
    Some(percent_encoding::percent_decode(encoded.as_bytes()).decode_utf8_lossy())
}

/// The code that a gRPC client reports when the server resets a stream.
pub(super) fn of_reset(reason: Reason) -> Code {
    match reason {
        Reason::CANCEL => Code::Cancelled,
        Reason::REFUSED_STREAM => Code::Unavailable,
        Reason::ENHANCE_YOUR_CALM => Code::ResourceExhausted,
        Reason::INADEQUATE_SECURITY => Code::PermissionDenied,
        _ => Code::Internal,
    }
}

pub(super) fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

/// A deadline and a cancellation look alike on the wire. The caller's clock started before ours,
/// so its deadline seems to come a little early.
pub(super) fn of_cancellation(elapsed: Duration, timeout: Option<Duration>) -> Code {
    const MAX_SLACK: Duration = Duration::from_millis(250);
    match timeout {
        Some(timeout) if elapsed + (timeout / 10).min(MAX_SLACK) >= timeout => {
            Code::DeadlineExceeded
        }
        _ => Code::Cancelled,
    }
}
