//! Undoes the escaping and encoding that a driver may have put on a secret that it quotes.

use std::ops::Range;

/// No secret has this byte, since it is not in UTF-8.
const NOT_TEXT: u8 = 0xff;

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

    /// All of it taken for base64, from each of the four characters at which a group may start.
    /// Then it does not matter what comes before a secret, inside the encoded text or outside.
    pub(super) fn as_base64(&self) -> impl Iterator<Item = Self> {
        // Tools break long lines.
        let unbroken = self.bytes.iter().zip(&self.sources).filter(|it| !b"\r\n".contains(it.0));
        let digits: Vec<_> = unbroken.map(|(byte, source)| (base64_digit(*byte), source)).collect();
        (0..4).map(move |phase| {
            // Each byte has its bits in two neighbours, and no byte spans two groups.
            let pairs = digits.array_windows().zip([2, 4, 6, 0].into_iter().cycle().skip(phase));
            let decoded = pairs.filter(|(_, shift)| *shift > 0).map(|([high, low], shift)| {
                let byte = high.0.zip(low.0).map(|(high, low)| high << shift | low >> (6 - shift));
                (byte.unwrap_or(NOT_TEXT), high.1.start..low.1.end)
            });
            let (bytes, sources) = decoded.unzip();
            Self { bytes, sources }
        })
    }

    pub(super) fn source_of(&self, range: Range<usize>) -> Range<usize> {
        let sources = &self.sources[range];
        sources.first().zip(sources.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }
}

/// In the standard alphabet, or in that for URLs.
fn base64_digit(character: u8) -> Option<u8> {
    match character {
        b'A'..=b'Z' => Some(character - b'A'),
        b'a'..=b'z' => Some(character - b'a' + 26),
        b'0'..=b'9' => Some(character - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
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
