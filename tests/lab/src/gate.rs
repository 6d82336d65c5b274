//! Our scheduling gate, as a pod shows it.

use mountguard_model::GATE;
use serde_json::Value;

use crate::objects::{items, pod};
use crate::space::Space;
use crate::wait::until;

pub fn is_gated(pod: &Value) -> bool {
    items(&pod["spec"]["schedulingGates"]).iter().any(|it| it["name"] == GATE)
}

/// Waits until pods on the claim `data` are gated. After an install or a change of leader, the
/// webhook gates only once it has seen the new one.
pub fn await_gating(space: &Space) {
    let probe = pod("probe").claiming("data").pinned("node-1");
    until("each replica to gate pods", || (0..6).all(|_| is_gated(&space.dry_run(&probe).body)));
}
