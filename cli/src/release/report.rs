//! What a release did. These are its JSON fields.

use std::collections::BTreeMap;

use itertools::Itertools;
use mountguard_model::{Name, Pod, Text};
use serde::Serialize;

use super::lift::Outcome;

#[derive(Serialize)]
pub(super) struct Report {
    pub dry_run: bool,
    /// By namespace, and then the oldest first.
    pub released: Vec<Released>,
    pub failed: Vec<Failed>,
    pub shared_claims: Vec<SharedClaim>,
    pub unread: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Released {
    pub namespace: Text,
    pub pod: Text,
    /// It does not start until their owners lift them.
    pub other_gates: Vec<Text>,
}

#[derive(Serialize)]
pub(super) struct Failed {
    pub namespace: Text,
    pub pod: Text,
    pub error: String,
}

/// A claim on which pods now meet that the gate kept apart.
#[derive(Default, Serialize)]
pub(super) struct SharedClaim {
    pub namespace: Text,
    pub claim: Text,
    pub released: Vec<Text>,
    /// Those that had it already.
    pub holders: Vec<Text>,
}

impl Report {
    /// `others` are the pods that hold a claim.
    pub(super) fn new<'a>(
        outcomes: impl Iterator<Item = (&'a Pod, Outcome)>,
        others: &[Pod],
        dry_run: bool,
        mut unread: Vec<String>,
    ) -> Self {
        let (mut released, mut failed, mut gone) = (Vec::new(), Vec::new(), Vec::new());
        let mut claims = BTreeMap::<Name, SharedClaim>::new();
        for (it, outcome) in outcomes {
            let Name { namespace, name: pod } = it.metadata.full_name();
            match outcome {
                Outcome::Gone => gone.push(it.metadata.full_name()),
                Outcome::Failed(error) => failed.push(Failed { namespace, pod, error }),
                Outcome::Lifted => {
                    for claim in it.awaited_claims().keys().filter(|_| it.holds_its_volumes()) {
                        let shared = claims.entry(Name::new(&namespace, claim)).or_default();
                        shared.released.push(pod.clone());
                    }
                    let other_gates = it.foreign_gates().cloned().collect();
                    released.push(Released { namespace, pod, other_gates });
                }
            }
        }
        for holder in others {
            for claim in holder.claims().map(|(_, claim)| claim.full_name()).unique() {
                claims.entry(claim).and_modify(|it| it.holders.push(holder.metadata.name.clone()));
            }
        }
        if !gone.is_empty() {
            let gone = mountguard_diagnosis::words::list(&gone);
            unread.push(format!("passed over what was deleted in the meantime: {gone}"));
        }
        let shared_claims = claims
            .into_iter()
            .filter(|(_, it)| it.released.len() + it.holders.len() > 1)
            .map(|(Name { namespace, name }, it)| SharedClaim { namespace, claim: name, ..it })
            .collect();
        Self { dry_run, released, failed, shared_claims, unread }
    }
}
