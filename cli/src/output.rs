//! Everything that is printed passes through here, so that no outside text can steer a terminal.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use mountguard_diagnosis::words::collapse;
use mountguard_model::{is_unprintable, printable};
use serde::Serialize;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const CAUTION: Style = AnsiColor::Yellow.on_default();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const COMMAND: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) struct Printer {
    pub format: Format,
    out: Box<dyn Write>,
}

impl Printer {
    /// Styles reach only a terminal, and not even that under `NO_COLOR`.
    pub(crate) fn stdout(format: Format) -> Self {
        Self { format, out: Box::new(anstream::stdout()) }
    }

    pub(crate) fn stderr() -> Self {
        Self { format: Format::Text, out: Box::new(anstream::stderr()) }
    }

    pub(crate) fn line(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        let styled = |(style, text): &(Style, &str)| format!("{style}{}{style:#}", printable(text));
        writeln!(self.out, "{}", parts.iter().map(styled).join(""))
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.write_json(&serde_json::to_string_pretty(value)?)
    }

    /// Prints a command's answer. In text, what it had to do without goes to standard error.
    pub(crate) fn answer<T: Serialize>(
        &mut self,
        answer: &T,
        unread: &[String],
        as_text: impl FnOnce(&mut Self, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        match self.format {
            Format::Json => self.json(answer),
            Format::Text => as_text(self, answer).map(|()| note_all(unread)),
        }
    }

    /// One item of a stream.
    pub(crate) fn json_line(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.write_json(&serde_json::to_string(value)?)
    }

    fn write_json(&mut self, json: &str) -> io::Result<()> {
        self.out.write_all(format!("{}\n", printable_json(json)).as_bytes())
    }
}

/// Prints a file. Only for a terminal is any of it changed.
pub(crate) fn verbatim(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        text.lines()
            .try_for_each(|line| writeln!(out, "{}", printable(&line.replace('\t', "    "))))?;
    } else {
        out.write_all(text.as_bytes())?;
    }
    out.flush()
}

/// Says what an answer had to do without.
pub(crate) fn note_all(unread: &[String]) {
    for note in unread {
        complain("note", note);
    }
}

pub(crate) fn complain(label: &str, text: &str) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{BOLD}{label}:{BOLD:#} {}", printable(&collapse(text)));
}

/// JSON escapes the ASCII controls itself, but not DEL and those above it.
pub(crate) fn printable_json(json: &str) -> Cow<'_, str> {
    let is_missed = |it: char| it > '~' && is_unprintable(it);
    let spell = |it| if is_missed(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() };
    if json.contains(is_missed) { json.chars().map(spell).collect() } else { json.into() }
}

pub(crate) fn in_namespace(object: &str, namespace: &str) -> String {
    if namespace.is_empty() { object.into() } else { format!("{object} in {namespace}") }
}

#[cfg(test)]
mod tests {
    use mountguard_diagnosis::words::excerpt;
    use mountguard_fixtures::seeded;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_control_survives_and_json_keeps_its_meaning(text in "[\\x00-\\xff\u{202e}é€]{0,900}") {
            prop_assert!(!printable(&excerpt(&text)).contains(is_unprintable));
            let json = printable_json(&serde_json::to_string(&text).unwrap()).into_owned();
            prop_assert!(!json.contains(is_unprintable));
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }
}
