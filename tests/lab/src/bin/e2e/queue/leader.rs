//! A line whose leader is killed, missing or switched off.

use mountguard_lab::api;
use mountguard_lab::controller::scale_the_charts;
use mountguard_lab::install::{NAMESPACE, WEBHOOK_PODS};
use mountguard_lab::kill::kill_container;
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::wait::until;
use serde_json::Value;

use super::steps::{await_gating, await_queued, is_gated, join, line, user};
use crate::plugin::ask::ask;
use crate::plugin::incident::diagnosed;

crate::harness::tests! {
    Kubelets Alone: a_waiter_outlives_a_killed_leader_no_controller_and_the_off_switch,
}

fn leader() -> Value {
    api::get("Lease", NAMESPACE, "mountguard-controller").unwrap()["spec"]["holderIdentity"].take()
}

/// Whether each replica of the webhook reports this.
fn webhook_reports(line: &str) -> bool {
    api::list("Pod", NAMESPACE, WEBHOOK_PODS).iter().all(|pod| {
        let address = pod["status"]["podIP"].as_str().unwrap();
        let page = try_sh(&format!("curl --silent --noproxy '*' http://{address}:8080/metrics"));
        page.stdout.contains(&format!("\nmountguard_webhook_{line}\n"))
    })
}

fn a_waiter_outlives_a_killed_leader_no_controller_and_the_off_switch() {
    let space = line();
    join(&space, "second");
    let status = ask("status");
    let old = leader();
    kill_container(NAMESPACE, status["controllers"][0]["leader"].as_str().unwrap(), "controller");
    space.stop("holder");
    space.await_ready("waiter");
    assert_ne!(leader(), old);
    await_queued(&space, "second", "pod/waiter");

    scale_the_charts(0);
    until("what the alert reads", || {
        webhook_reports("leader_fresh 0") && !webhook_reports("gated_pods 0")
    });
    // No more pods are gated, and none gets in beside the holder.
    space.try_create(&user("new")).rejection();
    space.stop("waiter");
    await_queued(&space, "second", "pvc/data");
    diagnosed(&space, "second", "queued/no-controller", "");
    let status = sh("kubectl mountguard status");
    let way_out = "kubectl mountguard release -A";
    assert!(status.contains("stranded, since") && status.contains(way_out), "{status}");
    sh(way_out);
    space.await_ready("second");
    until("the alert to end", || webhook_reports("gated_pods 0"));

    scale_the_charts(2);
    await_gating(&space);
    join(&space, "third");
    let notes = sh(&format!("helm -n {NAMESPACE} get notes mountguard"));
    sh(notes.lines().find(|line| line.contains("create rolebinding")).unwrap());
    until("the switch to release it", || !is_gated(&space.get("Pod", "third")));
    sh(&format!("kubectl -n {NAMESPACE} delete rolebinding mountguard-off"));
    space.await_ready("third");
    await_gating(&space);
}
