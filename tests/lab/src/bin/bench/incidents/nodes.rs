//! `node-1` fails its pods, which prefer it but may run on `node-2`.

use jiff::{SignedDuration, Timestamp};
use mountguard_lab::machine::{Machine, break_mounts_on};
use mountguard_lab::objects::{disk, workload};
use mountguard_lab::scribe::{Scribe, scribe};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::writer::{Log, brief_writer, writer};
use mountguard_lab::{api, install, lab};
use mountguard_model::SICK_TAINT;

use super::trial::{Ending, Side};

const APPS: [&str; 3] = ["api", "cart", "mail"];
/// No pod counts against a node that has been Ready for less than this.
const START_UP: SignedDuration = SignedDuration::from_mins(1);

/// From the cut until both pods' successors are Ready.
pub(super) fn dead(side: Side) -> Ending {
    let (space, machine) = (Space::guarded_by("chart"), Machine::expendable("node-1"));
    let scribes = [("StatefulSet", "db"), ("Deployment", "web")].map(|(kind, name)| {
        space.create(&disk(name));
        space.create(&workload(kind, name, scribe(name).drawn_to(machine.name)));
        Scribe::of(&space, name)
    });
    assert!(scribes.iter().all(|it| it.node() == machine.name));
    let clock = side.start_clock();
    machine.cut_off();
    Box::new(move || {
        let time = clock.stop_when(|| ready_on_node_2(&space) == scribes.len());
        if time.gave_up() {
            machine.await_unreachable();
            assert_eq!(ready_on_node_2(&space), 0);
            eprintln!("{}", space.kubectl("get pods -o wide"));
            return time.remarking("neither runs elsewhere");
        }
        for old in &scribes {
            old.await_successor(&space).check_inheritance(&space, [old]);
        }
        time.bare()
    })
}

/// From the creates until all three are Ready. A fourth pod works on the other node.
pub(super) fn sick(side: Side) -> Ending {
    let space = side.space();
    install::let_driver_tolerate(SICK_TAINT);
    space.create(&workload("StatefulSet", "well", writer("well", &["data"]).pinned("node-2")));
    for app in APPS {
        space.create(&disk(app));
    }
    space.create(&brief_writer("earlier", &APPS));
    assert!(space.outcome("earlier").0);
    for app in APPS {
        space.await_detached(app);
    }
    space.await_pods("app=well", 1);
    until("node-1 to be past its start", || ready_for("node-1") > START_UP);

    break_mounts_on("node-1");
    let apps = APPS.map(|it| workload("StatefulSet", it, writer(it, &[it]).drawn_to("node-1")));
    let clock = side.start_clock();
    assert!(space.create_at_once(&apps).iter().all(api::Reply::is_ok));
    Box::new(move || {
        let time = clock.stop_when(|| ready_on_node_2(&space) == APPS.len() + 1);
        let failures = space.events("FailedMount");
        for app in APPS {
            let volume = space.volume(app);
            let is_its = |it: &String| it.contains(api::name_of(&volume));
            assert!(failures.iter().any(|it| is_its(it) && it.contains("too many open files")));
            if !time.gave_up() {
                let pod = format!("{app}-0");
                assert_eq!(Log::through(&space, &pod, app).turns(), ["earlier", &pod]);
            }
        }
        let pods = space.list("Pod", "");
        lab::cloud().lift_from_node("node-1").unwrap();
        if time.gave_up() {
            assert_eq!(pods.iter().filter(|it| api::is_ready(it)).count(), 1);
            return time.remarking("all stay there");
        }
        time.bare()
    })
}

fn ready_on_node_2(space: &Space) -> usize {
    let pods = space.list("Pod", "");
    pods.iter().filter(|it| api::is_ready(it) && it["spec"]["nodeName"] == "node-2").count()
}

fn ready_for(node: &str) -> SignedDuration {
    let ready = api::condition(&api::get("Node", "", node).unwrap(), "Ready");
    Timestamp::now().duration_since(ready["lastTransitionTime"].as_str().unwrap().parse().unwrap())
}
