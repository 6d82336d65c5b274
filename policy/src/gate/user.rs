//! A pod that has a claim, or was the last to.

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Kind, Pod, Text};
use serde::{Deserialize, Serialize};

use crate::consumer::{Consumer, Controller};

/// Kubernetes' default.
const GRACE_SECONDS: i64 = 30;

/// What must be known of it after it has gone.
///
/// A claim's Lease stores this as JSON, so fields may be added to it but never changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tenant {
    pub name: Text,
    pub uid: Text,
    /// What will replace it. None for a bare pod or a run that ends.
    pub workload: Option<Controller>,
    pub grace_seconds: i64,
}

#[derive(Clone, Debug)]
pub struct User {
    pub tenant: Tenant,
    pub stay: Stay,
}

#[derive(Clone, Debug)]
pub enum Stay {
    /// It has been given the claim, and its release was cut short.
    Gated,
    /// It was admitted with no gate, and may be stored until then.
    Reserved(Timestamp),
    Live(Box<Pod>),
    Stopped {
        at: Timestamp,
        was_evicted: bool,
    },
    /// It went at this time or before, and no kubelet has said that it stopped.
    Vanished(Timestamp),
}

impl Tenant {
    pub fn of(pod: &Pod) -> Self {
        let grace_seconds = pod.spec.termination_grace_period_seconds.unwrap_or(GRACE_SECONDS);
        // Its machine is off, or else a detach cuts it off.
        let grace_seconds = if pod.is_failed_over() { 0 } else { grace_seconds };
        Self { grace_seconds, ..Self::from(&Consumer::new(pod)) }
    }

    pub(super) fn grace(&self) -> SignedDuration {
        SignedDuration::from_secs(self.grace_seconds)
    }
}

impl From<&Consumer> for Tenant {
    fn from(pod: &Consumer) -> Self {
        let lasts = |it: &Controller| !it.is_one_run() && it.built_in_kind() != Some(Kind::CronJob);
        Self {
            name: pod.name.name.clone(),
            uid: pod.uid.clone(),
            workload: pod.workload().filter(lasts),
            grace_seconds: GRACE_SECONDS,
        }
    }
}

impl User {
    pub fn of(pod: &Pod) -> Self {
        let stay = if pod.has_ended() {
            Stay::after(pod, pod.last_change().unwrap_or_default())
        } else if pod.has_our_gate() {
            Stay::Gated
        } else {
            Stay::Live(Box::new(pod.clone()))
        };
        Self { tenant: Tenant::of(pod), stay }
    }

    pub fn pod(&self) -> Option<&Pod> {
        if let Stay::Live(pod) = &self.stay { Some(pod) } else { None }
    }

    pub fn ended(&self) -> Option<Timestamp> {
        match self.stay {
            Stay::Stopped { at, .. } | Stay::Vanished(at) => Some(at),
            Stay::Gated | Stay::Reserved(_) | Stay::Live(_) => None,
        }
    }
}

impl Stay {
    /// For a pod that finished, or was deleted in this state, at this time.
    pub fn after(pod: &Pod, at: Timestamp) -> Self {
        if pod.has_stopped() || pod.node().is_none() {
            Self::Stopped { at, was_evicted: pod.disruption().is_some() }
        } else {
            Self::Vanished(at)
        }
    }
}

/// The users whose workloads have the first right to the claim: those that still have it, or else
/// the last that did. A pod that nothing replaces takes that right from nobody.
pub(super) fn keepers(users: &[User]) -> impl Iterator<Item = &User> {
    let lasting = || users.iter().filter(|it| it.tenant.workload.is_some());
    let mut present = lasting().filter(|it| it.ended().is_none()).peekable();
    let last = lasting().max_by_key(|it| it.ended()).filter(|_| present.peek().is_none());
    present.chain(last)
}
