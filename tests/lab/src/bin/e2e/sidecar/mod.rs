//! The sidecar between real clients and the lab's driver.

pub(crate) mod findings;
pub(crate) mod go_client;
pub(crate) mod restarts;

use mountguard_lab::objects::{Object, pod};

/// A pod on `node-1` with the claim of its own name.
fn user(name: &str) -> Object {
    pod(name).claiming(name).pinned("node-1")
}
