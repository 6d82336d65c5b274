//! What many creates at once cost the API server.

use futures::future::join_all;
use mountguard_cluster::Resource;
use mountguard_fixtures::objects::{claim, pod, volume};

use super::{Replica, server};

const CLAIMS: usize = 50;
const PODS_EACH: usize = 4;

fn requests(replica: &Replica) -> u64 {
    let counted = &replica.admission.context.client.metrics.requests;
    let kinds =
        ["leases", "namespaces", "nodes", "persistentvolumeclaims", "persistentvolumes", "pods"];
    kinds.into_iter().map(|resource| counted.get_or_create(&Resource { resource }).get()).sum()
}

#[tokio::test(start_paused = true)]
async fn each_claim_gets_one_pod_for_at_most_two_requests_a_rejection() {
    let storage = (0..CLAIMS).map(|it| format!("c{it}")).flat_map(|it| [claim(&it), volume(&it)]);
    let server = server(&storage.collect::<Vec<_>>());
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
