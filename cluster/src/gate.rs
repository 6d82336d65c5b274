//! Letting a pod through our scheduling gate.

use mountguard_model::{GATE, HOSTNAME};
use serde_json::json;

use crate::client::Client;
use crate::error::Error;
use crate::write::{Part, Target};

impl Client {
    /// Other gates stay. A pin to a host goes in the same write, since it can be added only while
    /// the pod is gated.
    pub async fn lift_gate(&self, pod: &Target, hostname: Option<&str>) -> Result<(), Error> {
        let mut spec = json!({"schedulingGates": [{"name": GATE, "$patch": "delete"}]});
        if let Some(hostname) = hostname {
            spec["nodeSelector"] = json!({HOSTNAME: hostname});
        }
        self.patch(pod, Part::Whole, json!({"spec": spec})).await.map(drop)
    }

    /// Has the scheduler try this node first.
    pub async fn nominate(&self, pod: &mut Target, node: &str) -> Result<(), Error> {
        self.advance(pod, Part::Status, json!({"status": {"nominatedNodeName": node}})).await
    }
}
