//! One cut, with a pod for each case behind it, from the first refusal to the node's return.

use mountguard_lab::api;
use mountguard_lab::objects::{Object, disk};
use mountguard_lab::process::sh;
use mountguard_lab::scribe::{Scribe, scribe};
use mountguard_lab::wait::{eventually, until};
use mountguard_model::{FAILED_OVER, FAILOVER, FAILOVER_CONDITION, TICKET};
use serde_json::json;

use super::site::{Site, app, app_of};
use crate::queue::steps::{MODE, await_gating};

crate::harness::tests! {
    Kubelets Alone: pods_leave_a_node_that_is_cut_off_as_their_modes_allow_and_it_returns,
}

/// Its volumes need no attach, so a detach fences nothing.
const SHARES: &str = "shares.mountguard.io";

fn pods_leave_a_node_that_is_cut_off_as_their_modes_allow_and_it_returns() {
    let site = Site::under("fenced", Some("5s"));
    let (space, machine) = (&site.space, &site.machine);
    for (claim, mode) in
        [("set", "proven"), ("web", "proven"), ("forced", "proven"), ("out", "off")]
    {
        space.create(&disk(claim).annotation(FAILOVER, mode));
    }
    space.create(&disk("data").annotation(MODE, "queue"));
    await_gating(space);
    let [fenced, queued, set, web, forced, out, mixed] = site.deploy([
        app("StatefulSet", "fenced"),
        app("Deployment", "data"),
        app("StatefulSet", "set"),
        app("Deployment", "web"),
        app("StatefulSet", "forced"),
        app("StatefulSet", "out"),
        app_of("StatefulSet", with_a_share(&site, scribe("mixed"))),
    ]);
    assert!(queued.pod["metadata"]["annotations"][TICKET].is_string());

    machine.cut_off();
    // The control: the cut alone keeps no write from the disk, and this check sees them.
    let at_the_cut = fenced.last_on_disk();
    until("the old pod to write on", || fenced.last_on_disk() > at_the_cut + 4);
    machine.await_unreachable();
    space.force_delete(forced.name());

    let successor = site.await_moved(&fenced);
    let last = await_fenced(&fenced);
    let next_in_line = site.await_moved(&queued);
    assert!(next_in_line.pod["metadata"]["annotations"][TICKET].is_string());
    assert!(machine.has_taint(FAILED_OVER));
    space.event("FailedOver", "node-1");

    site.await_withheld(set.name(), "NoProof", "nothing proves that the machine is off");
    site.await_withheld(web.name(), "NoProof", "nothing proves that the machine is off");
    // That is the name of its successor, which waits on the other node.
    site.await_withheld(forced.name(), "NoProof", "nothing proves that the machine is off");
    site.await_withheld(mixed.name(), "NotFenced", "not among the fencing drivers");
    site.await_withheld(out.name(), "OptedOut", FAILOVER);
    for old in [&set, &web, &mixed, &out] {
        site.assert_stays(old);
    }
    assert!(site.is_in_use(&forced) && site.is_attached(&forced));

    // The machine still runs, so that it comes back with its stale mounts.
    machine.mark_shut_down();
    for old in [&set, &web, &forced, &mixed] {
        site.await_moved(old);
    }
    site.assert_stays(&out);

    machine.bring_back();
    until("the taint to go", || !site.is_marked());
    for old in [&fenced, &queued, &set, &web, &forced, &mixed] {
        assert!(!site.is_in_use(old) && !machine.mounts().contains(old.uid()), "{}", old.app);
    }
    assert!(machine.mounts().contains(out.uid()));
    assert_eq!(fenced.last_on_disk(), last, "the unmount has written to the disk");
    for reason in ["FailoverStarted", "VolumesFreed", "FailoverEnded"] {
        until(reason, || {
            let events = api::list("Event", "default", "");
            events
                .iter()
                .any(|it| it["reason"] == reason && it["involvedObject"]["name"] == "node-1")
        });
    }
    until("the pod that stayed to be told no more", || {
        api::condition(&space.get("Pod", out.name()), FAILOVER_CONDITION).is_null()
    });
    site.assert_stays(&out);
    assert_eq!(out.failures(), 0);

    sh("kubectl cordon node-2");
    api::delete("Pod", &space.name, successor.name()).ok();
    let home_again = successor.await_successor(space);
    assert_eq!(home_again.node(), machine.name);
    home_again.check_inheritance(space, [&fenced, &successor]);
}

/// No container mounts that volume, so the kubelet needs no driver for it.
fn with_a_share(site: &Site, mut pod: Object) -> Object {
    api::try_create("", &Object::new("CSIDriver", SHARES).spec(json!({"attachRequired": false})));
    site.space.bound_claim("share", json!({"csi": {"driver": SHARES}}));
    let share = json!({"name": "share", "persistentVolumeClaim": {"claimName": "share"}});
    pod.0["spec"]["volumes"].as_array_mut().unwrap().push(share);
    pod
}

/// Asserts that it goes on trying in vain, and returns the last of its writes that is on the disk.
#[track_caller]
fn await_fenced(old: &Scribe) -> u64 {
    let (last, flushed, failures) = (old.last_on_disk(), old.flushed().len(), old.failures());
    eventually("the old pod to try again", || {
        assert_eq!((old.last_on_disk(), old.flushed().len()), (last, flushed));
        (old.failures() > failures + 4).then_some(last)
    })
}
