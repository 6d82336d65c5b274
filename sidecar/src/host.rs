//! What the kernel says: the driver's mounts, the devices behind them, and the node's resources.
//! Reading blocks, so it happens on threads of its own.

pub(crate) mod identity;
mod mountinfo;
pub(crate) mod resources;
pub(crate) mod scan;
mod sysfs;

use self::identity::Identity;
use crate::text::Text;

/// One mount, with the device behind it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mounted {
    pub(crate) path: Text,
    /// The directory of the file system that is mounted. A raw device counts as `/`.
    pub(crate) root: Text,
    /// `None` for NFS, tmpfs and the like.
    pub(crate) device: Option<Device>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Device {
    /// `major:minor`.
    pub(crate) number: Text,
    /// The kernel's, such as `nvme1n1`.
    pub(crate) name: Text,
    pub(crate) diskseq: Option<u64>,
    pub(crate) identity: Option<Identity>,
}

impl Mounted {
    /// The device, unless the volume is one directory on a file system that others may share.
    pub(crate) fn whole_device(&self) -> Option<&Device> {
        self.device.as_ref().filter(|_| &*self.root == "/")
    }
}

#[cfg(test)]
mod tests;
