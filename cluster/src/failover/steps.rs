//! The writes of a failover.

use jiff::Timestamp;
use mountguard_model::{
    CSI_IN_USE, Condition, FAILED_OVER, FAILOVER_REASON, Kind, Life, POWERED_OFF, SHUTDOWN_TAINT,
    Taint, Text, Versioned,
};
use mountguard_policy::failover::{Step, Vitals};
use serde_json::{Value, json};

use crate::client::Client;
use crate::error::Error;
use crate::write::{NewCondition, Part, Target};

/// The node as a plan found it, and as the steps so far have left it.
pub struct Footing {
    name: Text,
    node: Option<Target>,
    signs: Signs,
}

/// Not the Node's version, which the attach controller changes with each volume that it detaches.
#[derive(PartialEq)]
struct Signs {
    life: Life,
    ready: Option<Condition>,
    is_shut_down: bool,
}

impl Signs {
    fn of(vitals: &Vitals) -> Self {
        let node = vitals.node.as_ref();
        let ready = node.and_then(|it| it.condition("Ready")).cloned();
        Self {
            life: vitals.life(),
            ready,
            is_shut_down: node.is_some_and(|it| it.has_taint(SHUTDOWN_TAINT)),
        }
    }
}

impl Footing {
    pub fn of(vitals: &Vitals) -> Self {
        let node = vitals.node.as_ref().map(|it| Target::new(Kind::Node, &it.metadata));
        Self { name: vitals.name.clone(), node, signs: Signs::of(vitals) }
    }
}

impl Client {
    /// One write, unless the node has given a sign of life since the plan was made.
    pub async fn take_step(
        &self,
        footing: &mut Footing,
        step: &Step,
        now: Timestamp,
    ) -> Result<(), Error> {
        let stirred = Error::Stirred(footing.name.clone());
        if Signs::of(&self.vitals(&footing.name).await?) != footing.signs {
            return Err(stirred);
        }
        match (step, &mut footing.node) {
            (Step::Vouch { life, .. }, Some(node)) => {
                let word = serde_json::to_string(&Versioned::from(life))?;
                let patch = json!({"metadata": {"annotations": {POWERED_OFF: word}}});
                self.advance(node, Part::Whole, patch).await
            }
            (Step::Quarantine { record, .. }, Some(node)) => {
                let record = serde_json::to_string(&Versioned::from(record))?;
                self.set_failover_marks(node, true, json!({FAILED_OVER: record})).await
            }
            (Step::Free { volumes, .. }, Some(node)) => {
                let is_freed = |it: &Value| {
                    let name = it.as_str().and_then(|it| it.strip_prefix(CSI_IN_USE));
                    name.is_some_and(|it| volumes.contains(it))
                };
                let mut in_use = self.stored_list(node, "/status/volumesInUse").await?;
                in_use.retain(|it| !is_freed(it));
                self.advance(node, Part::Status, json!({"status": {"volumesInUse": in_use}})).await
            }
            (Step::Fail { pod, grounds, .. }, _) => {
                // With this condition a Job's failure policy can tell that the pod was not at fault.
                let disruption = NewCondition {
                    r#type: "DisruptionTarget",
                    status: true,
                    reason: FAILOVER_REASON.into(),
                    message: format!(
                        "mountguard has taken it from node/{}: {grounds}.",
                        footing.name
                    ),
                    last_transition_time: now,
                };
                let patch = json!({"status": {"phase": "Failed", "conditions": [disruption]}});
                self.patch(&Target::new(Kind::Pod, pod), Part::Status, patch).await.map(drop)
            }
            // Failed is final, so no version matters. Its controller may delete it before we do.
            (Step::Delete { pod, .. }, _) => {
                let pod = Target::new(Kind::Pod, pod);
                self.remove(&pod, None).await.or_else(|it| it.is_outdated().then_some(()).ok_or(it))
            }
            (Step::Detach { attachment, .. }, _) => {
                let attachment = Target::new(Kind::VolumeAttachment, attachment);
                self.remove(&attachment, Some(&attachment.version)).await
            }
            (Step::Readmit { .. }, Some(node)) => self.readmit(node).await,
            (_, None) => Err(stirred),
        }
    }

    /// Takes all marks of a failover off a node, whatever its state.
    pub async fn readmit(&self, node: &mut Target) -> Result<(), Error> {
        self.set_failover_marks(node, false, json!({FAILED_OVER: null, POWERED_OFF: null})).await
    }

    async fn set_failover_marks(
        &self,
        node: &mut Target,
        is_tainted: bool,
        annotations: Value,
    ) -> Result<(), Error> {
        let taints = self.taints_with(node, &Taint::failed_over(), is_tainted).await?;
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}});
        self.advance(node, Part::Whole, patch).await
    }
}
