//! No verdict may rest on something that the index has yet to hear of.

use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::{
    HOST, Json, claim, namespace, node, pod, unbound_claim, volume,
};
use serde_json::json;

use super::{Replica, db, pass, server};
use crate::review::Route;

/// A replica whose index knows these objects, and will hear of no change.
async fn frozen(objects: &[Json]) -> (ApiServer, Replica) {
    let server = server(objects);
    let replica = Replica::start(&server).await;
    server.set_link(Link::WatchesFrozen);
    (server, replica)
}

#[tokio::test(start_paused = true)]
async fn holders_come_and_go_unseen() {
    let (server, replica) = frozen(&[db()]).await;
    server.delete(&db());
    replica.create(&pod("after-db")).await.assert_admitted();
    replica.create(&pod("too-many")).await.assert_refused(403, "is in use by pod \"after-db\"");
    server.delete(&pod("after-db"));
    replica.create(&pod("last")).await.assert_admitted();
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_created_unseen_is_guarded() {
    let (server, replica) = frozen(&[]).await;
    server.put(&unbound_claim("new"));
    replica.create(&pod("first").claiming("new")).await.assert_admitted();
    replica.create(&pod("second").claiming("new")).await.assert_refused(403, "\"first\"");
}

#[tokio::test(start_paused = true)]
async fn a_rejection_yields_to_whatever_has_changed_unseen() {
    for (change, holder) in [
        (db().phase("Succeeded"), db()),
        (db().terminating(), db()),
        (claim("data").annotation("mountguard.io/rwo", "off"), db()),
        (namespace().label("mountguard.io/rwo", "off"), db()),
        (volume("data").spec(json!({"accessModes": ["ReadWriteMany"]})), db()),
    ] {
        let (server, replica) = frozen(&[holder]).await;
        replica.dry_run(&pod("second")).await.assert_refused(403, "\"db\"");
        server.put(&change);
        replica.create(&pod("second")).await.assert_admitted();
    }
    let (server, replica) = frozen(&[pod("db").selecting(HOST, "host-1")]).await;
    replica.dry_run(&pod("second")).await.assert_refused(403, "\"db\"");
    server.put(&node(1, "a").spec(json!({"unschedulable": true})));
    replica.create(&pod("second")).await.assert_warns("no node takes that pod now");
}

#[tokio::test(start_paused = true)]
async fn a_claim_is_deleted_unseen() {
    let (server, replica) = frozen(&[db()]).await;
    server.delete(&claim("data"));
    replica.create(&pod("second")).await.assert_warns("does not exist yet");
}

#[tokio::test(start_paused = true)]
async fn an_application_leaves_its_companion_unseen() {
    let application = || pod("db-0").of("StatefulSet", "db");
    let running = [application().running_on("n1"), pod("companion").running_on("n1")];
    let (server, replica) = frozen(&running).await;
    server.delete(&application());
    let returning = application().with(json!({"metadata": {"uid": "2"}}));
    replica.create(&returning).await.assert_warns("\"companion\"");
    replica.dry_run(&pod("stranger")).await.assert_refused(403, "\"companion\"");
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_was_bound_unseen_lets_fs_group_move() {
    let (server, replica) = frozen(&[unbound_claim("data")]).await;
    let member = pod("db").spec(json!({"securityContext": {"fsGroup": 7}}));
    let member = member.annotation("mountguard.io/ownership", "supplemental-groups");
    replica.ask(Route::Mutate, &member, false).await.assert_warns("is not bound yet");
    server.put(&claim("data"));
    let answer = replica.ask(Route::Mutate, &member, false).await;
    answer.assert_admitted();
    assert_eq!(answer.patch()[0], json!({"op": "remove", "path": "/spec/securityContext/fsGroup"}));
}

#[tokio::test(start_paused = true)]
async fn an_index_is_trusted_for_30_s_and_again_once_it_has_caught_up() {
    let (server, replica) = frozen(&[]).await;
    pass(25).await;
    replica.dry_run(&pod("db")).await.assert_admitted();
    pass(6).await;
    replica.dry_run(&pod("db")).await.assert_refused(503, "the index is over 30 s old");
    server.set_link(Link::Open);
    pass(12).await;
    replica.dry_run(&pod("db")).await.assert_admitted();
}
