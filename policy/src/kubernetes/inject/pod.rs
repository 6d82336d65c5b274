//! The fields of a driver's pod that injection reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::endpoint::PRIVATE_FOLDER;
use super::{NAME, Obstacle, STATE_VOLUME, has};
use crate::kubernetes::object::{Affinity, Labels, List, Named, Text, or_default};

/// A Pod, or a workload's template for one. A patch must know an absent list from an empty one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DriverPod {
    pub(super) metadata: Option<Metadata>,
    pub(super) spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub labels: Option<BTreeMap<Text, String>>,
    pub annotations: Option<BTreeMap<Text, String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub containers: List<Container>,
    pub init_containers: Option<Vec<Named>>,
    pub volumes: Option<Vec<Named>>,
    pub image_pull_secrets: Option<Vec<Named>>,
    #[serde(rename = "hostPID", deserialize_with = "or_default")]
    pub host_pid: bool,
    pub share_process_namespace: Option<bool>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: Identity,
    service_account_name: Option<Text>,
    /// The older spelling, which some charts still use.
    service_account: Option<Text>,
    resources: Option<IgnoredAny>,
    os: Option<Named>,
    node_name: Option<Text>,
    node_selector: Labels,
    #[serde(deserialize_with = "or_default")]
    affinity: Affinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub name: Text,
    pub command: List<String>,
    pub args: List<String>,
    pub env: List<Variable>,
    pub volume_mounts: List<VolumeMount>,
    #[serde(deserialize_with = "or_default")]
    pub security_context: Identity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Variable {
    pub name: Text,
    pub value: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VolumeMount {
    pub name: Text,
    pub mount_path: String,
    pub sub_path: Option<String>,
    pub sub_path_expr: Option<String>,
    pub mount_propagation: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    pub run_as_user: Option<i64>,
    pub run_as_group: Option<i64>,
    pub run_as_non_root: Option<bool>,
    pub privileged: Option<bool>,
}

impl DriverPod {
    pub fn has_sidecar(&self) -> bool {
        has(self.spec.init_containers.as_deref(), NAME)
    }

    pub fn service_account(&self) -> &str {
        let spec = &self.spec;
        spec.service_account_name
            .as_deref()
            .or(spec.service_account.as_deref())
            .unwrap_or("default")
    }

    /// The node that it is bound or pinned to by name, as a DaemonSet's pod is.
    pub fn node(&self) -> Option<&str> {
        let bound = self.spec.node_name.as_deref().filter(|node| !node.is_empty());
        bound.or_else(|| self.spec.affinity.node_affinity.required.as_ref()?.only_name())
    }

    /// Whether its `nodeSelector` keeps it on nodes with this label.
    pub fn selects(&self, key: &str, value: &str) -> bool {
        self.spec.node_selector.get(key) == Some(value)
    }

    /// Fails if the API server or the kubelet could refuse the pod with the sidecar in it.
    pub(super) fn check_room(&self, plugin: &Container) -> Result<(), Obstacle> {
        let spec = &self.spec;
        if spec.os.as_ref().is_some_and(|os| os.name == "windows")
            || self.selects("kubernetes.io/os", "windows")
        {
            return Err(Obstacle::Windows);
        }
        if spec.resources.is_some() {
            return Err(Obstacle::PodResources);
        }
        let is_taken = |name: &&str| {
            has(spec.volumes.as_deref(), name)
                || spec.containers.iter().any(|container| container.name == name)
                || plugin
                    .volume_mounts
                    .iter()
                    .any(|it| it.mount_path.trim_end_matches('/') == *name)
        };
        let taken = [NAME, STATE_VOLUME, PRIVATE_FOLDER].into_iter().find(is_taken);
        taken.map_or(Ok(()), |name| Err(Obstacle::Taken(name)))
    }
}

impl Container {
    pub(super) fn has_flag(&self, name: &str) -> bool {
        self.command.iter().chain(self.args.iter()).any(|word| flag_name(word) == Some(name))
    }
}

/// Go takes a flag with one dash or two.
pub(super) fn flag_name(word: &str) -> Option<&str> {
    word.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}
