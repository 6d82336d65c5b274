//! What a rejection or a warning suggests, written to be pasted.

use std::collections::BTreeMap;
use std::fmt;

use mountguard_model::{Action, HOSTNAME, Labels, ObjectRef, Remedy, Text, shell_word};
use serde_json::json;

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

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub enum Fix {
    #[strum(to_string = "{0}")]
    Patch(WorkloadPatch),
    #[strum(
        to_string = "give each replica its own claim: move it from volumes to volumeClaimTemplates."
    )]
    ClaimTemplates,
    #[strum(
        to_string = "give each pod its own claim: make the volume ephemeral, with a volumeClaimTemplate."
    )]
    EphemeralVolume,
    #[strum(
        to_string = "run one replica, or give each its own claim: use a StatefulSet with volumeClaimTemplates."
    )]
    BecomeStatefulSet,
    #[strum(
        to_string = "its PersistentVolume names a disk that is in use. Give this claim a disk of its own."
    )]
    OwnDiskForClaim,
    #[strum(to_string = "give this pod a disk of its own.")]
    OwnDiskForPod,
    #[strum(to_string = "stop that pod first, or give this one a claim of its own.")]
    StopHolder,
    #[strum(to_string = "run it beside that pod. Add to its spec: {0}")]
    AddPin(Pin),
    #[strum(
        to_string = "run it beside that pod. In its spec, replace the choice of node with: {0}"
    )]
    ReplacePin(Pin),
    #[strum(to_string = "try again once that pod has a node, or give this one a claim of its own.")]
    AwaitScheduling,
    #[strum(to_string = "wait. Both pods have the same controller, which will try again.")]
    AwaitRetry,
}

/// It prints as what it does, and the command that does it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkloadPatch(pub Remedy);

/// It prints as a line of YAML.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pin {
    PodAffinity(BTreeMap<Text, Text>),
    Hostname(Text),
}

impl Fix {
    pub(crate) fn patch(action: Action, target: ObjectRef) -> Self {
        Self::Patch(WorkloadPatch(Remedy { action, target, uid: None }))
    }

    pub(crate) fn action(&self) -> Option<Action> {
        if let Self::Patch(WorkloadPatch(remedy)) = self { Some(remedy.action) } else { None }
    }
}

impl fmt::Display for WorkloadPatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.0.action {
            Action::UseRecreate => "use the Recreate strategy",
            Action::ForbidOverlap => "let no runs overlap",
            _ => "run one pod at a time",
        };
        // An owner's name is not validated, so it could be any text.
        let ObjectRef { kind, namespace, name } = &self.0.target;
        let (namespace, name) = (shell_word(namespace), shell_word(name));
        let patch = self.0.patch().unwrap_or_default();
        write!(f, "{what}: kubectl -n {namespace} patch {kind} {name} -p '{patch}'")
    }
}

impl Pin {
    /// To the node of a pod with these labels, if any of them last.
    pub(crate) fn beside(labels: &Labels) -> Option<Self> {
        // A StatefulSet's pod is told apart by its name alone.
        const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
        let is_member = labels.get(POD_NAME).is_some();
        let lasts = |key| if is_member { key == POD_NAME } else { !FLEETING_LABELS.contains(&key) };
        let lasting = labels.iter().filter(|(key, _)| lasts(key));
        let lasting: BTreeMap<_, _> = lasting.map(|(key, it)| (key.into(), it.into())).collect();
        (!lasting.is_empty()).then_some(Self::PodAffinity(lasting))
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hostname(name) => write!(f, "nodeSelector: {}", json!({ HOSTNAME: name })),
            Self::PodAffinity(labels) => {
                let term =
                    json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}});
                let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
                write!(f, "affinity: {}", json!({ "podAffinity": required }))
            }
        }
    }
}
