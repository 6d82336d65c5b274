//! Nodes.

use crate::fields::{Text, fields};
use crate::meta::{Condition, ObjectMeta};

fields! {
    Node { metadata: ObjectMeta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { #[serde(rename = "providerID")] provider_id: Text, unschedulable: bool }
    NodeStatus { conditions: Vec<Condition> }
}

/// What a node's conditions say of its kubelet, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kubelet {
    /// Or it has not said otherwise.
    Well,
    /// It is alive, since only it writes `Ready=False`, and its pods may well be running.
    Unwell,
    /// It has stopped reporting. The machine may be off, or only cut off.
    Silent,
}

impl Node {
    pub fn kubelet(&self) -> Kubelet {
        match Condition::find(&self.status.conditions, "Ready").map(|it| it.status.as_str()) {
            Some("Unknown") => Kubelet::Silent,
            Some("False") => Kubelet::Unwell,
            _ => Kubelet::Well,
        }
    }

    /// Its Ready condition, if that does not hold.
    pub fn unready(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Ready").filter(|ready| !ready.is_true())
    }
}
