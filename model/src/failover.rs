//! What a failover reads of a node's life, and the marks that it leaves.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fields::{Text, Time, fields};
use crate::install::{FAILOVER_CONDITION, FAILOVER_REASON};
use crate::meta::Condition;
use crate::node::{Node, Taint};
use crate::pod::Pod;

/// The annotation or label with which a claim or a namespace chooses its mode.
pub const FAILOVER: &str = "mountguard.io/failover";
/// The key of our taint on a node that has lost volumes, and of the annotation with its [`Quarantine`].
pub const FAILED_OVER: &str = "mountguard.io/failed-over";
/// The annotation that holds a person's word that the machine is off, as the [`Life`] that it ended.
pub const POWERED_OFF: &str = "mountguard.io/powered-off";
/// The key of the taint by which a cloud says so.
pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
/// The namespace of the kubelets' Leases.
pub const NODE_LEASES: &str = "kube-node-lease";

const VERSION: u64 = 1;

fields! {
    NodeLease { spec: NodeLeaseSpec }
    NodeLeaseSpec { renew_time: Time }
}

/// The last that was heard of a machine. Any sign of life changes it, and so does a new Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    pub uid: Text,
    #[serde(rename = "bootID")]
    pub boot_id: Text,
    pub renewed: Option<Timestamp>,
}

/// What a node has lost, and may still have mounted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quarantine {
    /// At the time of the last failover.
    #[serde(flatten)]
    pub life: Life,
    /// Each as `DRIVER^HANDLE`.
    pub volumes: BTreeSet<Text>,
}

/// An annotation's value. A later release may add fields, and changes the version if they matter.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

impl<T> From<T> for Versioned<T> {
    fn from(content: T) -> Self {
        Self { version: VERSION, content }
    }
}

impl Taint {
    pub fn failed_over() -> Self {
        Self::no_schedule(FAILED_OVER)
    }
}

impl Node {
    pub fn quarantine(&self) -> Option<Quarantine> {
        self.record(FAILED_OVER)
    }

    /// The life of which a person has said that it is over.
    pub fn vouched_off(&self) -> Option<Life> {
        self.record(POWERED_OFF)
    }

    pub fn has_failover_marks(&self) -> bool {
        self.has_taint(FAILED_OVER)
            || [FAILED_OVER, POWERED_OFF]
                .iter()
                .any(|it| self.metadata.annotations.get(it).is_some())
    }

    fn record<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let stored: Versioned<T> =
            serde_json::from_str(self.metadata.annotations.get(key)?).ok()?;
        (stored.version == VERSION).then_some(stored.content)
    }
}

impl Pod {
    pub fn is_failed_over(&self) -> bool {
        self.has_finished() && self.disruption().is_some_and(|it| it.reason == FAILOVER_REASON)
    }

    /// The controller's word on why it has not been.
    pub fn withheld_failover(&self) -> Option<&Condition> {
        self.condition(FAILOVER_CONDITION)
    }
}
