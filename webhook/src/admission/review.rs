//! The AdmissionReview envelope.
//!
//! kube has these types too, but they decode the whole object and the old one, and we read neither.

use base64::Engine;
use mountguard_policy::Mutation;
use mountguard_policy::inject::DriverPod;
use mountguard_policy::object::{Metadata, Pod, Text, Workload};
use serde::de::Error;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";
const NEW_POD: Option<((&str, &str), &str)> = Some((("", "Pod"), "CREATE"));

#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("the body is not an AdmissionReview: {0}")]
    Envelope(serde_json::Error),
    #[error("expected {KIND} {API_VERSION}, not {:.64?} {:.64?}", .0.as_str(), .1.as_str())]
    Version(Text, Text),
    #[error("request.object is missing")]
    NoObject,
    #[error("request.object is not a {0}: {1}")]
    Object(Text, serde_json::Error),
}

pub(crate) struct Review {
    pub uid: Text,
    pub dry_run: bool,
    pub subject: Subject,
}

pub(crate) enum Subject {
    NewPod(Box<Pod>),
    Workload(Box<Workload>),
    DriverPod {
        namespace: Text,
        pod: Box<DriverPod>,
    },
    /// Whatever else a hand-written webhook configuration may send.
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<T> {
    api_version: Text,
    kind: Text,
    request: Request<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<T> {
    uid: Text,
    kind: GroupKind,
    operation: Text,
    sub_resource: Option<Text>,
    namespace: Option<Text>,
    dry_run: Option<bool>,
    object: Option<T>,
}

#[derive(Deserialize)]
struct GroupKind {
    #[serde(default)]
    group: Text,
    kind: Text,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Validate,
    Mutate,
    Inject,
}

impl Purpose {
    pub(crate) const ALL: [Self; 3] = [Self::Validate, Self::Mutate, Self::Inject];

    pub(crate) fn route(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
            Self::Inject => "inject",
        }
    }
}

impl Review {
    pub(crate) fn parse(body: &[u8], purpose: Purpose) -> Result<Self, Malformed> {
        // Checked whole, which is much faster than string by string.
        let body =
            str::from_utf8(body).map_err(|error| Malformed::Envelope(Error::custom(error)))?;
        // Nearly every review is of a new pod, and guessing so spares a second pass over it.
        if purpose != Purpose::Inject
            && let Ok(mut request) = Request::<Box<Pod>>::parse(body)
            && request.action() == NEW_POD
            && let Some(mut pod) = request.object.take()
        {
            request.complete(&mut pod.metadata);
            return Ok(request.into_review(Subject::NewPod(pod)));
        }
        let request = Request::<&RawValue>::parse(body)?;
        let subject = match request.action() {
            NEW_POD if purpose == Purpose::Inject => Subject::DriverPod {
                namespace: request.namespace.clone().unwrap_or_default(),
                pod: request.object()?,
            },
            NEW_POD => {
                let mut pod: Box<Pod> = request.object()?;
                request.complete(&mut pod.metadata);
                Subject::NewPod(pod)
            }
            Some((
                ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("batch", "Job" | "CronJob"),
                "CREATE" | "UPDATE",
            )) => {
                let mut workload: Box<Workload> = request.object()?;
                request.complete(&mut workload.metadata);
                Subject::Workload(workload)
            }
            _ => Subject::Other,
        };
        Ok(request.into_review(subject))
    }
}

impl<'a> Request<&'a RawValue> {
    fn object<T: Deserialize<'a>>(&self) -> Result<T, Malformed> {
        let json = self.object.ok_or(Malformed::NoObject)?.get();
        serde_json::from_str(json).map_err(|error| Malformed::Object(self.kind.kind.clone(), error))
    }
}

impl<'a, T: Deserialize<'a>> Request<T> {
    fn parse(body: &'a str) -> Result<Self, Malformed> {
        let Envelope { api_version, kind, request } =
            serde_json::from_str(body).map_err(Malformed::Envelope)?;
        if api_version != API_VERSION || kind != KIND {
            return Err(Malformed::Version(kind, api_version));
        }
        Ok(request)
    }

    /// The group and kind, and the operation. None for a subresource.
    fn action(&self) -> Option<((&str, &str), &str)> {
        let is_whole = self.sub_resource.as_ref().is_none_or(Text::is_empty);
        is_whole.then_some(((&self.kind.group, &self.kind.kind), &self.operation))
    }

    fn into_review(self, subject: Subject) -> Review {
        Review { uid: self.uid, dry_run: self.dry_run.unwrap_or_default(), subject }
    }

    /// Before the validating stage, an object has no UID and may have no name.
    fn complete(&self, metadata: &mut Metadata) {
        if let Some(namespace) = &self.namespace {
            metadata.namespace.clone_from(namespace);
        }
        for field in [&mut metadata.name, &mut metadata.uid] {
            if field.is_empty() {
                field.clone_from(&self.uid);
            }
        }
    }
}

/// What we say to a review.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub refusal: Option<Refusal>,
    pub mutation: Mutation,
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
    pub(crate) fn warning(warnings: Vec<String>) -> Self {
        Self { mutation: Mutation { warnings, ..Default::default() }, ..Default::default() }
    }

    pub(crate) fn outcome(&self) -> &'static str {
        match self {
            Self { is_undecided: true, .. } => "undecided",
            Self { refusal: Some(_), .. } => "rejected",
            Self { mutation, .. } if !mutation.patch.is_empty() => "patched",
            Self { mutation, .. } if !mutation.warnings.is_empty() => "warned",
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
        let Mutation { patch, warnings } = &self.mutation;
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
