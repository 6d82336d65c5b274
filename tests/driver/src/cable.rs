//! The link between a loop device and its disk, which can be cut under a mount.
//!
//! A device that is cut keeps only its first sector, which no file system uses. So all other reads
//! and writes fail, also those of the page cache, as they do after a cloud's detach.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;
use rustix::ioctl::{Opcode, Updater, ioctl};

const LOOP_SET_STATUS64: Opcode = 0x4C04;
const LOOP_GET_STATUS64: Opcode = 0x4C05;
const SECTOR_BYTES: u64 = 512;

/// `struct loop_info64`.
#[repr(C)]
#[derive(Default)]
struct Status {
    device: u64,
    inode: u64,
    rdevice: u64,
    offset: u64,
    /// Zero is no limit.
    size_limit: u64,
    rest: [u64; 24],
}

/// While this is open, Linux cannot give the device to another disk.
pub(crate) struct Cable(File);

impl Cable {
    /// Nothing if the device no longer leads to this disk: loop devices are the whole machine's.
    pub(crate) fn between(device: &Path, disk: &Path) -> io::Result<Option<Self>> {
        let (cable, mut status) = (Self(File::open(device)?), Status::default());
        match cable.exchange::<LOOP_GET_STATUS64>(&mut status) {
            Err(Errno::NXIO) => Ok(None),
            Err(errno) => Err(errno.into()),
            Ok(()) => Ok((status.inode == disk.metadata()?.ino()).then_some(cable)),
        }
    }

    pub(crate) fn pull(&self) -> io::Result<()> {
        self.limit(SECTOR_BYTES)
    }

    pub(crate) fn plug_in(&self) -> io::Result<()> {
        self.limit(0)
    }

    fn limit(&self, size_limit: u64) -> io::Result<()> {
        let mut status = Status::default();
        self.exchange::<LOOP_GET_STATUS64>(&mut status)?;
        Ok(self.exchange::<LOOP_SET_STATUS64>(&mut Status { size_limit, ..status })?)
    }

    #[allow(unsafe_code, reason = "no safe call changes a loop device that is in use")]
    fn exchange<const OPCODE: Opcode>(&self, status: &mut Status) -> Result<(), Errno> {
        // SAFETY: both opcodes take a pointer to the 232 bytes of `Status`, and any bytes are one.
        unsafe { ioctl(&self.0, Updater::<OPCODE, Status>::new(status)) }
    }
}
