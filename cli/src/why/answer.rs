//! A report as `why` prints it. These are its JSON fields.

use mountguard_diagnosis::words::{count, list};
use mountguard_diagnosis::{
    Confidence, Diagnosis, Evidence, Fix, Index, Report, Timeline, WaitingHelps,
};
use mountguard_model::{ObjectRef, Text};
use serde::Serialize;

use super::offer::Offer;
use crate::output::in_namespace;

#[derive(Serialize)]
pub(super) struct Answer {
    /// The surest first. Those of one object are together.
    pub diagnoses: Vec<Cause>,
    pub healthy: Vec<Healthy>,
    pub unread: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct Subject {
    /// `pod/NAME`, or `input` for text that names no object.
    pub object: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
}

#[derive(Serialize)]
#[allow(clippy::struct_field_names, reason = "they are the JSON's")]
pub(super) struct Cause {
    #[serde(flatten)]
    pub subject: Subject,
    pub cause: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<&'static str>,
    pub confidence: Confidence,
    pub summary: &'static str,
    pub waiting_helps: WaitingHelps,
    pub evidence: Vec<String>,
    /// The words of its first piece of evidence, without their origin.
    #[serde(skip)]
    pub gist: String,
    pub fix: Vec<Fix>,
    /// What `fix` can do about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixable: Option<Offer>,
    /// The pods of a sick node, or of a line, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affected: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

#[derive(Serialize)]
pub(super) struct Healthy {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

impl Answer {
    pub(super) fn new(
        index: &Index,
        Report { stuck, healthy, too_young, undated, left_out }: Report,
        unread: &[String],
    ) -> Self {
        let subject = |id: Option<ObjectRef>| Subject {
            object: id.as_ref().map_or_else(|| "input".into(), ToString::to_string),
            namespace: id.map(|id| id.namespace).unwrap_or_default(),
        };
        let spell = |pod: ObjectRef| format!("{}/{}", pod.namespace, pod.name);
        let mut diagnoses = Vec::new();
        for (id, Diagnosis { causes, mut timeline, mut affected, .. }) in stuck {
            diagnoses.extend(causes.into_iter().map(|it| Cause {
                subject: subject(id.clone()),
                cause: it.cause.id,
                variant: it.variant_id(),
                confidence: it.confidence(),
                summary: it.advice().summary,
                waiting_helps: it.advice().waiting,
                evidence: it.evidence.iter().map(ToString::to_string).collect(),
                gist: it.evidence.first().map(Evidence::words).unwrap_or_default().into(),
                fixable:
                    id.as_ref().zip(it.cure.as_ref()).and_then(|(id, it)| Offer::of(index, id, it)),
                fix: it.fix,
                affected: affected.drain(..).map(spell).collect(),
                timeline: timeline.take(),
            }));
        }
        let healthy = healthy.into_iter().map(|(id, it)| (subject(Some(id)), it.timeline));
        let healthy = healthy.map(|(subject, timeline)| Healthy { subject, timeline });
        let mut unread = unread.to_vec();
        if too_young > 0 {
            let young = count(too_young, "young object");
            unread.push(format!(
                "passed over {young} that may just be starting. Name one to see more"
            ));
        }
        if !undated.is_empty() {
            let names: Vec<_> =
                undated.iter().map(|id| in_namespace(&id.to_string(), &id.namespace)).collect();
            unread.push(format!(
                "passed over {}: still mounted where no pod uses it, which is normal for some seconds. If that lasts, name it",
                list(&names)
            ));
        }
        if let [first, rest @ ..] = &left_out[..] {
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            unread.push(format!(
                "passed over errors about {first}{more}: not in the input, so taken to be gone"
            ));
        }
        Self { diagnoses, healthy: healthy.collect(), unread }
    }
}
