//! The folder that stands for a cloud's API.
//!
//! ```text
//! disks/VOLUME.img          the disk
//! volumes/VOLUME.json       whose it is and where it is attached
//! faults/NAMESPACE/CLAIM    a Fault, as JSON
//! node-faults/NODE          one for every volume on that node
//! ```

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cable::Cable;
use crate::fault::Fault;
use crate::{disk, ext4};

#[derive(Clone, Debug)]
pub struct Cloud {
    root: PathBuf,
}

/// How a volume's device is named. A StorageClass chooses with the parameter `naming`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Naming {
    /// `/dev/xvdaa` and up, as EBS.
    DevicePath,
    /// `0` and up, as Azure.
    Lun,
}

impl Naming {
    /// The key in `publish_context`.
    pub fn key(self) -> &'static str {
        match self {
            Self::DevicePath => "devicePath",
            Self::Lun => "LUN",
        }
    }

    /// Every name, in the order in which they are handed out.
    pub(crate) fn names(self) -> Vec<String> {
        match self {
            Self::DevicePath => ('a'..='b')
                .flat_map(|a| ('a'..='z').map(move |b| format!("/dev/xvd{a}{b}")))
                .collect(),
            Self::Lun => (0..64).map(|lun: u8| lun.to_string()).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Volume {
    pub id: String,
    /// `namespace/name`
    pub claim: String,
    pub naming: Naming,
    /// How many names to pass over. It gives a test a range that no other uses.
    pub skip_names: usize,
    pub bytes: u64,
    /// The size of the file system, which is the most that the volume can grow to. None for a raw
    /// block volume.
    pub ceiling: Option<u64>,
    pub attachment: Option<Attachment>,
}

impl Volume {
    /// The part of its file system that it has not grown into.
    pub(crate) fn spare(&self) -> u64 {
        self.ceiling.map_or(0, |ceiling| ceiling - self.bytes)
    }

    pub(crate) fn device(&self) -> Option<&Path> {
        self.attachment.as_ref()?.device.as_deref()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attachment {
    pub node: String,
    pub name: String,
    /// The loop device, unless the driver runs without disks.
    pub device: Option<PathBuf>,
}

impl Cloud {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Replaces the fault of `namespace/claim`, which need not exist yet.
    pub fn inflict(&self, claim: &str, fault: &Fault) -> io::Result<()> {
        write(&self.fault_file(claim), fault)
    }

    pub fn lift(&self, claim: &str) -> io::Result<()> {
        std::fs::remove_file(self.fault_file(claim))
    }

    /// Replaces the fault of a whole node, which strikes in the steps that run there.
    pub fn inflict_on_node(&self, node: &str, fault: &Fault) -> io::Result<()> {
        write(&self.node_fault_file(node), fault)
    }

    pub fn lift_from_node(&self, node: &str) -> io::Result<()> {
        std::fs::remove_file(self.node_fault_file(node))
    }

    /// Gives the mounted file system of `namespace/claim` an error, so that the kernel makes it
    /// read-only until it is next staged.
    pub fn damage(&self, claim: &str) -> io::Result<()> {
        let volumes = self.volumes()?;
        let device = volumes.iter().filter(|volume| volume.claim == claim).find_map(Volume::device);
        ext4::raise_error(device.ok_or(ErrorKind::NotFound)?)
    }

    /// What is really on a disk, whatever any node has in its page cache.
    pub fn blocks_starting_with(&self, id: &str, start: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        disk::find_blocks(&self.disk(id), |block| block.starts_with(start))
    }

    /// Lets no write of this node reach a disk while `end` runs. If that ends all of the node's
    /// mounts, what was not flushed is lost, as in a power cut.
    pub fn without_disks(&self, node: &str, end: impl FnOnce()) -> io::Result<()> {
        let mut cables = Vec::new();
        for volume in self.volumes()? {
            if let Some(Attachment { node: host, device: Some(device), .. }) = &volume.attachment
                && host == node
            {
                cables.extend(Cable::between(device, &self.disk(&volume.id))?);
            }
        }
        cables.iter().try_for_each(Cable::pull)?;
        end();
        cables.iter().try_for_each(Cable::plug_in)
    }

    /// The claim's own, or else its node's. The driver's controller is on no node.
    pub(crate) fn fault(&self, claim: &str, node: &str) -> io::Result<Option<Fault>> {
        match read(&self.fault_file(claim))? {
            None if !node.is_empty() => read(&self.node_fault_file(node)),
            own => Ok(own),
        }
    }

    pub(crate) fn disk(&self, id: &str) -> PathBuf {
        self.root.join(format!("disks/{id}.img"))
    }

    pub(crate) fn volume(&self, id: &str) -> io::Result<Option<Volume>> {
        read(&self.volume_file(id))
    }

    pub(crate) fn volumes(&self) -> io::Result<Vec<Volume>> {
        let mut volumes = Vec::new();
        for entry in std::fs::read_dir(self.root.join("volumes"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                volumes.extend(read(&path)?);
            }
        }
        Ok(volumes)
    }

    pub(crate) fn save(&self, volume: &Volume) -> io::Result<()> {
        write(&self.volume_file(&volume.id), volume)
    }

    pub(crate) fn remove(&self, id: &str) -> io::Result<()> {
        let _ = std::fs::remove_file(self.disk(id));
        std::fs::remove_file(self.volume_file(id))
    }

    fn fault_file(&self, claim: &str) -> PathBuf {
        self.root.join(format!("faults/{claim}"))
    }

    fn node_fault_file(&self, node: &str) -> PathBuf {
        self.root.join(format!("node-faults/{node}"))
    }

    fn volume_file(&self, id: &str) -> PathBuf {
        self.root.join(format!("volumes/{id}.json"))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Atomic, because other processes read these files at any time.
fn write(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    std::fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    serde_json::to_writer(&file, value)?;
    file.persist(path)?;
    Ok(())
}
