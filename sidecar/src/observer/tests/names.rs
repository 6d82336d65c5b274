//! `device-name-reused` and `device-name-conflict`.

use tonic::Code::{self, Cancelled, DeadlineExceeded, Internal, NotFound};

use crate::{
    call::Subject,
    findings::{Kind, Severity},
    testing::{
        cloud::Cloud,
        rig::{ATTACH, DETACH, PUBLISH, Rig, STAGE, UNSTAGE},
    },
    text::VolumeId,
};

const REUSED: &str = "device-name-reused info";
const SUSPECT: &str = "device-name-reused warning";
const CONFLICT: &str = "device-name-conflict warning";
const OK: Code = Code::Ok;

/// Every volume gets the same name. The number is the volume's.
#[derive(Clone, Copy)]
enum Step {
    Take(u32, Code),
    Release(u32, Code),
    Wait(u64),
}
use Step::{Release, Take, Wait};

#[test]
fn calls_alone_give_the_same_findings_on_both_sides() {
    let cases: &[(&str, &[Step], &str)] = &[
        ("taken after release -> reuse", &[Release(1, OK), Take(2, OK)], REUSED),
        ("taken long after release -> nothing", &[Release(1, OK), Wait(301), Take(2, OK)], ""),
        ("same volume returns -> nothing", &[Release(1, OK), Take(1, OK)], ""),
        ("call is repeated -> nothing", &[Take(1, OK), Take(1, OK)], ""),
        ("reuse grows old -> clears", &[Release(1, OK), Take(2, OK), Wait(301)], ""),
        ("new holder leaves -> clears", &[Release(1, OK), Take(2, OK), Release(2, OK)], ""),
        ("release timed out -> reuse", &[Release(1, DeadlineExceeded), Take(2, OK)], REUSED),
        ("release was cancelled -> reuse", &[Release(1, Cancelled), Take(2, OK)], REUSED),
        ("next step fails -> warning", &[Release(1, OK), Take(2, OK), Take(2, Internal)], SUSPECT),
        ("taken while held -> conflict", &[Take(2, OK)], CONFLICT),
        ("release failed -> conflict", &[Release(1, Internal), Take(2, OK)], CONFLICT),
        ("taking failed -> no conflict", &[Take(2, NotFound)], ""),
        ("taking timed out -> no conflict", &[Take(2, DeadlineExceeded)], ""),
        ("first holder leaves -> clears", &[Take(2, OK), Release(1, OK)], ""),
        ("second holder leaves -> clears", &[Take(2, OK), Release(2, OK)], ""),
    ];
    for cloud in [Cloud::Ebs, Cloud::EbsXen, Cloud::Azure] {
        for (take, release) in [(ATTACH, DETACH), (STAGE, UNSTAGE)] {
            for (case, steps, expected) in cases {
                let mut rig = Rig::new();
                for step in [Take(1, OK)].iter().chain(*steps) {
                    match *step {
                        Take(number, code) => rig.answer(take, cloud.volume(number, 0), code),
                        Release(number, code) => rig.answer(release, cloud.volume(number, 0), code),
                        Wait(seconds) => rig.wait(seconds),
                    }
                }
                assert_eq!(rig.active(), *expected, "{cloud:?}, {take}: {case}");
            }
        }
    }
}

#[test]
fn reuse_is_a_suspect_from_a_bad_step_until_a_good_one() {
    type Trouble = fn(&mut Rig);
    let cases: [(&str, Trouble, &str); 3] = [
        (
            "stage fails -> warning",
            |rig| rig.answer(STAGE, Cloud::Ebs.volume(2, 0), NotFound),
            SUSPECT,
        ),
        (
            "stage hangs -> warning",
            |rig| {
                let call = rig.begin(STAGE, Cloud::Ebs.volume(2, 0).subject(STAGE));
                rig.wait(60);
                assert_eq!(rig.active(), "device-name-reused warning, call-hung warning");
                rig.end(call, Internal);
            },
            SUSPECT,
        ),
        (
            "failure after a pod had it -> info",
            |rig| {
                rig.bring_up(Cloud::Ebs.volume(2, 0));
                rig.answer(PUBLISH, Cloud::Ebs.volume(2, 0), Internal);
            },
            REUSED,
        ),
    ];
    for (case, trouble, expected) in cases {
        let mut rig = Rig::new();
        rig.bring_up(Cloud::Ebs.volume(1, 0));
        rig.take_down(Cloud::Ebs.volume(1, 0));
        trouble(&mut rig);
        assert_eq!(rig.active(), expected, "{case}");
        rig.bring_up(Cloud::Ebs.volume(2, 0));
        assert!(!rig.active().contains("warning"), "{case}: {}", rig.active());
    }
}

