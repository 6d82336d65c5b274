//! Reservations.

use std::time::Duration;

use mountguard_lab::api;
use mountguard_lab::objects::{Object, claim, unplaced, workload};
use mountguard_lab::wait::{eventually, eventually_within, until};
use serde_json::json;

use crate::shared::WEBHOOK;

crate::harness::tests! {
    Lab: a_pod_that_is_never_stored_blocks_others_only_until_it_expires,
    Api: a_controller_sees_the_quota_and_not_its_own_reservation,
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

fn a_controller_sees_the_quota_and_not_its_own_reservation() {
    let space = WEBHOOK.space();
    space.create(&Object::new("ResourceQuota", "none").spec(json!({"hard": {"pods": "0"}})));
    until("the quota", || {
        space.dry_run(&unplaced("probe", "probe")).message().contains("exceeded quota")
    });
    let workloads = [
        ("Deployment", "web", json!({"replicas": 3})),
        ("Job", "import", json!({"parallelism": 3})),
    ];
    for (kind, name, spec) in &workloads {
        space.create(&claim(name));
        space.create(&workload(kind, name, unplaced("any", name)).spec(spec.clone()));
    }
    for (_, name, _) in &workloads {
        // Under one name, all of a controller's tries are one event.
        until("the quota to refuse one name again and again", || {
            space.list("Event", "").iter().any(|event| {
                let refusal = format!("\"{name}-");
                let message = event["message"].as_str().unwrap_or_default();
                !message.starts_with("(combined")
                    && message.contains(&refusal)
                    && message.contains("exceeded quota")
                    && event["count"].as_u64() >= Some(2)
            })
        });
    }

    api::delete("ResourceQuota", &space.name, "none").ok();
    for (_, name, _) in &workloads {
        space.event("FailedCreate", &format!("claim \"{name}\" is in use by pod"));
        assert_eq!(space.list("Pod", &format!("app={name}")).len(), 1, "{name}");
    }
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
