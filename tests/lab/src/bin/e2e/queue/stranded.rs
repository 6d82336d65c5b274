//! Each way in which a line could stand still: what its pod is told, and that it runs in the end.

use mountguard_lab::api;
use mountguard_lab::objects::{HOSTNAME, disk, pod};
use mountguard_lab::wait::until;
use mountguard_lab::writer::{Log, brief_writer, writer};
use mountguard_model::STUCK;
use serde_json::json;

use super::steps::{
    MODE, assert_no_rejection_or_multi_attach, await_blocked, await_queued, is_gated, join, line,
    under, user,
};
use crate::fixes::steps::run_command;
use crate::plugin::incident::diagnosed;

crate::harness::tests! {
    Kubelets: after_a_change_of_mode_a_waiter_gets_what_the_new_one_gives,
    Kubelets: a_pod_whose_claim_is_deleted_runs_on_the_next_of_that_name,
    Kubelets: a_claim_that_waits_for_its_first_consumer_gets_one,
    Kubelets: two_claims_in_opposite_orders_do_not_deadlock,
    Kubelets: a_pod_behind_a_foreign_gate_holds_nobody_up,
    Kubelets: a_holder_that_cannot_be_scheduled_is_reported_with_the_way_out,
    Kubelets: a_pod_with_a_node_name_is_rejected_or_else_holds,
}

fn after_a_change_of_mode_a_waiter_gets_what_the_new_one_gives() {
    let space = under("queue");
    space.start(&user("holder"));
    space.create(&pod("joiner").claiming("data"));
    await_queued(&space, "joiner", "pod/holder");
    space.label(MODE, "colocate");
    assert_eq!(space.await_ready("joiner")["spec"]["nodeSelector"], json!({HOSTNAME: "node-1"}));

    // It was admitted, so deny can only let it wait on.
    space.label(MODE, "queue");
    space.stop("joiner");
    space.create(&pod("late").claiming("data"));
    await_queued(&space, "late", "pod/holder");
    space.label(MODE, "deny");
    until("new pods to be rejected", || space.dry_run(&pod("new").claiming("data")).code == 403);
    await_queued(&space, "late", "pod/holder");
    space.stop("holder");
    let node = space.await_ready("late")["spec"]["nodeName"].take();

    space.label(MODE, "queue");
    let last = user("last").pinned(node.as_str().unwrap());
    until("pods to be gated again", || (0..6).all(|_| is_gated(&space.dry_run(&last).body)));
    space.create(&last);
    await_queued(&space, "last", "pod/late");
    space.label(MODE, "off");
    space.await_ready("last");
}

fn a_pod_whose_claim_is_deleted_runs_on_the_next_of_that_name() {
    let space = line();
    api::delete("PersistentVolumeClaim", &space.name, "data").ok();
    space.stop("holder");
    until("the claim to go", || api::get("PersistentVolumeClaim", &space.name, "data").is_none());
    await_blocked(&space, "waiter", "pvc/data");
    await_queued(&space, "waiter", "pvc/data");
    space.create(&disk("data"));
    space.await_ready("waiter");
}

fn a_claim_that_waits_for_its_first_consumer_gets_one() {
    let space = under("queue");
    let class = space.own_class(json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    space.create(&disk("late").class(class));
    for name in ["first", "second"] {
        assert!(is_gated(&space.create(&writer(name, &["late"])).body));
    }
    space.await_ready("first");
    await_queued(&space, "second", "pod/first");
    space.stop("first");
    space.await_ready("second");
    assert_eq!(Log::through(&space, "second", "late").turns(), ["first", "second"]);
    assert_no_rejection_or_multi_attach(&space);
}

fn two_claims_in_opposite_orders_do_not_deadlock() {
    let space = under("queue");
    space.create(&disk("logs"));
    for claim in ["data", "logs"] {
        space.create(&pod(&format!("has-{claim}")).claiming(claim).pinned("node-2"));
    }
    space.create(&brief_writer("older", &["data", "logs"]).pinned("node-2"));
    space.create(&writer("younger", &["logs", "data"]).pinned("node-2"));
    space.await_ready("has-data");
    space.await_ready("has-logs");

    // The one that names it first does not get the claim that is free first.
    space.stop("has-logs");
    await_queued(&space, "older", "pod/has-data");
    await_queued(&space, "younger", "pvc/");
    space.stop("has-data");
    space.await_ready("younger");
    for claim in ["data", "logs"] {
        assert_eq!(Log::through(&space, "younger", claim).turns(), ["older", "younger"]);
    }
}

fn a_pod_behind_a_foreign_gate_holds_nobody_up() {
    let space = under("queue");
    let theirs = json!({"schedulingGates": [{"name": "example.com/quota"}]});
    assert!(is_gated(&space.create(&user("older").spec(theirs)).body));
    space.start(&user("younger"));
    // It is not in line, so only `why` has words of ours for it.
    let older = space.get("Pod", "older");
    assert!(is_gated(&older) && api::condition(&older, STUCK).is_null(), "{older}");
    assert_eq!(api::condition(&older, "PodScheduled")["reason"], "SchedulingGated");
    diagnosed(&space, "older", "queued/foreign-gate", "example.com/quota");

    let lift =
        json!({"spec": {"schedulingGates": [{"name": "example.com/quota", "$patch": "delete"}]}});
    space.kubectl(&format!("patch pod older -p '{lift}'"));
    await_queued(&space, "older", "pod/younger");
    space.stop("younger");
    space.await_ready("older");
}

fn a_holder_that_cannot_be_scheduled_is_reported_with_the_way_out() {
    let space = under("queue");
    space.create(&pod("misfit").claiming("data").spec(json!({"nodeSelector": {"pool": "none"}})));
    join(&space, "waiter");
    run_command(&await_blocked(&space, "waiter", "pod/misfit"));
    space.await_ready("waiter");
}

/// Kubernetes allows no gate on such a pod.
fn a_pod_with_a_node_name_is_rejected_or_else_holds() {
    let space = under("queue");
    let bound = |name| pod(name).claiming("data").on("node-1");
    space.start(&bound("first"));
    join(&space, "waiter");
    await_queued(&space, "waiter", "pod/first");
    space.stop("first");
    space.await_ready("waiter");

    let reply = space.try_create(&bound("second"));
    assert!(reply.rejection().contains("\"waiter\""), "{}", reply.rejection());
    space.stop("waiter");
    until("it to be admitted", || space.try_create(&bound("second")).is_ok());
    space.await_ready("second");
}
