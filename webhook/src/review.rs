//! The AdmissionReview envelope.
//!
//! kube has these types too, but they decode the whole object and the old one, and we read neither.

use mountguard_model::{DriverPod, Kind, ObjectMeta, Pod, Text, Workload};
use serde::Deserialize;
use serde::de::Error;
use serde_json::value::RawValue;

pub(crate) const API_VERSION: &str = "admission.k8s.io/v1";
pub(crate) const KIND: &str = "AdmissionReview";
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

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Route {
    Validate,
    Mutate,
    Inject,
}

impl Review {
    /// Whether the API server has yet to generate the name, for which the review's UID stands in.
    pub(crate) fn is_unnamed(&self, object: &ObjectMeta) -> bool {
        object.name == self.uid
    }

    pub(crate) fn parse(body: &[u8], route: Route) -> Result<Self, Malformed> {
        // Checked whole, which is much faster than string by string.
        let body =
            str::from_utf8(body).map_err(|error| Malformed::Envelope(Error::custom(error)))?;
        // Nearly every review is of a new pod, and guessing so spares a second pass over it.
        if route != Route::Inject
            && let Ok(mut request) = Request::<Box<Pod>>::parse(body)
            && request.action() == NEW_POD
            && let Some(mut pod) = request.object.take()
        {
            request.complete(&mut pod.metadata);
            return Ok(request.into_review(Subject::NewPod(pod)));
        }
        let request = Request::<&RawValue>::parse(body)?;
        let subject = match request.action() {
            NEW_POD if route == Route::Inject => Subject::DriverPod {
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
                workload.kind = Kind::parse(&request.kind.kind).unwrap_or_default();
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
    fn complete(&self, metadata: &mut ObjectMeta) {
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
