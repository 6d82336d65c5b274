//! Who holds a claim, and in which order the pods behind our gate get it.

use std::cmp::Reverse;

use itertools::Itertools;
use mountguard_model::{ObjectRef, Pod, Text, is_one_run};

use crate::holder::MAX_RIVALS;
use crate::index::{Hold, Index};

/// A workload that does not end, and so wants its claim back after a restart.
#[derive(PartialEq, Eq)]
pub(super) struct Keeper {
    kind: Text,
    name: Text,
}

impl Keeper {
    pub(super) fn of(index: &Index, pod: &Pod) -> Option<Self> {
        let known = index.workload_of(pod).map(|it| (it.kind.name().into(), it.name));
        let custom = || pod.metadata.controller().map(|it| (it.kind.clone(), it.name.clone()));
        let (kind, name): (Text, Text) = known.or_else(custom)?;
        (!is_one_run(&kind)).then_some(Self { kind, name })
    }
}

/// Those that will stay come first. One that is terminating holds until it has stopped.
pub(super) fn holders<'a>(index: &'a Index, claim: &ObjectRef) -> Vec<&'a Pod> {
    let users = index.pods_on(claim, Hold::Names).take(MAX_RIVALS);
    let holders = users.filter(|it| !it.has_stopped());
    holders.sorted_by_key(|it| (it.node().is_none(), it.metadata.is_terminating())).collect()
}

/// The next first. It costs a look at each pod in the line.
pub(super) fn order<'a>(index: &'a Index, claim: &ObjectRef) -> Vec<&'a Pod> {
    let keeper = holders(index, claim).first().and_then(|it| Keeper::of(index, it));
    let awaits_it = |pod: &&Pod| pod.is_in_line() && pod.awaited_claims().contains_key(&claim.name);
    let is_heir = |pod| keeper.is_some() && Keeper::of(index, pod) == keeper;
    let waiters = index.gated_on(claim).filter(awaits_it);
    waiters.sorted_by_cached_key(|pod| (Reverse(is_heir(pod)), pod.seniority())).collect()
}
