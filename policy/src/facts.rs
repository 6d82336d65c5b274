//! What is kept of claims, volumes and classes.

use mountguard_model::{
    AccessMode, Name, NodeSelector, PersistentVolume, PersistentVolumeClaim, StorageClass, Text,
};
use serde::{Deserialize, Serialize};

use crate::settings::{GID, Mode, Rwo};
use crate::source::Disk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimFacts {
    pub(crate) uid: Text,
    pub(crate) is_read_write_once: bool,
    pub volume: Option<Text>,
    pub(crate) class: Option<Text>,
    pub(crate) rwo: Option<Box<str>>,
    pub(crate) gid: Option<Box<str>>,
}

impl From<&PersistentVolumeClaim> for ClaimFacts {
    fn from(PersistentVolumeClaim { metadata, spec, .. }: &PersistentVolumeClaim) -> Self {
        Self {
            uid: metadata.uid.clone(),
            is_read_write_once: AccessMode::is_read_write_once(&spec.access_modes),
            volume: Some(spec.volume_name.clone()).filter(|volume| !volume.is_empty()),
            class: spec.storage_class_name.clone(),
            rwo: metadata.annotations.get(Rwo::KEY).map(Box::from),
            gid: metadata.annotations.get(GID).map(Box::from),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VolumeFacts {
    pub(crate) is_read_write_once: bool,
    pub(crate) is_network_file_system: bool,
    pub claim: Option<Name>,
    pub disk: Option<Disk>,
    pub(crate) node_affinity: Option<NodeSelector>,
    pub(crate) gid: Option<Box<str>>,
}

impl From<PersistentVolume> for VolumeFacts {
    fn from(PersistentVolume { metadata, spec }: PersistentVolume) -> Self {
        let labels = &metadata.labels;
        let keys = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
        let zone = keys.into_iter().find_map(|key| labels.get(key));
        Self {
            is_read_write_once: AccessMode::is_read_write_once(&spec.access_modes),
            is_network_file_system: spec.network_file_system.is_some(),
            claim: spec.claim_ref.as_ref().map(|claim| Name::new(&claim.namespace, &claim.name)),
            disk: match &spec.csi {
                // Such a handle means another disk on each node.
                Some(csi) if csi.volume_handle.starts_with("local-ebs://") => None,
                Some(csi) => Some(Disk::new(&csi.driver, &csi.volume_handle)),
                None => Disk::translated(spec.cloud_disks(), zone),
            },
            node_affinity: spec.node_affinity.required,
            gid: metadata.annotations.get(GID).map(Box::from),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassFacts {
    pub provisioner: Text,
    pub(crate) is_default: bool,
    pub(crate) gid: Option<Text>,
}

impl From<StorageClass> for ClassFacts {
    fn from(StorageClass { metadata, provisioner, .. }: StorageClass) -> Self {
        let default = metadata.annotations.get("storageclass.kubernetes.io/is-default-class");
        let gid = metadata.annotations.get(GID).map(Text::from);
        Self { provisioner, is_default: default == Some("true"), gid }
    }
}
