//! The answer, for a terminal.

use std::io;

use jiff::SignedDuration;
use mountguard_diagnosis::words::duration;
use mountguard_diagnosis::{Confidence, NOT_A_VOLUME, QUEUED, Span, Timeline, UNKNOWN};

use super::answer::{Answer, Cause};
use super::offer::Offer;
use crate::output::{BAD, BOLD, CAUTION, COMMAND, DIM, GOOD, PLAIN, Printer, in_namespace};

const BAR_WIDTH: usize = 40;
const MAX_AFFECTED_SHOWN: usize = 5;
const MAX_OTHERS_SHOWN: usize = 20;
const GIST_BYTES: usize = 160;

/// In a survey, a pod that no volume holds up gets only a line, and so do those that wait their turn.
pub(super) fn answer(printer: &mut Printer, answer: &Answer, is_survey: bool) -> io::Result<()> {
    if answer.diagnoses.is_empty() && answer.healthy.is_empty() {
        let (style, caveat) = match answer.unread[..] {
            [] => (GOOD, ""),
            _ => (CAUTION, " That holds only for what could be read: see the notes."),
        };
        return printer.line(&[(style, "Nothing is stuck."), (style, caveat)]);
    }
    let of_each = answer.diagnoses.chunk_by(|one, next| one.subject == next.subject);
    let (others, ours): (Vec<_>, Vec<_>) =
        of_each.partition(|causes| is_survey && causes[0].cause == NOT_A_VOLUME.id);
    let is_in_order = |it: &Cause| is_survey && it.cause == QUEUED.id && it.variant.is_none();
    let (queued, ours): (Vec<_>, Vec<_>) = ours.into_iter().partition(|it| is_in_order(&it[0]));
    let mut previous = None;
    for diagnosis in ours.into_iter().flatten() {
        let name = in_namespace(&diagnosis.subject.object, &diagnosis.subject.namespace);
        if previous.is_some() {
            printer.line(&[])?;
        }
        let heading =
            if previous.as_ref() == Some(&name) { format!("{name}, also") } else { name.clone() };
        self::diagnosis(printer, &heading, diagnosis)?;
        previous = Some(name);
    }
    for healthy in &answer.healthy {
        let name = in_namespace(&healthy.subject.object, &healthy.subject.namespace);
        if previous.replace(name.clone()).is_some() {
            printer.line(&[])?;
        }
        printer.line(&[(BOLD, &name), (PLAIN, ": "), (GOOD, "not held up by a volume")])?;
        healthy.timeline.iter().try_for_each(|it| timeline(printer, it))?;
    }
    let mut has_printed = previous.is_some();
    for (title, cause, group) in [
        ("Waiting their turn", &QUEUED, queued),
        ("Not held up by a volume", &NOT_A_VOLUME, others),
    ] {
        if group.is_empty() {
            continue;
        }
        if std::mem::replace(&mut has_printed, true) {
            printer.line(&[])?;
        }
        let hint = format!(" ({}). Name a pod to see more.", cause.id);
        printer.line(&[(BOLD, title), (PLAIN, &hint)])?;
        briefly(printer, &group)?;
    }
    Ok(())
}

fn briefly(printer: &mut Printer, others: &[&[Cause]]) -> io::Result<()> {
    for Cause { subject, gist, affected, .. } in
        others.iter().take(MAX_OTHERS_SHOWN).map(|it| &it[0])
    {
        let more = match affected.len() {
            0 | 1 => String::new(),
            all => format!(" and {} more", all - 1),
        };
        let name = in_namespace(&format!("{}{more}", subject.object), &subject.namespace);
        let start = &gist[..gist.floor_char_boundary(GIST_BYTES)];
        let cut = if start.len() < gist.len() { " [...]" } else { "" };
        printer.line(&[(PLAIN, &format!("  {name}: ")), (DIM, start), (DIM, cut)])?;
    }
    match others.len().saturating_sub(MAX_OTHERS_SHOWN) {
        0 => Ok(()),
        rest => printer.line(&[(PLAIN, &format!("  and {rest} more, which -o json lists"))]),
    }
}

