//! Files as block devices, and mounts of them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::SeekFrom;
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, UnmountFlags};

use crate::ext4::BLOCK_BYTES;

const FILES_PER_FOLDER: usize = 1000;

/// Makes the disk if there is none.
pub(crate) fn set_size(disk: &Path, bytes: u64) -> io::Result<()> {
    File::options().create(true).append(true).open(disk)?.set_len(bytes)
}

/// Makes an ext4 file system that holds this many empty files.
pub(crate) fn format(disk: &Path, files: usize) -> io::Result<()> {
    let inodes = (files + files / 10 + 1024).to_string();
    run(Command::new("mkfs.ext4")
        .args(["-q", "-F", "-t", "ext4", "-b", &BLOCK_BYTES.to_string(), "-N", &inodes])
        // By default both are shares of the whole disk, most of which is held back.
        .args(["-m", "0", "-J", "size=4"])
        .arg(disk))?;
    if files == 0 {
        return Ok(());
    }
    let device = attach(disk)?;
    let root = tempfile::tempdir()?;
    mount_ext4(&device, root.path())?;
    for file in 0..files {
        let folder = root.path().join(format!("files/{}", file / FILES_PER_FOLDER));
        if file % FILES_PER_FOLDER == 0 {
            fs::create_dir_all(&folder)?;
        }
        File::create(folder.join(file.to_string()))?;
    }
    unmount(root.path())?;
    detach(&device)
}

/// It skips the holes, which are most of a disk.
pub(crate) fn find_blocks(
    disk: &Path,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> io::Result<Vec<Vec<u8>>> {
    let (file, mut found, mut next) = (File::open(disk)?, Vec::new(), 0);
    let mut block = vec![0; usize::try_from(BLOCK_BYTES).map_err(io::Error::other)?];
    loop {
        let start = match rustix::fs::seek(&file, SeekFrom::Data(next)) {
            Err(Errno::NXIO) => return Ok(found),
            data => data? / BLOCK_BYTES * BLOCK_BYTES,
        };
        file.read_exact_at(&mut block, start)?;
        found.extend(is_wanted(&block).then(|| block.clone()));
        next = start + BLOCK_BYTES;
    }
}

pub(crate) fn attach(disk: &Path) -> io::Result<PathBuf> {
    run(Command::new("losetup").args(["--find", "--show"]).arg(disk)).map(PathBuf::from)
}

pub(crate) fn detach(device: &Path) -> io::Result<()> {
    run(Command::new("losetup").arg("--detach").arg(device)).map(drop)
}

/// Makes a device as large as its disk has become.
pub(crate) fn refresh_size(device: &Path) -> io::Result<()> {
    run(Command::new("losetup").arg("--set-capacity").arg(device)).map(drop)
}

pub(crate) fn mount_ext4(device: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    if !is_mounted(target)? {
        mount::mount(device, target, "ext4", MountFlags::empty(), c"errors=remount-ro")?;
    }
    Ok(())
}

/// Shows a folder or a device at a second path.
pub(crate) fn bind(source: &Path, target: &Path, read_only: bool) -> io::Result<()> {
    if is_mounted(target)? {
        return Ok(());
    }
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else {
        File::create(target)?;
    }
    mount::mount_bind(source, target)?;
    if read_only {
        mount::mount_remount(target, MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    Ok(())
}

pub(crate) fn unmount(target: &Path) -> io::Result<()> {
    match mount::unmount(target, UnmountFlags::empty()) {
        Ok(()) | Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub(crate) fn is_mounted(target: &Path) -> io::Result<bool> {
    let table = fs::read_to_string("/proc/self/mounts")?;
    Ok(table.lines().any(|line| line.split(' ').nth(1).map(Path::new) == Some(target)))
}

fn run(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
