//! The ways in which a pod can name a volume.

use std::fmt;

use mountguard_model::{CloudDisks, Name, Text, Volume};
use serde::{Deserialize, Serialize};

const EBS: &str = "ebs.csi.aws.com";
const GCE: &str = "pd.csi.storage.gke.io";
const AZURE: &str = "disk.csi.azure.com";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VolumeSource {
    Claim(Name),
    /// Named inline in the pod.
    Disk(Disk),
}

/// A volume's real identity. Any number of PersistentVolumes may describe one disk.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Disk {
    pub(crate) driver: Text,
    handle: Text,
}

impl VolumeSource {
    /// What this volume of `pod` refers to, if it could be limited to one node.
    pub(crate) fn of(pod: &Name, volume: &Volume) -> Option<Self> {
        if let Some(claim) = volume.claim_name(&pod.name) {
            Some(Self::Claim(Name { namespace: pod.namespace.clone(), name: claim }))
        } else if volume.gce_persistent_disk.as_ref().is_some_and(|disk| disk.read_only) {
            // GCE attaches a read-only disk to any number of nodes.
            None
        } else {
            Disk::translated(volume.cloud_disks(), None).map(Self::Disk)
        }
    }
}

impl fmt::Display for VolumeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(claim) => write!(f, "claim {:?}", claim.name),
            Self::Disk(disk) => {
                write!(f, "disk {:?}", disk.handle.trim_start_matches(UNPLACED_GCE_DISK))
            }
        }
    }
}

const UNPLACED_GCE_DISK: &str = "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/";

impl Disk {
    pub(crate) fn new(driver: &str, handle: &str) -> Self {
        // Azure compares its IDs without regard to case.
        let handle =
            if driver == AZURE { handle.to_ascii_lowercase().into() } else { handle.into() };
        Self { driver: driver.into(), handle }
    }

    /// The identity that CSI migration gives a disk of a type from before CSI.
    pub(crate) fn translated([ebs, gce, azure]: CloudDisks, zone: Option<&str>) -> Option<Self> {
        if let Some(ebs) = ebs {
            // Either `vol-…` or `aws://ZONE/vol-…`.
            ebs.id.rsplit('/').next().map(|id| Self::new(EBS, id))
        } else if let Some(gce) = gce {
            let zone = zone.unwrap_or("UNSPECIFIED");
            Some(Self::new(GCE, &format!("projects/UNSPECIFIED/zones/{zone}/disks/{}", gce.id)))
        } else {
            azure.map(|azure| Self::new(AZURE, &azure.id))
        }
    }
}
