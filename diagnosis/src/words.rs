//! Messages, counts and times in words.

use std::fmt;

use itertools::Itertools;
use jiff::SignedDuration;

const MAX_LISTED: usize = 5;
const EXCERPT_BYTES: usize = 800;
const GAP: &str = " [...] ";

pub fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A message on one line, and of a long one both ends.
pub fn excerpt(text: &str) -> String {
    let text = collapse(text);
    if text.len() <= EXCERPT_BYTES { text } else { shorten(&text, EXCERPT_BYTES + GAP.len()) }
}

/// At most this many bytes, if there is room for the gap. It keeps both ends, since errors wrap their cause.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let kept = bytes.saturating_sub(GAP.len());
    let head = &text[..text.floor_char_boundary(kept * 7 / 16)];
    let tail = &text[text.ceil_char_boundary(text.len() - kept * 9 / 16)..];
    format!("{head}{GAP}{tail}")
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn ordinal(number: usize) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
    };
    format!("{number}{suffix}")
}

/// The first few, and how many more there are.
pub fn list(all: &[impl fmt::Display]) -> String {
    let (shown, rest) = all.split_at(all.len().min(MAX_LISTED));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    excerpt(&format!("{}{more}", shown.iter().join(", ")))
}

pub fn duration(time: SignedDuration) -> String {
    match time.as_secs() {
        ..1 => format!("{} ms", time.as_millis().max(0)),
        1..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..180 => format!("{seconds} s"),
        180..10_800 => format!("{} min", time.as_mins()),
        10_800..259_200 => format!("{} h", time.as_hours()),
        _ => format!("{} days", time.as_hours() / 24),
    }
}

/// For `#[serde(serialize_with)]`.
pub fn seconds<S: serde::Serializer>(time: &SignedDuration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64(time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_spelled_as_in_english() {
        let places = [1, 2, 3, 4, 11, 12, 13, 21, 100, 112, 1003].map(ordinal).join(" ");
        assert_eq!(places, "1st 2nd 3rd 4th 11th 12th 13th 21st 100th 112th 1003rd");
    }

    #[test]
    fn durations_use_the_unit_that_fits() {
        for (millis, text) in [(35, "35 ms"), (2500, "2.5 s"), (70_000, "70 s"), (400_000, "6 min")]
        {
            assert_eq!(duration(SignedDuration::from_millis(millis)), text);
        }
    }
}
