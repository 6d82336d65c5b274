//! A change to one object that gets a pod running.

use serde_json::{Value, json};

use crate::fields::Text;
use crate::kind::{Kind, ObjectRef};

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
    ForbidOverlap,
    RunOneAtATime,
    SkipOwnershipWalk,
    RestartRollout,
    Cordon,
    Drain,
    TaintOutOfService,
    DeleteNode,
    DeleteAttachment,
}

/// What must be true before an action that can lose data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// The node's machine is powered off or deleted.
    MachineIsOff,
    MachineIsGone,
    /// The volume is not mounted on the attachment's node.
    VolumeIsUnmounted,
    /// Other nodes have room for the node's pods, and none needs its `emptyDir`.
    PodsCanMove,
}

impl Action {
    pub fn guard(self) -> Option<Guard> {
        match self {
            Self::Drain => Some(Guard::PodsCanMove),
            Self::TaintOutOfService => Some(Guard::MachineIsOff),
            Self::DeleteNode => Some(Guard::MachineIsGone),
            Self::DeleteAttachment => Some(Guard::VolumeIsUnmounted),
            Self::UseRecreate
            | Self::ForbidOverlap
            | Self::RunOneAtATime
            | Self::SkipOwnershipWalk
            | Self::RestartRollout
            | Self::Cordon => None,
        }
    }
}

impl Remedy {
    /// The strategic merge patch of its target, if it is a change to a workload's spec.
    pub fn patch(&self) -> Option<Value> {
        let spec = match (self.action, self.target.kind) {
            (Action::UseRecreate, _) => {
                json!({"strategy": {"type": "Recreate", "rollingUpdate": null}})
            }
            (Action::ForbidOverlap, _) => json!({"concurrencyPolicy": "Forbid"}),
            (Action::RunOneAtATime, Kind::CronJob) => {
                json!({"jobTemplate": {"spec": {"parallelism": 1}}})
            }
            (Action::RunOneAtATime, _) => json!({"parallelism": 1}),
            (Action::SkipOwnershipWalk, _) => {
                json!({"template": {"spec": {"securityContext": {"fsGroupChangePolicy": "OnRootMismatch"}}}})
            }
            _ => return None,
        };
        Some(json!({ "spec": spec }))
    }
}
