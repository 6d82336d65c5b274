//! The ledger after a restart, from the state file and from the mount table.

use std::fs;

use serde_json::Value;
use tonic::Code;

use crate::{
    call::Subject,
    host::scan::Plan,
    ledger::file::StateFile,
    testing::{
        cloud::Cloud,
        rig::{ATTACH, DETACH, PUBLISH, Rig, STAGE, UNSTAGE},
    },
    text::VolumeId,
};

/// Never edit this file: sidecars in the field have written its like.
const VERSION_1: &str = include_str!("../../../tests/data/state-v1.json");

fn state_file(rig: &Rig) -> StateFile {
    StateFile::within(&rig.machine.path("state"))
}

fn saved(rig: &Rig) -> Value {
    state_file(rig).save(&rig.observer.ledger.saved()).unwrap();
    serde_json::from_slice(&fs::read(state_file(rig).path()).unwrap()).unwrap()
}

fn restart_from_file(rig: &mut Rig) {
    rig.restart();
    let saved = state_file(rig).load().unwrap().unwrap();
    rig.observer.ledger.restore(saved);
}

/// Leaves every kind of place, name, hold and mount in the ledger.
fn varied() -> Rig {
    let mut rig = Rig::new();
    rig.observer.ledger.update_driver(|driver| driver.version = Some("1.0.0".into()));
    for (method, number, code) in [
        (ATTACH, 1, Code::Ok),
        (DETACH, 1, Code::Ok),
        (ATTACH, 2, Code::Ok),
        (DETACH, 2, Code::Cancelled),
    ] {
        rig.answer(method, Cloud::Azure.volume(number, 0), code);
        rig.wait(1);
    }
    rig.bring_up(Cloud::Ceph.volume(3, 0));
    let local = Cloud::Ebs.volume(4, 0);
    let (volume, disk) = (VolumeId::new("local-ebs://dev/xvdaf"), VolumeId::new(&local.id()));
    let call = rig.begin(STAGE, Subject { volume, disk, ..local.subject(STAGE) });
    rig.end(call, Code::Ok);
    rig.answer(UNSTAGE, Cloud::Ebs.volume(5, 1), Code::Ok);
    rig
}

#[test]
fn version_1_is_what_we_write() {
    assert_eq!(saved(&varied()), serde_json::from_str::<Value>(VERSION_1).unwrap());
}

#[test]
fn version_1_is_read_whole() {
    let mut rig = Rig::new();
    rig.machine.write("state/state.json", VERSION_1);
    restart_from_file(&mut rig);
    assert_eq!(saved(&rig), saved(&varied()));
}

#[test]
fn an_unusable_file_is_refused_without_being_quoted() {
    let cases = [
        ("empty -> damaged", "", "is damaged at line 1"),
        ("cut short -> damaged", &VERSION_1[..200], "is damaged at line"),
        ("wrong type -> damaged", r#"{"version":1,"driver":"quoted"}"#, "is damaged at line 1"),
        ("no version -> damaged", "{}", "is damaged at line 1"),
        ("later version -> says so", r#"{"version":2,"names":"quoted"}"#, "has version 2"),
    ];
    for (case, content, expected) in cases {
        let rig = Rig::new();
        rig.machine.write("state/state.json", content);
        let error = state_file(&rig).load().err().unwrap().to_string();
        assert!(error.starts_with(expected) && !error.contains("quoted"), "{case}: {error}");
    }
}

#[test]
fn findings_come_back_with_the_file_and_what_ended_meanwhile_does_not() {
    for cloud in [Cloud::Ebs, Cloud::EbsRaw, Cloud::Gce, Cloud::Azure, Cloud::Ceph] {
        let (mut rig, owner, intruder) = (Rig::new(), cloud.volume(1, 0), cloud.volume(2, 1));
        rig.bring_up(owner);
        rig.carry_out(&[STAGE, PUBLISH], intruder, owner);
        saved(&rig);
        restart_from_file(&mut rig);
        rig.scan();
        assert_eq!(rig.active(), "device-shared critical, wrong-device critical", "{cloud:?}");

        for method in ["NodeUnpublishVolume", UNSTAGE] {
            intruder.carry_out(method, intruder, &mut rig.machine);
        }
        restart_from_file(&mut rig);
        rig.scan();
        assert_eq!(rig.alarms(), [], "{cloud:?}");
    }
}

#[test]
fn with_no_file_the_mount_table_gives_the_staged_volumes() {
    let cases = [
        ("ID in the serial -> named at once", Cloud::Ebs, true),
        ("ID below the staging path -> named at once", Cloud::Ceph, true),
        ("only the ID's hash -> named by the next call", Cloud::Gce, false),
        ("no identity -> named by the next call", Cloud::Azure, false),
    ];
    for (case, cloud, at_once) in cases {
        let (mut rig, volume) = (Rig::new(), cloud.volume(1, 0));
        let id = VolumeId::new(&volume.id()).unwrap();
        rig.bring_up(volume);
        rig.restart();
        rig.scan();
        assert_eq!(rig.observer.ledger.mounts().all_observed().count(), 1, "{case}");
        assert_eq!(rig.observer.ledger.mounts().observed(&id).is_some(), at_once, "{case}");

        rig.carry_out(&[PUBLISH], volume, volume);
        assert_eq!(rig.observer.ledger.mounts().of(&id).count(), 2, "{case}");
        assert_eq!(rig.alarms(), [], "{case}");
    }
}

#[test]
fn another_drivers_volumes_are_not_adopted() {
    let mut rig = Rig::new();
    rig.bring_up(Cloud::Ebs.volume(1, 0));
    rig.restart();
    // A scan that began before the name was known has every driver's volumes.
    let snapshot = rig.machine.scan(&Plan::default()).unwrap();
    assert_eq!(snapshot.len(), 1);
    rig.observer.ledger.update_driver(|driver| driver.name = Some("other.example.com".into()));
    rig.observer.scanned(Ok(snapshot), rig.now);
    rig.scan();
    assert!(rig.observer.ledger.mounts().is_empty());
}
