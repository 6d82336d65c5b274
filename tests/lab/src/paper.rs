//! Nodes without a kubelet, on which a pod stays as it is put.

use serde_json::{Value, json};

use crate::objects::{HOSTNAME, Object, ZONE};
use crate::process::try_sh;
use crate::{api, lab};

const SHARED: [&str; 2] = ["paper-1", "paper-2"];

/// Makes `paper-1` and `paper-2`, which all tests share.
/// Their hostname labels end in `.example`, and so differ from their names.
pub fn add_shared_nodes() {
    for name in SHARED {
        let node = node(name).label(HOSTNAME, &format!("{name}.example")).label(ZONE, "paper");
        let reply = api::try_create("", &node);
        assert!(reply.is_ok() || reply.code == 409, "{reply:?}");
    }
}

/// The shared nodes count as unreachable. They are out of the cluster until this is dropped.
pub struct SetAside(bool);

impl SetAside {
    pub fn shared_nodes() -> Self {
        Self(SHARED.map(|name| api::delete("Node", "", name).is_ok()).contains(&true))
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        if self.0 {
            add_shared_nodes();
        }
    }
}

/// A node that lasts as long as one test, and takes its pods with it.
pub struct PaperNode {
    pub name: String,
}

impl PaperNode {
    pub fn with(fields: impl Into<Value>) -> Self {
        let name = lab::unique("machine");
        api::try_create("", &node(&name).label(HOSTNAME, &name).with(fields)).ok();
        Self { name }
    }
}

impl Drop for PaperNode {
    fn drop(&mut self) {
        let on_it = format!("spec.nodeName={}", self.name);
        try_sh(&format!(
            "kubectl delete pods -A --field-selector {on_it} --force --grace-period 0"
        ));
        api::delete("CSINode", "", &self.name);
        api::delete("Node", "", &self.name);
    }
}

/// The taint keeps the scheduler away.
fn node(name: &str) -> Object {
    Object::new("Node", name).spec(json!({"taints": [{"key": "paper", "effect": "NoSchedule"}]}))
}