fn diagnosis(printer: &mut Printer, heading: &str, diagnosis: &Cause) -> io::Result<()> {
    let variant = diagnosis.variant.map(|variant| format!(" ({variant})")).unwrap_or_default();
    let (style, confidence) = match diagnosis.confidence {
        Confidence::High => (BAD, "  high confidence"),
        Confidence::Medium => (CAUTION, "  medium confidence"),
        Confidence::Low => (CAUTION, "  low confidence"),
    };
    let is_unknown = diagnosis.cause == UNKNOWN.id;
    let confidence = if is_unknown { "" } else { confidence };
    let cause = format!("{}{variant}", diagnosis.cause);
    printer.line(&[(BOLD, heading), (PLAIN, ": "), (style, &cause), (DIM, confidence)])?;
    printer.line(&[(PLAIN, "  "), (PLAIN, diagnosis.summary)])?;
    if !is_unknown {
        printer.line(&[(PLAIN, "  "), (PLAIN, diagnosis.waiting_helps.sentence())])?;
    }

    section(printer, "Evidence")?;
    for evidence in &diagnosis.evidence {
        printer.line(&[(PLAIN, "    - "), (PLAIN, evidence)])?;
    }
    if !diagnosis.affected.is_empty() {
        let shown = &diagnosis.affected[..diagnosis.affected.len().min(MAX_AFFECTED_SHOWN)];
        let rest = diagnosis.affected.len() - shown.len();
        let more = if rest == 0 { String::new() } else { format!(" and {rest} more") };
        printer.line(&[(PLAIN, "    - affected: "), (PLAIN, &shown.join(", ")), (PLAIN, &more)])?;
    }
    diagnosis.timeline.iter().try_for_each(|it| timeline(printer, it))?;

    section(printer, if is_unknown { "Next" } else { "Fix" })?;
    for (number, fix) in (1..).zip(&diagnosis.fix) {
        let mut margin = format!("    {number}. ");
        if let Some(precondition) = &fix.precondition {
            printer.line(&[(PLAIN, &margin), (BAD, &format!("Only if {precondition}."))])?;
            margin = " ".repeat(margin.len());
        }
        printer.line(&[(PLAIN, &margin), (PLAIN, &fix.text)])?;
        if let Some(command) = &fix.command {
            printer.line(&[(PLAIN, "         "), (COMMAND, command)])?;
        }
    }
    if let Some(Offer { treatment, command }) = &diagnosis.fixable {
        let offer =
            format!("    Or have mountguard {}. It shows its plan, and asks.", treatment.offer());
        printer.line(&[(PLAIN, &offer)])?;
        printer.line(&[(PLAIN, "         "), (COMMAND, command)])?;
    }
    Ok(())
}

fn section(printer: &mut Printer, name: &str) -> io::Result<()> {
    printer.line(&[])?;
    printer.line(&[(PLAIN, "  "), (BOLD, name)])
}

fn timeline(printer: &mut Printer, Timeline(spans): &Timeline) -> io::Result<()> {
    let Some(origin) = spans.iter().map(|span| span.start).min() else { return Ok(()) };
    let offset = |span: &Span| span.start.duration_since(origin);
    let total = spans.iter().map(|span| offset(span) + span.duration).max().unwrap_or_default();
    let longest = spans.iter().map(|span| span.duration).max().filter(SignedDuration::is_positive);
    let column = |time: SignedDuration| {
        let column = time.as_millis() * BAR_WIDTH as i128 / total.as_millis().max(1);
        usize::try_from(column).unwrap_or(0)
    };

    section(printer, "Timeline")?;
    for span in spans {
        let from = column(offset(span)).min(BAR_WIDTH - 1);
        let width = column(span.duration).min(BAR_WIDTH - from);
        let bar =
            format!("{:from$}{}", "", if width == 0 { "▏".into() } else { "█".repeat(width) });
        // Kubernetes keeps whole seconds, so its zero is not a measurement.
        let time = if span.duration.is_zero() { "<1 s".into() } else { duration(span.duration) };
        let remark = match (span.finished, span.estimate) {
            (true, false) => "",
            (true, true) => " estimate",
            (false, false) => " so far",
            (false, true) => " so far, estimate",
        };
        let style = if Some(span.duration) == longest { CAUTION } else { PLAIN };
        let name = span.stage;
        let width = if remark.is_empty() { 0 } else { BAR_WIDTH };
        printer
            .line(&[(style, &format!("    {name:<10}{time:>7}  {bar:<width$}")), (DIM, remark)])?;
    }
    Ok(())
}
