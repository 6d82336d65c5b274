//! What a rejection or a warning suggests, written to be pasted.

mod patch;
mod pin;

use std::fmt;

use mountguard_model::{Action, ObjectMeta, ObjectRef, Remedy, Text, shell_word};

use self::patch::{Upkeep, WorkloadPatch};
pub(crate) use self::pin::Pin;

/// It prints as one line for each step. A command or a block to paste ends its line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    pub(crate) change: Change,
    /// No change is needed if this driver is a network file system.
    pub(crate) unlisted_driver: Option<Text>,
    pub(crate) may_be_debug_copy: bool,
    pub stuck_job: Option<StuckJob>,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum Change {
    #[strum(to_string = "{0}")]
    Patch(WorkloadPatch),
    #[strum(
        to_string = "have its rollout stop the old pod before it starts the new one, as Recreate or maxSurge: 0 does."
    )]
    StopOldPodFirst,
    #[strum(
        to_string = "give each replica its own claim: move it from volumes to volumeClaimTemplates. For that the StatefulSet must be deleted and created again, and the new claims start empty."
    )]
    ClaimTemplates,
    #[strum(
        to_string = "give each pod its own claim: make the volume ephemeral, with a volumeClaimTemplate. It starts empty, and is deleted with its pod."
    )]
    EphemeralVolume,
    #[strum(
        to_string = "run one replica, or give each its own claim: use a StatefulSet with volumeClaimTemplates."
    )]
    BecomeStatefulSet,
    #[strum(
        to_string = "its PersistentVolume names a disk that is in use. Give this claim a disk of its own."
    )]
    OwnDiskForClaim,
    #[strum(to_string = "give this pod a disk of its own.")]
    OwnDiskForPod,
    #[strum(to_string = "stop that pod first, or give this one a claim of its own.")]
    StopHolder,
    #[strum(to_string = "run it beside that pod. Add to its spec: {0}")]
    AddPin(Pin),
    #[strum(
        to_string = "run it beside that pod. In its spec, replace the choice of node with: {0}"
    )]
    ReplacePin(Pin),
    #[strum(to_string = "try again once that pod has a node, or give this one a claim of its own.")]
    AwaitScheduling,
    #[strum(to_string = "wait. Both pods have the same controller, which will try again.")]
    AwaitRetry,
    #[strum(
        to_string = "try again once that pod has ended. It lacks the label that this one follows."
    )]
    AwaitEnd,
}

/// A Job whose pod is rejected. Its template cannot be changed, so no pin reaches it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StuckJob {
    Lone(ObjectRef),
    /// With no name where only the CronJob is known.
    OfCronJob(Option<ObjectRef>),
}

impl Fix {
    /// For a caller that has the workload, and not only its pod.
    #[must_use]
    pub fn for_workload(mut self, metadata: &ObjectMeta) -> Self {
        if let Change::Patch(patch) = &mut self.change {
            patch.upkeep = metadata.manager().map_or(Upkeep::ByHand, Upkeep::By);
        }
        self
    }

    /// For a custom resource that was judged as the built-in kind that it is like. Its fields and
    /// its name in kubectl are others, so no command is left.
    #[must_use]
    pub fn for_custom_resource(mut self) -> Self {
        match &mut self.change {
            Change::Patch(patch) if patch.remedy.action == Action::UseRecreate => {
                self.change = Change::StopOldPodFirst;
            }
            Change::Patch(patch) => patch.upkeep = Upkeep::CustomResource,
            _ => {}
        }
        Self { stuck_job: None, ..self }
    }
}

impl From<Change> for Fix {
    fn from(change: Change) -> Self {
        Self { change, unlisted_driver: None, may_be_debug_copy: false, stuck_job: None }
    }
}

impl Change {
    pub(crate) fn patch(action: Action, target: ObjectRef) -> Self {
        let remedy = Remedy { action, target, uid: None };
        Self::Patch(WorkloadPatch { remedy, upkeep: Upkeep::Unknown })
    }

    pub(crate) fn action(&self) -> Option<Action> {
        if let Self::Patch(patch) = self { Some(patch.remedy.action) } else { None }
    }
}

impl fmt::Display for Fix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(driver) = &self.unlisted_driver {
            write!(
                f,
                "if {driver:?} is a network file system and not a disk, list it in mountguard's \
                 networkDrivers, with any others that you use. Otherwise, "
            )?;
        }
        if self.may_be_debug_copy {
            f.write_str("if this is a copy by kubectl debug, add --same-node. Otherwise, ")?;
        }
        write!(f, "{}", self.change)?;
        self.stuck_job.iter().try_for_each(|job| write!(f, "\n{job}"))
    }
}

impl fmt::Display for StuckJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const IN_CRON_JOB: &str = "Make that change in the CronJob's pod template.";
        const HARM: &str = "keeps the old one, and under Forbid blocks every later run";
        let delete = |job: &ObjectRef| {
            let (namespace, name) = (shell_word(&job.namespace), shell_word(&job.name));
            format!("kubectl -n {namespace} delete job {name} --ignore-not-found")
        };
        match self {
            Self::Lone(job) => write!(
                f,
                "A Job's pod template cannot be changed. Delete the Job, and create it with that change: {}",
                delete(job)
            ),
            Self::OfCronJob(Some(job)) => {
                write!(f, "{IN_CRON_JOB} Then delete this Job, which {HARM}: {}", delete(job))
            }
            Self::OfCronJob(None) => {
                write!(f, "{IN_CRON_JOB} Then delete any Job of it that has no pod, which {HARM}.")
            }
        }
    }
}
