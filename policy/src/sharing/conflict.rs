//! A volume that a new pod may not be able to mount.

use std::fmt;
use std::sync::Arc;

use jiff::SignedDuration;
use mountguard_model::{Name, Text};

use super::remark::Remark;
use crate::consumer::Consumer;
use crate::fix::{Change, Fix};
use crate::settings::Rwo;
use crate::source::VolumeSource;
use crate::warning::HolderName;

/// It prints as the problem, without the fix.
#[derive(Debug, PartialEq, Eq)]
pub struct Conflict {
    pub source: VolumeSource,
    /// All who hold the volume. The one in the way comes first.
    pub holders: Vec<Arc<Consumer>>,
    /// The node of that one, or the only one that it can go to.
    pub node: Option<Text>,
    /// False in the mode `warn`.
    pub rejects: bool,
    pub fix: Fix,
    pub(super) holder: HolderName,
    /// How long its reservation has left, if it has only that.
    pub(super) reserved_for: Option<SignedDuration>,
    pub(super) harm: Harm,
    pub(super) remark: Option<Remark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Harm {
    #[strum(to_string = "Its mode is {0}, so no second pod may use it")]
    Exclusive(Rwo),
    #[strum(to_string = "This pod cannot run on that node, so it would hang on Multi-Attach")]
    PinnedElsewhere,
    #[strum(to_string = "On any other node this pod would hang on Multi-Attach")]
    MayLandElsewhere,
}

impl Conflict {
    /// The pod in the way, if it is only reserved and has the newcomer's controller.
    pub fn own_last_try(&self) -> Option<&Name> {
        self.holders.first().map(|it| &it.name).filter(|_| self.fix.change == Change::AwaitRetry)
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, holder, harm, .. } = self;
        match self.reserved_for {
            None => write!(f, "ReadWriteOnce {source} is in use by {holder}. {harm}."),
            Some(left) => write!(
                f,
                "ReadWriteOnce {source} is reserved for {holder}. {harm}.\n\
                 That pod was admitted but has not been stored. If a quota or another webhook refused it, \
                 the reservation expires in {} s.",
                left.as_secs() + 1
            ),
        }?;
        self.remark.iter().try_for_each(|remark| write!(f, "\n{remark}"))
    }
}
