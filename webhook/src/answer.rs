//! What we say to a review.

use std::fmt::Display;

use base64::Engine;
use json_patch::Patch;
use mountguard_policy::{Fix, Mutation};
use serde::Serialize;

use crate::review::{API_VERSION, KIND};

#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub refusal: Option<Refusal>,
    pub patch: Patch,
    pub warnings: Vec<String>,
    /// It follows the failure setting, not the rules.
    pub is_undecided: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct Refusal {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Refusal {
    pub(crate) fn forbidden(message: String) -> Self {
        Self { code: 403, reason: "Forbidden", message }
    }

    pub(crate) fn unavailable(message: String) -> Self {
        Self { code: 503, reason: "ServiceUnavailable", message }
    }
}

impl Answer {
    pub(crate) fn warning(warnings: impl IntoIterator<Item = impl Display>) -> Self {
        let warnings = warnings.into_iter().map(|it| it.to_string()).collect();
        Self { warnings, ..Self::default() }
    }

    /// A warning must be one line.
    pub(crate) fn warn_of(&mut self, problem: &impl Display, fix: &Fix) {
        self.warnings.extend(with_fix(problem, fix).lines().map(String::from));
    }

    pub(crate) fn outcome(&self) -> &'static str {
        match self {
            Self { is_undecided: true, .. } => "undecided",
            Self { refusal: Some(_), .. } => "rejected",
            Self { patch, .. } if !patch.is_empty() => "patched",
            Self { warnings, .. } if !warnings.is_empty() => "warned",
            _ => "admitted",
        }
    }

    pub(crate) fn to_json(&self, uid: &str) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            api_version: &'a str,
            kind: &'a str,
            response: Response<'a>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Response<'a> {
            uid: &'a str,
            allowed: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            status: Option<&'a Refusal>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch_type: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch: Option<String>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            warnings: Vec<String>,
        }
        let Self { patch, warnings, .. } = self;
        let patch = (!patch.is_empty()).then(|| serde_json::to_vec(patch)).transpose()?;
        let response = Response {
            uid,
            allowed: self.refusal.is_none(),
            status: self.refusal.as_ref(),
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch: patch.map(|json| base64::engine::general_purpose::STANDARD.encode(json)),
            // kubectl prints a warning with no hint of where it came from.
            warnings: warnings.iter().map(|warning| format!("mountguard: {warning}")).collect(),
        };
        serde_json::to_vec(&Envelope { api_version: API_VERSION, kind: KIND, response })
    }
}

impl From<Mutation> for Answer {
    fn from(Mutation { patch, warnings }: Mutation) -> Self {
        Self { patch, ..Self::warning(warnings) }
    }
}

pub(crate) fn with_fix(problem: &impl Display, fix: &Fix) -> String {
    format!("{problem}\nFix: {fix}")
}
