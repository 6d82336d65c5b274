//! A mount and its block device, as the kernel shows them.

use super::identity::Identity;
use crate::text::Text;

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
