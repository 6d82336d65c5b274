//! The lab's driver does what the other tests take for granted.

use std::net::UdpSocket;
use std::time::Duration;

use mountguard_lab::api;
use mountguard_lab::machine::Machine;
use mountguard_lab::objects::{disk, name_of, pod};
use mountguard_lab::process::sh;
use mountguard_lab::wait::until;
use mountguard_lab_driver::{Effect, Step};

use crate::shared::installed;

crate::harness::tests! {
    Kubelets: a_volume_fills_grows_breaks_and_goes,
    Kubelets Long: a_power_cut_loses_what_was_not_flushed_and_the_node_boots_again,
    Kubelets Long: no_packet_leaves_a_node_that_is_cut_off,
}

fn a_volume_fills_grows_breaks_and_goes() {
    let space = installed();
    space.create(&disk("data"));
    space.start(&pod("app").claiming("data"));
    let volume = name_of(&space.volume("data")).to_owned();
    let write =
        || space.exec("app", "dd if=/dev/zero of=/data/more bs=4k count=256 status=none").stderr;
    space.fill("app", "data");

    space.resize("data", "1Gi");
    space.event("VolumeResizeFailed", "failed: rpc error: code = OutOfRange");
    let status = &space.get("PersistentVolumeClaim", "data")["status"];
    assert_eq!(status["allocatedResourceStatuses"]["storage"], "ControllerResizeInfeasible");
    assert!(write().contains("No space left"));
    space.resize("data", "32Mi");
    space.await_size("data", "32Mi");
    assert_eq!(write(), "");

    space.fill_inodes("app", "data");
    space.turn_read_only("data");
    assert!(write().contains("Read-only file system"));

    space.inflict("data", Step::Delete, Effect::Fail { code: 13, message: "has clones".into() });
    space.stop("app");
    api::delete("PersistentVolumeClaim", &space.name, "data").ok();
    until("the refusal to be reported", || {
        api::list("Event", "default", "").iter().any(|it| {
            (it["involvedObject"]["name"] == volume && it["reason"] == "VolumeFailedDelete")
                && it["message"] == "rpc error: code = Internal desc = has clones"
        })
    });
    space.lift("data");
    until("the volume to go", || api::get("PersistentVolume", "", &volume).is_none());
}

fn a_power_cut_loses_what_was_not_flushed_and_the_node_boots_again() {
    let (space, machine) = (installed(), Machine::expendable("node-1"));
    space.create(&disk("data"));
    space.start(&pod("app").claiming("data").pinned(machine.name));
    let boot = || machine.node()["status"]["nodeInfo"]["bootID"].take();
    let before = boot();
    let write = "cd /data; touch lost; echo kept | dd of=kept conv=fsync; sync .; echo lost >>lost";
    assert!(space.exec("app", write).is_ok);

    machine.power_off();
    machine.bring_back();
    until("a new boot", || boot() != before);
    until("the pod to run again", || space.exec("app", "true").is_ok);
    assert_eq!(space.exec("app", "cd /data; cat kept lost").stdout, "kept\n");
    assert!(space.exec("app", "echo more | dd of=/data/more conv=fsync").is_ok);
}

fn no_packet_leaves_a_node_that_is_cut_off() {
    let (_space, machine) = (installed(), Machine::expendable("node-1"));
    let control_plane = UdpSocket::bind("10.200.0.1:0").unwrap();
    control_plane.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    let port = control_plane.local_addr().unwrap().port();
    // As when an entry expires. It also drops the packets that wait for one.
    let forget_arp = || sh("ip -netns node-1 neighbour flush all");
    let send = |word: &str| {
        forget_arp();
        sh(&format!("ip netns exec node-1 bash -c 'printf {word} >/dev/udp/10.200.0.1/{port}'"));
    };
    machine.cut_off();
    send("cut");
    forget_arp();
    machine.bring_back();
    send("back");
    let mut first = [0; 4];
    let length = control_plane.recv(&mut first).unwrap();
    assert_eq!(&first[..length], b"back");
}
