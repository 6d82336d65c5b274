//! Everything that is printed passes through here, so that no outside text can steer a terminal.

mod table;
mod words;

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub(crate) use self::table::{Table, or_dash};
pub(crate) use self::words::{
    collapse, count, duration, excerpt, inert, inert_json, seconds, shell_word,
};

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

    pub(crate) fn line(&mut self, parts: &[(Style, &str)]) -> io::Result<()> {
        let parts: Vec<_> =
            parts.iter().map(|(style, text)| format!("{style}{}{style:#}", inert(text))).collect();
        writeln!(self.out, "{}", parts.concat())
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.write_json(&serde_json::to_string_pretty(value)?)
    }

    /// One item of a stream.
    pub(crate) fn json_line(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.write_json(&serde_json::to_string(value)?)
    }

    fn write_json(&mut self, json: &str) -> io::Result<()> {
        self.out.write_all(format!("{}\n", inert_json(json)).as_bytes())
    }
}

/// Prints a file. Only for a terminal is any of it changed.
pub(crate) fn verbatim(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        text.lines()
            .try_for_each(|line| writeln!(out, "{}", inert(&line.replace('\t', "    "))))?;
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
    let _ = writeln!(anstream::stderr(), "{BOLD}{label}:{BOLD:#} {}", inert(&collapse(text)));
}
