//! An object of any kind, as an index takes it in.

use serde::{Deserialize, Deserializer};

use crate::event::Event;
use crate::kind::Kind;
use crate::meta::{ObjectMeta, PartialObject};
use crate::node::Node;
use crate::pod::Pod;
use crate::storage::{
    CsiDriver, CsiNode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment,
};
use crate::workload::Workload;

#[derive(Clone, Debug)]
pub enum Object {
    Pod(Box<Pod>),
    Claim(Box<PersistentVolumeClaim>),
    Event(Box<Event>),
    Workload(Box<Workload>),
    Namespace(Box<PartialObject>),
    Node(Box<Node>),
    Volume(Box<PersistentVolume>),
    Class(Box<StorageClass>),
    Attachment(Box<VolumeAttachment>),
    CsiNode(Box<CsiNode>),
    CsiDriver(Box<CsiDriver>),
}

impl Object {
    pub fn parse<'de, D: Deserializer<'de>>(kind: Kind, from: D) -> Result<Self, D::Error> {
        match kind {
            Kind::Pod => Box::deserialize(from).map(Self::Pod),
            Kind::PersistentVolumeClaim => Box::deserialize(from).map(Self::Claim),
            Kind::Event => Box::deserialize(from).map(Self::Event),
            Kind::Namespace => Box::deserialize(from).map(Self::Namespace),
            Kind::Node => Box::deserialize(from).map(Self::Node),
            Kind::PersistentVolume => Box::deserialize(from).map(Self::Volume),
            Kind::StorageClass => Box::deserialize(from).map(Self::Class),
            Kind::VolumeAttachment => Box::deserialize(from).map(Self::Attachment),
            Kind::CSINode => Box::deserialize(from).map(Self::CsiNode),
            Kind::CSIDriver => Box::deserialize(from).map(Self::CsiDriver),
            Kind::Deployment
            | Kind::ReplicaSet
            | Kind::StatefulSet
            | Kind::DaemonSet
            | Kind::Job
            | Kind::CronJob => Workload::deserialize(from)
                .map(|it| Self::Workload(Box::new(Workload { kind, ..it }))),
        }
    }

    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Pod(it) => &it.metadata,
            Self::Claim(it) => &it.metadata,
            Self::Event(it) => &it.metadata,
            Self::Workload(it) => &it.metadata,
            Self::Namespace(it) => &it.metadata,
            Self::Node(it) => &it.metadata,
            Self::Volume(it) => &it.metadata,
            Self::Class(it) => &it.metadata,
            Self::Attachment(it) => &it.metadata,
            Self::CsiNode(it) => &it.metadata,
            Self::CsiDriver(it) => &it.metadata,
        }
    }
}
