//! Nodes.

use crate::fields::{Text, fields};
use crate::meta::{Condition, ObjectMeta};

fields! {
    Node { metadata: ObjectMeta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { #[serde(rename = "providerID")] provider_id: Text, unschedulable: bool }
    NodeStatus { conditions: Vec<Condition> }
}

impl Node {
    /// Its Ready condition, if that does not hold.
    pub fn unready(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Ready").filter(|ready| !ready.is_true())
    }
}
