//! What is kept of claims, volumes and classes.

use serde::{Deserialize, Serialize};

use crate::kubernetes::object::{AccessMode, Claim, Class, Name, Text, Volume};
use crate::kubernetes::selector::NodeSelector;
use crate::kubernetes::source::Disk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClaimFacts {
    pub uid: Text,
    pub is_single_node: bool,
    pub volume: Option<Text>,
    pub class: Option<Text>,
    pub rwo: Option<Box<str>>,
    pub gid: Option<Box<str>>,
}

impl From<&Claim> for ClaimFacts {
    fn from(Claim { metadata, spec }: &Claim) -> Self {
        Self {
            uid: metadata.uid.clone(),
            is_single_node: AccessMode::is_single_node(&spec.access_modes),
            volume: spec.volume_name.clone().filter(|volume| !volume.is_empty()),
            class: spec.storage_class_name.clone(),
            rwo: metadata.annotations.rwo.as_deref().map(Box::from),
            gid: metadata.annotations.gid.as_deref().map(Box::from),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct VolumeFacts {
    pub is_single_node: bool,
    pub is_network_file_system: bool,
    pub claim: Option<Name>,
    pub disk: Option<Disk>,
    pub node_affinity: Option<NodeSelector>,
    pub gid: Option<Box<str>>,
}

impl From<Volume> for VolumeFacts {
    fn from(Volume { metadata, spec }: Volume) -> Self {
        let labels = &metadata.labels;
        let zone = labels
            .get("topology.kubernetes.io/zone")
            .or(labels.get("failure-domain.beta.kubernetes.io/zone"));
        Self {
            is_single_node: AccessMode::is_single_node(&spec.access_modes),
            is_network_file_system: spec.network_file_system.is_some(),
            claim: spec.claim_ref.map(|claim| claim.full_name()),
            disk: match spec.csi {
                // Such a handle means another disk on each node.
                Some(csi) if csi.volume_handle.starts_with("local-ebs://") => None,
                Some(csi) => Some(Disk::new(&csi.driver, &csi.volume_handle)),
                None => Disk::translated(&spec.disk, zone),
            },
            node_affinity: spec.node_affinity.required,
            gid: metadata.annotations.gid.as_deref().map(Box::from),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassFacts {
    pub provisioner: Text,
    pub is_default: bool,
    pub gid: Option<Text>,
}

impl From<Class> for ClassFacts {
    fn from(Class { metadata, provisioner }: Class) -> Self {
        let annotations = metadata.annotations;
        Self {
            provisioner,
            is_default: annotations.is_default_class.as_deref() == Some("true"),
            gid: annotations.gid,
        }
    }
}
