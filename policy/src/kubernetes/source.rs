//! The ways in which a pod can name a volume.

use std::fmt;

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use super::object::{CloudDisks, Name, PodVolume, Text};

const EBS: &str = "ebs.csi.aws.com";
const GCE: &str = "pd.csi.storage.gke.io";
const AZURE: &str = "disk.csi.azure.com";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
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

impl Source {
    /// What this volume of `pod` refers to, if it could be limited to one node.
    pub(crate) fn of(pod: &Name, volume: &PodVolume) -> Option<Self> {
        if let Some(claim) = &volume.persistent_volume_claim {
            Some(Self::Claim(Name::new(&pod.namespace, &claim.claim_name)))
        } else if volume.ephemeral.is_some() {
            Some(Self::Claim(Name::new(&pod.namespace, &format!("{}-{}", pod.name, volume.name))))
        } else if volume.disk.gce_persistent_disk.as_ref().is_some_and(|disk| disk.read_only) {
            // GCE attaches a read-only disk to any number of nodes.
            None
        } else {
            Disk::translated(&volume.disk, None).map(Self::Disk)
        }
    }
}

impl fmt::Display for Source {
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
    pub(crate) fn translated(disks: &CloudDisks, zone: Option<&str>) -> Option<Self> {
        if let Some(ebs) = &disks.aws_elastic_block_store {
            // Either `vol-…` or `aws://ZONE/vol-…`.
            ebs.id.rsplit('/').next().map(|id| Self::new(EBS, id))
        } else if let Some(gce) = &disks.gce_persistent_disk {
            let zone = zone.unwrap_or("UNSPECIFIED");
            Some(Self::new(
                GCE,
                &format_compact!("projects/UNSPECIFIED/zones/{zone}/disks/{}", gce.id),
            ))
        } else {
            disks.azure_disk.as_ref().map(|azure| Self::new(AZURE, &azure.id))
        }
    }
}
