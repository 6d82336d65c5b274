//! A fix, for a terminal. Text comes as things happen, and JSON at the end.

use std::io::{self, IsTerminal};

use anstyle::Style;
use mountguard_diagnosis::words::list;
use mountguard_model::shell_word;

use super::report::{Outcome, Report, Step, Subject, Trouble};
use crate::output::{BAD, BOLD, CAUTION, COMMAND, DIM, Format, GOOD, PLAIN, Printer, in_namespace};

const MAX_TROUBLES_SHOWN: usize = 5;

pub(super) struct Log<'a> {
    printer: &'a mut Printer,
    pub report: Report,
    /// A write may have been made.
    pub has_begun: bool,
}

impl<'a> Log<'a> {
    pub(super) fn new(printer: &'a mut Printer, report: Report) -> Self {
        Self { printer, report, has_begun: false }
    }

    /// Whoever is to be asked must have seen it, wherever the output goes.
    pub(super) fn plan(&mut self, will_ask: bool) -> io::Result<()> {
        let is_text = self.printer.format == Format::Text;
        if will_ask && !(is_text && io::stdout().is_terminal()) {
            plan(&mut Printer::stderr(), &self.report)?;
        }
        if is_text { plan(self.printer, &self.report) } else { Ok(()) }
    }

    pub(super) fn done(&mut self, text: &str) {
        let steps = &mut self.report.prospect.steps;
        match steps.iter_mut().find(|it| it.text == text) {
            Some(step) => step.done = true,
            // Someone else has done a part of it.
            None => steps.push(Step { text: text.into(), done: true }),
        }
        self.progress(&[(GOOD, "done: "), (PLAIN, text)]);
    }

    pub(super) fn say(&mut self, text: &str) {
        self.progress(&[(DIM, text)]);
    }

    /// A reader that has gone is no reason to stop between two writes.
    fn progress(&mut self, parts: &[(Style, &str)]) {
        if self.printer.format == Format::Text {
            let _ = self.printer.line(parts);
        }
    }

    pub(super) fn end(self) -> io::Result<()> {
        self.printer.answer(&self.report, &self.report.unread, ending)
    }
}

fn name(Subject { object, namespace }: &Subject) -> String {
    in_namespace(object, namespace)
}

fn troubles(printer: &mut Printer, all: &[Trouble]) -> io::Result<()> {
    for it in all.iter().take(MAX_TROUBLES_SHOWN) {
        printer.line(&[(BOLD, &name(&it.subject)), (PLAIN, ": "), (BAD, &it.name())])?;
        printer.line(&[(PLAIN, "  "), (PLAIN, it.summary)])?;
        it.evidence.iter().try_for_each(|it| printer.line(&[(PLAIN, "    - "), (PLAIN, it)]))?;
        printer.line(&[])?;
    }
    match all.len().saturating_sub(MAX_TROUBLES_SHOWN) {
        0 => Ok(()),
        rest => printer.line(&[(PLAIN, &format!("and {rest} more, which -o json lists"))]),
    }
}

fn section(
    printer: &mut Printer,
    title: &str,
    style: Style,
    lines: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    if lines.len() == 0 {
        return Ok(());
    }
    printer.line(&[(BOLD, title)])?;
    for line in lines {
        printer.line(&[(PLAIN, "  "), (style, &line)])?;
    }
    printer.line(&[])
}

fn plan(printer: &mut Printer, Report { causes, prospect, .. }: &Report) -> io::Result<()> {
    troubles(printer, causes)?;
    let steps =
        prospect.steps.iter().enumerate().map(|(at, it)| format!("{}. {}", at + 1, it.text));
    section(printer, "Plan", PLAIN, steps)?;
    let left = prospect.left_alone.iter().map(|it| format!("{}: {}", name(&it.subject), it.reason));
    section(printer, "Left alone", PLAIN, left)?;
    section(printer, "Mind", CAUTION, prospect.cautions.iter().map(|it| format!("- {it}")))
}

fn ending(printer: &mut Printer, report: &Report) -> io::Result<()> {
    let Report { subject, outcome, prospect, .. } = report;
    let done = prospect.steps.iter().filter(|it| it.done).count();
    let reason = report.reason.as_deref().unwrap_or_default().trim_end_matches('.');
    let state = match done {
        0 if *outcome == Outcome::Failed => " No step is known to be done.".into(),
        0 => " Nothing was changed.".into(),
        _ => format!(" That is after {done} of {} steps.", prospect.steps.len()),
    };
    let running: Vec<_> = report.running.iter().map(name).collect();
    let (style, verdict, rest) = match outcome {
        Outcome::Healthy if report.unread.is_empty() => {
            (GOOD, "Nothing to fix", format!(" for {}.", name(subject)))
        }
        Outcome::Healthy => {
            (CAUTION, "Nothing to fix", format!(" for {}, in what could be read.", name(subject)))
        }
        Outcome::Planned => (PLAIN, "A dry run.", state),
        Outcome::Applied => (GOOD, "Applied", ", with no wait for the pod.".into()),
        Outcome::Fixed if running.is_empty() => (GOOD, "Fixed", ".".into()),
        Outcome::Fixed => (GOOD, "Fixed", format!(". Now running: {}.", list(&running))),
        Outcome::NoRemedy => (CAUTION, "There is nothing that fix may do about this.", state),
        Outcome::Refused => (BAD, "Refused", format!(": {reason}.{state}")),
        Outcome::Forbidden => (BAD, "Forbidden", format!(": {reason}.{state}")),
        Outcome::Failed => (BAD, "Failed", format!(": {reason}.{state}")),
        Outcome::Unconfirmed => {
            (CAUTION, "There is no terminal to ask on.", format!("{state} To go ahead, add --yes."))
        }
        Outcome::Declined => (PLAIN, "Declined.", state),
        Outcome::TimedOut => {
            (BAD, "Timed out", format!(", still waiting for {}.", list(&report.awaited)))
        }
    };
    printer.line(&[(style, verdict), (PLAIN, &rest)])?;
    if !report.held_by.is_empty() {
        printer.line(&[])?;
        troubles(printer, &report.held_by)?;
    }
    let unsolved = if *outcome == Outcome::NoRemedy { &report.causes } else { &report.held_by };
    if let Some(Subject { object, namespace }) = unsolved.first().map(|it| &it.subject) {
        let place = if namespace.is_empty() {
            "-A".into()
        } else {
            format!("-n {}", shell_word(namespace))
        };
        let command = format!("kubectl mountguard why {place} {}", shell_word(object));
        printer.line(&[(PLAIN, "For what you can do: "), (COMMAND, &command)])?;
    }
    let afterwards = prospect.afterwards.iter().filter(|_| done > 0);
    afterwards.into_iter().try_for_each(|it| printer.line(&[(CAUTION, it)]))
}
