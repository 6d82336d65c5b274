//! An audit's answer, and its text.

use std::io;

use itertools::Itertools;
use mountguard_diagnosis::words::count;
use serde::Serialize;

use super::finding::{Finding, FindingKind, Severity};
use crate::output::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Printer};

#[derive(Serialize)]
pub(super) struct Report {
    /// The one whose drain it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// The most severe first.
    pub findings: Vec<Finding>,
    /// How many workloads and lone pods were judged, or how many pods the drain would evict.
    pub checked: usize,
    pub unread: Vec<String>,
}

pub(super) fn render(printer: &mut Printer, report: &Report) -> io::Result<()> {
    for finding in &report.findings {
        let style = match finding.severity {
            Severity::Error => BAD,
            Severity::Warning => CAUTION,
            Severity::Info => DIM,
        };
        let name = match &finding.source {
            Some(source) => format!("{} ({source})", finding.subject),
            None => finding.subject.to_string(),
        };
        let reason = finding.stranding.as_ref().map(|it| format!(" ({})", it.reason));
        let reason = reason.unwrap_or_default();
        printer.line(&[
            (BOLD, &name),
            (PLAIN, ": "),
            (style, finding.kind.into()),
            (PLAIN, &reason),
        ])?;
        let fix = finding.fix.as_ref().map(|fix| format!("Fix: {fix}"));
        for line in finding.message.lines().chain(fix.iter().flat_map(|fix| fix.lines())) {
            printer.line(&[(PLAIN, "  "), (PLAIN, line)])?;
        }
        printer.line(&[])?;
    }
    let style = if report.findings.is_empty() && report.unread.is_empty() { GOOD } else { PLAIN };
    let totals = report.node.as_ref().map_or_else(|| totals(report), |it| of_drain(report, it));
    printer.line(&[(style, &totals)])
}

fn totals(report: &Report) -> String {
    let tally = |severity, noun| {
        count(report.findings.iter().filter(|it| it.severity == severity).count(), noun)
    };
    let (errors, warnings) = (tally(Severity::Error, "error"), tally(Severity::Warning, "warning"));
    let of_kind = |kind| report.findings.iter().filter(|it| it.kind == kind).count();
    let mut totals = vec![errors, warnings, count(of_kind(FindingKind::Changed), "change")];
    for (kind, noun) in [(FindingKind::WillWait, "wait"), (FindingKind::Colocated, "pin")] {
        totals.extend((of_kind(kind) > 0).then(|| count(of_kind(kind), noun)));
    }
    format!("Checked {}: {}.", count(report.checked, "workload"), totals.join(", "))
}

/// A pod with several findings counts once, by the worst.
fn of_drain(report: &Report, node: &str) -> String {
    let worst =
        report.findings.iter().unique_by(|it| &it.subject).counts_by(|it| it.severity as u8);
    let [stranded, at_risk] =
        [Severity::Error, Severity::Warning].map(|it| worst.get(&(it as u8)).unwrap_or(&0));
    let pods = count(report.checked, "pod");
    format!("A drain of {node} would evict {pods}: {stranded} stranded, {at_risk} at risk.")
}
