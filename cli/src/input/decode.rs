//! From bytes as shells and editors save them to plain text with plain line ends.

use anstream::adapter::strip_str;
use itertools::Itertools;

/// The text, or the line that shows it not to be any.
pub(super) fn text(bytes: &[u8]) -> Result<String, usize> {
    // All that we match on is ASCII, so a legacy code page loses nothing that matters.
    let mut text = encoding_rs::UTF_8.decode(bytes).0;
    if let Some(at) = text.find('\0') {
        return Err(text[..at].matches('\n').count() + 1);
    }
    // Files that were joined have a mark in the middle. A lossy copy spells ESC as `^[`.
    let line_ends = [("\r\r\n", "\n"), ("\r\n", "\n"), ("\r", "\n")];
    let others = [("\u{feff}", ""), ("\u{a0}", " "), ("\x1a", ""), ("^[[", "\x1b[")];
    for (odd, plain) in line_ends.into_iter().chain(others) {
        if text.contains(odd) {
            text = text.replace(odd, plain).into();
        }
    }
    if text.contains('\x1b') {
        // By line, so that an escape which was cut short cannot swallow the rest.
        text = text.split('\n').map(strip_str).join("\n").into();
    }
    Ok(text.into_owned())
}
