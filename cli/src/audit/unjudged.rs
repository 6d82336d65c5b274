//! What an audit passed over or had to assume, so that a clean result says how far it goes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use itertools::Itertools;

const MAX_NAMED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum Reason {
    #[strum(to_string = "could not judge claims that were not found")]
    MissingClaim,
    #[strum(to_string = "found no pod template in what names a claim or another workload")]
    NoTemplate,
    #[strum(to_string = "could not read the pod template of")]
    OddTemplate,
    #[strum(to_string = "could not tell how many pods run at once, or how they are replaced, for")]
    UnknownKind,
    #[strum(to_string = "could not judge what looks like a patch, and has no base in the input")]
    PatchWithoutBase,
    #[strum(
        to_string = "assumed that these are patches, since they lack the volumes of a namesake"
    )]
    AssumedPatch,
    #[strum(to_string = "could not tell which workloads use the claims at")]
    Unplaced,
    #[strum(
        to_string = "could not judge volumes that are misplaced, or mounted but not listed, in"
    )]
    LostVolumes,
    #[strum(to_string = "did not render what these install. Pipe the rendered manifests in")]
    Unrendered,
    #[strum(to_string = "skipped templates. Render them first, as `helm template` does")]
    Template,
    #[strum(to_string = "skipped what has no name, and looks like a patch or a chart's values")]
    Nameless,
    #[strum(to_string = "could not tell what an access mode means in")]
    UnknownMode,
    #[strum(to_string = "judged the pods, but not the next rollout or run, of what was not read")]
    OnlyPods,
    #[strum(to_string = "skipped what is suspended or scaled to zero")]
    Idle,
    #[strum(to_string = "skipped exempt namespaces")]
    Exempt,
    #[strum(to_string = "used the last of several definitions of")]
    Redefined,
    #[strum(to_string = "found no CSIDriver, and assumed that there is no attach step, for")]
    AssumedNoAttach,
    #[strum(
        to_string = "assumed that these were created with their nodeName, without which they would be rejected"
    )]
    AssumedPinned,
    #[strum(to_string = "found no controller in the input to lift the gates of")]
    UnseenController,
}

#[derive(Default)]
pub(super) struct Unjudged(BTreeMap<Reason, BTreeSet<String>>);

impl Unjudged {
    pub(super) fn add(&mut self, reason: Reason, what: impl Display) {
        self.0.entry(reason).or_default().insert(what.to_string());
    }

    /// One for each reason.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(reason, names)| {
            let named = names.iter().take(MAX_NAMED).join(", ");
            match names.len().saturating_sub(MAX_NAMED) {
                0 => format!("{reason}: {named}"),
                more => format!("{reason}: {named} and {more} more"),
            }
        })
    }
}
