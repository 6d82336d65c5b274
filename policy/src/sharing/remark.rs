//! What a rejection says of the two modes in which a pod waits instead.

use std::fmt;

use crate::guarded::{GuardedVolume, NoWait};
use crate::settings::{Mode, Rwo};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remark {
    Suits {
        mode: Rwo,
        heeds_annotations: bool,
    },
    NoneSuits(NoWait),
    /// With no reason of the pod's own, the webhook did not gate it.
    Missed(Rwo, Option<NoWait>),
}

impl Remark {
    /// None under `exclusive`, where a rejection is what was asked for.
    pub(super) fn of(
        volume: &GuardedVolume,
        no_wait: Option<NoWait>,
        takes_turns: bool,
    ) -> Option<Self> {
        let GuardedVolume { mode, heeds_annotations, .. } = *volume;
        match (mode, no_wait) {
            (Rwo::Queue | Rwo::Colocate, _) => Some(Self::Missed(mode, no_wait)),
            (Rwo::Deny, Some(why)) => Some(Self::NoneSuits(why)),
            (Rwo::Deny, None) => {
                let mode = if takes_turns { Rwo::Queue } else { Rwo::Colocate };
                Some(Self::Suits { mode, heeds_annotations })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suits { mode, heeds_annotations } => {
                let how =
                    if *heeds_annotations { "annotate the claim" } else { "label the namespace" };
                let effect = if *mode == Rwo::Queue {
                    "wait its turn"
                } else {
                    "run on that pod's node, where both can write"
                };
                write!(f, "The mode {mode} would have it {effect}: {how} {}={mode}.", Rwo::KEY)
            }
            Self::NoneSuits(why) => write!(f, "No mode would let it wait, since {why}."),
            Self::Missed(mode, Some(why)) => {
                write!(f, "The mode {mode} cannot make it wait, since {why}.")
            }
            Self::Missed(mode, None) => write!(
                f,
                "The mode {mode} did not make it wait: mountguard's controller has no leader, or another of its volumes rules that out."
            ),
        }
    }
}
