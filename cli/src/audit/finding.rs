//! What an audit reports.

use std::fmt::Display;

use mountguard_model::{ObjectRef, Text};
use serde::Serialize;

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
    Changed,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Finding {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    pub object: String,
    pub kind: FindingKind,
    pub severity: Severity,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, about: &ObjectRef, message: &impl Display) -> Self {
        let severity = match kind {
            FindingKind::Changed => Severity::Info,
            FindingKind::Warned => Severity::Warning,
            FindingKind::Rejected | FindingKind::WillHang | FindingKind::DeviceNameConflict => {
                Severity::Error
            }
        };
        let (namespace, object) = (about.namespace.clone(), about.to_string());
        Self { namespace, object, kind, severity, message: message.to_string(), fix: None }
    }

    pub(super) fn with_fix(self, fix: &impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..self }
    }
}
