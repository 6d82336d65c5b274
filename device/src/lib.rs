//! The names that drivers give to attached disks, in one spelling each.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The longest `devicePath` that is taken for a name.
const MAX_PATH_BYTES: usize = 255;

/// A slot on a node that one volume at a time can fill. Equal values are the same slot.
///
/// The sidecar's state file stores this type, so its serialized form must not change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceName {
    /// An EBS `devicePath`.
    Path(String),
    /// An Azure logical unit number.
    Lun(u16),
    /// The kernel's own name, such as `rbd0`, for drivers that publish none.
    Kernel(String),
}

impl DeviceName {
    /// Reads the name from a CSI `publish_context`, which a VolumeAttachment keeps as its
    /// `attachmentMetadata`. `get` looks up one key.
    pub fn from_publish_context<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        get("devicePath").and_then(Self::from_path).or_else(|| get("LUN").and_then(Self::from_lun))
    }

    /// EC2 takes a name with or without `/dev/`.
    pub fn from_path(path: &str) -> Option<Self> {
        let path = path.trim();
        let name = path.strip_prefix("/dev/").unwrap_or(path);
        if name.is_empty() || path.len() > MAX_PATH_BYTES {
            return None;
        }
        Some(Self::Path(if name.starts_with('/') { name.into() } else { format!("/dev/{name}") }))
    }

    /// The slot that this name stands for on Xen, where `sdf` is `xvdf`. On Nitro those are two, and
    /// the EBS driver hands out both on a machine with over a hundred volumes.
    #[must_use]
    pub fn on_xen(self) -> Self {
        let Self::Path(path) = &self else { return self };
        match path.strip_prefix("/dev/sd") {
            Some(slot) if is_slot(slot) => Self::Path(format!("/dev/xvd{slot}")),
            _ => self,
        }
    }

    /// Accepts a decimal number, or one of the links that Azure's udev rules make for a LUN.
    pub fn from_lun(lun: &str) -> Option<Self> {
        let lun = lun.trim();
        let digits = lun
            .strip_prefix("/dev/disk/azure/data/by-lun/")
            .or_else(|| Some(lun.strip_prefix("/dev/disk/azure/scsi")?.split_once("/lun")?.1))
            .unwrap_or(lun);
        digits.parse().ok().map(Self::Lun)
    }
}

/// Whether an EC2 instance type, such as `m4.large`, runs on Xen. Every newer family is Nitro.
pub fn is_xen_instance_type(instance_type: &str) -> bool {
    const FAMILIES: &str = "c1 c3 c4 d2 f1 g2 g3 g3s h1 i2 i3 m1 m2 m3 m4 p2 p3 r3 r4 t1 t2 x1 x1e";
    let (family, size) = instance_type.split_once('.').unwrap_or_default();
    size != "metal" && FAMILIES.split(' ').any(|xen| xen == family)
}

/// One or two letters, and perhaps a partition number: `f`, `ba`, `a2`.
fn is_slot(slot: &str) -> bool {
    let letters = slot.trim_end_matches(|c: char| c.is_ascii_digit());
    matches!(letters.len(), 1 | 2) && letters.bytes().all(|b| b.is_ascii_lowercase())
}

impl fmt::Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(name) | Self::Kernel(name) => f.write_str(name),
            Self::Lun(lun) => write!(f, "LUN {lun}"),
        }
    }
}

/// Whether a volume ID is an Azure resource ID, which Azure compares without regard to case.
pub fn ignores_case(volume_id: &str) -> bool {
    const AZURE: &str = "/subscriptions/";
    volume_id.get(..AZURE.len()).is_some_and(|start| start.eq_ignore_ascii_case(AZURE))
}

/// Whether two IDs from one driver name the same volume.
pub fn same_volume(a: &str, b: &str) -> bool {
    a == b || (ignores_case(a) && a.eq_ignore_ascii_case(b))
}

#[cfg(test)]
mod tests;
