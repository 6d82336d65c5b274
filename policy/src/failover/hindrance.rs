//! Why something is left as it is.

use jiff::Timestamp;
use mountguard_model::{ObjectRef, Text};

/// A variant's name is the reason of the pod's condition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
pub enum Hindrance {
    #[error("failover is off")]
    Off,
    #[error("{by} has mountguard.io/failover set to {value:?}{}", if *.is_mistyped { ", which is no mode and counts as off" } else { "" })]
    OptedOut { by: ObjectRef, value: Text, is_mistyped: bool },

    #[error("it has no persistent volume on that node")]
    NoVolume,
    #[error("it has no controller that would make it again")]
    NoController,
    #[error("it belongs to a DaemonSet, and so to its node")]
    DaemonSet,
    #[error("it is pinned to its node, so its successor could run nowhere else")]
    Pinned,
    #[error(
        "it tolerates the taint mountguard.io/failed-over, so its successor could come to the same node"
    )]
    Tolerates,
    #[error(
        "it was placed before this Node was made, so it may be on another machine of that name"
    )]
    NewNode,
    #[error("its volume {0:?} is on the node's own disk")]
    LocalVolume(Text),
    #[error("its volume {0:?} is neither a bound CSI volume nor a network share")]
    UnknownVolume(Text),
    #[error("it shares a volume with {0}, which must stay")]
    SharedVolume(ObjectRef),

    #[error("the node's kubelet answers, or has just renewed its Lease")]
    SignOfLife,
    #[error("over a fifth of the nodes are unreachable, so the fault may be the network's")]
    TooManyUnreachable,
    #[error("nothing proves that the machine is off")]
    NoProof,
    #[error(
        "the shutdown taint, or the word that the machine is off, may be older than its last sign of life"
    )]
    SpentProof,
    #[error(
        "nothing proves that the machine is off, and a detach would not fence its volume {0:?}, which {1}"
    )]
    NotFenced(Text, Unfenced),
    #[error("the node has until {0:.0} to come back")]
    Waiting(Timestamp),
    #[error("the step \"{0}\" has failed, and the controller's log says why")]
    StepFailed(String),

    #[error("the node has not yet been ready for 30 s")]
    Settling,
    #[error("the node's kubelet has yet to unmount {0}")]
    StaleMount(Text),
    #[error(
        "the node's annotation mountguard.io/failed-over is not one that this release can read"
    )]
    UnreadableRecord,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfenced {
    #[error("is on {0}, and that is not among the fencing drivers")]
    Driver(Text),
    #[error("several nodes can have at once")]
    ManyNodes,
    #[error("is not attached")]
    NotAttached,
}
