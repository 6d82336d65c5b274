use std::fs;

use mountguard_device::DeviceName;
use proptest::{collection::vec, prelude::*};

use super::{
    identity::{
        Identity,
        Verdict::{Unverifiable, Verified, Wrong},
    },
    mount::Mounted,
    resources::{Resource, over},
    scan::{Plan, StagingPath},
};
use crate::testing::{
    self,
    cloud::{EBS_MODEL, page_83},
    machine::{Disk, Machine},
};

const UUID: &str = "0f2c6f0e-7d1b-4c53-9d57-6b1f3a8e2c44";
const OTHER_UUID: &str = "aaaaaaaa-7d1b-4c53-9d57-6b1f3a8e2c44";

fn mounted_at(machine: &Machine, path: &str) -> Mounted {
    let plan = Plan { paths: [path.to_owned()].into(), driver: None };
    machine.scan(&plan).unwrap().remove(path).unwrap()
}

/// The directory, the kernel's name and the identity, as far as there are any.
fn shown(Mounted { root, device, .. }: &Mounted) -> String {
    let name = device.iter().map(|device| format!(" on {}", device.name));
    let identity = device.iter().filter_map(|it| Some(format!(": {}", it.identity.as_ref()?)));
    [root.to_string()].into_iter().chain(name).chain(identity).collect()
}

fn gce(page_83: &[u8]) -> Disk<'_> {
    Disk::Scsi { vendor: "Google", model: "PersistentDisk", lun: 0, page_83 }
}

#[test]
fn sysfs_says_what_a_disk_is() {
    let nvme = |model, serial| Disk::Nvme { model, serial };
    let scsi = |vendor, model| Disk::Scsi { vendor, model, lun: 12, page_83: &[] };
    let page = page_83("pvc-1");
    let cases = [
        ("EBS serial -> ID", "nvme1n1", nvme(EBS_MODEL, "vol0a1"), "EBS volume vol-0a1"),
        (
            "EBS serial with a dash -> ID",
            "nvme1n1",
            nvme(EBS_MODEL, "vol-0a1"),
            "EBS volume vol-0a1",
        ),
        ("instance store -> none", "nvme1n1", nvme("Amazon EC2 NVMe Instance Storage", "AWS1"), ""),
        ("Xen -> none", "xvdf", Disk::Xen, ""),
        ("GCE SCSI -> disk name", "sdb", gce(&page), "GCE disk pvc-1"),
        ("GCE page cut short -> none", "sdb", gce(&page[..page.len() - 1]), ""),
        ("GCE NVMe -> none", "nvme0n2", nvme("nvme_card-pd", "nvme_card-pd"), ""),
        ("Azure SCSI -> LUN", "sdc", scsi("Msft", "Virtual Disk"), "the Azure disk at LUN 12"),
        ("Azure NVMe -> none", "nvme0n3", nvme("MSFT NVMe Accelerator v1.0", "SN: 0"), ""),
        ("VMware's Virtual disk -> none", "sdc", scsi("VMware", "Virtual disk"), ""),
        ("RBD -> image", "rbd3", Disk::Rbd { image: "csi-vol-1" }, "RBD image csi-vol-1"),
        ("deleted loop file -> file", "loop0", Disk::Loop { file: "/a (deleted)" }, "loop file /a"),
    ];
    for (case, name, disk, expected) in cases {
        let mut machine = Machine::new();
        machine.plug(name, disk);
        machine.mount(name, "/", "/files");
        machine.mount_raw(name, "/raw");
        for path in ["/files", "/raw"] {
            let device = mounted_at(&machine, path).whole_device().unwrap().clone();
            let identity = crate::text::or_empty(device.identity.as_ref());
            assert_eq!(
                (&*device.name, device.diskseq, &*identity),
                (name, Some(1), expected),
                "{case}"
            );
        }
    }
}

