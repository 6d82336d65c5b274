//! A conclusion as one line of plain text, short enough for an Event.

use std::fmt;

use itertools::Itertools;
use mountguard_diagnosis::words::{collapse, shorten};
use mountguard_diagnosis::{Conclusion, Confidence, Evidence, Fix};
use mountguard_model::printable;

/// With the cause's id before it, that is still under the 1,024 bytes of an Event's note.
const MAX_BYTES: usize = 960;
/// A fix gives up its command before the evidence gets less than this.
const MIN_EVIDENCE_BYTES: usize = 160;
const MAX_FAILOVER_BYTES: usize = 320;
pub(crate) const MAX_NAMED: usize = 3;

pub(crate) struct Words {
    summary: String,
    evidence: String,
    fix: String,
}

impl Words {
    pub(crate) fn of(conclusion: &Conclusion) -> Self {
        let doubt =
            if conclusion.confidence() == Confidence::Low { " (low confidence)" } else { "" };
        let mut summary = format!("{}{doubt}", conclusion.advice().summary);
        // Unlike other evidence, a change to it is worth a write.
        if let Some(it) =
            conclusion.evidence.iter().find(|it| matches!(it, Evidence::NoFailover(_)))
        {
            summary = format!("{summary} {}", shorten(&plain(it.words()), MAX_FAILOVER_BYTES));
        }
        let room = MAX_BYTES.saturating_sub(summary.len());
        let fix = conclusion.fix.first().map(|it| fix(it, room.saturating_sub(MIN_EVIDENCE_BYTES)));
        let fix = fix.unwrap_or_default();

        // Others' words say more than what we read from the objects, unless they are all there is.
        let lines = &conclusion.evidence;
        let state = lines.iter().filter(|it| matches!(it, Evidence::State(_))).take(2);
        let quote = lines.iter().find(|it| it.is_quote());
        let said = quote.into_iter().chain(state).map(Evidence::words);
        let said = plain(&said.collect::<Vec<_>>().join("; "));
        let label = " Evidence: ";
        let said = shorten(&said, room.saturating_sub(fix.len() + label.len() + 1));
        let evidence =
            if said.is_empty() { said } else { format!("{label}{}.", said.trim_end_matches('.')) };
        Self { summary, evidence, fix }
    }

    /// Whether an earlier message differs at most in its evidence, whose times change all along.
    pub(crate) fn are_the_gist_of(&self, message: &str) -> bool {
        message.starts_with(&self.summary) && message.ends_with(&self.fix)
    }
}

impl fmt::Display for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.summary, self.evidence, self.fix)
    }
}

/// A command is whole or left out, since half of one could name another object. So is a warning.
fn fix(step: &Fix, room: usize) -> String {
    let only_if =
        step.precondition.as_ref().map(|it| format!("Only if {it}: ")).unwrap_or_default();
    let text = format!(" Fix: {}", plain(&format!("{only_if}{}", step.text)));
    let whole = step.command.as_ref().map(|command| format!("{text} {}", printable(command)));
    let fits = whole.into_iter().chain([text]).find(|it| it.len() <= room);
    fits.unwrap_or_else(|| " Fix: ask kubectl mountguard why.".into())
}

/// Anyone's text on one line, with nothing in it that a terminal would act on.
pub(crate) fn plain(text: &str) -> String {
    printable(&collapse(text)).into_owned()
}

/// The first few of these, for an Event.
pub(crate) fn some_of(mut names: impl Iterator<Item = String>) -> String {
    let first = names.by_ref().take(MAX_NAMED).join(", ");
    if names.next().is_some() { format!("{first} and others") } else { first }
}

/// `multi-attach` becomes `MultiAttach`.
pub(crate) fn camel_case(id: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        letters
            .next()
            .map(|it| it.to_ascii_uppercase())
            .into_iter()
            .chain(letters)
            .collect::<String>()
    };
    id.split('-').map(capitalised).collect()
}