#[test]
fn where_no_name_is_published_the_kernels_counts_if_diskseq_has_changed() {
    for (cloud, name) in [(Cloud::Gce, "sdf"), (Cloud::Ceph, "rbd0")] {
        let mut rig = Rig::new();
        rig.bring_up(cloud.volume(1, 0));
        rig.take_down(cloud.volume(1, 0));
        rig.bring_up(cloud.volume(2, 0));

        assert_eq!(rig.active(), REUSED, "{cloud:?}");
        let draft = &rig.observer.findings.active().next().unwrap().draft;
        assert_eq!(draft.key.device_name.as_ref().unwrap().to_string(), name);
        assert_eq!(draft.evidence[2], "its diskseq went from 1 to 2");
    }
}

#[test]
fn a_mount_that_outlives_its_timed_out_stage_is_not_a_second_reuse() {
    let mut rig = Rig::new();
    for volume in [1, 2, 3].map(|number| Cloud::Ebs.volume(number, 0)) {
        volume.plug(&mut rig.machine);
        rig.answer(STAGE, volume, DeadlineExceeded);
        volume.carry_out(STAGE, volume, &mut rig.machine);
        rig.scan();
        rig.carry_out(&[STAGE, UNSTAGE], volume, volume);
    }
    assert_eq!(rig.observer.findings.times_raised(Kind::DeviceNameReused), 2);
}

#[test]
fn the_mount_table_settles_a_conflict() {
    for (case, cloud, slot, expected) in [
        ("two verified devices", Cloud::Ebs, 1, None),
        ("two verified raw devices", Cloud::EbsRaw, 1, None),
        ("two devices with no identity", Cloud::EbsXen, 1, Some(Severity::Warning)),
        ("one device with no identity", Cloud::EbsXen, 0, Some(Severity::Critical)),
        ("two devices, one at another LUN", Cloud::Azure, 1, Some(Severity::Critical)),
    ] {
        let (mut rig, first, second) = (Rig::new(), cloud.volume(1, 0), cloud.volume(2, 0));
        rig.bring_up(first);
        if slot > 0 {
            cloud.volume(2, slot).plug(&mut rig.machine);
        }
        rig.carry_out(&[STAGE, PUBLISH], second, cloud.volume(2, slot));
        let conflict = |rig: &Rig| {
            let mut drafts = rig.observer.findings.active().map(|finding| &finding.draft);
            drafts.find(|it| it.key.kind == Kind::DeviceNameConflict).map(|it| it.severity)
        };
        assert_eq!(conflict(&rig), expected, "{case}");
        rig.take_down(first);
        assert_eq!(conflict(&rig), None, "{case}");
    }
}

#[test]
fn one_name_on_two_nodes_is_two_names() {
    let mut rig = Rig::new();
    rig.answer(ATTACH, Cloud::Azure.volume(1, 0), OK);
    let elsewhere =
        Subject { node: Some("node-2".into()), ..Cloud::Azure.volume(2, 0).subject(STAGE) };
    let call = rig.begin(ATTACH, elsewhere);
    rig.end(call, OK);
    assert_eq!((rig.observer.ledger.names().iter().count(), &*rig.active()), (2, ""));
}

#[test]
fn an_azure_id_in_another_case_is_the_same_holder() {
    let (mut rig, volume) = (Rig::new(), Cloud::Azure.volume(1, 0));
    rig.answer(ATTACH, volume, OK);
    let shouted = VolumeId::new(&volume.id().to_uppercase());
    let call = rig.begin(DETACH, Subject { volume: shouted.clone(), ..volume.subject(DETACH) });
    rig.end(call, OK);
    rig.answer(ATTACH, Cloud::Azure.volume(2, 0), OK);

    assert_eq!(rig.active(), REUSED);
    assert_eq!(rig.observer.timelines.by_id(&shouted.unwrap()).unwrap().steps.len(), 2);
}
