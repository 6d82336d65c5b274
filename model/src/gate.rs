//! Our scheduling gate, and what a pod behind it waits for.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fields::Text;
use crate::pod::Pod;

/// The scheduling gate behind which a pod waits for its claims.
pub const GATE: &str = "mountguard.io/volume";
/// The annotation that holds its [`Ticket`].
pub const TICKET: &str = "mountguard.io/gated";
/// The annotation of its Lease in which a leader that releases gated pods repeats its identity. One
/// of an earlier release would keep it, but not put its own there.
pub const RELEASES_GATES: &str = "mountguard.io/releases-gates";
/// The reason of the condition and the Event that say what it waits for.
pub const QUEUED_REASON: &str = "Queued";

/// What the webhook found when it gated a pod. A later version may add fields, and must keep these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    version: u64,
    /// Kubernetes dates a pod only to the second.
    pub at: Timestamp,
    pub claims: BTreeMap<Text, Sharing>,
}

/// How a pod that waits gets one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Sharing {
    /// On its holders' node.
    Colocate,
    /// Beside its holders only if admission would have let it be, and otherwise after them.
    Deny,
    /// Alone. So also in a mode that this release does not know.
    #[serde(other)]
    Queue,
}

/// The order of a line. The least is the oldest.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority {
    /// Only the API server sets this, so a forged ticket gains less than a second.
    pub created: Timestamp,
    gated: Timestamp,
    pub name: Text,
}

impl Ticket {
    pub fn new(at: Timestamp, claims: BTreeMap<Text, Sharing>) -> Self {
        Self { version: 1, at, claims }
    }
}

impl Pod {
    pub fn has_our_gate(&self) -> bool {
        self.spec.scheduling_gates.iter().any(|it| it.name == GATE)
    }

    pub fn foreign_gates(&self) -> impl Iterator<Item = &Text> {
        self.spec.scheduling_gates.iter().map(|it| &it.name).filter(|it| *it != GATE)
    }

    /// Whether it is behind our gate, and is still meant to run.
    pub fn is_waiting(&self) -> bool {
        self.has_our_gate() && self.holds_its_volumes()
    }

    /// Whether nothing but its turn keeps it from the scheduler.
    pub fn is_in_line(&self) -> bool {
        self.is_waiting() && self.foreign_gates().next().is_none()
    }

    /// It stays on the pod after the gate has gone.
    pub fn ticket(&self) -> Option<Ticket> {
        serde_json::from_str(self.metadata.annotations.get(TICKET)?).ok()
    }

    pub fn seniority(&self) -> Seniority {
        let created = self.metadata.created().unwrap_or_default();
        let gated = self.ticket().map_or(created, |it| it.at);
        Seniority { created, gated, name: self.metadata.name.clone() }
    }

    /// The claims that it waits for behind our gate. With no ticket that fits, that is all it names.
    pub fn awaited_claims(&self) -> BTreeMap<Text, Sharing> {
        if !self.has_our_gate() {
            return BTreeMap::new();
        }
        let named = self.spec.volumes.iter().filter_map(|it| it.persistent_volume_claim.as_ref());
        let named = named.map(|it| &it.claim_name);
        let mut awaited = self.ticket().map(|it| it.claims).unwrap_or_default();
        awaited.retain(|claim, _| named.clone().any(|it| it == claim));
        if awaited.is_empty() {
            awaited.extend(named.map(|it| (it.clone(), Sharing::Queue)));
        }
        awaited
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn gated(ticket: &str) -> Pod {
        let volumes =
            ["data", "logs"].map(|it| json!({"persistentVolumeClaim": {"claimName": it}}));
        serde_json::from_value(json!({
            "metadata": {"annotations": {TICKET: ticket}},
            "spec": {"schedulingGates": [{"name": GATE}], "volumes": volumes},
        }))
        .unwrap()
    }

    #[test]
    fn version_1_is_written_as_it_was_released() {
        let stored = r#"{"version":1,"at":"2027-01-15T08:00:00.000123Z","claims":{"data":"queue","logs":"colocate"}}"#;
        let ticket = gated(stored).ticket().unwrap();
        assert_eq!(ticket.claims["logs"], Sharing::Colocate);
        assert_eq!(serde_json::to_string(&Ticket::new(ticket.at, ticket.claims)).unwrap(), stored);
    }

    #[test]
    fn a_ticket_that_is_newer_or_does_not_fit_means_taking_turns() {
        let with = |claims| {
            format!(r#"{{"version":2,"at":"2027-01-15T08:00:00Z","more":1,"claims":{claims}}}"#)
        };
        for (ticket, expected) in [
            (with(r#"{"logs":"deny","gone":"queue"}"#), "logs=deny"),
            (with(r#"{"data":"lottery"}"#), "data=queue"),
            (with(r#"{"gone":"colocate"}"#), "data=queue logs=queue"),
            ("true".into(), "data=queue logs=queue"),
        ] {
            let awaited = gated(&ticket).awaited_claims();
            let awaited: Vec<_> =
                awaited.iter().map(|(claim, how)| format!("{claim}={how}")).collect();
            assert_eq!(awaited.join(" "), expected, "{ticket}");
        }
    }
}
