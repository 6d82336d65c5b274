//! `wrong-device`, `device-shared`, `stale-mount` and `node-exhausted`.

use std::fs;

use strum::IntoEnumIterator;
use tonic::Code;

use crate::{
    call::Subject,
    findings::Kind,
    host::resources::Resource,
    testing::{
        cloud::{Cloud, Volume},
        rig::{PUBLISH, Rig, STAGE, UNPUBLISH, UNSTAGE},
    },
    text::VolumeId,
};

fn verification(rig: &Rig, volume: Volume) -> &'static str {
    let id = VolumeId::new(&volume.id()).unwrap();
    rig.observer.ledger.mounts().observed(&id).unwrap().verdict.into_str()
}

#[test]
fn the_right_disk_is_verified_and_anothers_is_critical_until_it_is_unmounted() {
    let cases = [
        ("NVMe serial -> checked", Cloud::Ebs, "verified", "wrong"),
        ("raw block volume -> checked", Cloud::EbsRaw, "verified", "wrong"),
        ("GCE disk name -> checked", Cloud::Gce, "verified", "wrong"),
        ("RBD image below the staging path -> checked", Cloud::Ceph, "verified", "wrong"),
        ("Azure -> only another LUN is known to be wrong", Cloud::Azure, "unverifiable", "wrong"),
        ("Xen -> no identity", Cloud::EbsXen, "unverifiable", "unverifiable"),
        (
            "directory -> the disk is not the volume",
            Cloud::Directories,
            "unverifiable",
            "unverifiable",
        ),
    ];
    for (case, cloud, right, other) in cases {
        let (mut rig, owner, intruder) = (Rig::new(), cloud.volume(1, 0), cloud.volume(2, 1));
        rig.bring_up(owner);
        assert_eq!((verification(&rig, owner), &*rig.active()), (right, ""), "{case}");

        rig.carry_out(&[STAGE, PUBLISH], intruder, owner);
        assert_eq!(verification(&rig, intruder), other, "{case}");
        let wrong = if other == "wrong" { ", wrong-device critical" } else { "" };
        assert_eq!(rig.active(), format!("device-shared critical{wrong}"), "{case}");

        rig.take_down(owner);
        assert_eq!(rig.active(), wrong.trim_start_matches(", "), "{case}");
        rig.take_down(intruder);
        assert_eq!(rig.active(), "", "{case}");
    }
}

#[test]
fn a_disk_that_is_swapped_under_a_mount_is_found_with_no_call() {
    let mut rig = Rig::new();
    rig.bring_up(Cloud::Ebs.volume(1, 0));
    Cloud::Ebs.volume(2, 0).plug(&mut rig.machine);
    rig.scan();

    let key = &rig.observer.findings.active().next().unwrap().draft.key;
    let both = [1, 2].map(|number| VolumeId::new(&Cloud::Ebs.volume(number, 0).id()).unwrap());
    assert_eq!((key.kind, &key.volumes[..]), (Kind::WrongDevice, &both[..]));
}

#[test]
fn a_node_local_ebs_handle_is_checked_against_the_disk_that_it_stands_for() {
    for (case, disk, expected) in
        [("that disk -> nothing", 1, ""), ("another -> critical", 2, "wrong-device critical")]
    {
        let (mut rig, volume) = (Rig::new(), Cloud::Ebs.volume(1, 0));
        Cloud::Ebs.volume(disk, 0).plug(&mut rig.machine);
        let (handle, disk) = (VolumeId::new("local-ebs://dev/xvdf"), VolumeId::new(&volume.id()));
        let call = rig.begin(STAGE, Subject { volume: handle, disk, ..volume.subject(STAGE) });
        volume.carry_out(STAGE, volume, &mut rig.machine);
        rig.end(call, Code::Ok);
        rig.scan();
        assert_eq!(rig.active(), expected, "{case}");
    }
}

#[test]
fn inline_volumes_may_share_a_directory() {
    let (mut rig, source) = (Rig::new(), Cloud::Directories.volume(0, 0));
    source.plug(&mut rig.machine);
    for volume in [1, 2].map(|number| Cloud::Directories.volume(number, 0)) {
        let call = rig.begin(PUBLISH, Subject { ephemeral: true, ..volume.subject(PUBLISH) });
        volume.carry_out(PUBLISH, source, &mut rig.machine);
        rig.end(call, Code::Ok);
        rig.scan();
    }
    assert_eq!(rig.alarms(), []);
}

#[test]
fn a_mount_is_stale_from_a_successful_unstage_until_it_goes() {
    let cases = [
        ("unstage succeeds -> stale", Code::Ok, "stale-mount warning"),
        ("unstage fails -> nothing", Code::Internal, ""),
        ("unstage times out -> nothing", Code::DeadlineExceeded, ""),
    ];
    for cloud in [Cloud::Ebs, Cloud::Gce, Cloud::Azure, Cloud::Ceph, Cloud::Directories] {
        for (case, code, expected) in cases {
            let (mut rig, volume) = (Rig::new(), cloud.volume(1, 0));
            rig.bring_up(volume);
            rig.carry_out(&[UNPUBLISH], volume, volume);
            rig.answer(UNSTAGE, volume, code);
            rig.scan();
            assert_eq!(rig.active(), expected, "{cloud:?}: {case}");

            volume.carry_out(UNSTAGE, volume, &mut rig.machine);
            rig.scan();
            assert_eq!(rig.active(), "", "{cloud:?}: {case}");
        }
    }
}

#[test]
fn a_new_stage_that_times_out_leaves_no_stale_mount() {
    let (mut rig, volume) = (Rig::new(), Cloud::Ebs.volume(1, 0));
    rig.bring_up(volume);
    volume.carry_out(UNSTAGE, volume, &mut rig.machine);
    rig.answer(UNSTAGE, volume, Code::Ok);
    rig.answer(STAGE, volume, Code::DeadlineExceeded);
    volume.carry_out(STAGE, volume, &mut rig.machine);
    rig.scan();
    assert_eq!(rig.alarms(), []);
}

#[test]
fn an_unreadable_table_does_not_clear_the_wrong_disk() {
    let mut rig = Rig::new();
    Cloud::Ebs.volume(1, 0).plug(&mut rig.machine);
    rig.carry_out(&[STAGE], Cloud::Ebs.volume(2, 0), Cloud::Ebs.volume(1, 0));
    fs::remove_file(rig.machine.path("mountinfo")).unwrap();
    rig.scan();
    rig.wait(1);
    assert!(rig.observer.mount_table_error.is_some());
    assert_eq!(rig.active(), "wrong-device critical");
}

#[test]
fn each_shortage_is_a_finding_of_its_own() {
    let mut rig = Rig::new();
    rig.observer.shortages = Resource::iter().map(|it| (it, "evidence".to_owned())).collect();
    while !rig.observer.shortages.is_empty() {
        rig.wait(1);
        let expected = vec!["node-exhausted warning"; rig.observer.shortages.len()];
        assert_eq!(rig.active(), expected.join(", "));
        rig.observer.shortages.pop();
    }
    rig.wait(1);
    assert_eq!(rig.active(), "");
}
