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
    /// An EBS `devicePath`, in its `/dev/xvd` spelling.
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

    /// EC2 treats `sdf` and `xvdf` as one slot, with or without `/dev/`.
    pub fn from_path(path: &str) -> Option<Self> {
        let path = path.trim();
        let name = path.strip_prefix("/dev/").unwrap_or(path);
        if name.is_empty() || path.len() > MAX_PATH_BYTES {
            return None;
        }
        Some(Self::Path(match name.strip_prefix("sd") {
            Some(slot) if is_slot(slot) => format!("/dev/xvd{slot}"),
            _ if name.starts_with('/') => name.to_owned(),
            _ => format!("/dev/{name}"),
        }))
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
