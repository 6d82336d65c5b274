mod storm;

use std::time::Duration;

use itertools::Itertools;
use mountguard_cluster::{Entry, LIFETIME, Reservations};
use mountguard_fixtures::api_server::{ApiServer, Link, now};
use mountguard_fixtures::objects::*;
use mountguard_model::{FAILOVER_REASON, Name, Pod, STUCK};
use mountguard_policy::gate::Tenant;
use mountguard_policy::sharing::Reservation;
use mountguard_policy::{Consumer, VolumeSource};
use serde_json::json;
use tokio::time::sleep;

use crate::context::Context;
use crate::testing::{DEFAULTS, leader};
use crate::{explain, withdraw};

fn server(mode: &str, objects: &[Json]) -> ApiServer {
    ApiServer::with(after_base(&[&[claim_under("data", mode)], objects].concat()), 1)
}

fn waiter(name: &str, age: i64) -> Json {
    gated(name, age, &["data=queue"])
}

fn db() -> Json {
    pod("db-0").of("StatefulSet", "db").running_on("n1")
}

fn stored(server: &ApiServer, name: &str) -> Json {
    Json(server.list("pods").into_iter().find(|it| it["metadata"]["name"] == name).unwrap())
}

fn gated_pods(server: &ApiServer) -> String {
    let pods = server.list("pods").into_iter().map(|it| Json(it).parse::<Pod>());
    pods.filter(Pod::has_our_gate).map(|it| it.metadata.name).join(" ")
}

fn message(server: &ApiServer, name: &str) -> String {
    let pod: Pod = stored(server, name).parse();
    let condition = pod.condition(STUCK).filter(|it| it.is_true() && it.reason == "Queued");
    condition.map(|it| it.message.to_string()).unwrap_or_default()
}

