//! Which pods wait at `/mutate` while the API server is crowded.

use futures::future::join_all;
use mountguard_fixtures::objects::{claim, claim_under};

use super::gates::leaders_lease;
use super::*;

const PODS: u32 = 20;

/// Whether the last of many such pods waits for the others.
async fn is_paced(replica: &Replica, pod: &Json, dry_run: bool) -> bool {
    let began = Instant::now();
    join_all((0..PODS).map(|_| replica.ask(Route::Mutate, pod, dry_run))).await;
    began.elapsed() >= Duration::from_millis(10) * (PODS - 1)
}

async fn crowded(server: &ApiServer) -> Replica {
    let replica = Replica::start(server).await;
    replica.admission.pacer.note_handshake(Duration::from_millis(300));
    replica
}

#[tokio::test(start_paused = true)]
async fn only_a_pod_that_will_reserve_and_can_do_without_its_patch_waits() {
    let grouped = || pod("db").spec(json!({"securityContext": {"fsGroup": 7}}));
    let moved = grouped().annotation("mountguard.io/ownership", "supplemental-groups");
    let shared = claim("data").annotation("mountguard.io/gid", "3000");
    for (row, claim, pod, expected) in [
        ("no patch", claim("data"), pod("db"), true),
        ("a patch that only saves time", claim("data"), grouped(), true),
        ("a group that moves", claim("data"), moved, false),
        ("a group that it needs", shared, grouped(), false),
        ("a gate", claim_under("data", "queue"), pod("db"), false),
        ("a mode that reserves nothing", claim_under("data", "warn"), pod("db"), false),
    ] {
        let server = server(&[claim]);
        server.put_as("leases", leaders_lease(Some("a"), Some("a")));
        assert_eq!(is_paced(&crowded(&server).await, &pod, false).await, expected, "{row}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_waits_in_a_dry_run_or_once_the_crowd_has_gone() {
    let replica = crowded(&server(&[])).await;
    assert!(!is_paced(&replica, &pod("db"), true).await);
    assert!(is_paced(&replica, &pod("db"), false).await);
    pass(2).await;
    assert!(!is_paced(&replica, &pod("db"), false).await);
}

#[tokio::test(start_paused = true)]
async fn a_try_that_needs_the_name_of_the_last_does_not_wait() {
    let replica = crowded(&server(&[])).await;
    let unnamed = json!({"metadata": {"name": "", "uid": "", "generateName": "web-1-"}});
    let first = pod("web-1-aaaaa").of_deployment("web", "1");
    let next = first.clone().with(unnamed);
    assert!(is_paced(&replica, &next, false).await);
    replica.review(&first).await.assert_admitted();
    sleep(Duration::from_millis(100)).await;
    assert!(!is_paced(&replica, &next, false).await);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_waits_as_long_as_any_still_gets_its_patch() {
    let replica = crowded(&server(&[])).await;
    let pod = pod("db").spec(json!({"securityContext": {"fsGroup": 7}}));
    let began = Instant::now();
    for response in join_all((0..300).map(|_| replica.ask(Route::Mutate, &pod, false))).await {
        response.assert_admitted();
        assert_eq!(response.patch()[0]["value"], "OnRootMismatch");
    }
    assert_eq!(began.elapsed().as_millis(), 700);
}
