//! An object of any kind, as an index takes it in.

use serde::{Deserialize, Deserializer};

use crate::event::Event;
use crate::kind::{Kind, Name, ObjectRef};
use crate::meta::{ObjectMeta, PartialObject};
use crate::node::Node;
use crate::pod::Pod;
use crate::storage::{
    CsiDriver, CsiNode, CsiStorageCapacity, PersistentVolume, PersistentVolumeClaim, StorageClass,
    VolumeAttachment, VolumeSnapshot,
};
use crate::workload::Workload;

/// Something that lists and watches can keep up to date.
pub trait Cache {
    /// A field selector for the pods that it takes.
    const PODS: &str = "";
    /// Each list takes some megabytes while it lasts.
    const LISTS_AT_ONCE: usize = 16;

    fn takes(kind: Kind) -> bool;
    /// Adds an object, or replaces the one of its name.
    fn apply(&mut self, object: Object);
    fn remove(&mut self, id: &ObjectRef);
    /// It has been deleted, and was in this state.
    fn remove_last(&mut self, object: &Object) {
        self.remove(&object.id());
    }
    fn names(&self, kind: Kind) -> Box<dyn Iterator<Item = Name> + '_>;
    /// The object has changed into something that cannot be read.
    fn lose_track_of(&mut self, _: &ObjectRef) {}
    /// From now on it means something that an object of this kind is missing.
    fn mark_listed(&mut self, _: Kind) {}
}

macro_rules! objects {
    ($($variant:ident($type:ty) for $kind:pat,)+) => {
        #[derive(Clone, Debug)]
        pub enum Object {
            $($variant(Box<$type>)),+
        }

        impl Object {
            pub fn parse<'de, D: Deserializer<'de>>(kind: Kind, from: D) -> Result<Self, D::Error> {
                let mut object = match kind {
                    $($kind => Self::$variant(Box::deserialize(from)?)),+
                };
                if let Self::Workload(workload) = &mut object {
                    workload.kind = kind;
                }
                Ok(object)
            }

            pub fn id(&self) -> ObjectRef {
                let kind = match self {
                    Self::Workload(workload) => workload.kind,
                    _ => Kind::all().find(|kind| self.is(*kind)).unwrap_or_default(),
                };
                self.metadata().id(kind)
            }

            fn is(&self, kind: Kind) -> bool {
                matches!((self, kind), $((Self::$variant(_), $kind))|+)
            }

            pub fn metadata(&self) -> &ObjectMeta {
                match self {
                    $(Self::$variant(object) => &object.metadata),+
                }
            }
        }
    };
}

objects! {
    Pod(Pod) for Kind::Pod,
    Claim(PersistentVolumeClaim) for Kind::PersistentVolumeClaim,
    Event(Event) for Kind::Event,
    Workload(Workload) for Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::DaemonSet | Kind::Job | Kind::CronJob,
    Namespace(PartialObject) for Kind::Namespace,
    Node(Node) for Kind::Node,
    Volume(PersistentVolume) for Kind::PersistentVolume,
    Class(StorageClass) for Kind::StorageClass,
    Attachment(VolumeAttachment) for Kind::VolumeAttachment,
    CsiNode(CsiNode) for Kind::CSINode,
    CsiDriver(CsiDriver) for Kind::CSIDriver,
    Capacity(CsiStorageCapacity) for Kind::CSIStorageCapacity,
    Snapshot(VolumeSnapshot) for Kind::VolumeSnapshot,
}
