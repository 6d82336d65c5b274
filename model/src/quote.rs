//! Anyone's text, made safe to print or to paste.

use std::borrow::Cow;

/// Control characters, and those that reorder the text around them.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out whatever is unprintable.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let spell =
        |it: char| if is_unprintable(it) { it.escape_default().collect() } else { it.into() };
    text.chars().map::<String, _>(spell).collect()
}

/// One word of a POSIX shell command, which no program will take for a flag.
pub fn shell_word(text: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-._/".contains(it);
    if text.starts_with(|it: char| it.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        return text.into();
    }
    let guard = if text.starts_with('-') { " " } else { "" };
    format!("'{guard}{}'", printable(text).replace('\'', r"'\''"))
}