fn reasons(server: &ApiServer, name: &str) -> String {
    let events =
        server.list("events").into_iter().filter(|it| it["involvedObject"]["name"] == name);
    events
        .map(|it| format!("{}:{}", it["type"], it["reason"]).replace('"', ""))
        .sorted()
        .dedup()
        .join(" ")
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

/// A leader that runs for as long as `story` does, and is then killed.
async fn lead(server: &ApiServer, story: impl AsyncFnOnce(&Context)) {
    let context = leader(server, DEFAULTS).await;
    tokio::select! {
        _ = Box::pin(async { tokio::join!(super::run(&context), explain::run(&context)) }) => panic!("a duty has ended"),
        () = story(&context) => {}
    }
}

#[tokio::test(start_paused = true)]
async fn pods_go_in_order_within_a_second_and_are_told_who_holds() {
    let server = server("queue", &[pod("old").running_on("n1"), waiter("b", 1), waiter("a", 2)]);
    lead(&server, async |context| {
        pass(30).await;
        assert_eq!(message(&server, "a"), "Next in line for pvc/data, which pod/old holds on n1.");
        assert_eq!(
            message(&server, "b"),
            "Waits its turn on pvc/data, which pod/old holds. pod/a is next."
        );
        server.put(&stored(&server, "old").terminating());
        pass(5).await;
        assert_eq!(gated_pods(&server), "a b");

        server.put(&stored(&server, "old").phase("Failed"));
        server.delete(&pod("old"));
        pass(1).await;
        assert_eq!(gated_pods(&server), "b");
        pass(4).await;
        assert_eq!(message(&server, "a"), "");
        assert!(message(&server, "b").contains("pod/a holds"));
        assert_eq!(reasons(&server, "a"), "Normal:Queued Normal:Released");

        context.metrics.leader.set(1);
        context.metrics.count_lines(context.known.read().cache.lines.all());
        let page =
            axum::body::to_bytes(context.metrics.response().into_body(), usize::MAX).await.unwrap();
        let page = String::from_utf8_lossy(&page);
        assert!(page.contains("queue_length{namespace=\"shop\",claim=\"data\"} 1\n"), "{page}");
        assert!(page.contains("queue_wait_seconds_count 1\n"), "{page}");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_database_keeps_its_claim_through_a_restart_that_no_leader_saw() {
    let set = |replicas| workload_on_data("StatefulSet", "db", replicas);
    let server = server("queue", &[set(1), db(), waiter("stray", 60)]);
    lead(&server, async |_| pass(5).await).await;
    server.delete(&db());
    lead(&server, async |_| {
        pass(60).await;
        assert!(message(&server, "stray").contains("kept for the next pod of statefulset/db"));
        assert_eq!(reasons(&server, "stray"), "Normal:Queued Warning:TurnBlocked");
        server.put(
            &waiter("db-0", 0).of("StatefulSet", "db").with(json!({"metadata": {"uid": "second"}})),
        );
        pass(1).await;
        assert_eq!(gated_pods(&server), "stray");

        server.delete(&db());
        pass(5).await;
        assert_eq!(gated_pods(&server), "stray");
        server.put(&set(0));
        pass(1).await;
        assert_eq!(gated_pods(&server), "");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_deleted_by_force_holds_until_its_node_lets_go() {
    let spec = json!({"nodeName": "n1", "source": {"persistentVolumeName": "pv-data"}});
    let attachment = Json::new("VolumeAttachment", "", "csi-1").spec(spec);
    let server =
        server("queue", &[pod("old").running_on("n1"), attachment, using(node(1, "a"), "data")]);
    lead(&server, async |_| {
        server.delete(&pod("old"));
        server.put(&waiter("new", 0));
        pass(120).await;
        assert!(message(&server, "new").contains("a node still uses the volume"));
        server.put(&node(1, "a"));
        pass(1).await;
        assert_eq!(gated_pods(&server), "");
        assert_eq!(stored(&server, "new").0["status"]["nominatedNodeName"], "n1");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_release_waits_for_an_admitted_pod_and_leaves_a_reservation_of_its_own() {
    let (server, source) = (server("queue", &[]), VolumeSource::Claim(Name::new("shop", "data")));
    lead(&server, async |context| {
        let pod = Consumer::new(&pod("admitted").on("n1").parse()).into();
        let mut listed = Reservations::default();
        listed.entries.push(Entry {
            reservation: Reservation { pod, expires: now() + LIFETIME },
            since: "1".into(),
        });
        context.home.reserve(&source, listed, now()).await.unwrap();
        server.put(&waiter("new", 0));
        pass(34).await;
        assert!(message(&server, "new").contains("pod/admitted holds. That pod was admitted"));
        pass(2).await;
        assert_eq!(gated_pods(&server), "");
        let listed = context.home.reservations(&source, now()).await.unwrap();
        assert_eq!(
            listed.entries.iter().map(|it| &*it.reservation.pod.uid).collect_vec(),
            ["uid-new"]
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_finishes_the_release_that_the_last_began() {
    let server = server("queue", &[waiter("elder", 60), waiter("begun", 0)]);
    let home = leader(&server, DEFAULTS).await.home.clone();
    let tenancy = home.tenancy(&Name::new("shop", "data")).await.unwrap();
    home.set_tenants(&tenancy, vec![Tenant::of(&waiter("begun", 0).parse())], now()).await.unwrap();
    pass(3600).await;
    lead(&server, async |_| pass(60).await).await;
    assert_eq!(gated_pods(&server), "elder");
}

#[tokio::test(start_paused = true)]
async fn a_release_costs_the_same_in_a_line_of_10_and_of_300() {
    let mut costs = Vec::new();
    for length in [10, 300] {
        let line = (0..length).map(|it| waiter(&format!("p{it}"), 1000 - it));
        let server = server("queue", &line.chain([pod("old").running_on("n1")]).collect_vec());
        lead(&server, async |_| {
            pass(50).await;
            assert!(message(&server, &format!("p{}", length - 1)).contains("pod/old held it"));
            pass(20).await;
            server.take_requests();
            server.put(&stored(&server, "old").phase("Succeeded"));
            pass(15).await;
            assert!(!stored(&server, "p0").parse::<Pod>().has_our_gate());
            costs.push(server.take_requests().len());
        })
        .await;
    }
    assert!(costs[1] <= costs[0] + costs[0] / 10, "{costs:?}");
}

#[tokio::test(start_paused = true)]
async fn colocated_pods_are_pinned_once_the_first_has_a_node() {
    let replicas = (0..12).map(|it| gated(&format!("r{it}"), 100 - it, &["data=colocate"]));
    let server = server("colocate", &replicas.collect_vec());
    lead(&server, async |_| {
        pass(5).await;
        assert_eq!(gated_pods(&server).split(' ').count(), 11);
        server.put(&stored(&server, "r0").on("n2"));
        pass(5).await;
        let pins = server
            .list("pods")
            .iter()
            .map(|it| it["spec"]["nodeSelector"][HOST].to_string())
            .counts();
        assert_eq!((pins["null"], pins["\"host-2\""]), (1, 11));

        server.put(&node(2, "a").spec(json!({"unschedulable": true})));
        server.put(&gated("late", 0, &["data=colocate"]));
        pass(30).await;
        assert!(message(&server, "late").contains("their node n2 is cordoned"));
        assert_eq!(reasons(&server, "late"), "Normal:Queued Warning:TurnBlocked");
        server.put(&node(2, "a"));
        pass(1).await;
        assert_eq!(gated_pods(&server), "");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_change_of_mode_a_new_claim_and_the_end_of_a_foreign_gate_each_move_a_line() {
    let gates = |names: &[&str]| json!({"schedulingGates": names.iter().map(|it| json!({"name": it})).collect_vec()});
    let foreign =
        gated("foreign", 0, &["logs=queue"]).spec(gates(&["kueue", "mountguard.io/volume"]));
    let early = gated("early", 0, &["later=queue"]);
    let server = server(
        "queue",
        &[
            db(),
            waiter("a", 1),
            waiter("b", 0),
            claim_under("logs", "queue"),
            foreign.clone(),
            early,
        ],
    );
    lead(&server, async |_| {
        pass(10).await;
        assert!(message(&server, "early").contains("pvc/later, which does not exist"));
        for (change, left) in [
            (claim_under("data", "off"), "early foreign"),
            (claim_under("later", "queue"), "foreign"),
            (foreign.spec(gates(&["mountguard.io/volume"])), ""),
        ] {
            server.put(&change);
            pass(1).await;
            assert_eq!(gated_pods(&server), left);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_may_not_release_says_so_and_one_that_cannot_see_does_nothing() {
    let server = server("queue", &[waiter("new", 0).label("locked", "yes")]);
    lead(&server, async |_| {
        pass(30).await;
        assert!(message(&server, "new").contains("controller cannot release it"));
        server.set_link(Link::WatchesFrozen);
        pass(31).await;
        server.put(&stored(&server, "new").with(json!({"metadata": {"labels": null}})));
        pass(60).await;
        assert_eq!(gated_pods(&server), "new");
        server.set_link(Link::Open);
        pass(30).await;
        assert_eq!(gated_pods(&server), "");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn withdrawing_lifts_our_gate_alone_and_the_lease_goes_with_its_claim() {
    let gates = json!({"schedulingGates": [{"name": "kueue"}, {"name": "mountguard.io/volume"}]});
    let server = server("queue", &[db(), waiter("a", 0), waiter("b", 0).spec(gates)]);
    lead(&server, async |_| pass(120).await).await;
    let context = leader(&server, DEFAULTS).await;
    withdraw::everything(&context.client, &context.writer).await.unwrap();
    assert_eq!((gated_pods(&server), message(&server, "a")), Default::default());
    assert_eq!(stored(&server, "b").0["spec"]["schedulingGates"], json!([{"name": "kueue"}]));

    assert_eq!(server.list("leases").len(), 1);
    server.delete(&claim("data"));
    lead(&server, async |_| pass(120).await).await;
    assert_eq!(server.list("leases").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_had_the_claim_before_the_database_does_not_take_it_back() {
    let tool = |pod: Json| pod.of_deployment("tool", "1");
    let sets =
        [workload_on_data("Deployment", "tool", 1), workload_on_data("StatefulSet", "db", 1)];
    let server = server("queue", &[&sets[..], &[tool(pod("tool-a")).running_on("n1")]].concat());
    lead(&server, async |_| {
        server.put(&stored(&server, "tool-a").phase("Succeeded"));
        pass(60).await;
        server.put(&db());
        server.put(&tool(waiter("tool-b", 0)));
        pass(5).await;
    })
    .await;
    server.delete(&db());
    lead(&server, async |_| pass(60).await).await;
    assert!(message(&server, "tool-b").contains("kept for the next pod of statefulset/db"));
}

#[tokio::test(start_paused = true)]
async fn a_forced_delete_in_a_gap_of_the_watch_still_gets_its_grace_period() {
    let nfs = volume("data").spec(json!({"csi": null, "nfs": {}}));
    let server = server("queue", &[nfs, db(), waiter("stray", 0)]);
    lead(&server, async |_| {
        pass(600).await;
        server.set_link(Link::Cut);
        pass(1).await;
        server.put(
            &waiter("db-0", 0).of("StatefulSet", "db").with(json!({"metadata": {"uid": "second"}})),
        );
        server.compact();
        server.set_link(Link::Open);
        pass(30).await;
        assert_eq!(gated_pods(&server), "db-0 stray");
        pass(15).await;
        assert_eq!(gated_pods(&server), "stray");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_failed_over_gets_none() {
    let nfs = volume("data").spec(json!({"csi": null, "nfs": {}}));
    let server = server("queue", &[nfs, pod("old").running_on("n1"), waiter("new", 0)]);
    lead(&server, async |_| {
        pass(600).await;
        let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": FAILOVER_REASON, "lastTransitionTime": now()});
        let old = pod("old").on("n1").phase("Failed").with(json!({"status": {"conditions": [mark]}}));
        server.put(&old);
        server.delete(&old);
        pass(5).await;
        assert_eq!(gated_pods(&server), "");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_deleted_in_its_release_holds_up_nobody() {
    // Its release gets as far as its reservation.
    let cancelled = waiter("cancelled", 3).label("locked", "yes");
    let server = server("queue", &[cancelled.clone(), waiter("a", 2), waiter("b", 1)]);
    lead(&server, async |_| {
        pass(4).await;
        assert_eq!(server.list("leases").len(), 2);
        server.delete(&cancelled);
        pass(3).await;
        assert_eq!(gated_pods(&server), "b");
        server.put(&stored(&server, "a").running_on("n1").phase("Succeeded"));
        pass(1).await;
        assert_eq!(gated_pods(&server), "");
    })
    .await;
}
