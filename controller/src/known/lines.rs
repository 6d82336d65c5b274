//! The pods behind our gate, by claim. Each takes under a kilobyte.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mountguard_model::{Kind, ObjectRef, Pod};
use mountguard_policy::gate::{Line, Waiter};
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Lines {
    /// With none for a pod that is in no line, as one with someone else's gate.
    gated: HashMap<ObjectRef, Option<Arc<Waiter>>>,
    by_claim: HashMap<ObjectRef, Line>,
    /// The claims that have a line, and had none when they were last taken.
    opened: HashSet<ObjectRef>,
    pub news: Arc<Notify>,
}

impl Lines {
    /// With no pod, it is gone. Returns the claims whose lines have changed.
    pub(super) fn apply(&mut self, id: &ObjectRef, pod: Option<&Pod>) -> Vec<ObjectRef> {
        let pod = pod.filter(|it| it.is_waiting());
        let new = pod.filter(|it| it.is_in_line()).map(|it| Arc::new(Waiter::of(it)));
        if pod.is_some() && self.gated.get(id) == Some(&new) {
            return Vec::new();
        }
        let old = match pod {
            Some(_) => self.gated.insert(id.clone(), new.clone()),
            None => self.gated.remove(id),
        };
        let claims = |waiter: &Arc<Waiter>| {
            let claim = |name| ObjectRef::new(Kind::PersistentVolumeClaim, &id.namespace, name);
            waiter.claims.iter().map(|it| (claim(it), waiter.clone())).collect::<Vec<_>>()
        };
        let mut changed = Vec::new();
        for (claim, waiter) in old.flatten().iter().flat_map(claims) {
            self.leave(&claim, &waiter);
            changed.push(claim);
        }
        for (claim, waiter) in new.iter().flat_map(claims) {
            self.join(&claim, waiter);
            changed.push(claim);
        }
        changed
    }

    fn join(&mut self, claim: &ObjectRef, waiter: Arc<Waiter>) {
        if !self.by_claim.contains_key(claim) {
            self.opened.insert(claim.clone());
            self.news.notify_one();
        }
        self.by_claim.entry(claim.clone()).or_default().join(waiter);
    }

    fn leave(&mut self, claim: &ObjectRef, waiter: &Waiter) {
        let Some(line) = self.by_claim.get_mut(claim) else { return };
        line.leave(waiter);
        if line.waiters().len() == 0 {
            self.by_claim.remove(claim);
            self.opened.remove(claim);
        }
    }

    /// It is never empty.
    pub(crate) fn of(&self, claim: &ObjectRef) -> Option<&Line> {
        self.by_claim.get(claim)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&ObjectRef, &Line)> {
        self.by_claim.iter()
    }

    pub(crate) fn gated(&self) -> impl Iterator<Item = &ObjectRef> {
        self.gated.keys()
    }

    /// For a new leader.
    pub(crate) fn reopen_all(&mut self) {
        self.opened.extend(self.by_claim.keys().cloned());
    }

    pub(crate) fn take_opened(&mut self) -> HashSet<ObjectRef> {
        std::mem::take(&mut self.opened)
    }
}
