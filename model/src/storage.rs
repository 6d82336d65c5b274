//! Claims, volumes, classes, attachments and drivers.

use std::collections::BTreeMap;

use compact_str::format_compact;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::fields::{Text, fields};
use crate::kind::{Kind, ObjectRef};
use crate::meta::{ObjectMeta, Reference};
use crate::selector::NodeSelector;

fields! {
    /// A claim, or a template for one.
    PersistentVolumeClaim { metadata: ObjectMeta, spec: ClaimSpec, status: ClaimStatus }
    ClaimSpec { access_modes: Vec<AccessMode>, volume_name: Text, storage_class_name: Option<Text> }
    ClaimStatus { phase: ClaimPhase }

    PersistentVolume { metadata: ObjectMeta, spec: PersistentVolumeSpec }
    PersistentVolumeSpec {
        access_modes: Vec<AccessMode>,
        volume_mode: Text,
        claim_ref: Option<Reference>,
        node_affinity: VolumeNodeAffinity,
        csi: Option<CsiSource>,
        local: Option<IgnoredAny>,
        azure_file: Option<IgnoredAny>,
        /// Present for the other network file systems that are built into Kubernetes.
        #[serde(rename = "nfs", alias = "cephfs", alias = "glusterfs")]
        network_file_system: Option<IgnoredAny>,
        aws_elastic_block_store: Option<Box<CloudDisk>>,
        gce_persistent_disk: Option<Box<CloudDisk>>,
        azure_disk: Option<Box<CloudDisk>>,
    }
    VolumeNodeAffinity { required: Option<NodeSelector> }
    CsiSource { driver: Text, volume_handle: Text, fs_type: Text }
    CloudDisk {
        #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI")]
        id: Text,
        read_only: bool,
    }

    StorageClass { metadata: ObjectMeta, provisioner: Text, volume_binding_mode: Text }

    VolumeAttachment { metadata: ObjectMeta, spec: AttachmentSpec, status: AttachmentStatus }
    AttachmentSpec { attacher: Text, node_name: Text, source: AttachmentSource }
    AttachmentSource { persistent_volume_name: Text }
    AttachmentStatus {
        attached: bool,
        attachment_metadata: BTreeMap<Text, Text>,
        attach_error: Option<VolumeError>,
        detach_error: Option<VolumeError>,
    }
    VolumeError { message: Text }

    CsiNode { metadata: ObjectMeta, spec: CsiNodeSpec }
    CsiNodeSpec { drivers: Vec<CsiNodeDriver> }
    CsiNodeDriver { name: Text, #[serde(rename = "nodeID")] node_id: Text }

    CsiDriver { metadata: ObjectMeta, spec: CsiDriverSpec }
    CsiDriverSpec { attach_required: Option<bool>, fs_group_policy: Text }
}

/// The three disk types from before CSI, which a pod may also name inline: EBS, GCE and Azure.
pub type CloudDisks<'a> = [Option<&'a CloudDisk>; 3];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadWriteOncePod,
    ReadWriteMany,
    ReadOnlyMany,
    #[serde(other)]
    Unknown,
}

impl AccessMode {
    /// Whether Kubernetes refuses to attach a volume with these modes to a second node.
    pub fn is_single_node(modes: &[Self]) -> bool {
        let is_many = |mode: &Self| matches!(mode, Self::ReadWriteMany | Self::ReadOnlyMany);
        !modes.is_empty() && !modes.iter().any(is_many)
    }

    /// Whether it also lets many pods ask for it. The scheduler enforces ReadWriteOncePod.
    pub fn is_read_write_once(modes: &[Self]) -> bool {
        Self::is_single_node(modes) && modes.contains(&Self::ReadWriteOnce)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ClaimPhase {
    Pending,
    Bound,
    Lost,
    #[default]
    #[serde(other)]
    Unknown,
}

impl PersistentVolumeClaim {
    pub fn id(&self) -> ObjectRef {
        self.metadata.id(Kind::PersistentVolumeClaim)
    }

    pub fn is_stuck(&self) -> bool {
        matches!(self.status.phase, ClaimPhase::Pending | ClaimPhase::Lost)
    }

    pub fn class(&self) -> Option<&str> {
        let annotated = self.metadata.annotations.get("volume.beta.kubernetes.io/storage-class");
        annotated.or(self.spec.storage_class_name.as_deref()).filter(|class| !class.is_empty())
    }

    /// Set once Kubernetes has handed the claim over.
    pub fn provisioner(&self) -> Option<&str> {
        [
            "volume.kubernetes.io/storage-provisioner",
            "volume.beta.kubernetes.io/storage-provisioner",
        ]
        .into_iter()
        .find_map(|key| self.metadata.annotations.get(key))
    }

    /// The name that its volume has, or that a provisioner would give it.
    pub fn volume_name(&self) -> Text {
        match self.spec.volume_name.as_str() {
            "" => format_compact!("pvc-{}", self.metadata.uid),
            name => name.into(),
        }
    }
}

impl PersistentVolumeSpec {
    pub fn cloud_disks(&self) -> CloudDisks<'_> {
        [&self.aws_elastic_block_store, &self.gce_persistent_disk, &self.azure_disk]
            .map(Option::as_deref)
    }
}

impl CsiNode {
    pub fn node_id(&self, driver: &str) -> Option<&str> {
        self.spec.drivers.iter().find(|it| it.name == driver).map(|it| it.node_id.as_str())
    }
}
