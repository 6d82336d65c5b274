//! What can go wrong, how it is worded, and what to do about it.

use crate::fix::Step;
use crate::strength::Strength;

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
    /// None if only its words differ, and programs need not tell it apart.
    pub id: Option<&'static str>,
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
    pub may_be_routine: bool,
}

impl Wording {
    pub(crate) const fn new(strength: Strength, pattern: &'static str) -> Self {
        Self { strength, pattern, note: None, within: None, unless: None, may_be_routine: false }
    }

    /// Only in a message that also has this.
    pub(crate) const fn within(self, pattern: &'static str) -> Self {
        Self { within: Some(pattern), ..self }
    }

    pub(crate) const fn unless(self, pattern: &'static str) -> Self {
        Self { unless: Some(pattern), ..self }
    }

    /// Also in a line that reports no failure, such as a Normal event.
    pub(crate) const fn even_if_routine(self) -> Self {
        Self { may_be_routine: true, ..self }
    }

    pub(crate) const fn note(self, note: &'static str) -> Self {
        Self { note: Some(note), ..self }
    }
}
