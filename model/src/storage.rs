//! Claims, volumes, classes, attachments, snapshots and drivers.

use std::collections::BTreeMap;

use compact_str::format_compact;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::fields::{Text, Time, fields};
use crate::kind::{Kind, ObjectRef};
use crate::meta::{Condition, ObjectMeta, Reference};
use crate::quantity::{Bytes, Quantity};
use crate::selector::NodeSelector;

fields! {
    /// A claim, or a template for one.
    PersistentVolumeClaim { metadata: ObjectMeta, spec: ClaimSpec, status: ClaimStatus }
    ClaimSpec {
        access_modes: Vec<AccessMode>,
        volume_name: Text,
        storage_class_name: Option<Text>,
        resources: ClaimResources,
        data_source: Option<Box<DataSource>>,
        data_source_ref: Option<Box<DataSource>>,
    }
    ClaimResources { requests: Storage }
    Storage { storage: Quantity }
    DataSource { api_group: Text, kind: Text, name: Text, namespace: Text }
    ClaimStatus {
        phase: ClaimPhase,
        capacity: Storage,
        conditions: Vec<Condition>,
        allocated_resource_statuses: ResizeStatus,
    }
    ResizeStatus { storage: Text }

    PersistentVolume {
        metadata: ObjectMeta,
        spec: PersistentVolumeSpec,
        status: PersistentVolumeStatus,
    }
    PersistentVolumeStatus { phase: VolumePhase, message: Text, last_phase_transition_time: Time }
    PersistentVolumeSpec {
        access_modes: Vec<AccessMode>,
        volume_mode: Text,
        mount_options: Vec<Text>,
        claim_ref: Option<Reference>,
        #[serde(rename = "persistentVolumeReclaimPolicy")]
        reclaim_policy: Text,
        node_affinity: VolumeNodeAffinity,
        csi: Option<CsiSource>,
        local: Option<Box<PathSource>>,
        host_path: Option<Box<PathSource>>,
        azure_file: Option<IgnoredAny>,
        nfs: Option<Box<NfsSource>>,
        /// Present for the other network file systems that are built into Kubernetes.
        #[serde(rename = "cephfs", alias = "glusterfs")]
        other_share: Option<IgnoredAny>,
        aws_elastic_block_store: Option<Box<CloudDisk>>,
        gce_persistent_disk: Option<Box<CloudDisk>>,
        azure_disk: Option<Box<CloudDisk>>,
    }
    VolumeNodeAffinity { required: Option<NodeSelector> }
    CsiSource { driver: Text, volume_handle: Text, fs_type: Text, read_only: bool, volume_attributes: VolumeAttributes }
    /// What a driver with several kinds of volume says of this one.
    VolumeAttributes { protocol: Text, share: Text, server: Text }
    NfsSource { server: Text, read_only: bool }
    PathSource { path: Text }
    CloudDisk {
        #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI")]
        id: Text,
        read_only: bool,
    }

    StorageClass { metadata: ObjectMeta, provisioner: Text, volume_binding_mode: Text, allow_volume_expansion: bool }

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
    CsiNodeDriver { name: Text, #[serde(rename = "nodeID")] node_id: Text, allocatable: AttachLimit }
    AttachLimit { count: Option<u32> }

    CsiDriver { metadata: ObjectMeta, spec: CsiDriverSpec }
    CsiDriverSpec { attach_required: Option<bool>, fs_group_policy: Text, storage_capacity: bool }

    /// The room that a driver has for one class, in one part of the cluster.
    CsiStorageCapacity {
        metadata: ObjectMeta,
        storage_class_name: Text,
        capacity: Quantity,
        maximum_volume_size: Quantity,
    }

    VolumeSnapshot { metadata: ObjectMeta, status: SnapshotStatus }
    SnapshotStatus {
        ready_to_use: bool,
        error: Option<VolumeError>,
        bound_volume_snapshot_content_name: Text,
    }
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
pub enum VolumePhase {
    Available,
    Bound,
    Released,
    Failed,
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

    /// The one of this type, if it holds.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind).filter(|it| it.is_true())
    }

    /// What it asks for, and what it has.
    pub fn sizes(&self) -> Option<(Bytes, Bytes)> {
        self.spec.resources.requests.storage.get().zip(self.status.capacity.storage.get())
    }

    /// Whether it has yet to reach its size. None if it does not tell.
    pub fn is_growing(&self) -> Option<bool> {
        let marks =
            ["Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError"];
        let is_marked = marks.iter().any(|it| self.condition(it).is_some())
            || !self.status.allocated_resource_statuses.storage.is_empty();
        self.sizes().map(|(wanted, has)| wanted > has).or(is_marked.then_some(true))
    }

    /// The snapshot or claim that it is to be a copy of. Any other source is a populator's.
    pub fn source(&self) -> Option<ObjectRef> {
        let source = self.spec.data_source_ref.as_ref().or(self.spec.data_source.as_ref())?;
        let kind = match (&*source.api_group, &*source.kind) {
            ("snapshot.storage.k8s.io", "VolumeSnapshot") => Kind::VolumeSnapshot,
            ("", "PersistentVolumeClaim") => Kind::PersistentVolumeClaim,
            _ => return None,
        };
        let is_near = source.namespace.is_empty();
        let namespace = if is_near { &self.metadata.namespace } else { &source.namespace };
        Some(ObjectRef::new(kind, namespace, &source.name))
    }

    /// The name that its volume has, or that a provisioner would give it.
    pub fn volume_name(&self) -> Text {
        match self.spec.volume_name.as_str() {
            "" => format_compact!("pvc-{}", self.metadata.uid),
            name => name.into(),
        }
    }
}

impl PersistentVolume {
    pub fn id(&self) -> ObjectRef {
        self.metadata.id(Kind::PersistentVolume)
    }

    /// The claim that has it, or last had it.
    pub fn claim(&self) -> Option<ObjectRef> {
        let claim = self.spec.claim_ref.as_ref()?;
        Some(ObjectRef::new(Kind::PersistentVolumeClaim, &claim.namespace, &claim.name))
    }
}

impl PersistentVolumeSpec {
    pub fn cloud_disks(&self) -> CloudDisks<'_> {
        [&self.aws_elastic_block_store, &self.gce_persistent_disk, &self.azure_disk]
            .map(Option::as_deref)
    }
}

impl CsiSource {
    /// Whether its `fsType` is one that only a single machine can have mounted.
    pub fn is_on_disk(&self) -> bool {
        matches!(&*self.fs_type, "ext2" | "ext3" | "ext4" | "xfs" | "btrfs" | "zfs" | "ntfs")
    }
}

impl CsiNode {
    pub fn node_id(&self, driver: &str) -> Option<&str> {
        self.spec.drivers.iter().find(|it| it.name == driver).map(|it| it.node_id.as_str())
    }
}
