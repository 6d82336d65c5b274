//! When the webhook cannot reach the API server.

use mountguard_lab::forwarder::Link;
use mountguard_lab::kill;
use mountguard_lab::objects::{claim, pod, unplaced};
use mountguard_lab::space::{GUARD, Space};
use mountguard_lab::wait::{eventually, until};
use mountguard_lab::webhook::{Options, Webhook};

use crate::certificates::Authority;
use crate::shared::held;

crate::harness::tests! {
    Lab: with_the_api_server_away_the_failure_setting_decides,
    Lab: before_the_index_has_synced_the_failure_setting_decides,
    Api Alone: after_a_watch_gap_the_index_is_right_again,
}

/// Only we give these answers, so getting one shows that it came within the API server's timeout.
fn assert_follows_setting(space: &Space, fails_closed: bool, name: &str, cause: &str) {
    let reply = space.try_create(&unplaced(name, "free"));
    if fails_closed {
        assert!(
            reply.message().contains("is set to fail closed") && reply.message().contains(cause),
            "{reply:?}"
        );
    } else {
        assert!(
            reply.is_ok() && reply.warns("admitted unchecked") && reply.warns(cause),
            "{reply:?}"
        );
        space.force_delete(name);
    }
}

fn with_the_api_server_away_the_failure_setting_decides() {
    for fails_closed in [false, true] {
        let space = held(Space::unguarded());
        space.create(&claim("free"));
        let values = [&*format!("failClosed={fails_closed}")];
        let webhook = Webhook::start(&Options {
            values: &values,
            link: Some(Link::Open),
            ..Options::default()
        });
        webhook.guard(&space);
        webhook.set_link(Link::Cut);
        assert_follows_setting(&space, fails_closed, "cut", "cannot reach");
        space.create(&pod("no-claims").on("paper-1"));
        assert!(webhook.metric(r#"reviews_total{route="validate",outcome="undecided"}"#) >= 1);
        assert!(webhook.replicas[0].is_ready());

        webhook.set_link(Link::Open);
        until("verdicts again", || space.dry_run(&unplaced("second", "data")).code == 403);
    }
}

fn before_the_index_has_synced_the_failure_setting_decides() {
    for fails_closed in [false, true] {
        let authority = Authority::new();
        let webhook =
            authority.launch(&[&format!("failClosed={fails_closed}")], &[], Some(Link::Cut));
        let space = webhook.space();
        space.create(&claim("free"));
        webhook.await_called(&space);
        assert!(!webhook.replicas[0].is_ready() && webhook.replicas[0].admin("/livez").is_some());
        assert_follows_setting(&space, fails_closed, "early", "has not synced");

        webhook.set_link(Link::Open);
        until("readiness", || webhook.replicas[0].is_ready());
        assert_eq!(space.create(&unplaced("later", "free")).warnings, [""; 0]);
    }
}

fn after_a_watch_gap_the_index_is_right_again() {
    let webhook = Webhook::start(&Options { link: Some(Link::Open), ..Options::default() });
    let space = held(Space::unguarded());
    let pods_listed =
        || webhook.replicas[0].process.log().matches(r#""listed","resource":"pods""#).count();
    let before = pods_listed();

    // Unseen and unreserved, one holder goes and another comes. A restart then ends the history.
    webhook.set_link(Link::Cut);
    space.force_delete("db");
    space.create(&claim("other"));
    space.hold(unplaced("unseen", "other"));
    space.label(GUARD, &webhook.name);
    kill::restart_api_server(&[]);
    webhook.set_link(Link::Open);

    until("a new list", || pods_listed() > before);
    let reply = eventually("a verdict", || {
        Some(space.dry_run(&unplaced("second", "other"))).filter(|it| !it.is_ok())
    });
    assert!(reply.rejection().contains("\"unseen\""));
    // A pod beside the old holder would be told that it shares the claim.
    until("the old holder to be forgotten", || {
        space.dry_run(&unplaced("second", "data").on("paper-1")).warnings.is_empty()
    });
}
