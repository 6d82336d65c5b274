//! How each driver names its volumes and devices, and where it mounts them.

use mountguard_device::DeviceName;

use super::machine::{Disk, Machine};
use crate::{
    call::Subject,
    text::{VolumeId, sha256},
};

pub(crate) const DRIVER: &str = "disk.example.com";
pub(crate) const EBS_MODEL: &str = "Amazon Elastic Block Store";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cloud {
    Ebs,
    EbsXen,
    /// Raw block volumes, which only a publish mounts.
    EbsRaw,
    Gce,
    Azure,
    Ceph,
    /// Each volume is a directory on one disk.
    Directories,
}

/// The `number`th volume of a cloud, attached at the node's `slot`th place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Volume {
    pub(crate) cloud: Cloud,
    pub(crate) number: u32,
    pub(crate) slot: u8,
}

impl Cloud {
    pub(crate) const ALL: [Self; 7] = [
        Self::Ebs,
        Self::EbsXen,
        Self::EbsRaw,
        Self::Gce,
        Self::Azure,
        Self::Ceph,
        Self::Directories,
    ];

    pub(crate) fn volume(self, number: u32, slot: u8) -> Volume {
        Volume { cloud: self, number, slot }
    }
}

/// SCSI's Device Identification page: an NAA entry, and then a vendor-specific one.
pub(crate) fn page_83(name: &str) -> Vec<u8> {
    let length = u8::try_from(name.len()).unwrap();
    let start = [0, 0x83, 0, length + 16, 1, 3, 0, 8, 0x60, 1, 2, 3, 4, 5, 6, 7, 2, 0, 0, length];
    [&start, name.as_bytes()].concat()
}

impl Volume {
    pub(crate) fn id(self) -> String {
        let number = self.number;
        match self.cloud {
            Cloud::Ebs | Cloud::EbsXen | Cloud::EbsRaw => format!("vol-{number:017x}"),
            Cloud::Gce => format!("projects/p/zones/z/disks/pvc-{number}"),
            Cloud::Azure => format!("/subscriptions/s/resourceGroups/g/disks/pvc-{number}"),
            Cloud::Ceph => format!("0001-0009-rook-ceph-0000000000000002-{}", self.uuid()),
            Cloud::Directories => format!("pvc-{}", self.uuid()),
        }
    }

    /// What `publish_context` says.
    pub(crate) fn name(self) -> Option<DeviceName> {
        match self.cloud {
            Cloud::Ebs | Cloud::EbsRaw => DeviceName::from_path(&format!("xvda{}", self.letter())),
            Cloud::EbsXen => DeviceName::from_path(&format!("/dev/sd{}", self.letter())),
            Cloud::Azure => DeviceName::from_lun(&self.slot.to_string()),
            Cloud::Gce | Cloud::Ceph | Cloud::Directories => None,
        }
    }

    pub(crate) fn kernel_name(self) -> String {
        match self.cloud {
            Cloud::Ebs | Cloud::EbsRaw => format!("nvme{}n1", self.slot + 1),
            Cloud::EbsXen => format!("xvd{}", self.letter()),
            Cloud::Gce | Cloud::Azure => format!("sd{}", self.letter()),
            Cloud::Ceph => format!("rbd{}", self.slot),
            Cloud::Directories => "nvme0n1".to_owned(),
        }
    }

    pub(crate) fn plug(self, machine: &mut Machine) {
        let (serial, lun) = (&*format!("vol{:017x}", self.number), self.slot.into());
        let page_83 = &page_83(&format!("pvc-{}", self.number));
        let image = &format!("csi-vol-{}", self.uuid());
        let disk = match self.cloud {
            Cloud::Ebs | Cloud::EbsRaw => Disk::Nvme { model: EBS_MODEL, serial },
            Cloud::EbsXen => Disk::Xen,
            Cloud::Gce => Disk::Scsi { vendor: "Google", model: "PersistentDisk", lun, page_83 },
            Cloud::Azure => Disk::Scsi { vendor: "Msft", model: "Virtual Disk", lun, page_83: &[] },
            Cloud::Ceph => Disk::Rbd { image },
            Cloud::Directories => Disk::Nvme { model: EBS_MODEL, serial: "vol0b007" },
        };
        machine.plug(&self.kernel_name(), disk);
    }

    /// Does the driver's part of `method`, with the disk of `source`. Doing it twice is harmless.
    pub(crate) fn carry_out(self, method: &str, source: Self, machine: &mut Machine) {
        let mut path = self.path(method);
        if self.cloud == Cloud::Ceph && is_staging(method) {
            path = format!("{path}/{}", self.id());
        }
        machine.unmount(&path);
        let device = &source.kernel_name();
        match self.cloud {
            _ if method.starts_with("NodeUn") => {}
            Cloud::EbsRaw if is_staging(method) => {}
            Cloud::EbsRaw => machine.mount_raw(device, &path),
            Cloud::Directories => machine.mount(device, &format!("/data/{}", source.id()), &path),
            _ => machine.mount(device, "/", &path),
        }
    }

    /// What the decoder would find in the request.
    pub(crate) fn subject(self, method: &str) -> Subject {
        let about = Subject { volume: VolumeId::new(&self.id()), ..Subject::default() };
        if !method.starts_with("Node") {
            return Subject { node: Some("node-1".into()), ..about };
        }
        let device_name = self.name().filter(|_| !method.starts_with("NodeUn"));
        Subject { path: Some(self.path(method).into()), device_name, ..about }
    }

    fn path(self, method: &str) -> String {
        let (csi, pv) = ("/var/lib/kubelet/plugins/kubernetes.io/csi", self.number);
        match (self.cloud, is_staging(method)) {
            (Cloud::EbsRaw, true) => format!("{csi}/volumeDevices/staging/pvc-{pv}"),
            (Cloud::EbsRaw, false) => format!("{csi}/volumeDevices/publish/pvc-{pv}/pod-1"),
            (_, true) => format!("{csi}/{DRIVER}/{}/globalmount", sha256(&self.id())),
            _ => format!("/var/lib/kubelet/pods/pod-1/volumes/kubernetes.io~csi/pvc-{pv}/mount"),
        }
    }

    fn letter(self) -> char {
        (b'f' + self.slot).into()
    }

    fn uuid(self) -> String {
        format!("{:08x}-7d1b-4c53-9d57-6b1f3a8e2c44", self.number)
    }
}

fn is_staging(method: &str) -> bool {
    matches!(method, "NodeStageVolume" | "NodeUnstageVolume")
}
