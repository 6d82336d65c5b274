//! A change to a workload's spec, made in a way that outlasts its next deployment.

use std::fmt;

use mountguard_model::{Action, Manager, ObjectRef, Remedy, shell_word};

use crate::settings::{Mode, Rollout};

/// It prints as what it does, and the command that does it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WorkloadPatch {
    pub remedy: Remedy,
    pub upkeep: Upkeep,
}

/// Who else writes the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upkeep {
    ByHand,
    By(Manager),
    /// Only its pod was seen, which need bear no mark of Helm.
    Unknown,
    CustomResource,
}

impl fmt::Display for WorkloadPatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { remedy, upkeep } = self;
        let (what, field) = match remedy.action {
            Action::UseRecreate => ("use the Recreate strategy", "type: Recreate"),
            Action::ForbidOverlap => ("let no runs overlap", "concurrencyPolicy: Forbid"),
            _ => ("run one pod at a time", "parallelism: 1"),
        };
        // An owner's name is not validated, so it could be any text.
        let ObjectRef { kind, namespace, name } = &remedy.target;
        let (namespace, name) = (shell_word(namespace), shell_word(name));
        let patch = remedy.patch().unwrap_or_default();
        let patch = format!("kubectl -n {namespace} patch {kind} {name} -p '{patch}'");
        match (upkeep, remedy.action) {
            (Upkeep::ByHand, _) => write!(f, "{what}: {patch}"),
            (Upkeep::CustomResource, _) => write!(f, "{what}."),
            // Server-side apply conflicts with a patched strategy. Nor can the chart just say
            // Recreate, since the stored `rollingUpdate` stays and is invalid beside it.
            (_, Action::UseRecreate) => write!(
                f,
                "{what}. Under this annotation the webhook sets it, also after an upgrade by Helm \
                 or GitOps. Put it in the manifest too: \
                 kubectl -n {namespace} annotate {kind} {name} {}={} --overwrite",
                Rollout::KEY,
                Rollout::Recreate,
            ),
            (Upkeep::By(manager), _) => write!(
                f,
                "{what}: set {field} in the source that {manager} applies. A patch would not last."
            ),
            (Upkeep::Unknown, _) => {
                write!(f, "{what}. Set {field} in its manifest or chart, and until then: {patch}")
            }
        }
    }
}
