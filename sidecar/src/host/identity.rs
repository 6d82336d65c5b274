//! Whether a device is the disk that a volume ID names.
//!
//! `Wrong` pages someone, so it needs an identity and an ID of the same scheme that disagree.

use std::path::Path;

use mountguard_device::DeviceName;
use strum::{Display, IntoStaticStr};

use crate::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub(crate) enum Identity {
    /// The volume's ID, from the NVMe serial.
    #[strum(to_string = "EBS volume {0}")]
    Ebs(Text),
    /// The disk's name, from SCSI page 0x83.
    #[strum(to_string = "GCE disk {0}")]
    Gce(Text),
    /// The image's name.
    #[strum(to_string = "RBD image {0}")]
    Rbd(Text),
    /// The backing file.
    #[strum(to_string = "loop file {0}")]
    Loop(Text),
    /// Says where the disk is attached, but not which disk it is.
    #[strum(to_string = "the Azure disk at LUN {0}")]
    AzureLun(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Verdict {
    Verified,
    Wrong,
    Unverifiable,
}

impl Verdict {
    fn of(matches: bool) -> Self {
        if matches { Self::Verified } else { Self::Wrong }
    }
}

impl Identity {
    /// `published` is the name that the volume was attached under, and `is_volume` says whether
    /// the ledger knows an ID.
    pub(crate) fn verify(
        &self,
        volume: &str,
        published: Option<&DeviceName>,
        is_volume: impl Fn(&str) -> bool,
    ) -> Verdict {
        let verdict = match self {
            Self::Ebs(id) => volume.starts_with("vol-").then(|| Verdict::of(**id == *volume)),
            Self::Gce(name) => gce_disk(volume)
                .map(|disk| Verdict::of(name.strip_suffix("_regional").unwrap_or(name) == disk)),
            Self::Rbd(image) if **image == *volume => Some(Verdict::Verified),
            Self::Rbd(image) => {
                final_uuid(image).zip(ceph_uuid(volume)).map(|(a, b)| Verdict::of(a == b))
            }
            Self::Loop(file) if file.split('/').any(|part| part == volume) => {
                Some(Verdict::Verified)
            }
            Self::Loop(_) => (self.volume_id())
                .filter(|id| *id == volume || is_volume(id) || look_alike(id, volume))
                .map(|id| Verdict::of(id == volume)),
            Self::AzureLun(lun) => match published {
                Some(DeviceName::Lun(published)) if published != lun => Some(Verdict::Wrong),
                _ => None,
            },
        };
        verdict.unwrap_or(Verdict::Unverifiable)
    }

    /// The ID of the volume that this device is, where the identity holds all of it.
    pub(crate) fn volume_id(&self) -> Option<&str> {
        match self {
            Self::Ebs(id) => Some(id),
            Self::Loop(file) => Path::new(&**file).file_stem()?.to_str(),
            Self::Gce(_) | Self::Rbd(_) | Self::AzureLun(_) => None,
        }
    }
}

/// From `projects/P/zones/Z/disks/N` or `projects/P/regions/R/disks/N`.
fn gce_disk(volume: &str) -> Option<&str> {
    Some(volume.strip_prefix("projects/")?.rsplit_once("/disks/")?.1)
}

/// From `version-length-cluster-pool-uuid`. Other drivers' IDs end in a UUID too.
fn ceph_uuid(volume: &str) -> Option<&str> {
    let uuid = final_uuid(volume)?;
    let (_, pool) = volume.strip_suffix(uuid)?.strip_suffix('-')?.rsplit_once('-')?;
    (pool.len() == 16 && pool.chars().all(|c| c.is_ascii_hexdigit())).then_some(uuid)
}

/// A Ceph volume ID and its image's name end in the same UUID, whatever their prefixes.
fn final_uuid(text: &str) -> Option<&str> {
    let uuid = text.get(text.len().checked_sub(36)?..)?;
    let is_hex = uuid.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    (is_hex && uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12])).then_some(uuid)
}

/// IDs from one generator: the same prefix, and hexadecimal tails of the same length.
fn look_alike(a: &str, b: &str) -> bool {
    fn shape(id: &str) -> Option<(&str, usize)> {
        let (prefix, tail) = id.split_once('-')?;
        tail.chars().all(|c| c == '-' || c.is_ascii_hexdigit()).then_some((prefix, tail.len()))
    }
    shape(a).is_some_and(|a| Some(a) == shape(b))
}
