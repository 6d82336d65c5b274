//! What an audit reports.

use std::fmt::Display;

use mountguard_model::Text;
use serde::Serialize;

use super::subject::Subject;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    Info,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(into = "&str")]
#[strum(serialize_all = "kebab-case")]
pub(super) enum FindingKind {
    Rejected,
    WillHang,
    DeviceNameConflict,
    Warned,
    NoController,
    WillStarve,
    CannotWait,
    Changed,
    WillWait,
    Colocated,
    Stranded,
    AtRisk,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Finding {
    #[serde(flatten)]
    pub subject: Subject,
    /// Its file and line, where the input defines the subject more than once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub kind: FindingKind,
    pub severity: Severity,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    #[serde(flatten)]
    pub stranding: Option<Stranding>,
}

/// What a finding about a drain has besides.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Stranding {
    pub reason: &'static str,
    /// Whether it befalls this very pod, in any order.
    pub certain: bool,
    pub autoscaler: Autoscaler,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Autoscaler {
    pub could_help: bool,
    /// In which a new node would help.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Text>,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, subject: Subject, message: &impl Display) -> Self {
        let severity = match kind {
            FindingKind::Changed | FindingKind::WillWait | FindingKind::Colocated => Severity::Info,
            FindingKind::Warned
            | FindingKind::NoController
            | FindingKind::WillStarve
            | FindingKind::CannotWait
            | FindingKind::AtRisk => Severity::Warning,
            FindingKind::Rejected
            | FindingKind::WillHang
            | FindingKind::DeviceNameConflict
            | FindingKind::Stranded => Severity::Error,
        };
        let message = message.to_string();
        Self { subject, source: None, kind, severity, message, fix: None, stranding: None }
    }

    pub(super) fn with_fix(self, fix: &impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}
