//! Messages, counts and times in words.

use jiff::SignedDuration;

const EXCERPT_HEAD_BYTES: usize = 350;
const EXCERPT_TAIL_BYTES: usize = 450;

pub fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A message on one line. A long one keeps both ends, since errors wrap their cause.
pub fn excerpt(text: &str) -> String {
    let text = collapse(text);
    if text.len() <= EXCERPT_HEAD_BYTES + EXCERPT_TAIL_BYTES {
        return text;
    }
    let head = &text[..text.floor_char_boundary(EXCERPT_HEAD_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len() - EXCERPT_TAIL_BYTES)..];
    format!("{head} [...] {tail}")
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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
    fn durations_use_the_unit_that_fits() {
        for (millis, text) in [(35, "35 ms"), (2500, "2.5 s"), (70_000, "70 s"), (400_000, "6 min")]
        {
            assert_eq!(duration(SignedDuration::from_millis(millis)), text);
        }
    }
}
