//! Reservations, and the Events that a conflict leaves.

use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::{claim, pod};
use serde_json::{Value, json};

use super::{Replica, db, pass, reserved, server};

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_never_stored_blocks_others_only_until_it_expires() {
    let server = server(&[]);
    let replica = Replica::start(&server).await;
    for _ in 0..3 {
        replica.review(&pod("first")).await.assert_admitted();
    }
    assert_eq!(reserved(&server), ["first"]);
    pass(30).await;
    let second = replica.review(&pod("second")).await;
    second.assert_refused(403, "is reserved for pod \"first\"");
    second.assert_refused(403, "the reservation expires in 4 s");
    pass(5).await;
    replica.create(&pod("second")).await.assert_admitted();
    assert_eq!(reserved(&server), ["second"]);
    pass(41).await;
    assert_eq!(server.list("leases").len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_free_claim_costs_one_request_and_a_dry_run_none() {
    let server = server(&[]);
    let replica = Replica::start(&server).await;
    replica.dry_run(&pod("first")).await.assert_admitted();
    assert_eq!(server.take_requests(), [""; 0]);
    replica.create(&pod("second")).await.assert_admitted();
    assert_eq!(server.take_requests(), ["POST leases"]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_came_and_went_unseen_blocks_nobody() {
    let server = server(&[]);
    let replicas = [Replica::start(&server).await, Replica::start(&server).await];
    server.set_link(Link::WatchesFrozen);
    for round in 0..20 {
        // Some come back under their old name, as a StatefulSet's do.
        let pod = pod(&format!("pod-{}", round / 2))
            .with(json!({"metadata": {"uid": round.to_string()}}));
        replicas[round % 2].create(&pod).await.assert_admitted();
        server.delete(&pod);
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_under_a_holders_name_reserves_nothing() {
    let server = server(&[db()]);
    let twin = pod("db").with(json!({"metadata": {"uid": "2"}}));
    Replica::start(&server).await.review(&twin).await.assert_admitted();
    assert_eq!(reserved(&server), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_reservation_holds_although_the_answer_to_its_write_is_lost() {
    let server = server(&[]);
    let replica = Replica::start(&server).await;
    server.set_link(Link::CreatesUnanswered);
    replica.create(&pod("first")).await.assert_admitted();
    assert_eq!(server.take_requests()[..2], ["POST leases", "PUT leases"]);
    assert_eq!(reserved(&server), ["first"]);
}

#[tokio::test(start_paused = true)]
async fn a_claim_gets_one_event_a_minute_and_none_for_a_dry_run() {
    for (mode, reason, verb) in
        [("deny", "SecondPodRejected", "Rejected"), ("warn", "SecondPodAdmitted", "Admitted")]
    {
        let server = server(&[db(), claim("data").annotation("mountguard.io/rwo", mode)]);
        let replica = Replica::start(&server).await;
        replica.dry_run(&pod("probe")).await;
        for _ in 0..7 {
            replica.review(&pod("second")).await;
            pass(10).await;
        }
        let events = server.list("events");
        assert_eq!((events.len(), reserved(&server).len()), (2, 0), "{mode}");
        let (about, note) = (&events[0]["regarding"], events[0]["note"].as_str().unwrap());
        assert_eq!((&events[0]["reason"], &about["uid"]), (&json!(reason), &json!("uid-data")));
        assert!(
            note.starts_with(&format!("{verb} pod \"second\": ReadWriteOnce claim \"data\"")),
            "{note}"
        );
    }
}

/// Has the pod `first` reserve the claim, and then changes the Lease and the JSON in it.
async fn with_edited_lease(edit: impl Fn(&mut Value, &mut Value)) -> (ApiServer, Replica) {
    const ANNOTATION: &str = "/metadata/annotations/mountguard.io~1reservations";
    let server = server(&[]);
    let replica = Replica::start(&server).await;
    replica.review(&pod("first")).await.assert_admitted();
    let mut lease = server.list("leases").remove(0);
    let json = lease.pointer(ANNOTATION).unwrap().as_str().unwrap();
    let mut content = serde_json::from_str(json).unwrap();
    edit(&mut lease["spec"], &mut content);
    *lease.pointer_mut(ANNOTATION).unwrap() = content.to_string().into();
    server.put_as("leases", lease);
    pass(1).await;
    (server, replica)
}

#[tokio::test(start_paused = true)]
async fn no_reservation_outlasts_its_lifetime_whatever_its_lease_says() {
    const FAR: &str = "2099-01-01T00:00:00.000000Z";
    for claimed in [json!({}), json!({"renewTime": FAR}), json!({"leaseDurationSeconds": 86400})] {
        let (server, replica) = with_edited_lease(|spec, content| {
            content["entries"][0]["expires"] = FAR.into();
            json_patch::merge(spec, &claimed);
        })
        .await;
        let edited = server.list("leases");
        pass(29).await;
        // It may be our own clock that is wrong.
        assert_eq!(server.list("leases"), edited);
        replica.review(&pod("second")).await.assert_refused(403, "expires in 4 s");
        pass(5).await;
        replica.review(&pod("second")).await.assert_admitted();
        assert_eq!(reserved(&server), ["second"], "{claimed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_releases_lease_is_left_alone_for_as_long_as_it_says() {
    for entries in [None, Some(json!({"another": "shape"}))] {
        let (server, replica) = with_edited_lease(|spec, content| {
            (content["version"], spec["leaseDurationSeconds"]) = (2.into(), 90.into());
            if let Some(entries) = &entries {
                content["entries"] = entries.clone();
            }
        })
        .await;
        let newer = server.list("leases");
        for _ in 0..2 {
            replica.review(&pod("second")).await.assert_refused(503, "a Lease of version 2");
            pass(44).await;
            assert_eq!(server.list("leases"), newer);
        }
        pass(2).await;
        replica.create(&pod("second")).await.assert_admitted();
        assert_eq!(reserved(&server), ["second"]);
    }
}
