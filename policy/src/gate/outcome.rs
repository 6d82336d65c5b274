//! What is decided for the pod that is next.

use jiff::Timestamp;
use mountguard_model::Text;

use crate::consumer::Controller;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Release {
    /// The claims that it becomes a tenant of, in the order in which to take them.
    pub claims: Vec<Text>,
    /// The hostname of its holders' node.
    pub pin: Option<Text>,
    /// The node that still has its volumes attached.
    pub nominee: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub claim: Text,
    pub obstacle: Obstacle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Or it is being deleted.
    NoClaim,
    Held {
        pod: Text,
        node: Option<Text>,
        how: Holding,
    },
    /// This pod is next there.
    Behind(Text),
    /// For the next pod of this workload. Of an operator, nothing shows whether one will come.
    Kept {
        workload: Controller,
        until: Option<Timestamp>,
    },
    /// It would have to join these pods on a node that is no place for it.
    Unfit {
        node: Text,
        why: Unfit,
        holders: Vec<Text>,
    },
    Detaching {
        node: Text,
        until: Timestamp,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    Runs,
    /// And is not stopped until the waiting pod is ready.
    InSameRollout,
    Terminates,
    /// Its kubelet should have stopped it by now.
    Overdue,
    AwaitsNode,
    Unschedulable,
    ReservedUntil(Timestamp),
    /// With no time, for as long as its node uses the volume.
    Vanished(Option<Timestamp>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Unfit {
    #[strum(to_string = "is cordoned")]
    Cordoned,
    #[strum(to_string = "is not ready, or is gone")]
    Unready,
    #[strum(to_string = "has a taint that this pod does not tolerate")]
    Tainted,
    #[strum(to_string = "is ruled out by this pod's selector, affinity or other volumes")]
    RuledOut,
    #[strum(to_string = "has no hostname label to pin a pod by")]
    Nameless,
    #[strum(to_string = "has as many pods on the claim as are allowed")]
    Full,
}

impl Obstacle {
    /// When time alone will remove it.
    pub fn until(&self) -> Option<Timestamp> {
        match *self {
            Self::Held { how: Holding::ReservedUntil(until), .. }
            | Self::Detaching { until, .. } => Some(until),
            Self::Held { how: Holding::Vanished(until), .. } | Self::Kept { until, .. } => until,
            _ => None,
        }
    }

    /// Whether, if it lasts, the line will not move by itself.
    pub fn may_need_a_person(&self) -> bool {
        use Holding::{InSameRollout, Overdue, Unschedulable, Vanished};
        matches!(
            self,
            Self::NoClaim
                | Self::Unfit { .. }
                | Self::Kept { until: None, .. }
                | Self::Held { how: InSameRollout | Overdue | Unschedulable | Vanished(None), .. }
        )
    }
}
