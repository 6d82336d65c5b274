//! No verdict may rest on something that the index has yet to hear of.

use mountguard_lab::api;
use mountguard_lab::forwarder::Link;
use mountguard_lab::objects::{claim, unplaced};
use mountguard_lab::paper::{self, PaperNode};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::webhook::Webhook;
use serde_json::json;

use super::{fail_closed_behind_a_link, held};

crate::tests! {
    Api: holders_come_and_go_unseen,
    Api: a_claim_is_deleted_unseen,
    Api: a_node_is_cordoned_unseen,
    Api: an_application_leaves_its_companion_unseen,
}

/// Guards the namespace with an index that knows it as it is now, and is trusted for 20 s more.
fn freeze(space: &Space) -> Webhook {
    let webhook = fail_closed_behind_a_link();
    webhook.guard(space);
    webhook.set_link(Link::WatchesFrozen);
    webhook
}

fn holders_come_and_go_unseen() {
    let space = held(Space::unguarded());
    let _webhook = freeze(&space);
    space.create(&claim("free"));

    space.force_delete("db");
    space.create(&unplaced("after-db", "data"));
    let too_many = space.try_create(&unplaced("too-many", "data"));
    assert!(too_many.rejection().contains("is in use by pod \"after-db\""));
    space.force_delete("after-db");
    assert_eq!(space.create(&unplaced("last", "data")).warnings, [""; 0]);

    space.create(&claim("new"));
    space.create(&unplaced("first", "new"));
    space.try_create(&unplaced("second", "new")).rejection();

    // Which shows that the freeze works.
    until("the index to go stale", || {
        space.dry_run(&unplaced("late", "free")).message().contains("the index is over")
    });
}

fn a_claim_is_deleted_unseen() {
    let space = Space::unguarded();
    space.create(&claim("data"));
    space.create(&unplaced("db", "data"));
    let _webhook = freeze(&space);
    space.dry_run(&unplaced("second", "data")).rejection();

    // Its finalizer would go too, since no pod on a node uses it, but not at once.
    api::delete("PersistentVolumeClaim", &space.name, "data").ok();
    let path = api::collection("PersistentVolumeClaim", &space.name) + "/data";
    api::request("PATCH", &path, &json!({"metadata": {"finalizers": null}}));
    assert!(space.create(&unplaced("second", "data")).warns("does not exist yet"));
}

fn a_node_is_cordoned_unseen() {
    let (space, node) = (Space::unguarded(), PaperNode::with(json!({})));
    space.create(&claim("data"));
    space.create(&unplaced("companion", "data").pinned(&node.name));
    let _webhook = freeze(&space);
    space.dry_run(&unplaced("db", "data")).rejection();

    api::patch("Node", "", &node.name, &json!({"spec": {"unschedulable": true}}));
    space.create(&unplaced("db", "data"));
}

fn an_application_leaves_its_companion_unseen() {
    // The garbage collector leaves a pod alone if it does not know the owner's kind.
    let owner = json!({"apiVersion": "lab.mountguard.io/v1", "kind": "Database", "name": "db", "uid": "1", "controller": true});
    let db = unplaced("db-0", "data").with(json!({"metadata": {"ownerReferences": [owner]}}));
    paper::add_shared_nodes();
    let space = Space::unguarded();
    space.create(&claim("data"));
    space.hold(db.clone());
    space.hold(unplaced("companion", "data"));
    let _webhook = freeze(&space);

    space.force_delete("db-0");
    assert!(space.create(&db).warns("\"companion\""));
    space.dry_run(&unplaced("stranger", "data")).rejection();
}
