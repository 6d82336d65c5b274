//! The remedies that rejections and warnings suggest, written to be pasted.

use serde_json::{Map, Value, json};

use super::object::Labels;
use super::selector::HOSTNAME;

/// Labels that change when a pod is replaced, so that a selector on them would soon select nothing.
const FLEETING_LABELS: [&str; 9] = [
    "app.kubernetes.io/version",
    "version",
    "helm.sh/chart",
    "chart",
    "pod-template-hash",
    "pod-template-generation",
    "controller-revision-hash",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
];

/// For a workload whose own pods collide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fix {
    Recreate,
    ForbidOverlap,
    OneAtATime,
    ClaimTemplates,
    EphemeralVolume,
    BecomeStatefulSet,
}

impl Fix {
    pub(crate) fn spelled_for(self, namespace: &str, kind: &str, name: &str) -> String {
        let patch = |spec: Value| {
            let (kind, patch) = (kind.to_ascii_lowercase(), json!({ "spec": spec }));
            format!("kubectl -n {} patch {kind} {} -p '{patch}'", word(namespace), word(name))
        };
        match self {
            Self::Recreate => {
                format!("use the Recreate strategy: {}", patch(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}})))
            }
            Self::ForbidOverlap => format!("let no runs overlap: {}", patch(json!({"concurrencyPolicy": "Forbid"}))),
            Self::OneAtATime => {
                let job = json!({"parallelism": 1});
                let spec = if kind == "CronJob" { json!({"jobTemplate": {"spec": job}}) } else { job };
                format!("run one pod at a time: {}", patch(spec))
            }
            Self::ClaimTemplates => "give each replica its own claim: move it from volumes to volumeClaimTemplates.".into(),
            Self::EphemeralVolume => "give each pod its own claim: make the volume ephemeral, with a volumeClaimTemplate.".into(),
            Self::BecomeStatefulSet => "run one replica, or give each its own claim: use a StatefulSet with volumeClaimTemplates.".into(),
        }
    }
}

/// A line of YAML that keeps a pod on the node of one with these labels, if any of them last.
pub(crate) fn affinity_for(labels: &Labels) -> Option<String> {
    // A StatefulSet's pod is told apart by its name alone, and labels such as a version may change.
    let lasting: Map<_, _> =
        match labels.iter().find(|(key, _)| *key == "statefulset.kubernetes.io/pod-name") {
            Some((key, value)) => [(key.into(), value.into())].into_iter().collect(),
            None => labels
                .iter()
                .filter(|(key, _)| !FLEETING_LABELS.contains(key))
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        };
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": lasting}});
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    (!lasting.is_empty()).then(|| format!("affinity: {affinity}"))
}

pub(crate) fn node_selector_for(hostname: &str) -> String {
    format!("nodeSelector: {}", json!({ HOSTNAME: hostname }))
}

/// One word of a shell command. An owner's name is not validated, so it could be any text.
fn word(text: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-._".contains(character);
    if text.starts_with(|first: char| first.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace(char::is_control, " ").replace('\'', r"'\''"))
}
