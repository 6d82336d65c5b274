//! How soon a StatefulSet's and a Deployment's pod write again, with the chart's own waits.

use std::time::{Duration, Instant};

use mountguard_lab::api;
use mountguard_lab::scribe::Scribe;

use super::site::{Site, acts, app};

crate::harness::tests! {
    Kubelets Long: pods_run_elsewhere_within_20_s_of_the_proof,
    Kubelets Long: fenced_pods_run_elsewhere_within_100_s_of_the_cut,
    Kubelets Long: fenced_pods_run_elsewhere_within_80_s_of_the_nodes_deletion,
}

fn pair(site: &Site) -> [Scribe; 2] {
    site.deploy([app("StatefulSet", "db"), app("Deployment", "web")])
}

#[track_caller]
fn assert_moved_within(seconds: u64, site: &Site, pair: &[Scribe; 2], cause: impl FnOnce()) {
    let began = Instant::now();
    cause();
    let successors = pair.each_ref().map(|it| it.await_successor(&site.space));
    let taken = began.elapsed();
    println!("both wrote again after {taken:.1?}");
    for (old, new) in pair.iter().zip(successors) {
        assert_eq!(new.node(), "node-2");
        new.check_inheritance(&site.space, [old]);
    }
    assert!(taken < Duration::from_secs(seconds));
}

fn pods_run_elsewhere_within_20_s_of_the_proof() {
    let site = Site::under("proven", None);
    let pair = pair(&site);
    site.machine.power_off();
    for old in &pair {
        site.await_withheld(old.name(), "NoProof", "nothing proves that the machine is off");
        site.assert_untouched(old);
    }
    assert_moved_within(20, &site, &pair, || site.machine.mark_shut_down());
}

fn fenced_pods_run_elsewhere_within_100_s_of_the_cut() {
    let site = Site::under("fenced", None);
    assert_moved_within(100, &site, &pair(&site), || site.machine.cut_off());
}

fn fenced_pods_run_elsewhere_within_80_s_of_the_nodes_deletion() {
    let site = Site::under("fenced", None);
    assert_moved_within(80, &site, &pair(&site), || {
        site.machine.cut_off();
        api::delete("Node", "", site.machine.name).ok();
    });
    assert_eq!(acts().iter().filter(|it| **it == "detach").count(), 2);
}
