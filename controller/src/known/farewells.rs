//! How nodes have gone. No object says when a cloud put its taint on one, or that one was deleted.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Node, SHUTDOWN_TAINT, Text};

/// By then Kubernetes has removed its pods, and their successors show what is left there.
pub(crate) const DELETION_MATTERS: SignedDuration = SignedDuration::from_mins(2);

/// At most one entry for each node.
#[derive(Default)]
pub(crate) struct Farewells {
    shutdowns: HashMap<Text, Timestamp>,
    deletions: HashMap<Text, Timestamp>,
}

fn last_report(node: &Node) -> impl PartialEq {
    let heartbeat = node.condition("Ready").map(|it| it.last_heartbeat_time);
    (&node.metadata.uid, &node.status.node_info.boot_id, heartbeat)
}

impl Farewells {
    pub(super) fn apply(&mut self, old: Option<&Node>, new: &Node, now: Timestamp) {
        let name = &new.metadata.name;
        let has_not_reported = |it: &&Node| last_report(it) == last_report(new);
        self.deletions.remove(name);
        match old.filter(has_not_reported).filter(|_| new.has_taint(SHUTDOWN_TAINT)) {
            None => drop(self.shutdowns.remove(name)),
            Some(old) if old.has_taint(SHUTDOWN_TAINT) => {}
            Some(_) => drop(self.shutdowns.insert(name.clone(), now)),
        }
    }

    pub(super) fn remove(&mut self, node: &Node, now: Timestamp) {
        self.shutdowns.remove(&node.metadata.name);
        if node.volumes_in_use().next().is_some() {
            self.deletions.insert(node.metadata.name.clone(), now);
        }
    }

    pub(super) fn sweep(&mut self, now: Timestamp) {
        self.deletions.retain(|_, at| now.duration_since(*at) < DELETION_MATTERS);
    }

    /// When the cloud's taint was seen to arrive, unless the kubelet has reported since.
    pub(crate) fn shut_down(&self, node: &str) -> Option<Timestamp> {
        self.shutdowns.get(node).copied()
    }

    /// The nodes that had volumes in use when they were deleted, not long ago.
    pub(crate) fn deleted(&self) -> impl Iterator<Item = &Text> {
        self.deletions.keys()
    }
}
