//! What can go wrong, how it is worded, and what to do about it.

use crate::fix::Step;

#[derive(Debug)]
pub struct Cause {
    pub id: &'static str,
    pub advice: Advice,
    pub(crate) wordings: &'static [Wording],
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A case of a cause that has a fix of its own.
#[derive(Debug, PartialEq)]
pub struct Variant {
    pub id: &'static str,
    pub advice: Advice,
}

#[derive(Debug, PartialEq)]
pub struct Advice {
    pub summary: &'static str,
    pub waiting: WaitingHelps,
    pub(crate) fix: &'static [Step],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitingHelps {
    Yes,
    Maybe,
    No,
}

impl WaitingHelps {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Yes => "Waiting will help.",
            Self::Maybe => "Waiting may help.",
            Self::No => "Waiting will not help.",
        }
    }
}

/// How much a piece of evidence proves, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// A symptom that any cause would produce.
    Bare,
    /// Also seen when nothing is wrong.
    Faint,
    /// Points at the cause, unless something better does not.
    Vague,
    Likely,
    /// Names the cause.
    Exact,
}

/// One wording of a cause.
///
/// A pattern is a regular expression in lower case. Spaces count for nothing, in it or in the
/// message, so a wrapped line still matches. `'` is any quotation mark, `<q>` is a quoted name, and
/// `<id>` is a name with or without quotes.
#[derive(Debug)]
pub(crate) struct Wording {
    pub strength: Strength,
    /// What a reader could get wrong about this wording.
    pub note: Option<&'static str>,
    pub pattern: &'static str,
    pub within: Option<&'static str>,
    pub unless: Option<&'static str>,
}

impl Wording {
    pub(crate) const fn new(strength: Strength, pattern: &'static str) -> Self {
        Self { strength, pattern, note: None, within: None, unless: None }
    }

    /// Only in a message that also has this.
    pub(crate) const fn within(self, pattern: &'static str) -> Self {
        Self { within: Some(pattern), ..self }
    }

    pub(crate) const fn unless(self, pattern: &'static str) -> Self {
        Self { unless: Some(pattern), ..self }
    }

    pub(crate) const fn note(self, note: &'static str) -> Self {
        Self { note: Some(note), ..self }
    }
}
