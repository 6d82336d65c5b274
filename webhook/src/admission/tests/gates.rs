//! Gating, and pods that cannot be gated beside releases that are under way.

use mountguard_cluster::{Entry, LIFETIME, Reservations};
use mountguard_fixtures::objects::{claim_under, gated};
use mountguard_model::{Name, Pod};
use mountguard_policy::gate::Tenant;
use mountguard_policy::sharing::Reservation;
use mountguard_policy::{Consumer, VolumeSource};

use super::*;

pub(super) fn leaders_lease(holder: Option<&str>, promised_by: Option<&str>) -> Value {
    let annotations = promised_by.map(|it| json!({"mountguard.io/releases-gates": it}));
    let renewed = format!("{:.6}", api_server::now());
    json!({
        "metadata": {"name": "mountguard-controller", "namespace": "mountguard", "annotations": annotations},
        "spec": {"holderIdentity": holder, "renewTime": renewed},
    })
}

async fn gates(replica: &Replica) -> bool {
    let mut pod = pod("new");
    if let Some(patch) = replica.ask(Route::Mutate, &pod, false).await.0["patch"].as_str() {
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut pod.0, &patch).unwrap();
    }
    pod.parse::<Pod>().has_our_gate()
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_gated_only_while_a_leader_would_release_it() {
    let server = server(&[claim_under("data", "queue")]);
    let replica = Replica::start(&server).await;
    assert!(!gates(&replica).await);
    for (situation, holder, promised_by, age, expected) in [
        ("a leader", Some("a"), Some("a"), 1, true),
        ("one that was killed, and is about to be replaced", Some("a"), Some("a"), 18, true),
        ("one that nobody replaces", Some("a"), Some("a"), 21, false),
        ("a hand-over", None, Some("a"), 1, true),
        ("a release that knows no gates", Some("old"), None, 1, false),
        ("one that took over, or a clean-up", Some("old"), Some("a"), 1, false),
    ] {
        server.put_as("leases", leaders_lease(holder, promised_by));
        pass(age).await;
        assert_eq!(gates(&replica).await, expected, "{situation}");
    }
    server.put_as("leases", leaders_lease(Some("a"), Some("a")));
    assert!(gates(&replica).await, "with no time for a watch to show it");
}

#[tokio::test(start_paused = true)]
async fn a_gated_pod_costs_no_request_and_holds_nothing() {
    let server = server(&[claim_under("data", "queue")]);
    let replica = Replica::start(&server).await;
    server.take_requests();
    assert!(replica.create(&gated("waiter", 0, &["data=queue"])).await.is_allowed());
    assert_eq!(server.take_requests(), [""; 0]);
    pass(1).await;
    assert_eq!(replica.admission.context.index.read().cache.count_gated(), 1);
    assert!(replica.create(&pod("pinned").on("n1")).await.is_allowed());
    server.delete(&pod("waiter"));
    pass(1).await;
    assert_eq!(replica.admission.context.index.read().cache.count_gated(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_release_has_begun_holds_by_either_lease_until_it_is_gone() {
    let (claim, waiter) = (Name::new("shop", "data"), gated("waiter", 0, &["data=queue"]));
    for is_tenant in [false, true] {
        let server = server(&[claim_under("data", "queue"), waiter.clone()]);
        let replica = Replica::start(&server).await;
        let (home, now) = (&replica.admission.context.leases.home, api_server::now());
        if is_tenant {
            let tenancy = home.tenancy(&claim).await.unwrap();
            home.set_tenants(&tenancy, vec![Tenant::of(&waiter.parse())], now).await.unwrap();
            // Neither the time nor the sweep of reservations ends it.
            pass(600).await;
        } else {
            let reservation =
                Reservation { pod: Consumer::new(&waiter.parse()).into(), expires: now + LIFETIME };
            let mut listed = Reservations::default();
            listed.entries.push(Entry { reservation, since: "1".into() });
            home.reserve(&VolumeSource::Claim(claim.clone()), listed, now).await.unwrap();
        }
        let refused = replica.review(&pod("pinned").on("n1")).await;
        assert!(
            refused.0["status"]["message"].as_str().unwrap().contains("\"waiter\""),
            "{refused:?}"
        );
        server.delete(&waiter);
        assert!(replica.review(&pod("pinned").on("n1")).await.is_allowed(), "{is_tenant}");
    }
}
