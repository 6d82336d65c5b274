//! From bytes as shells and editors save them to plain UTF-8 with plain line ends.

use std::string::FromUtf8Error;

use crate::pattern::{Pattern, pattern};

/// Colours and cursor movements, then titles and links. A lossy copy spells ESC as `^[`.
static ESCAPES: Pattern =
    pattern!(r"(?:\x1b|\^\[)\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B");

/// The text, or the line that shows it not to be any.
pub(super) fn text(bytes: Vec<u8>) -> Result<String, usize> {
    // All that we match on is ASCII, so a legacy code page loses nothing that matters.
    let mut text = unicode(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    if let Some(at) = text.find('\0') {
        return Err(text[..at].matches('\n').count() + 1);
    }
    for (odd, plain) in [
        ("\r\r\n", "\n"),
        ("\r\n", "\n"),
        ("\r", "\n"),
        ("\u{feff}", ""),
        ("\u{a0}", " "),
        ("\x1a", ""),
    ] {
        if text.contains(odd) {
            text = text.replace(odd, plain);
        }
    }
    if text.contains('\x1b') || text.contains("^[[") {
        text = ESCAPES.replace_all(&text, "").into_owned();
    }
    Ok(text)
}

pub(super) fn unicode(bytes: Vec<u8>) -> Result<String, FromUtf8Error> {
    match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => Ok(utf16(&bytes, u16::from_le_bytes)),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Ok(utf16(&bytes, u16::from_be_bytes)),
        _ => String::from_utf8(bytes),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit))
        .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
