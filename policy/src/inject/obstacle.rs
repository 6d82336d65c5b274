//! Why a pod is left alone.

use mountguard_model::Text;

use super::names::UNDO;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it runs on Windows")]
    Windows,
    #[error("it sets resources for the whole pod, which another container could exceed")]
    PodResources,
    #[error("it has no container named {0:?}")]
    NoContainer(String),
    #[error("none of its containers has a CSI endpoint in a flag or variable that is known")]
    NoDriver,
    #[error("both {0:?} and {1:?} could be the driver, so its container must be named")]
    TwoDrivers(Text, Text),
    #[error("container {0:?} has no CSI endpoint in a flag or variable that is known")]
    NoEndpoint(Text),
    #[error("the endpoint {0:?} is not written out as the path of a unix socket")]
    OpaqueEndpoint(String),
    #[error("the socket {0:?} is not on a volume that the sidecar can safely share")]
    SocketVolume(String),
    #[error("the user that {0:?} runs as is unknown, and the sidecar must run as the same")]
    UnknownUser(Text),
    #[error("it already uses {0:?} for something else")]
    Taken(&'static str),
    #[error("its sidecar was added or changed by hand: the annotation {UNDO} does not describe it")]
    NoUndo,
}
