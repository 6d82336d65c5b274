//! The pods that wait for one claim, in order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mountguard_model::{Pod, Seniority, Text};

use super::user::{Stay, Tenant, User, keepers};
use crate::consumer::Controller;

/// What is kept of a pod behind our gate.
#[derive(Debug, PartialEq, Eq)]
pub struct Waiter {
    pub seniority: Seniority,
    pub tenant: Tenant,
    /// Sorted.
    pub claims: Vec<Text>,
}

/// To a claim, the weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    None,
    /// Its workload has the claim, or had it last.
    Heir,
    /// Its release has begun.
    Tenant,
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    in_order: BTreeMap<Seniority, Arc<Waiter>>,
    by_uid: BTreeMap<Text, Arc<Waiter>>,
    by_workload: BTreeSet<(Controller, Seniority)>,
}

impl Waiter {
    pub fn of(pod: &Pod) -> Self {
        let claims = pod.awaited_claims().into_keys().collect();
        Self { seniority: pod.seniority(), tenant: Tenant::of(pod), claims }
    }

    pub(super) fn right_among(&self, users: &[User]) -> Right {
        let Tenant { uid, workload, .. } = &self.tenant;
        if users.iter().any(|it| it.tenant.uid == *uid) {
            Right::Tenant
        } else if keepers(users).any(|it| it.tenant.workload == *workload) {
            Right::Heir
        } else {
            Right::None
        }
    }

    fn place_in_workload(&self) -> Option<(Controller, Seniority)> {
        Some((self.tenant.workload.clone()?, self.seniority.clone()))
    }
}

impl Line {
    pub fn join(&mut self, waiter: Arc<Waiter>) {
        self.by_workload.extend(waiter.place_in_workload());
        self.by_uid.insert(waiter.tenant.uid.clone(), waiter.clone());
        self.in_order.insert(waiter.seniority.clone(), waiter);
    }

    pub fn leave(&mut self, waiter: &Waiter) {
        waiter.place_in_workload().inspect(|it| _ = self.by_workload.remove(it));
        self.by_uid.remove(&waiter.tenant.uid);
        self.in_order.remove(&waiter.seniority);
    }

    pub fn has(&self, uid: &str) -> bool {
        self.by_uid.contains_key(uid)
    }

    /// The oldest first.
    pub fn waiters(&self) -> impl ExactSizeIterator<Item = &Arc<Waiter>> {
        self.in_order.values()
    }

    /// The oldest of those with the best right to the claim that has these users.
    pub fn next(&self, users: &[User]) -> Option<&Arc<Waiter>> {
        let begun = users.iter().filter(|it| matches!(it.stay, Stay::Gated));
        let begun = begun.filter_map(|it| self.by_uid.get(&it.tenant.uid));
        let heirs = keepers(users).filter_map(|it| {
            let workload = it.tenant.workload.as_ref()?;
            let first = self.by_workload.range((workload.clone(), Seniority::default())..).next();
            self.in_order.get(&first.filter(|(its, _)| its == workload)?.1)
        });
        oldest(begun).or_else(|| oldest(heirs)).or_else(|| self.waiters().next())
    }
}

fn oldest<'a>(all: impl Iterator<Item = &'a Arc<Waiter>>) -> Option<&'a Arc<Waiter>> {
    all.min_by_key(|it| &it.seniority)
}
