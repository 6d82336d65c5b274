use std::time::Duration;

use jiff::SignedDuration;
use mountguard_cluster::Footing;
use mountguard_fixtures::api_server::{ApiServer, Link, now};
use mountguard_fixtures::lost::{
    EBS, RENEWED, ago, attachment, lease, ready, resident, shut_down, shutdown, silent, unreachable,
};
use mountguard_fixtures::objects::{Json, claim, gated, namespace, node, pod, volume};
use mountguard_model::{FAILED_OVER, FAILOVER_CONDITION, Node, Pod, STUCK};
use mountguard_policy::failover::{Fencing, Mode, Rules, decide};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::context::Context;
use crate::testing::{DEFAULTS, leader, pass};
use crate::{explain, withdraw};

const WRITES: [&str; 4] = ["PATCH nodes", "PATCH nodes", "PATCH pods", "DELETE pods"];

fn rules(mode: Mode) -> Rules {
    let fencing = Fencing { after: SignedDuration::from_secs(30), drivers: vec![EBS.into()] };
    Rules::for_a_controller(mode, fencing, true)
}

fn n1() -> Json {
    silent(&["data"])
}

fn db() -> Json {
    resident("db", &["data"])
}

/// Of three nodes, `n1` is silent and has `db`.
fn cluster(more: &[Json]) -> ApiServer {
    let base = [n1(), node(2, "a"), node(3, "a"), namespace(), claim("data"), volume("data")];
    let server =
        ApiServer::with(base.into_iter().chain([attachment("data"), db()]).chain(more.to_vec()), 1);
    server.put_as("leases", lease(ago(RENEWED)));
    server
}

/// The duty goes on while `story` lasts.
async fn during(server: &ApiServer, mode: Mode, story: impl AsyncFnOnce(&Context)) {
    let (context, rules) = (leader(server, DEFAULTS).await, rules(mode));
    tokio::select! {
        () = Box::pin(super::run(&context, &rules)) => panic!("the duty has ended"),
        () = Box::pin(story(&context)) => {}
    }
}

async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

fn stored(server: &ApiServer, plural: &str, name: &str) -> Option<Json> {
    server.list(plural).into_iter().find(|it| it["metadata"]["name"] == name).map(Json)
}

/// What the pod's condition gives as the reason, if the node and the pod are otherwise as they were.
fn untouched(server: &ApiServer) -> String {
    let node: Node = stored(server, "nodes", "n1").unwrap().parse();
    assert!(!node.has_failover_marks() && node.volumes_in_use().count() == 1, "{node:?}");
    let pod: Pod = stored(server, "pods", "db").unwrap().parse();
    assert!(!pod.has_finished());
    pod.withheld_failover().map(|it| it.reason.to_string()).unwrap_or_default()
}

fn has_moved(server: &ApiServer) -> bool {
    stored(server, "pods", "db").is_none()
}

fn writes(server: &ApiServer) -> Vec<String> {
    let mut all = server.take_requests();
    all.retain(|it| !it.starts_with("GET") && !it.ends_with("events"));
    all
}

#[tokio::test(start_paused = true)]
async fn it_acts_on_the_clouds_taint_and_lifts_its_own_once_the_node_is_clean() {
    let server = cluster(&[]);
    during(&server, Mode::Proven, async |_| {
        wait(100).await;
        assert_eq!(untouched(&server), "NoProof");
        assert_eq!(writes(&server), ["PATCH pods"]);

        // kubectl puts a new taint first, so only the watch shows that it is new.
        server.put(&n1().spec(json!({"taints": [shutdown(), unreachable()]})));
        wait(3).await;
        assert_eq!(writes(&server), WRITES);
        let node = stored(&server, "nodes", "n1").unwrap();
        let ours = json!({"key": FAILED_OVER, "effect": "NoSchedule"});
        assert_eq!(node.0["spec"]["taints"], json!([shutdown(), unreachable(), ours]));
        assert_eq!(node.0["status"]["volumesInUse"], json!([]));

        let in_use = json!({"status": {"volumesInUse": n1().0["status"]["volumesInUse"]}});
        server.put(&ready(node.clone(), "True", 0).with(in_use));
        wait(100).await;
        assert_eq!(writes(&server), [""; 0]);
        server.put(&ready(node, "True", 0));
        wait(3).await;
        assert!(!stored(&server, "nodes", "n1").unwrap().parse::<Node>().has_failover_marks());
    })
    .await;
    let mut reasons: Vec<_> = server.list("events").iter().map(|it| it["reason"].clone()).collect();
    reasons.sort_by_key(Value::to_string);
    assert_eq!(reasons, ["FailedOver", "FailoverEnded", "FailoverStarted", "VolumesFreed"]);
}

