//! Pods.

use jiff::Timestamp;
use serde::Deserialize;

use super::meta::or_default;
use super::{Claim, CloudDisks, Labels, List, Metadata, Text};
use crate::kubernetes::selector::{NodeSelector, PodTerm};

/// A Pod, or a workload's template for one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    pub(crate) spec: PodSpec,
    #[serde(deserialize_with = "or_default")]
    pub(crate) status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    pub volumes: List<PodVolume>,
    pub node_name: Option<Text>,
    pub node_selector: Labels,
    #[serde(deserialize_with = "or_default")]
    pub affinity: Affinity,
    pub scheduling_gates: List<Named>,
    pub security_context: Option<SecurityContext>,
    pub os: Option<Named>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Named {
    pub name: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Affinity {
    #[serde(deserialize_with = "or_default")]
    pub node_affinity: Required<Option<NodeSelector>>,
    #[serde(deserialize_with = "or_default")]
    pub pod_affinity: Required<List<PodTerm>>,
}

/// The half of an affinity that binds the scheduler. A preference proves nothing.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Required<T> {
    #[serde(default, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: T,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SecurityContext {
    pub fs_group: Option<i64>,
    pub fs_group_change_policy: Option<Text>,
    pub supplemental_groups: List<i64>,
    pub se_linux_change_policy: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodVolume {
    pub name: Text,
    pub persistent_volume_claim: Option<ClaimReference>,
    pub ephemeral: Option<Box<Ephemeral>>,
    /// Whichever of the four kinds of volume made of files from the API it is.
    #[serde(rename = "secret", alias = "configMap", alias = "projected", alias = "downwardAPI")]
    pub files: Option<Files>,
    #[serde(flatten)]
    pub disk: CloudDisks,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimReference {
    pub claim_name: Text,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Ephemeral {
    pub volume_claim_template: Claim,
}

/// Any level of a Secret, ConfigMap, projected or downward API volume that can carry a file mode.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Files {
    #[serde(rename = "defaultMode", alias = "mode")]
    mode: Option<u32>,
    #[serde(rename = "items", alias = "sources")]
    parts: List<Files>,
    #[serde(rename = "secret", alias = "configMap", alias = "downwardAPI")]
    source: Option<Box<Files>>,
}

impl Files {
    /// A file without a mode gets 0644.
    pub(crate) fn are_world_readable(&self) -> bool {
        self.mode.is_none_or(|mode| mode & 0o004 != 0)
            && self.parts.iter().chain(self.source.as_deref()).all(Self::are_world_readable)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodStatus {
    pub phase: Option<Phase>,
    pub conditions: List<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Phase {
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Condition {
    r#type: Text,
    status: Text,
    reason: Text,
    /// As text, since Kubernetes takes times that jiff does not.
    last_transition_time: Option<Text>,
}

impl Pod {
    /// False once it has finished or is being deleted. A controller replaces such a pod at once, so
    /// counting it would reject the replacement in every eviction and drain.
    pub fn holds_its_volumes(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && !matches!(self.status.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    /// A mirror pod only reports one that a kubelet already runs from a file.
    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.mirror.is_some()
    }

    pub(crate) fn has_mounted(&self) -> bool {
        self.status.phase == Some(Phase::Running)
            || self
                .condition("PodReadyToStartContainers")
                .is_some_and(|ready| ready.status == "True")
    }

    pub(crate) fn unschedulable_since(&self) -> Option<Timestamp> {
        let scheduled = self.condition("PodScheduled")?;
        let since = scheduled.last_transition_time.as_ref()?.parse().ok();
        since.filter(|_| scheduled.status == "False" && scheduled.reason == "Unschedulable")
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }
}
