//! Whether the node is nearly out of something that starting a pod needs.

use std::{fs, io, path::Path};

use rustix::{
    fs::inotify::{self, CreateFlags},
    io::Errno,
};
use strum::{EnumIter, IntoStaticStr};

use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub(crate) enum Resource {
    FileHandles,
    InotifyInstances,
    DiskSpace,
    Inodes,
}

impl Resource {
    /// The evidence, if the node is short of it.
    pub(crate) fn shortage(self, config: &Config) -> io::Result<Option<String>> {
        let (limit, disk) = (config.node_limit, config.node_disk());
        Ok(match self {
            Self::FileHandles => {
                let (used, total) = file_handles(&config.proc_root)?;
                over(limit, used, total, "file handles (fs.file-max)")
            }
            Self::InotifyInstances => {
                let free = free_inotify_instances(config.min_free_inotify.into())?;
                (free < config.min_free_inotify.into()).then(|| {
                    format!("{free} inotify instances are free (fs.inotify.max_user_instances)")
                })
            }
            Self::DiskSpace => {
                let fs = rustix::fs::statvfs(disk)?;
                let mebibytes = |blocks: u64| blocks.saturating_mul(fs.f_frsize) >> 20;
                let used = mebibytes(fs.f_blocks.saturating_sub(fs.f_bavail));
                over(limit, used, mebibytes(fs.f_blocks), &format!("MiB on {}", disk.display()))
            }
            Self::Inodes => {
                let fs = rustix::fs::statvfs(disk)?;
                let used = fs.f_files.saturating_sub(fs.f_favail);
                over(limit, used, fs.f_files, &format!("inodes on {}", disk.display()))
            }
        })
    }
}

/// A total of zero means no limit, as btrfs has none on inodes.
pub(super) fn over(limit: u8, used: u64, total: u64, what: &str) -> Option<String> {
    let percent = (u128::from(used) * 100).checked_div(total.into())?;
    (percent >= limit.into()).then(|| format!("{used} of {total} {what} are in use: {percent}%"))
}

fn file_handles(proc_root: &Path) -> io::Result<(u64, u64)> {
    let text = fs::read_to_string(proc_root.join("sys/fs/file-nr"))?;
    match text.split_whitespace().map(str::parse::<u64>).collect::<Vec<_>>()[..] {
        [Ok(allocated), Ok(free), Ok(max)] => Ok((allocated.saturating_sub(free), max)),
        _ => Err(io::Error::other("sys/fs/file-nr is not three numbers")),
    }
}

/// Counts up to `enough`. The kernel shows the count nowhere, and other pods' descriptors are
/// hidden, so the only way is to take some for a moment. The limit is for each user, and in a
/// node pod ours is root, as is the kubelet's.
fn free_inotify_instances(enough: usize) -> io::Result<usize> {
    let mut taken = Vec::new();
    while taken.len() < enough {
        match inotify::init(CreateFlags::CLOEXEC) {
            Ok(instance) => taken.push(instance),
            Err(Errno::MFILE) => {
                // The error is the same when this process is out of descriptors.
                fs::File::open("/")?;
                break;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(taken.len())
}
