//! When the API server cannot be reached.

use mountguard_fixtures::api_server::Link;
use mountguard_fixtures::objects::{claim, pod, volume};
use serde_json::json;
use tokio::time::Instant;

use super::{DEADLINE, Replica, db, pass, server};
use crate::review::Route;

async fn assert_follows_the_setting(replica: &mut Replica, cause: &str) {
    replica.admission.fail_closed = true;
    replica
        .review(&pod("new"))
        .await
        .assert_refused(503, &format!("is set to fail closed: {cause}"));
    replica.admission.fail_closed = false;
    replica.review(&pod("new")).await.assert_warns(&format!("admitted unchecked: {cause}"));
}

#[tokio::test(start_paused = true)]
async fn the_failure_setting_decides_by_the_deadline() {
    for holders in [vec![], vec![db()]] {
        for link in [Link::Cut, Link::Silent] {
            let server = server(&holders);
            let mut replica = Replica::start(&server).await;
            server.set_link(link);
            // A write whose connection is lost may have landed, so a read follows, and fails.
            let cause =
                if link == Link::Cut { "cannot reach" } else { "the API server did not answer" };
            let began = Instant::now();
            assert_follows_the_setting(&mut replica, cause).await;
            assert!(began.elapsed() <= DEADLINE * 2);

            server.set_link(Link::Open);
            let response = replica.review(&pod("new")).await;
            assert_eq!(response.is_allowed(), holders.is_empty(), "{response:?}");
            assert!(response.0["warnings"].is_null(), "{response:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_goes_before_the_index_has_synced() {
    let server = server(&[]);
    server.set_link(Link::Cut);
    let mut replica = Replica::launch(&server);
    pass(60).await;
    assert_follows_the_setting(&mut replica, "the index has not synced").await;
    server.set_link(Link::Open);
    pass(6).await;
    replica.create(&pod("later")).await.assert_admitted();
}

#[tokio::test(start_paused = true)]
async fn what_no_mode_could_reject_is_not_failed_closed() {
    let shared = volume("files").spec(json!({"accessModes": ["ReadWriteMany"]}));
    let warned = claim("data").annotation("mountguard.io/rwo", "warn");
    let server = server(&[claim("files"), shared, warned, db()]);
    let replica = Replica::start(&server).await;
    server.set_link(Link::Silent);
    replica.review(&pod("web").claiming("files")).await.assert_admitted();
    replica.review(&pod("web").volumes(json!([]))).await.assert_admitted();
    replica.review(&pod("second")).await.assert_warns("would hang on Multi-Attach");
    let mutation = replica.ask(Route::Mutate, &pod("web").claiming("unknown"), false).await;
    mutation.assert_warns("admitted unchecked");
}

#[tokio::test(start_paused = true)]
async fn a_pod_with_too_many_volumes_causes_no_request() {
    let server = server(&[]);
    let replica = Replica::start(&server).await;
    let volumes =
        (0..257).map(|n| json!({"persistentVolumeClaim": {"claimName": format!("c{n}")}}));
    let greedy = pod("greedy").volumes(volumes.collect::<Vec<_>>());
    replica.review(&greedy).await.assert_refused(503, "over 256 volumes");
    assert_eq!(server.take_requests(), [""; 0]);
}
