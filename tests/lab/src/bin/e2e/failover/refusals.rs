//! States of a node or a cluster that look like a dead machine, and in which nothing is touched.

use std::fs;
use std::time::Duration;

use mountguard_lab::machine::SHUTDOWN_TAINT;
use mountguard_lab::objects::Object;
use mountguard_lab::paper::PaperNode;
use mountguard_lab::wait::{throughout, until};
use mountguard_lab::{api, kill, lab};
use mountguard_model::{FAILOVER, FAILOVER_CONDITION};
use serde_json::json;

use super::barrier::{Barrier, Write};
use super::site::{Site, app};

crate::harness::tests! {
    Kubelets Long: a_node_that_says_it_is_not_ready_and_a_new_one_of_its_name_keep_their_pods,
    Kubelets Long: a_shutdown_taint_from_before_a_boot_proves_nothing,
    Kubelets Long: nothing_leaves_while_too_many_are_silent_or_once_the_node_stirs,
    Kubelets Long: an_outage_of_the_api_server_counts_as_no_silence,
}

/// The controller acts within a second or two of its grounds.
const A_WHILE: Duration = Duration::from_secs(10);

fn a_node_that_says_it_is_not_ready_and_a_new_one_of_its_name_keep_their_pods() {
    let site = Site::under("fenced", Some("5s"));
    let ([db], machine) = (site.deploy([app("StatefulSet", "db")]), &site.machine);
    let [network, aside] = ["cni/lab.conflist", "aside"].map(|it| lab::file(machine.name).join(it));
    fs::rename(&network, &aside).unwrap();
    until("the kubelet to say that it is not ready", || {
        api::condition(&machine.node(), "Ready")["status"] == "False"
    });
    machine.add_shutdown_taint();
    // Longer than a Lease lasts and the controller waits.
    throughout(Duration::from_secs(50), || site.assert_untouched(&db));
    // containerd notices a write, but not a file that is moved in.
    fs::copy(&aside, &network).unwrap();
    machine.lift_taint(SHUTDOWN_TAINT);

    // Another machine takes its name and is shut down, while the pod writes on where it was.
    site.space.label(FAILOVER, "proven");
    until("the node to be ready", || api::is_ready(&machine.node()));
    machine.cut_off();
    site.await_withheld(db.name(), "NoProof", "nothing proves that the machine is off");
    let old = machine.node();
    let silent = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": jiff::Timestamp::now()}]);
    let new = Object::new("Node", machine.name).with(json!({
        "metadata": {"labels": old["metadata"]["labels"], "annotations": old["metadata"]["annotations"]},
        "status": {"conditions": silent, "volumesInUse": old["status"]["volumesInUse"]},
    }));
    api::delete("Node", "", machine.name).ok();
    api::try_create("", &new).ok();
    machine.mark_shut_down();
    until("the old Lease to go with its Node", || machine.renewal().is_none());
    site.await_withheld(db.name(), "NewNode", "placed before this Node was made");
    throughout(A_WHILE, || site.assert_untouched(&db));
    assert_eq!(db.failures(), 0);
}

fn a_shutdown_taint_from_before_a_boot_proves_nothing() {
    let site = Site::under("proven", None);
    let ([db], machine) = (site.deploy([app("StatefulSet", "db")]), &site.machine);
    // Or the taint would be acted on while it is still true.
    site.space.label(FAILOVER, "off");
    machine.power_off();
    machine.mark_shut_down();
    site.await_withheld(db.name(), "OptedOut", &site.space.name);

    machine.revive();
    until("the node to use the volume again", || {
        site.space.exec(db.name(), "true").is_ok && site.is_in_use(&db)
    });
    site.space.label(FAILOVER, "proven");
    throughout(A_WHILE, || site.assert_untouched(&db));
    machine.cut_off();
    machine.await_unreachable();
    site.await_withheld(db.name(), "SpentProof", "older than its last sign of life");
    assert!(machine.has_taint(SHUTDOWN_TAINT));
    throughout(A_WHILE, || site.assert_untouched(&db));
}

fn nothing_leaves_while_too_many_are_silent_or_once_the_node_stirs() {
    let site = Site::under("fenced", Some("5s"));
    let ([db], machine) = (site.deploy([app("StatefulSet", "db")]), &site.machine);
    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    let other = PaperNode::with(ready("Unknown"));
    machine.cut_off();
    machine.mark_shut_down();
    site.await_withheld(db.name(), "TooManyUnreachable", "over a fifth");
    throughout(A_WHILE, || site.assert_untouched(&db));

    // The leader now decides, and its first write is held up until the Lease has been renewed.
    let mut barrier = Barrier::before(&[Write::Quarantine, Write::Ready]);
    let keep_other_ready = || {
        let mut report = ready("True");
        report["status"]["conditions"][0]["lastHeartbeatTime"] = json!(jiff::Timestamp::now());
        api::patch("Node", "", &format!("{}/status", other.name), &report);
    };
    keep_other_ready();
    barrier.await_leader_at(Write::Quarantine);
    let last = machine.renewal();
    machine.reconnect();
    until("the Lease to be renewed", || {
        keep_other_ready();
        machine.renewal() != last
    });
    // One that read the old Lease may have its write still on the way.
    site.await_withheld(db.name(), "SignOfLife", "renewed its Lease");
    barrier.open(Write::Quarantine);
    throughout(A_WHILE, || {
        keep_other_ready();
        site.assert_untouched(&db);
    });
    assert_eq!(api::condition(&machine.node(), "Ready")["status"], "Unknown");

    drop(barrier);
    machine.bring_back();
    until("the pod to be told no more", || {
        api::condition(&site.space.get("Pod", db.name()), FAILOVER_CONDITION).is_null()
    });
    site.assert_untouched(&db);
    assert_eq!(db.failures(), 0);
}

fn an_outage_of_the_api_server_counts_as_no_silence() {
    let site = Site::under("fenced", Some("60s"));
    let ([db], machine) = (site.deploy([app("StatefulSet", "db")]), &site.machine);
    // By the Leases alone, all the waiting is over by its end. One node is slow to reconnect.
    machine.cut_off();
    kill::pause_api_server(Duration::from_secs(115));
    machine.await_unreachable();
    until("the leader to begin its own wait", || {
        api::condition(&site.space.get("Pod", db.name()), FAILOVER_CONDITION)["reason"] == "Waiting"
    });
    site.assert_untouched(&db);
    machine.bring_back();
    throughout(A_WHILE, || site.assert_untouched(&db));
    assert_eq!(db.failures(), 0);
}
