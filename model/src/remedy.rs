//! A change to one object that gets a pod running, and loses no data.

use serde_json::{Value, json};

use crate::fields::Text;
use crate::kind::{Kind, ObjectRef};

/// The annotation whose change has a workload try again. Nothing reads it.
pub const RETRY: &str = "mountguard.io/retry";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remedy {
    pub action: Action,
    pub target: ObjectRef,
    /// None where the target is known only by name, as from a paste. It can then be printed, but
    /// not safely applied, since the name may by now be another object's.
    pub uid: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    UseRecreate,
    /// Has the webhook set that strategy, now and after each upgrade.
    AskForRecreate,
    ForbidOverlap,
    RunOneAtATime,
    SkipOwnershipWalk,
    /// Opts its pods out of all that the webhook does to ownership and labels.
    RestoreOwnershipWalk,
    RestartRollout,
    Cordon,
    /// Ends the back-off of a workload whose pods were refused.
    TryAgain,
    /// Of a pod that has never run.
    DeleteUnscheduled,
}

impl Remedy {
    /// The strategic merge patch of its target, if it is a lasting change to a workload.
    pub fn patch(&self) -> Option<Value> {
        let spec = match (self.action, self.target.kind) {
            (Action::UseRecreate, _) => {
                json!({"strategy": {"type": "Recreate", "rollingUpdate": null}})
            }
            (Action::AskForRecreate, _) => {
                return Some(
                    json!({"metadata": {"annotations": {"mountguard.io/rollout": "recreate"}}}),
                );
            }
            (Action::ForbidOverlap, _) => json!({"concurrencyPolicy": "Forbid"}),
            (Action::RunOneAtATime, Kind::CronJob) => {
                json!({"jobTemplate": {"spec": {"parallelism": 1}}})
            }
            (Action::RunOneAtATime, _) => json!({"parallelism": 1}),
            (Action::SkipOwnershipWalk, _) => {
                json!({"template": {"spec": {"securityContext": {"fsGroupChangePolicy": "OnRootMismatch"}}}})
            }
            (Action::RestoreOwnershipWalk, _) => {
                let off = json!({"mountguard.io/ownership": "off", "mountguard.io/selinux": "off"});
                json!({"template": {"metadata": {"annotations": off}}})
            }
            _ => return None,
        };
        Some(json!({ "spec": spec }))
    }
}
