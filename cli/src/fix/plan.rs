//! What all treatments' plans have.

use std::collections::BTreeSet;

use mountguard_cluster::{Right, Target};
use mountguard_diagnosis::Index;
use mountguard_model::Remedy;

use super::goal::Goal;
use super::halt::{Halt, refuse};
use super::report::Prospect;

#[derive(Default)]
pub(super) struct Plan {
    pub prospect: Prospect,
    pub rights: BTreeSet<Right>,
    pub goals: Vec<Goal>,
}

/// A remedy's target, in the version that its diagnosis rests on.
pub(super) fn target_of(index: &Index, Remedy { target, .. }: &Remedy) -> Result<Target, Halt> {
    match index.metadata(target) {
        Some(it) => Ok(Target::new(target.kind, it)),
        None => refuse(format!("{target} could not be read")),
    }
}

/// Refuses a namesake, or another object altogether.
pub(super) fn check_same(shown: &Target, now: &Target) -> Result<(), Halt> {
    if shown.id != now.id {
        return refuse(format!("it is now {} that would be changed, and not {}", now.id, shown.id));
    }
    if shown.uid != now.uid {
        return refuse(format!("{} has been replaced by another of that name", shown.id));
    }
    Ok(())
}