#[tokio::test(start_paused = true)]
async fn a_taint_that_was_seen_to_arrive_is_spent_by_a_reboot() {
    let server = cluster(&[]);
    let tainted = || n1().spec(json!({"taints": [shutdown(), unreachable()]}));
    let context = leader(&server, DEFAULTS).await;
    server.put(&tainted());
    server.put(&tainted().with(json!({"status": {"nodeInfo": {"bootID": "boot-2"}}})));
    pass(100, super::run(&context, &rules(Mode::Proven))).await;
    assert_eq!(untouched(&server), "SpentProof");
}

#[tokio::test(start_paused = true)]
async fn the_wait_starts_again_after_a_renewal_an_outage_or_trouble_everywhere() {
    let renewal = async |server: &ApiServer| server.put_as("leases", lease(ago(RENEWED - 10)));
    let outage = async |server: &ApiServer| {
        server.set_link(Link::Cut);
        wait(120).await;
        server.set_link(Link::Open);
    };
    let everywhere = async |server: &ApiServer| {
        server.put(&ready(node(2, "a"), "Unknown", 0));
        wait(120).await;
        assert_eq!(untouched(server), "TooManyUnreachable");
        server.put(&node(2, "a"));
    };
    for trouble in 0..3 {
        let server = cluster(&[]);
        during(&server, Mode::Fenced, async |_| {
            wait(25).await;
            match trouble {
                0 => renewal(&server).await,
                1 => outage(&server).await,
                _ => everywhere(&server).await,
            }
            wait(29).await;
            assert_eq!(untouched(&server), "Waiting", "{trouble}");
            wait(40).await;
            assert!(has_moved(&server), "{trouble}");
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_step_is_taken_once_the_node_has_stirred() {
    let stirs: [fn(&ApiServer); 3] = [
        |server| server.put_as("leases", lease(now())),
        |server| server.put(&ready(stored(server, "nodes", "n1").unwrap(), "False", 0)),
        |server| server.put(&n1().with(json!({"metadata": {"uid": "another"}}))),
    ];
    for (done, stir) in itertools::iproduct!(0..WRITES.len(), stirs) {
        let server = cluster(&[shut_down(n1())]);
        let client = leader(&server, DEFAULTS).await.client.clone();
        let scene = client.scene("n1", &[]).await.unwrap();
        let (plan, mut footing) =
            (decide(&scene, &rules(Mode::Proven), now()), Footing::of(&scene.vitals));
        for step in &plan.steps[..done] {
            client.take_step(&mut footing, step, now()).await.unwrap();
        }
        stir(&server);
        let refusal = client.take_step(&mut footing, &plan.steps[done], now()).await.unwrap_err();
        assert!(refusal.is_outdated(), "{refusal}");
        assert_eq!(writes(&server), WRITES[..done]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_may_die_at_any_moment() {
    for lifetime in (100..2000).step_by(35) {
        let server = cluster(&[shut_down(n1())]);
        during(&server, Mode::Proven, async |_| sleep(Duration::from_millis(lifetime)).await).await;
        during(&server, Mode::Proven, async |_| wait(5).await).await;
        assert_eq!(writes(&server), WRITES, "{lifetime} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_node_loses_its_attachment_unless_its_name_is_taken_again() {
    for is_replaced in [false, true] {
        let server = cluster(&[ready(n1(), "True", 900)]);
        during(&server, Mode::Fenced, async |_| {
            server.delete(&n1());
            wait(3).await;
            if is_replaced {
                server.put(&ready(n1(), "True", 0).with(json!({"metadata": {"uid": "another"}})));
            }
            wait(10).await;
        })
        .await;
        let mut done = writes(&server);
        done.retain(|it| it.starts_with("DELETE"));
        let expected = ["DELETE pods", "DELETE volumeattachments"];
        assert_eq!(done, expected[..if is_replaced { 0 } else { 2 }]);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_vanished_pod_left_is_freed_for_one_that_is_stuck_or_gated() {
    let stuck = pod("next")
        .on("n2")
        .phase("Pending")
        .with(json!({"metadata": {"creationTimestamp": ago(60)}}));
    for waiter in [stuck, gated("next", 60, &["data=queue"])] {
        let server = cluster(&[shut_down(n1()), waiter]);
        server.delete(&db());
        during(&server, Mode::Proven, async |context| pass(10, explain::run(context)).await).await;
        assert_eq!(stored(&server, "nodes", "n1").unwrap().0["status"]["volumesInUse"], json!([]));
    }
}

#[tokio::test(start_paused = true)]
async fn both_conditions_say_why_a_pod_stays_until_its_node_is_back() {
    let server = cluster(&[]);
    during(&server, Mode::Off, async |context| {
        pass(60, explain::run(context)).await;
        assert_eq!(untouched(&server), "Off");
        assert!(!server.take_requests().contains(&"GET leases".into()));
        let pod: Pod = stored(&server, "pods", "db").unwrap().parse();
        let said = "No failover from node/n1: failover is off. Once the machine is off: kubectl mountguard fix node/n1 --powered-off";
        assert_eq!(pod.condition(FAILOVER_CONDITION).unwrap().message, said);
        assert!(pod.condition(STUCK).unwrap().message.contains(said), "{pod:?}");

        server.put(&ready(n1(), "True", 0));
        wait(3).await;
        assert_eq!(untouched(&server), "");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_off_switch_takes_the_taint_and_the_conditions_back() {
    let daemon = resident("agent", &["logs"]).of("DaemonSet", "agent");
    let server = cluster(&[shut_down(n1()), daemon]);
    let marks = || {
        let pod: Pod = stored(&server, "pods", "agent").unwrap().parse();
        let node: Node = stored(&server, "nodes", "n1").unwrap().parse();
        [pod.withheld_failover().is_some(), node.has_failover_marks()]
    };
    during(&server, Mode::Proven, async |_| wait(5).await).await;
    assert_eq!(marks(), [true; 2]);
    let context = leader(&server, DEFAULTS).await;
    withdraw::everything(&context.client, &context.writer).await.unwrap();
    assert_eq!(marks(), [false; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_change_to_the_node_that_is_no_sign_of_life_holds_up_no_pod() {
    let server = cluster(&[shut_down(n1())]);
    let client = leader(&server, DEFAULTS).await.client.clone();
    let scene = client.scene("n1", &[]).await.unwrap();
    let mut footing = Footing::of(&scene.vitals);
    for (done, step) in decide(&scene, &rules(Mode::Proven), now()).steps.iter().enumerate() {
        if done >= 2 {
            let detached = json!({"status": {"volumesAttached": []}});
            server.put(&stored(&server, "nodes", "n1").unwrap().with(detached));
        }
        client.take_step(&mut footing, step, now()).await.unwrap();
    }
    assert!(has_moved(&server));
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_cannot_be_deleted_keeps_its_attachment_and_holds_up_no_other() {
    let locked = resident("a", &["logs"]).label("locked", "");
    let server = cluster(&[locked, claim("logs"), volume("logs"), attachment("logs")]);
    during(&server, Mode::Fenced, async |_| {
        server.delete(&n1());
        wait(10).await;
        assert!(has_moved(&server));
        assert_eq!(server.list("volumeattachments")[0]["spec"], attachment("logs").0["spec"]);
        assert_eq!(server.list("volumeattachments").len(), 1);
        wait(10).await;
        server.take_requests();
        wait(60).await;
        assert_eq!(writes(&server), ["DELETE pods"; 2]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_refused_is_named_on_the_pod() {
    let server = cluster(&[shut_down(n1()).label("locked", "")]);
    during(&server, Mode::Proven, async |_| wait(10).await).await;
    assert_eq!(untouched(&server), "StepFailed");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_went_long_ago_uses_up_the_budget_only_at_first() {
    let leaked =
        attachment("logs").with(json!({"metadata": {"name": "old"}, "spec": {"nodeName": "gone"}}));
    let stuck = pod("next").claiming("logs").on("n2").phase("Pending");
    let stuck = stuck.with(json!({"metadata": {"creationTimestamp": ago(900)}}));
    let server = cluster(&[claim("logs"), volume("logs"), leaked, stuck]);
    during(&server, Mode::Proven, async |context| {
        let story = async {
            wait(20).await;
            server.put(&shut_down(n1()));
            wait(90).await;
            assert_eq!(untouched(&server), "TooManyUnreachable");
        };
        tokio::join!(story, pass(140, explain::run(context)));
    })
    .await;
    assert!(has_moved(&server));
}
