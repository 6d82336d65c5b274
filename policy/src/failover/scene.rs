//! All that a decision about one node rests on.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mountguard_model::{
    Kubelet, Life, Node, ObjectMeta, ObjectRef, PersistentVolume, PersistentVolumeClaim, Pod, Text,
    VolumeAttachment,
};

#[derive(Clone, Debug, Default)]
pub struct Scene {
    pub vitals: Vitals,
    pub census: Census,
    pub watched: Watched,
    /// Every pod that is bound to the node.
    pub residents: Vec<Pod>,
    /// Pods that may be waiting elsewhere for a volume that is still here.
    pub waiters: Vec<Pod>,
    /// For the claims of both. One that is missing or unbound has none.
    pub backings: BTreeMap<ObjectRef, Backing>,
    /// Of the owners of those residents that have claims, where Kubernetes' own workloads are.
    pub templates: BTreeMap<ObjectRef, Pod>,
    pub namespaces: BTreeMap<Text, ObjectMeta>,
}

#[derive(Clone, Debug, Default)]
pub struct Vitals {
    pub name: Text,
    /// None if it has been deleted.
    pub node: Option<Node>,
    /// When its kubelet last renewed its Lease.
    pub renewed: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct Backing {
    pub claim: PersistentVolumeClaim,
    pub volume: PersistentVolume,
    /// To the scene's node.
    pub attachment: Option<VolumeAttachment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub nodes: usize,
    pub unreachable: usize,
}

/// What only someone who has been watching can know, by their own clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Watched {
    /// Since then the node's [`Life`] has not changed, and the rest of the cluster has been well.
    pub silent_since: Option<Timestamp>,
    /// When the cloud's taint arrived, unless the kubelet has reported since.
    pub shut_down: Option<Timestamp>,
}

impl Vitals {
    pub fn life(&self) -> Life {
        let ids = |it: &Node| (it.metadata.uid.clone(), it.status.node_info.boot_id.clone());
        let (uid, boot_id) = self.node.as_ref().map(ids).unwrap_or_default();
        Life { uid, boot_id, renewed: self.renewed }
    }

    /// Whether its kubelet reports, if only to say that it is not ready.
    pub fn answers(&self) -> bool {
        self.node.as_ref().is_some_and(|it| it.kubelet() != Kubelet::Silent)
    }
}

impl Census {
    pub fn count(&mut self, node: &Node) {
        self.nodes += 1;
        self.unreachable += usize::from(node.kubelet() == Kubelet::Silent);
    }

    /// A node that was deleted with its volumes is as much trouble as a silent one.
    #[must_use]
    pub fn with_deleted(self, count: usize) -> Self {
        Self { nodes: self.nodes + count, unreachable: self.unreachable + count }
    }

    /// When it is, the fault is more likely the network's or the control plane's.
    pub fn is_over_budget(self) -> bool {
        self.unreachable > self.nodes.div_ceil(5)
    }
}
