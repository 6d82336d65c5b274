//! However a pod is replaced, the next writes only after it has written its last.

use itertools::Itertools;
use mountguard_lab::api;
use mountguard_lab::objects::{Object, disk, pod, workload};
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::writer::{Log, writer};
use serde_json::json;

use super::steps::{Beacon, MODE, await_queued, await_replaced, under};
use crate::shared::installed;

crate::harness::tests! {
    Kubelets: on_one_node_through_delete_eviction_rollout_and_preemption,
    Kubelets: across_two_nodes_through_delete_eviction_rollout_and_preemption,
    Kubelets: a_restarting_database_keeps_its_claim_from_an_older_waiter,
    Kubelets: under_exclusive_a_deleted_pod_overlaps_with_its_replacement,
    Kubelets Long: a_forced_delete_on_a_node_that_works_gives_no_overlap,
}

fn on_one_node_through_delete_eviction_rollout_and_preemption() {
    replace_in_each_way(["node-2"; 5], 31001);
}

fn across_two_nodes_through_delete_eviction_rollout_and_preemption() {
    replace_in_each_way(["node-1", "node-2", "node-1", "node-2", "node-1"], 31002);
}

/// Two pods that ask for one port cannot share a node, which is all that a preemption needs.
fn with_host_port(mut pod: Object, port: u16) -> Object {
    pod.0["spec"]["containers"][0]["ports"] = json!([{"containerPort": port, "hostPort": port}]);
    pod
}

fn replace_in_each_way(nodes: [&str; 5], port: u16) {
    let space = &under("queue");
    let beacon = Beacon::on(nodes[0], space);
    let db = beacon.draw(writer("db", &["data"]));
    space.create(&workload("Deployment", "db", db.clone()));
    let mut holder = space.await_pods("app=db", 1).remove(0);

    let delete = |name: &str| drop(api::delete("Pod", &space.name, name).ok());
    // Only from here on has it the port, which would by itself keep a replacement waiting.
    let roll_out = |_: &str| {
        let next = workload("Deployment", "db", with_host_port(db.clone(), port));
        space.patch("Deployment", "db", &next.0);
    };
    let ways: [&dyn Fn(&str); 4] =
        [&delete, &|name| space.evict(name), &roll_out, &|_| preempt(space, nodes[3], port)];
    for (disrupt, node) in ways.into_iter().zip(&nodes[1..]) {
        beacon.move_to(node);
        disrupt(api::name_of(&holder));
        holder = await_replaced(space, "db", &holder);
    }

    let log = Log::through(space, api::name_of(&holder), "data");
    assert_eq!((log.turns().len(), log.nodes()), (nodes.len(), nodes.into()));
    assert_eq!(space.events("Preempted").len(), 1);
    assert_eq!(space.events("FailedCreate"), [""; 0]);
    try_sh(&format!("kubectl delete priorityclass {}", space.name));
}

fn preempt(space: &Space, node: &str, port: u16) {
    sh(&format!("kubectl create priorityclass {} --value 1000", space.name));
    let urgent = with_host_port(pod("urgent").script("true").pinned(node), port);
    let urgent = urgent.spec(json!({"priorityClassName": space.name}));
    until("the class to be known", || space.try_create(&urgent).is_ok());
}

fn a_restarting_database_keeps_its_claim_from_an_older_waiter() {
    let space = &under("queue");
    let restart_twice = |kind: &str| {
        let name = &kind.to_lowercase();
        let (db, waiter) = (format!("{kind}/{name}"), &format!("after-{name}"));
        space.create(&disk(name));
        space.create(&workload(kind, name, writer(name, &[name])));
        let first = space.await_pods(&format!("app={name}"), 1).remove(0);
        space.create(&writer(waiter, &[name]));
        await_queued(space, waiter, &format!("pod/{}", api::name_of(&first)));

        api::delete("Pod", &space.name, api::name_of(&first)).ok();
        let second = await_replaced(space, name, &first);
        // Here there is a moment with no pod of it at all.
        space.kubectl(&format!("rollout restart {db}"));
        let third = await_replaced(space, name, &second);
        await_queued(space, waiter, &format!("pod/{}", api::name_of(&third)));

        space.kubectl(&format!("scale {db} --replicas 0"));
        space.await_ready(waiter);
        let expected = [&first, &second, &third].map(api::name_of).into_iter().chain([&**waiter]);
        assert_eq!(Log::through(space, waiter, name).turns(), expected.collect_vec());
    };
    std::thread::scope(|scope| {
        for kind in ["StatefulSet", "Deployment"] {
            scope.spawn(move || restart_twice(kind));
        }
    });
}

/// It also shows that the log would tell.
fn under_exclusive_a_deleted_pod_overlaps_with_its_replacement() {
    let space = installed();
    space.create(&disk("data").annotation(MODE, "exclusive"));
    let mut db = writer("db", &["data"]).pinned("node-1");
    // However busy the lab is, it outlasts the start of the next.
    let command = &mut db.0["spec"]["containers"][0]["command"][2];
    *command = command.as_str().unwrap().replace("BEATS=6", ":").into();
    let db = db.spec(json!({"terminationGracePeriodSeconds": 150}));
    space.create(&workload("Deployment", "db", db).spec(json!({"strategy": {"type": "Recreate"}})));
    let old = space.await_pods("app=db", 1).remove(0);
    let old = api::name_of(&old);
    api::delete("Pod", &space.name, old).ok();
    until("two writers", || Log::through(&space, old, "data").has_overlap());
    api::delete("Deployment", &space.name, "db").ok();
    space.kubectl("delete pods --all --grace-period 1 --wait=false");
}

fn a_forced_delete_on_a_node_that_works_gives_no_overlap() {
    let space = under("queue");
    let beacon = Beacon::on("node-1", &space);
    space.create(&workload("Deployment", "db", beacon.draw(writer("db", &["data"]))));
    let mut holder = space.await_pods("app=db", 1).remove(0);
    for node in ["node-1", "node-2"] {
        beacon.move_to(node);
        space.force_delete(api::name_of(&holder));
        holder = await_replaced(&space, "db", &holder);
    }
    let log = Log::through(&space, api::name_of(&holder), "data");
    assert!(!log.has_overlap(), "{log:#?}");
    assert_eq!(log.nodes(), ["node-1", "node-1", "node-2"]);
}
