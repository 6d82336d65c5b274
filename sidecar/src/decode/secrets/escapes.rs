//! Undoes the escaping that a driver may have put on a secret that it quotes.

use std::ops::Range;

/// Reads the escape at the start of a text, if there is one: its meaning, and its length.
type Unescape = fn(&[u8]) -> Option<(Vec<u8>, usize)>;

/// A message with one kind of escape undone.
pub(super) struct Reading {
    pub(super) bytes: Vec<u8>,
    /// For each byte, the part of the message that stands for it.
    sources: Vec<Range<usize>>,
}

/// The message as it is, without the escapes of Go, JSON and protobuf text, and without a URL's.
pub(super) fn readings(message: &str) -> impl Iterator<Item = Reading> {
    let kinds: [(bool, Unescape); 3] =
        [(true, |_| None), (message.contains('\\'), backslash), (message.contains('%'), percent)];
    kinds.into_iter().filter(|(applies, _)| *applies).map(|(_, it)| Reading::of(message, it))
}

impl Reading {
    fn of(message: &str, unescape: Unescape) -> Self {
        let (mut bytes, mut sources, mut at) = (Vec::new(), Vec::new(), 0);
        while let Some(rest @ [first, ..]) = message.as_bytes().get(at..) {
            let escape = unescape(rest);
            let length = escape.as_ref().map_or(1, |(_, length)| *length);
            match escape {
                Some((meaning, _)) => bytes.extend(meaning),
                None => bytes.push(*first),
            }
            sources.resize(bytes.len(), at..at + length);
            at += length;
        }
        Self { bytes, sources }
    }

    pub(super) fn source_of(&self, range: Range<usize>) -> Range<usize> {
        let sources = &self.sources[range];
        sources.first().zip(sources.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }
}

fn backslash(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    let (byte, length) = match text.strip_prefix(b"\\")? {
        [b'u', digits @ ..] => {
            let character = char::from_u32(number(digits, 4, 16)?)?;
            return Some((character.to_string().into_bytes(), 6));
        }
        [b'x', digits @ ..] => (number(digits, 2, 16)?, 4),
        digits @ [b'0'..=b'3', ..] => (number(digits, 3, 8)?, 4),
        [b'n', ..] => (b'\n', 2),
        [b'r', ..] => (b'\r', 2),
        [b't', ..] => (b'\t', 2),
        [itself @ (b'"' | b'\'' | b'\\' | b'/'), ..] => (*itself, 2),
        _ => return None,
    };
    Some((vec![byte], length))
}

fn percent(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    Some((vec![number(text.strip_prefix(b"%")?, 2, 16)?], 3))
}

fn number<T: TryFrom<u32>>(text: &[u8], digits: usize, radix: u32) -> Option<T> {
    let append = |sum, digit: &u8| Some(sum * radix + char::from(*digit).to_digit(radix)?);
    text.get(..digits)?.iter().try_fold(0, append)?.try_into().ok()
}
