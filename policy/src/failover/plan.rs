//! What is to be done about one node. Only the decision can make a step.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use itertools::Itertools;
use mountguard_model::{FAILED_OVER, Kind, Life, ObjectMeta, ObjectRef, Quarantine, Text};

use super::hindrance::Hindrance;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In order. Once one has failed, none that [rests on](Step::rests_on) it may be taken.
    pub steps: Vec<Step>,
    /// The pods that leave the node, or get a volume from it.
    pub rescued: BTreeMap<ObjectRef, Grounds>,
    /// The pods that do not. A node that is back is here while it must keep our taint.
    pub withheld: BTreeMap<ObjectRef, Hindrance>,
}

/// Why it is safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Grounds {
    #[strum(to_string = "a person has said that the machine is off")]
    Word,
    #[strum(to_string = "the cloud has said that the machine is off")]
    Shutdown,
    #[strum(to_string = "the node has stayed unreachable, and a detach fences the volumes")]
    Fenced,
    #[strum(to_string = "the Node has been deleted, and a detach fences the volumes")]
    Deleted,
    #[strum(to_string = "an earlier failover has marked the pod Failed")]
    Begun,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Stores a person's word.
    #[non_exhaustive]
    Vouch { life: Life },
    #[non_exhaustive]
    Quarantine { record: Quarantine, grounds: Grounds },
    /// Each volume as `DRIVER^HANDLE`.
    #[non_exhaustive]
    Free { volumes: BTreeSet<Text>, grounds: Grounds },
    #[non_exhaustive]
    Fail { pod: ObjectMeta, grounds: Grounds },
    #[non_exhaustive]
    Delete { pod: ObjectMeta },
    #[non_exhaustive]
    Detach { attachment: ObjectMeta, volume: Text, pods: Vec<ObjectRef>, grounds: Grounds },
    /// Takes all marks of a failover off a node that is back.
    #[non_exhaustive]
    Readmit {},
}

impl Step {
    /// The object that it writes to, in a plan for this node.
    pub fn target(&self, node: &str) -> ObjectRef {
        match self {
            Self::Vouch { .. } | Self::Quarantine { .. } | Self::Free { .. } | Self::Readmit {} => {
                ObjectRef::new(Kind::Node, "", node)
            }
            Self::Fail { pod, .. } | Self::Delete { pod } => pod.id(Kind::Pod),
            Self::Detach { attachment, .. } => attachment.id(Kind::VolumeAttachment),
        }
    }

    /// The pods that it is taken for. With none, it is for all.
    pub fn pods(&self) -> Option<Vec<ObjectRef>> {
        match self {
            Self::Fail { pod, .. } | Self::Delete { pod } => Some(vec![pod.id(Kind::Pod)]),
            Self::Detach { pods, .. } => Some(pods.clone()),
            _ => None,
        }
    }

    pub fn rests_on(&self, earlier: &Self) -> bool {
        let (own, its) = (self.pods().unwrap_or_default(), earlier.pods());
        its.is_none_or(|its| its.iter().any(|it| own.contains(it)))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vouch { .. } => f.write_str("Record on the node that its machine is off"),
            Self::Quarantine { .. } => write!(f, "Taint the node {FAILED_OVER}:NoSchedule"),
            Self::Free { volumes, .. } => {
                write!(f, "Take {} out of the node's volumesInUse", volumes.iter().format(", "))
            }
            Self::Fail { pod, .. } => write!(f, "Mark the pod {} Failed", pod.full_name()),
            Self::Delete { pod } => write!(f, "Delete the pod {} by force", pod.full_name()),
            Self::Detach { attachment, volume, .. } => {
                write!(f, "Delete volumeattachment/{}, of pv/{volume}", attachment.name)
            }
            Self::Readmit {} => write!(f, "Lift the taint {FAILED_OVER}, and its annotations"),
        }
    }
}