#[test]
fn a_mount_leads_to_the_device_beneath_it() {
    type Mount = fn(&mut Machine);
    let cases: [(&str, Mount, &str); 12] = [
        (
            "partition -> its disk's identity",
            |m| m.mount("sda1", "/", "/v"),
            "/ on sda1: GCE disk a",
        ),
        ("LUKS -> the one disk beneath", |m| m.mount("dm-0", "/", "/v"), "/ on dm-0: GCE disk a"),
        ("LVM on two disks -> no identity", |m| m.mount("dm-1", "/", "/v"), "/ on dm-1"),
        ("directory -> kept", |m| m.mount("xvdf", "/d", "/v"), "/d on xvdf"),
        ("btrfs -> its source", |m| m.mount_as("0:44 /", "/v", "btrfs /dev/xvdf"), "/ on xvdf"),
        ("Lustre -> no device", |m| m.mount_as("1273:181606 /", "/v", "lustre host@tcp:/fs"), "/"),
        ("NFS -> no device", |m| m.mount_as("0:45 /", "/v", "nfs4 host:/export"), "/"),
        (
            "/dev on tmpfs -> raw device",
            |m| m.mount_as("0:6 /xvdf", "/v", "tmpfs tmpfs"),
            "/ on xvdf",
        ),
        (
            "tmpfs folder named as a disk -> no device",
            |m| m.mount_as("0:6 /d/xvdf", "/v", "tmpfs tmpfs"),
            "/d/xvdf",
        ),
        (
            "raw device that was removed -> no device",
            |m| m.mount_raw("sda//deleted", "/v"),
            "/sda//deleted",
        ),
        (
            "disk gone from sysfs -> its number",
            |m| {
                m.mount("sda", "/", "/v");
                m.unplug("sda");
            },
            "/ on 259:0",
        ),
        (
            "stacked mounts -> the top one",
            |m| ["sda", "xvdf"].into_iter().for_each(|name| m.mount(name, "/", "/v")),
            "/ on xvdf",
        ),
    ];
    for (case, mount, expected) in cases {
        let mut machine = Machine::new();
        machine.plug("sda", gce(&page_83("a")));
        machine.plug("sda1", Disk::Partition { of: "sda" });
        machine.plug("xvdf", Disk::Xen);
        machine.plug("dm-0", Disk::Mapper { over: &["sda1"] });
        machine.plug("dm-1", Disk::Mapper { over: &["sda", "xvdf"] });
        mount(&mut machine);
        assert_eq!(shown(&mounted_at(&machine, "/v")), expected, "{case}");
    }
}

#[test]
fn a_disk_is_wrong_only_if_an_id_of_its_own_scheme_disagrees() {
    let (ebs, gce) = (Identity::Ebs("vol-0a1".into()), Identity::Gce("pvc-1".into()));
    let regional = Identity::Gce("pvc-1_regional".into());
    let rbd = Identity::Rbd(format!("csi-vol-{UUID}").into());
    let file = Identity::Loop("/disks/vol-0a1.img".into());
    let ceph = |uuid| format!("0001-0009-rook-ceph-0000000000000002-{uuid}");
    let cases = [
        ("EBS, same -> verified", &ebs, "vol-0a1", Verified),
        ("EBS, other -> wrong", &ebs, "vol-0a2", Wrong),
        ("another driver on EBS -> unverifiable", &ebs, "pvc-1", Unverifiable),
        ("GCE, migrated -> verified", &gce, "projects/UNSPECIFIED/zones/z/disks/pvc-1", Verified),
        ("GCE, regional -> verified", &regional, "projects/p/regions/r/disks/pvc-1", Verified),
        ("GCE, longer name -> wrong", &gce, "projects/p/zones/z/disks/pvc-10", Wrong),
        ("another driver on GCE -> unverifiable", &gce, "pvc-2", Unverifiable),
        ("RBD, same UUID -> verified", &rbd, &ceph(UUID), Verified),
        ("RBD, other UUID -> wrong", &rbd, &ceph(OTHER_UUID), Wrong),
        ("RBD, static volume -> verified", &rbd, &format!("csi-vol-{UUID}"), Verified),
        ("LVM driver on RBD -> unverifiable", &rbd, &format!("pvc-{OTHER_UUID}"), Unverifiable),
        ("loop, file of that name -> verified", &file, "vol-0a1", Verified),
        ("loop, folder of that name -> verified", &file, "disks", Verified),
        ("loop, ID of the same shape -> wrong", &file, "vol-0a2", Wrong),
        ("loop, unrelated ID -> unverifiable", &file, "data", Unverifiable),
        ("Azure, published LUN -> unverifiable", &Identity::AzureLun(3), "a", Unverifiable),
        ("Azure, other LUN -> wrong", &Identity::AzureLun(4), "a", Wrong),
    ];
    for (case, identity, volume, expected) in cases {
        assert_eq!(
            identity.verify(volume, Some(&DeviceName::Lun(3)), |_| false),
            expected,
            "{case}"
        );
    }
    assert_eq!(file.verify("data", None, |id| id == "vol-0a1"), Wrong);
}

