//! The leader is killed after each step. The next one takes the next step, and no other.

use mountguard_lab::install::NAMESPACE;
use mountguard_lab::wait::until;
use mountguard_lab::{api, controller, kill};

use super::barrier::{Barrier, Write};
use super::site::{Site, acts, app};

crate::harness::tests! {
    Kubelets Long: each_step_on_a_dead_node_is_taken_once_by_a_leader_of_its_own,
    Kubelets Long: each_step_on_a_deleted_node_is_taken_once_by_a_leader_of_its_own,
}

/// Kills the leader as it stands before this write, lets the write through, and waits for the
/// next leader. Returns the steps that the old one took.
#[track_caller]
fn kill_before(barrier: &mut Barrier, write: Write) -> Vec<&'static str> {
    barrier.await_leader_at(write);
    let (taken, term) = (acts(), controller::leaders_identity());
    kill::kill_container(NAMESPACE, &controller::leader(), "controller");
    barrier.open(write);
    until("a new leader", || controller::leaders_identity() != term);
    taken
}

fn each_step_on_a_dead_node_is_taken_once_by_a_leader_of_its_own() {
    let site = Site::under("proven", None);
    // A StatefulSet would delete its Failed pod itself.
    let [web] = site.deploy([app("Deployment", "web")]);
    let mut barrier = Barrier::before(&[Write::Free, Write::Fail, Write::Delete, Write::Readmit]);
    site.machine.power_off();
    site.machine.mark_shut_down();
    assert_eq!(kill_before(&mut barrier, Write::Free), ["quarantine"]);
    assert_eq!(kill_before(&mut barrier, Write::Fail), ["free"]);
    assert_eq!(kill_before(&mut barrier, Write::Delete), ["fail"]);
    site.await_moved(&web);
    until("the old pod to go", || api::get("Pod", &site.space.name, web.name()).is_none());

    site.machine.bring_back();
    assert_eq!(kill_before(&mut barrier, Write::Readmit), ["delete"]);
    until("the taint to go", || !site.is_marked() && !acts().is_empty());
    assert_eq!(acts(), ["readmit"]);
}

fn each_step_on_a_deleted_node_is_taken_once_by_a_leader_of_its_own() {
    let site = Site::under("fenced", None);
    let [web] = site.deploy([app("Deployment", "web")]);
    let mut barrier = Barrier::before(&[Write::Delete, Write::Detach]);
    site.machine.cut_off();
    api::delete("Node", "", site.machine.name).ok();
    assert_eq!(kill_before(&mut barrier, Write::Delete), ["fail"]);
    let second = kill_before(&mut barrier, Write::Detach);
    // Kubernetes collects the pods of a deleted node too, and may be first.
    assert!(matches!(second[..], ["delete"] | []), "{second:?}");
    assert_eq!(api::get("Pod", &site.space.name, web.name()), None);
    site.await_moved(&web);
    assert_eq!(acts(), ["detach"]);
}
