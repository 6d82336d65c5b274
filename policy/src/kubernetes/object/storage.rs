//! Claims, volumes and their classes.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::or_default;
use super::{List, Metadata, Text};
use crate::kubernetes::selector::NodeSelector;

/// A PersistentVolumeClaim, or a template for one.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    pub(crate) spec: ClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ClaimSpec {
    pub access_modes: List<AccessMode>,
    pub volume_name: Option<Text>,
    pub storage_class_name: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum AccessMode {
    ReadWriteOnce,
    ReadWriteMany,
    ReadOnlyMany,
    #[serde(other)]
    Other,
}

impl AccessMode {
    /// Whether Kubernetes attaches a volume with these modes to one node at a time, yet lets many
    /// pods ask for it. ReadWriteOncePod is not among them: the scheduler enforces that.
    pub(crate) fn is_single_node(modes: &[Self]) -> bool {
        modes.contains(&Self::ReadWriteOnce)
            && !modes.contains(&Self::ReadWriteMany)
            && !modes.contains(&Self::ReadOnlyMany)
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Metadata,
    pub(crate) spec: VolumeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct VolumeSpec {
    pub access_modes: List<AccessMode>,
    pub claim_ref: Option<Metadata>,
    #[serde(deserialize_with = "or_default")]
    pub node_affinity: VolumeNodeAffinity,
    pub csi: Option<CsiSource>,
    /// Present for the network file systems that are built into Kubernetes.
    #[serde(rename = "nfs", alias = "cephfs", alias = "azureFile", alias = "glusterfs")]
    pub network_file_system: Option<IgnoredAny>,
    #[serde(flatten)]
    pub disk: CloudDisks,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct VolumeNodeAffinity {
    pub required: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CsiSource {
    pub driver: Text,
    pub volume_handle: Text,
}

/// The three disk types from before CSI, which a pod may also name inline.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CloudDisks {
    pub aws_elastic_block_store: Option<CloudDisk>,
    pub gce_persistent_disk: Option<CloudDisk>,
    pub azure_disk: Option<CloudDisk>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CloudDisk {
    #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI")]
    pub id: Text,
    pub read_only: bool,
}

impl CloudDisks {
    pub(crate) fn is_writable(&self) -> bool {
        [&self.aws_elastic_block_store, &self.gce_persistent_disk, &self.azure_disk]
            .into_iter()
            .flatten()
            .any(|disk| !disk.read_only)
    }
}

/// A StorageClass.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Class {
    pub metadata: Metadata,
    pub(crate) provisioner: Text,
}
