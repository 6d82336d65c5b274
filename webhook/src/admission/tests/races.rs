//! Pods at the same moment through three replicas, in an order that a seed decides.

use futures::future::join_all;
use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::{HOST, Json, after_base, claim, pod, volume};
use serde_json::{Value, json};

use super::{Replica, pass, reserved};

const SEEDS: u64 = 12;

fn claiming(claims: &[&str]) -> Value {
    claims.iter().map(|name| json!({"persistentVolumeClaim": {"claimName": name}})).collect()
}

/// Returns the names of those that were admitted. Under every other seed, no index hears of any.
async fn race(
    seed: u64,
    objects: &[Json],
    make: impl Fn(Json, usize) -> Json,
) -> (ApiServer, Vec<String>) {
    let server = ApiServer::with(after_base(objects), seed);
    let replicas = join_all((0..3).map(|_| Replica::start(&server))).await;
    server.set_link(if seed.is_multiple_of(2) { Link::Open } else { Link::WatchesFrozen });
    let create = async |number: usize| {
        let name = format!("p{number}");
        let response = replicas[number % 3].create(&make(pod(&name), number)).await;
        if !response.is_allowed() {
            response.assert_refused(403, "ReadWriteOnce");
        }
        response.is_allowed().then_some(name)
    };
    let admitted = join_all((0..8).map(create)).await.into_iter().flatten().collect();
    (server, admitted)
}

/// On a runtime of its own, so that the feeds of one race end with it.
fn for_each_seed(test: impl AsyncFn(u64)) {
    for seed in 0..SEEDS {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(test(seed));
    }
}

#[test]
fn one_wins_a_claim() {
    for_each_seed(async |seed| {
        assert_eq!(race(seed, &[], |pod, _| pod).await.1.len(), 1, "{seed}");
    });
}

#[test]
fn one_wins_two_claims_listed_in_opposite_orders() {
    let orders = [["data", "logs"], ["logs", "data"]];
    for_each_seed(async |seed| {
        let make = |pod: Json, number: usize| pod.volumes(claiming(&orders[number % 2]));
        assert_eq!(race(seed, &[claim("logs"), volume("logs")], make).await.1.len(), 1, "{seed}");
    });
}

#[test]
fn one_wins_a_disk_with_several_names() {
    let twin = [claim("twin"), volume("twin").spec(json!({"csi": {"volumeHandle": "vol-data"}}))];
    let names = [
        claiming(&["data"]),
        claiming(&["twin"]),
        json!([{"awsElasticBlockStore": {"volumeID": "vol-data"}}]),
    ];
    for_each_seed(async |seed| {
        let make = |pod: Json, number: usize| pod.volumes(names[number / 3].clone());
        assert_eq!(race(seed, &twin, make).await.1.len(), 1, "{seed}");
    });
}

#[test]
fn all_win_that_are_pinned_to_one_node() {
    for_each_seed(async |seed| {
        assert_eq!(
            race(seed, &[], |pod, _| pod.selecting(HOST, "host-1")).await.1.len(),
            8,
            "{seed}"
        );
    });
}

#[test]
fn the_losers_give_their_other_reservations_back() {
    // Each takes a claim of its own first, since reservations are taken in order of name.
    let own: Vec<_> = (0..8).map(|number| format!("a{number}")).collect();
    let objects: Vec<_> = own.iter().flat_map(|name| [claim(name), volume(name)]).collect();
    for_each_seed(async |seed| {
        let make = |pod: Json, number: usize| pod.volumes(claiming(&[&own[number], "data"]));
        let (server, winners) = race(seed, &objects, make).await;
        pass(1).await;
        assert_eq!((winners.len(), server.list("leases").len()), (1, 9), "{seed}");
        assert_eq!(reserved(&server), [&*winners[0]; 2], "{seed}");
    });
}

/// Has `loser` reserve `data` through the first replica, and then lose `logs` to a pod that goes.
async fn lose_the_second_claim(server: &ApiServer, replicas: &[Replica; 2], loser: &Json) {
    let other = pod("other").claiming("logs");
    pass(1).await;
    server.set_link(Link::WatchesFrozen);
    replicas[1].create(&other).await.assert_admitted();
    replicas[0].review(loser).await.assert_refused(403, "\"other\"");
    server.delete(&other);
}

#[test]
fn a_retry_that_loses_leaves_the_claim_to_the_try_before() {
    for_each_seed(async |seed| {
        let server = ApiServer::with(after_base(&[claim("logs"), volume("logs")]), seed);
        let replicas = [Replica::start(&server).await, Replica::start(&server).await];
        replicas[0].review(&pod("slow")).await.assert_admitted();
        let retry = pod("slow").with(json!({"metadata": {"uid": "2"}}));
        let retry = retry.volumes(claiming(&["data", "logs"]));
        lose_the_second_claim(&server, &replicas, &retry).await;
        pass(1).await;
        replicas[1].review(&pod("rival")).await.assert_refused(403, "reserved for pod \"slow\"");
    });
}

#[test]
fn a_replica_gives_back_nothing_that_another_has_reserved_for_the_same_pod() {
    for_each_seed(async |seed| {
        let server = ApiServer::with(after_base(&[claim("logs"), volume("logs")]), seed);
        let replicas = [Replica::start(&server).await, Replica::start(&server).await];
        let twice = pod("twice").volumes(claiming(&["data", "logs"]));
        lose_the_second_claim(&server, &replicas, &twice).await;
        server.set_link(Link::Open);
        replicas[1].review(&twice).await.assert_admitted();
        pass(1).await;
        assert_eq!(reserved(&server), ["twice"; 2], "{seed}");
    });
}

#[test]
fn a_pod_that_slips_in_unchecked_during_a_reservation_counts() {
    for_each_seed(async |seed| {
        let server = ApiServer::with(after_base(&[]), seed);
        let (replica, checked) = (Replica::start(&server).await, pod("checked"));
        let slip_in = async { server.put(&pod("unchecked")) };
        let (response, ()) = tokio::join!(biased; replica.create(&checked), slip_in);
        response.assert_refused(403, "is in use by pod \"unchecked\"");
        pass(1).await;
        assert_eq!(reserved(&server), [""; 0], "{seed}");
    });
}
