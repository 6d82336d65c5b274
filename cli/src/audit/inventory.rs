//! The objects to audit.

use std::collections::BTreeMap;

use mountguard_model::{Kind, Object, ObjectRef, Pod, VolumeAttachment, Workload};
use mountguard_policy::{ClusterView, Consumer};

#[derive(Default)]
pub(super) struct Inventory {
    /// Everything but the pods, which join it one at a time.
    pub cluster: ClusterView,
    /// Those that hold volumes.
    pub pods: Vec<Pod>,
    pub workloads: BTreeMap<ObjectRef, Workload>,
    pub attachments: Vec<VolumeAttachment>,
    pub unread: Vec<String>,
}

impl Inventory {
    pub(super) fn takes(kind: Kind) -> bool {
        !matches!(kind, Kind::Event | Kind::ReplicaSet | Kind::CSINode | Kind::CSIDriver)
    }

    pub(super) fn add(&mut self, object: Object) {
        match object {
            Object::Pod(pod) => {
                let holds = pod.holds_its_volumes() && !Consumer::new(&pod).sources().is_empty();
                self.pods.extend(holds.then_some(*pod));
            }
            Object::Workload(workload) => drop(self.workloads.insert(workload.id(), *workload)),
            Object::Attachment(attachment) => self.attachments.push(*attachment),
            other => self.cluster.apply(other),
        }
    }
}
