//! What the administrator and the owners of a claim allow.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use mountguard_model::{FAILOVER, ObjectMeta, ObjectRef, Text};
use strum::{Display, EnumString, VariantNames};

use crate::settings;

pub const FENCING_DRIVERS: [&str; 3] =
    ["ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com"];

/// The most careful comes first.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Mode {
    #[default]
    Off,
    /// Once the machine is known to be off.
    Proven,
    /// Also if a detach cuts it off from all of the pod's volumes.
    Fenced,
}

impl settings::Mode for Mode {
    const KEY: &str = FAILOVER;
}

#[derive(Clone, Debug)]
pub struct Rules {
    pub mode: Mode,
    /// Without it, a claim can only choose a more careful mode.
    pub claim_annotations: bool,
    /// With none, it takes a proof in every mode.
    pub fencing: Option<Fencing>,
    /// Whoever asks says that the machine is off.
    pub says_off: bool,
    /// These pods, and those that share a volume with them. With none, all.
    pub only: Option<BTreeSet<ObjectRef>>,
}

#[derive(Clone, Debug)]
pub struct Fencing {
    pub after: SignedDuration,
    pub drivers: Vec<Text>,
}

impl Rules {
    pub fn for_a_controller(mode: Mode, fencing: Fencing, claim_annotations: bool) -> Self {
        Self { mode, claim_annotations, fencing: Some(fencing), says_off: false, only: None }
    }

    /// One who has not watched the node, and so needs a proof.
    pub fn for_a_person(says_off: bool, only: Option<BTreeSet<ObjectRef>>) -> Self {
        Self { mode: Mode::Proven, claim_annotations: true, fencing: None, says_off, only }
    }
}

/// The mode that an object names, and its words. An opt-out must hold however it was written: so a
/// label counts as an annotation does, and a mistyped value as off.
pub(super) fn choice_of(object: &ObjectMeta) -> Option<(Mode, &str)> {
    let values = [object.annotations.get(FAILOVER), object.labels.get(FAILOVER)];
    values.into_iter().flatten().map(|it| (settings::Mode::parse(it).unwrap_or_default(), it)).min()
}
