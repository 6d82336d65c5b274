//! What is known of the machine.

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Node, SHUTDOWN_TAINT};

use super::hindrance::Hindrance;
use super::plan::Grounds;
use super::rules::{Fencing, Rules};
use super::scene::Scene;

/// A kubelet renews its Lease four times in this.
const LEASE_LASTS: SignedDuration = SignedDuration::from_secs(40);
/// A kubelet that restarts may delete its Node and register it again.
const AFTER_DELETION: SignedDuration = SignedDuration::from_secs(5);
const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";

impl Scene {
    /// What no proof and no mode gets past.
    pub(super) fn check_silence(&self, now: Timestamp) -> Result<(), Hindrance> {
        let is_fresh = |renewed| now.duration_since(renewed) < LEASE_LASTS;
        if self.vitals.answers() || self.vitals.renewed.is_some_and(is_fresh) {
            Err(Hindrance::SignOfLife)
        } else if self.census.is_over_budget() {
            Err(Hindrance::TooManyUnreachable)
        } else {
            Ok(())
        }
    }

    /// When the node controller gave up on it.
    pub(super) fn fell_silent(&self) -> Option<Timestamp> {
        self.vitals.node.as_ref()?.unready()?.last_transition_time.get()
    }

    pub(super) fn proof(&self, rules: &Rules) -> Result<Grounds, Hindrance> {
        let node = self.vitals.node.as_ref();
        let word = node.and_then(Node::vouched_off);
        if rules.says_off || word == Some(self.vitals.life()) {
            return Ok(Grounds::Word);
        }
        let Some(node) = node.filter(|it| it.has_taint(SHUTDOWN_TAINT)) else {
            return Err(if word.is_some() { Hindrance::SpentProof } else { Hindrance::NoProof });
        };
        // The taint stays until the node is Ready, so it may be from before a boot.
        let added = earliest_shutdown(node).max(self.watched.shut_down);
        let last_life = self.vitals.renewed.or(self.fell_silent());
        let is_newer = added.zip(last_life).is_some_and(|(added, life)| added >= life);
        is_newer.then_some(Grounds::Shutdown).ok_or(Hindrance::SpentProof)
    }

    /// Kubernetes' own times also run during an outage of the API server, so they do not count.
    pub(super) fn check_wait(
        &self,
        fencing: &Fencing,
        now: Timestamp,
    ) -> Result<Grounds, Hindrance> {
        let (wait, grounds) = match &self.vitals.node {
            None => (AFTER_DELETION, Grounds::Deleted),
            Some(node) if node.quarantine().is_some_and(|it| it.life == self.vitals.life()) => {
                return Ok(Grounds::Fenced);
            }
            Some(_) => (fencing.after, Grounds::Fenced),
        };
        let since = self.watched.silent_since.unwrap_or(now);
        let due = since.checked_add(wait).unwrap_or(Timestamp::MAX);
        if due > now { Err(Hindrance::Waiting(due)) } else { Ok(grounds) }
    }
}

/// A cloud does not date its taint. But it puts it at the end of the list, and the node controller
/// dates its own, which it takes off whenever the kubelet reports.
fn earliest_shutdown(node: &Node) -> Option<Timestamp> {
    let taints = &node.spec.taints;
    let place = taints.iter().position(|it| it.key == SHUTDOWN_TAINT)?;
    let before = taints[..place].iter().filter(|it| it.key == UNREACHABLE_TAINT);
    before.chain([&taints[place]]).filter_map(|it| it.time_added.get()).max()
}
