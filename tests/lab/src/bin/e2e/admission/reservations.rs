//! Reservations.

use std::time::Duration;

use mountguard_lab::api;
use mountguard_lab::objects::{Object, claim, unplaced};
use mountguard_lab::wait::{eventually, eventually_within, until};
use serde_json::json;

use crate::shared::WEBHOOK;

crate::harness::tests! {
    Lab: a_pod_that_is_never_stored_blocks_others_only_until_it_expires,
    Api: a_dry_run_reserves_nothing,
    Lab Long: a_rejected_pod_keeps_no_reservation,
    Api: delete_then_create_is_never_rejected,
}

fn a_pod_that_is_never_stored_blocks_others_only_until_it_expires() {
    let space = WEBHOOK.space();
    space.create_at_once(&[claim("data"), claim("idle")]);
    space.create(&unplaced("bystander", "idle"));
    space.create(&Object::new("ResourceQuota", "none").spec(json!({"hard": {"pods": "0"}})));
    until("the quota", || {
        space.dry_run(&unplaced("probe", "data")).message().contains("exceeded quota")
    });

    for _ in 0..3 {
        let retry = space.try_create(&unplaced("first", "data"));
        assert!(retry.message().contains("exceeded quota"), "{retry:?}");
    }
    assert_eq!(WEBHOOK.reserved(&space).iter().filter(|pod| *pod == "first").count(), 1);
    let other = space.try_create(&unplaced("second", "data"));
    for words in ["is reserved for pod \"first\"", "a quota or another webhook", "expires in"] {
        assert!(other.rejection().contains(words), "{}", other.rejection());
    }

    api::delete("ResourceQuota", &space.name, "none").ok();
    until("every reservation to be swept up", || WEBHOOK.reserved(&space).is_empty());
    space.create(&unplaced("second", "data"));
}

fn a_dry_run_reserves_nothing() {
    let space = WEBHOOK.space();
    space.create(&claim("data"));
    space.dry_run(&unplaced("first", "data")).ok();
    assert_eq!(WEBHOOK.reserved(&space), [""; 0]);
    space.create(&unplaced("second", "data"));
    // It takes no Lease, so it learns of the holder only from the index.
    let refused = eventually("the index to have the holder", || {
        Some(space.dry_run(&unplaced("first", "data"))).filter(|it| !it.is_ok())
    });
    assert!(refused.rejection().contains("\"second\""));
}

fn a_rejected_pod_keeps_no_reservation() {
    let space = WEBHOOK.space();
    for round in 0..10 {
        // Each takes a claim of its own first, since reservations are taken in order of name.
        let names: Vec<_> = (0..8).map(|number| format!("a{round}-{number}")).collect();
        let contested = format!("z{round}");
        space.create_at_once(
            &names.iter().chain([&contested]).map(|name| claim(name)).collect::<Vec<_>>(),
        );
        let pods: Vec<_> =
            names.iter().map(|name| unplaced(name, name).claiming(&contested)).collect();
        let replies = space.create_at_once(&pods);
        let losers: Vec<_> =
            names.iter().zip(&replies).filter(|(_, reply)| !reply.is_ok()).map(|it| it.0).collect();
        assert_eq!(losers.len(), 7);
        // Sooner than they would expire.
        eventually_within(Duration::from_secs(20), "the losers to give back", || {
            let reserved = WEBHOOK.reserved(&space);
            losers.iter().all(|loser| !reserved.contains(loser)).then_some(())
        });
        for own in losers {
            space.create(&unplaced(&format!("{own}-next"), own));
        }
    }
}

fn delete_then_create_is_never_rejected() {
    let space = WEBHOOK.space();
    space.create(&claim("data"));
    for round in 0..30 {
        // Some come back under their old name, as a StatefulSet's do.
        let name = format!("pod-{}", round / 2);
        space.create(&unplaced(&name, "data"));
        space.force_delete(&name);
    }
}
