//! What can go wrong, how it is worded, and what to do about it.
//!
//! [`table`] has an entry for each [`Cause`], and [`read`] holds a message against all of them.
//! docs/causes.md is written from the same entries.

mod facts;
mod matcher;
#[cfg(test)]
mod runbook;
pub(crate) mod table;

use serde::Serialize;

pub(crate) use self::facts::{Circumstance, Fact, Facts};
pub(crate) use self::matcher::{Phase, Reading, read};

#[derive(Debug)]
pub(crate) struct Cause {
    pub id: &'static str,
    pub advice: Advice,
    signs: &'static [Sign],
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A case of a cause that has a fix of its own.
#[derive(Debug)]
pub(crate) struct Variant {
    pub id: &'static str,
    pub advice: Advice,
}

#[derive(Debug)]
pub(crate) struct Advice {
    pub summary: &'static str,
    pub waiting: Waiting,
    pub fix: &'static [Step],
}

/// Whether it helps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Waiting {
    Yes,
    Maybe,
    No,
}

impl Waiting {
    pub(crate) fn sentence(self) -> &'static str {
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
pub(crate) struct Sign {
    pub strength: Strength,
    /// What a reader could get wrong about this wording.
    pub note: Option<&'static str>,
    pattern: &'static str,
    within: Option<&'static str>,
    unless: Option<&'static str>,
}

impl Sign {
    const fn new(strength: Strength, pattern: &'static str) -> Self {
        Self { strength, pattern, note: None, within: None, unless: None }
    }

    /// Only in a message that also has this.
    const fn within(self, pattern: &'static str) -> Self {
        Self { within: Some(pattern), ..self }
    }

    const fn unless(self, pattern: &'static str) -> Self {
        Self { unless: Some(pattern), ..self }
    }

    const fn note(self, note: &'static str) -> Self {
        Self { note: Some(note), ..self }
    }
}

/// One thing to do. `{pod}` and the like stand for a [`Fact`].
#[derive(Debug)]
pub(crate) struct Step {
    text: &'static str,
    command: Option<&'static str>,
    precondition: Option<&'static str>,
    given: Option<Circumstance>,
    unless: &'static [Circumstance],
}

/// A [`Step`] with its names filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Fix {
    /// What must be true first. Without it the step can lose data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precondition: Option<String>,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Step {
    const fn new(text: &'static str) -> Self {
        Self { text, command: None, precondition: None, given: None, unless: &[] }
    }

    const fn run(self, command: &'static str) -> Self {
        Self { command: Some(command), ..self }
    }

    const fn only_if(self, precondition: &'static str) -> Self {
        Self { precondition: Some(precondition), ..self }
    }

    const fn given(self, circumstance: Circumstance) -> Self {
        Self { given: Some(circumstance), ..self }
    }

    const fn unless(self, any: &'static [Circumstance]) -> Self {
        Self { unless: any, ..self }
    }

    fn fill(&self, facts: &Facts) -> Fix {
        Fix {
            precondition: self.precondition.map(|text| facts.fill(text)),
            text: facts.fill(self.text),
            command: self.command.map(|command| facts.fill(command)),
        }
    }
}

impl Advice {
    /// The steps that apply.
    pub(crate) fn fix_for(&self, facts: &Facts) -> Vec<Fix> {
        let applies = |step: &&Step| {
            step.given.is_none_or(|it| facts.holds(it))
                && !step.unless.iter().any(|it| facts.holds(*it))
        };
        self.fix.iter().filter(applies).map(|step| step.fill(facts)).collect()
    }
}
