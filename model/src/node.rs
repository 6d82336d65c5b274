//! Nodes.

use crate::fields::{Text, Time, fields};
use crate::install::{MOVED, PROBATION, SICK, SICK_TAINT};
use crate::meta::{Condition, ObjectMeta};
use crate::storage::CsiSource;

/// What stands before a CSI volume's name in `volumesInUse`.
pub const CSI_IN_USE: &str = "kubernetes.io/csi/";

fields! {
    Node { metadata: ObjectMeta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { #[serde(rename = "providerID")] provider_id: Text, unschedulable: bool, taints: Vec<Taint> }
    NodeStatus { conditions: Vec<Condition>, volumes_in_use: VolumesInUse, node_info: NodeInfo }
    NodeInfo { #[serde(rename = "bootID")] boot_id: Text }
    Taint { key: Text, value: Text, effect: Text, time_added: Time }
    Toleration { key: Text, operator: Text, value: Text, effect: Text }
}

/// The CSI volumes among them, as a line of `DRIVER^HANDLE` each. As a list they would be half of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(from = "Vec<Text>")]
pub struct VolumesInUse(Box<str>);

impl From<Vec<Text>> for VolumesInUse {
    fn from(all: Vec<Text>) -> Self {
        let names = all.iter().filter_map(|it| it.strip_prefix(CSI_IN_USE));
        Self(names.collect::<Vec<_>>().join("\n").into())
    }
}

impl Taint {
    /// The one that we put on a sick node.
    pub fn sick() -> Self {
        Self::no_schedule(SICK_TAINT)
    }

    pub(crate) fn no_schedule(key: &str) -> Self {
        Self { key: key.into(), effect: "NoSchedule".into(), ..Self::default() }
    }

    /// Whether the same tolerations cover both.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.key, &self.value, &self.effect) == (&other.key, &other.value, &other.effect)
    }

    /// Whether it keeps away a pod with these tolerations.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        let tolerates = |it: &Toleration| {
            let has_the_value = match &*it.operator {
                "Exists" => true,
                "Equal" | "" => it.value == self.value,
                _ => false,
            };
            has_the_value
                && (it.key.is_empty() || it.key == self.key)
                && (it.effect.is_empty() || it.effect == self.effect)
        };
        self.effect != "PreferNoSchedule" && !tolerations.iter().any(tolerates)
    }
}

/// What a node's conditions say of its kubelet, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kubelet {
    /// Or it has not said otherwise.
    Well,
    /// It is alive, since only it writes `Ready=False`, and its pods may well be running.
    Unwell,
    /// It has stopped reporting. The machine may be off, or only cut off.
    Silent,
}

impl Node {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind)
    }

    pub fn is_marked_sick(&self) -> bool {
        self.condition(SICK).is_some_and(Condition::is_true)
    }

    /// Whether it has a condition or an annotation of ours, as it does for a while after it was sick.
    pub fn has_a_record(&self) -> bool {
        [SICK, PROBATION].iter().any(|it| self.condition(it).is_some())
            || self.metadata.annotations.get(MOVED).is_some()
    }

    pub fn has_sick_taint(&self) -> bool {
        self.has_taint(SICK_TAINT)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.spec.taints.iter().any(|it| it.key == key)
    }

    pub fn kubelet(&self) -> Kubelet {
        match self.condition("Ready").map(|it| it.status.as_str()) {
            Some("Unknown") => Kubelet::Silent,
            Some("False") => Kubelet::Unwell,
            _ => Kubelet::Well,
        }
    }

    /// Whether its kubelet has this volume mounted, or is about to. It lists only those that attach.
    pub fn uses(&self, CsiSource { driver, volume_handle, .. }: &CsiSource) -> bool {
        self.volumes_in_use().any(|it| it.split_once('^') == Some((driver, volume_handle)))
    }

    /// Each as `DRIVER^HANDLE`.
    pub fn volumes_in_use(&self) -> impl Iterator<Item = &str> {
        self.status.volumes_in_use.0.lines()
    }

    /// Its Ready condition, if that does not hold.
    pub fn unready(&self) -> Option<&Condition> {
        self.condition("Ready").filter(|ready| !ready.is_true())
    }
}
