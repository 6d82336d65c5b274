//! What a fix planned and did. These are its JSON fields.

use mountguard_diagnosis::{Conclusion, Treatment};
use mountguard_model::{ObjectRef, Text};
use serde::Serialize;

#[derive(Default, Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub subject: Subject,
    pub outcome: Outcome,
    /// Why it was refused, forbidden or failed.
    pub reason: Option<String>,
    pub causes: Vec<Trouble>,
    #[serde(flatten)]
    pub prospect: Prospect,
    pub missing_rights: Vec<String>,
    /// The pods that have come up.
    pub running: Vec<Subject>,
    /// What was still awaited at the end, and what holds that up.
    pub awaited: Vec<String>,
    pub held_by: Vec<Trouble>,
    pub unread: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Outcome {
    Healthy,
    Planned,
    /// With no wait for a pod.
    Applied,
    Fixed,
    #[default]
    NoRemedy,
    Refused,
    Forbidden,
    /// There was nobody to ask.
    Unconfirmed,
    Declined,
    Failed,
    TimedOut,
}

/// A plan as it is shown.
#[derive(Clone, Default, Serialize)]
pub(super) struct Prospect {
    /// None for the lifting of our taint too.
    pub treatment: Option<Treatment>,
    pub steps: Vec<Step>,
    pub cautions: Vec<String>,
    pub left_alone: Vec<LeftAlone>,
    /// What is left for a person to do.
    pub afterwards: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct Step {
    pub text: String,
    pub done: bool,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub(super) struct Subject {
    pub object: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
}

#[derive(Clone, Serialize)]
pub(super) struct LeftAlone {
    #[serde(flatten)]
    pub subject: Subject,
    pub reason: String,
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Trouble {
    #[serde(flatten)]
    pub subject: Subject,
    pub cause: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<&'static str>,
    pub summary: &'static str,
    pub evidence: Vec<String>,
}

impl Report {
    pub(super) fn new(object: &ObjectRef) -> Self {
        Self { subject: object.into(), ..Self::default() }
    }
}

impl From<&ObjectRef> for Subject {
    fn from(id: &ObjectRef) -> Self {
        Self { object: id.to_string(), namespace: id.namespace.clone() }
    }
}

impl From<String> for Step {
    fn from(text: String) -> Self {
        Self { text, done: false }
    }
}

impl Trouble {
    pub(super) fn new(id: &ObjectRef, it: &Conclusion) -> Self {
        Self {
            subject: id.into(),
            cause: it.cause.id,
            variant: it.variant_id(),
            summary: it.advice().summary,
            evidence: it.evidence.iter().map(ToString::to_string).collect(),
        }
    }

    pub(super) fn name(&self) -> String {
        self.variant.map_or_else(|| self.cause.into(), |it| format!("{} ({it})", self.cause))
    }
}
