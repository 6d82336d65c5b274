//! What many creates at once cost the API server.

use futures::future::join_all;
use mountguard_cluster::Resource;
use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::{HOST, claim, pod, volume};

use super::{Replica, pass, server};

const CLAIMS: usize = 50;
const PODS_EACH: usize = 4;

/// `c0` and up.
fn with_claims(count: usize) -> ApiServer {
    let storage = (0..count).map(|it| format!("c{it}")).flat_map(|it| [claim(&it), volume(&it)]);
    server(&storage.collect::<Vec<_>>())
}

/// Since the last call, as `METHOD`.
fn lease_requests(server: &ApiServer) -> Vec<String> {
    let all = server.take_requests();
    all.iter().filter_map(|it| it.strip_suffix(" leases")).map(String::from).collect()
}

fn requests(replica: &Replica) -> u64 {
    let counted = &replica.admission.context.client.metrics.requests;
    let kinds =
        ["leases", "namespaces", "nodes", "persistentvolumeclaims", "persistentvolumes", "pods"];
    kinds.into_iter().map(|resource| counted.get_or_create(&Resource { resource }).get()).sum()
}

#[tokio::test(start_paused = true)]
async fn each_claim_gets_one_pod_for_at_most_two_requests_a_rejection() {
    let server = with_claims(CLAIMS);
    let replicas = join_all((0..2).map(|_| Replica::start(&server))).await;
    let create = async |number: usize| {
        let pod = pod(&format!("p{number}")).claiming(&format!("c{}", number / PODS_EACH));
        let response = replicas[number % 2].create(&pod).await;
        if !response.is_allowed() {
            response.assert_refused(403, "ReadWriteOnce");
        }
        response.is_allowed()
    };
    let admitted = join_all((0..CLAIMS * PODS_EACH).map(create)).await;
    assert!(admitted.chunks(PODS_EACH).all(|it| it.iter().filter(|it| **it).count() == 1));
    let (all, rejections) = (replicas.iter().map(requests).sum::<u64>(), CLAIMS * (PODS_EACH - 1));
    assert!(all <= 2 * rejections as u64, "{all} requests for {rejections} rejections");
}

#[tokio::test(start_paused = true)]
async fn pods_that_share_a_claim_write_once_each() {
    let server = server(&[]);
    let replica = Replica::start(&server).await;
    let pods: Vec<_> = (0..4).map(|it| pod(&format!("p{it}")).selecting(HOST, "host-1")).collect();
    let responses = join_all(pods.iter().map(|it| replica.create(it))).await;
    assert!(responses.iter().all(super::Response::is_allowed));
    assert_eq!(lease_requests(&server), ["POST", "PUT", "PUT", "PUT"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_write_lost_has_nothing_to_give_back() {
    let server = server(&[]);
    let replicas = [Replica::start(&server).await, Replica::start(&server).await];
    server.set_link(Link::WatchesFrozen);
    replicas[0].create(&pod("first")).await.assert_admitted();
    replicas[1].create(&pod("second")).await.assert_refused(403, "\"first\"");
    pass(1).await;
    assert_eq!(lease_requests(&server), ["POST", "POST", "GET"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_loses_while_it_waits_its_turn_is_not_sent() {
    const CLAIMS: usize = 200;
    let server = with_claims(CLAIMS);
    let replicas = [Replica::start(&server).await, Replica::start(&server).await];
    let user = |number| pod(&format!("p{number}")).claiming(&format!("c{number}"));
    let (crowd, rival): (Vec<_>, _) =
        ((0..CLAIMS).map(user).collect(), pod("rival").claiming(&format!("c{}", CLAIMS - 1)));
    let creates = crowd.iter().map(|it| replicas[0].create(it));
    let (responses, rivals) = tokio::join!(join_all(creates), replicas[1].create(&rival));
    rivals.assert_admitted();
    responses[CLAIMS - 1].assert_refused(403, "\"rival\"");
    assert_eq!(lease_requests(&server), ["POST"; CLAIMS]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_was_deleted_unseen_stops_no_write() {
    let server = server(&[]);
    let replica = Replica::start(&server).await;
    replica.review(&pod("first")).await.assert_admitted();
    pass(30).await;
    server.set_link(Link::WatchesFrozen);
    pass(12).await;
    assert_eq!(lease_requests(&server), ["POST", "DELETE"]);
    replica.create(&pod("second")).await.assert_admitted();
    assert_eq!(lease_requests(&server), ["PUT", "GET", "POST"]);
}
