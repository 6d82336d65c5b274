//! Text for people and for shells.

use std::borrow::Cow;

use jiff::SignedDuration;

const EXCERPT_HEAD_BYTES: usize = 350;
const EXCERPT_TAIL_BYTES: usize = 450;

/// Control characters, and those that reorder the text around them.
fn steers_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, must: impl Fn(char) -> bool, spell: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(&must) {
        return text.into();
    }
    text.chars().map(|it| if must(it) { spell(it) } else { it.into() }).collect()
}

/// Spells out whatever a terminal would act on.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    escape(text, steers_terminal, |it| it.escape_default().to_string())
}

/// JSON escapes the ASCII controls itself, but not DEL and those above it.
pub(crate) fn inert_json(json: &str) -> Cow<'_, str> {
    escape(json, |it| it > '~' && steers_terminal(it), |it| format!("\\u{:04x}", u32::from(it)))
}

/// One word of a POSIX shell command, which no program will take for a flag.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._/".contains(it);
    if text.starts_with(|it: char| it.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        return text.into();
    }
    let guard = if text.starts_with('-') { " " } else { "" };
    format!("'{guard}{}'", inert(text).replace('\'', r"'\''"))
}

pub(crate) fn collapse(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A message on one line. A long one keeps both ends, since errors wrap their cause.
pub(crate) fn excerpt(text: &str) -> String {
    let text = collapse(text);
    if text.len() <= EXCERPT_HEAD_BYTES + EXCERPT_TAIL_BYTES {
        return text;
    }
    let head = &text[..text.floor_char_boundary(EXCERPT_HEAD_BYTES)];
    let tail = &text[text.ceil_char_boundary(text.len() - EXCERPT_TAIL_BYTES)..];
    format!("{head} [...] {tail}")
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn duration(time: SignedDuration) -> String {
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
pub(crate) fn seconds<S: serde::Serializer>(
    time: &SignedDuration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_become_one_harmless_word() {
        for (name, word) in [
            ("deployment/web-0", "deployment/web-0"),
            ("a b", "'a b'"),
            ("$(id)'x", r"'$(id)'\''x'"),
            ("--all", "' --all'"),
            ("a\nb", r"'a\nb'"),
            ("", "''"),
        ] {
            assert_eq!(shell_word(name), word);
        }
    }

    #[test]
    fn durations_use_the_unit_that_fits() {
        for (millis, text) in [(35, "35 ms"), (2500, "2.5 s"), (70_000, "70 s"), (400_000, "6 min")]
        {
            assert_eq!(duration(SignedDuration::from_millis(millis)), text);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_control_survives_and_json_keeps_its_meaning(text in "[\\x00-\\xff\u{202e}é€]{0,900}") {
            prop_assert!(!inert(&excerpt(&text)).contains(steers_terminal));
            let json = inert_json(&serde_json::to_string(&text).unwrap()).into_owned();
            prop_assert!(!json.contains(steers_terminal));
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }
}