#[test]
fn only_the_kubelets_layout_is_a_staging_path() {
    let start = format!("/k/plugins/kubernetes.io/csi/d/{}", "a".repeat(64));
    let cases = [
        ("staging path -> itself", "/globalmount", Some(None)),
        ("one level below -> its child", "/globalmount/id", Some(Some("id"))),
        ("two levels below -> none", "/globalmount/id/more", None),
        ("another leaf -> none", "/mount", None),
        ("hash of another length -> none", "a/globalmount", None),
    ];
    for (case, end, expected) in cases {
        let (path, staging) = (format!("{start}{end}"), format!("{start}/globalmount"));
        let parsed = StagingPath::parse(&path).map(|it| (it.path, it.driver, it.child));
        assert_eq!(parsed, expected.map(|child| (&*staging, "d", child)), "{case}");
    }
}

#[test]
fn a_table_that_may_be_partial_is_an_error_and_not_an_empty_node() {
    let crowded = "2 1 0:9 / /v rw - tmpfs tmpfs rw\n".repeat(4097);
    let cases = [
        ("empty -> error", "", "lists no mount"),
        ("other text -> error", "a b c - d e f\n", "lists no mount"),
        ("too many volumes -> error", &crowded, "too large"),
    ];
    for (case, table, expected) in cases {
        let machine = Machine::new();
        machine.write("mountinfo", table);
        let error = machine.scan(&Plan { paths: ["/v".into()].into(), driver: None }).unwrap_err();
        assert!(error.to_string().contains(expected), "{case}: {error}");
    }
}

#[test]
fn a_resource_is_short_from_the_limit_up() {
    let cases = [
        ("just under -> enough", 949, 1000, false),
        ("at the limit -> short", 950, 1000, true),
        ("no limit, as on btrfs -> enough", 0, 0, false),
        ("largest numbers -> short", u64::MAX, u64::MAX, true),
    ];
    for (case, used, total, is_short) in cases {
        assert_eq!(over(95, used, total, "things").is_some(), is_short, "{case}");
    }
}

#[test]
fn file_handles_and_the_disk_are_read_from_the_kernel() {
    let machine = Machine::new();
    let root = machine.path("").display().to_string();
    let config = testing::config(&["--proc-root", &root]);
    let cases = [
        ("nearly all -> short", "99\t0\t100\n", Some(true)),
        ("allocated but free -> enough", "99\t50\t100\n", Some(false)),
        ("not numbers -> error", "a b c\n", None),
    ];
    for (case, file_nr, expected) in cases {
        machine.write("sys/fs/file-nr", file_nr);
        let shortage = Resource::FileHandles.shortage(&config).ok();
        assert_eq!(shortage.map(|it| it.is_some()), expected, "{case}");
    }

    let config = testing::config(&["--node-disk", &root, "--node-limit", "0"]);
    assert!(Resource::DiskSpace.shortage(&config).unwrap().unwrap().contains(&root));
    fs::remove_dir_all(&root).unwrap();
    assert!(Resource::DiskSpace.shortage(&config).is_err());
    assert!(Resource::Inodes.shortage(&config).is_err());
}

proptest! {
    #![proptest_config(testing::seeded(128))]

    #[test]
    fn any_path_survives_the_kernels_escaping(path in r"/(a|é| |-|\\|040|134){1,12}") {
        let mut machine = Machine::new();
        machine.mount_as("0:9 /", &path, "tmpfs tmpfs");
        prop_assert_eq!(&*mounted_at(&machine, &path).path, path);
    }

    #[test]
    fn a_damaged_page_gives_no_name_that_is_not_in_it(tail in vec(prop_oneof![0..4_u8, any::<u8>()], 0..24)) {
        let mut machine = Machine::new();
        machine.plug("sda", gce(&[&[0, 0x83], &tail[..]].concat()));
        machine.mount("sda", "/", "/v");
        if let Some(Identity::Gce(name)) = mounted_at(&machine, "/v").device.unwrap().identity {
            prop_assert!(tail.windows(name.len()).any(|part| part == name.as_bytes()));
        }
    }
}
