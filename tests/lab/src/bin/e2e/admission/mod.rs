//! The webhook against the real API server. Pods here never start, so no kubelet is needed.

pub(crate) mod lag;
pub(crate) mod modes;
pub(crate) mod outages;
pub(crate) mod races;
pub(crate) mod reservations;
pub(crate) mod server;
pub(crate) mod shapes;
pub(crate) mod workloads;

use mountguard_lab::objects::{claim, unplaced};
use mountguard_lab::space::Space;

/// Gives a namespace the claim `data`, which the pod `db` holds on `paper-1`.
fn held(space: Space) -> Space {
    space.create(&claim("data"));
    space.hold(unplaced("db", "data").label("app", "db"));
    space
}
