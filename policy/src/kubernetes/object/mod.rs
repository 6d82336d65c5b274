//! The fields that the rules read, shaped as Kubernetes sends them.
//!
//! Every other field is skipped while parsing. Nothing here is ever written back, so a field that
//! is newer than these types cannot be lost.

mod meta;
mod pod;
mod storage;
mod workload;

use serde::Deserialize;

pub(crate) use self::meta::{Labels, List, or_default};
pub use self::meta::{Metadata, Name, Text};
pub use self::pod::Pod;
pub(crate) use self::pod::{Affinity, Named, PodSpec, PodVolume};
pub(crate) use self::storage::{AccessMode, CloudDisks};
pub use self::storage::{Claim, Class, Volume};
pub use self::workload::{Workload, WorkloadKind};

#[derive(Clone, Debug, Deserialize)]
pub struct Namespace {
    pub metadata: Metadata,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Node {
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) spec: NodeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    pub unschedulable: bool,
}

/// Whatever a [`Cluster`](crate::Cluster) takes in.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind")]
#[allow(clippy::large_enum_variant, reason = "passed along once and never stored")]
pub enum Object {
    Pod(Pod),
    #[serde(rename = "PersistentVolumeClaim")]
    Claim(Claim),
    #[serde(rename = "PersistentVolume")]
    Volume(Volume),
    #[serde(rename = "StorageClass")]
    Class(Class),
    Node(Node),
    Namespace(Namespace),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Pod,
    Claim,
    Volume,
    Class,
    Node,
    Namespace,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Pod, Self::Claim, Self::Volume, Self::Class, Self::Node, Self::Namespace];
}

impl Object {
    pub fn metadata(&self) -> &Metadata {
        match self {
            Self::Pod(Pod { metadata, .. })
            | Self::Claim(Claim { metadata, .. })
            | Self::Volume(Volume { metadata, .. })
            | Self::Class(Class { metadata, .. })
            | Self::Node(Node { metadata, .. })
            | Self::Namespace(Namespace { metadata }) => metadata,
        }
    }
}
