//! What the index holds.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use jiff::Timestamp;
use mountguard_model::{
    CsiDriver, CsiNode, Kind, Name, Node, ObjectRef, PersistentVolume, PersistentVolumeClaim, Pod,
    StorageClass, Text, VolumeAttachment, VolumeSnapshot, Workload,
};

use crate::driver_pod::DriverPods;
use crate::evidence::Message;
use crate::log::Log;
use crate::room::Room;
use crate::sidecar::{Call, Finding};

/// The default one is for files, which may leave out anything.
#[derive(Debug, Default, PartialEq)]
pub struct Index {
    pub(crate) pods: HashMap<ObjectRef, Arc<Pod>>,
    pub(crate) claims: HashMap<ObjectRef, Box<PersistentVolumeClaim>>,
    pub(crate) workloads: HashMap<ObjectRef, Box<Workload>>,
    pub(crate) volumes: HashMap<Text, Box<PersistentVolume>>,
    pub(crate) classes: HashMap<Text, Box<StorageClass>>,
    pub(crate) nodes: HashMap<Text, Box<Node>>,
    pub(crate) csi_nodes: HashMap<Text, Box<CsiNode>>,
    pub(crate) drivers: HashMap<Text, Box<CsiDriver>>,
    pub(crate) snapshots: HashMap<ObjectRef, Box<VolumeSnapshot>>,
    pub(crate) room: Room,
    /// By volume, then by node.
    pub(super) attachments: HashMap<Text, BTreeMap<Text, Box<VolumeAttachment>>>,
    /// Each attachment's volume and node, by its own name.
    pub(super) attachment_keys: HashMap<Text, (Text, Text)>,
    /// The volumes that have each CSI handle.
    pub(crate) handles: HashMap<Text, BTreeSet<Text>>,
    pub(crate) driver_pods: DriverPods,
    /// The Deployments of mountguard's webhook.
    pub(crate) installs: BTreeSet<ObjectRef>,
    /// The ReplicaSets of each Deployment, and the Jobs of each CronJob.
    pub(crate) parts: HashMap<ObjectRef, BTreeSet<ObjectRef>>,
    /// How many pods each namespace has.
    pub(super) population: HashMap<Text, usize>,
    /// The pods that name each claim.
    pub(super) users: HashMap<ObjectRef, BTreeSet<(Hold, ObjectRef)>>,
    /// Oldest first.
    pub(crate) messages: HashMap<ObjectRef, Vec<Message>>,
    /// What each Event is about.
    pub(super) event_subjects: HashMap<Name, ObjectRef>,

    /// Pasted text that does not say what it is about.
    pub(crate) unattributed: Vec<Message>,
    /// What is known only from pasted text, so that nothing follows from a field's absence.
    pub(crate) pasted: HashSet<ObjectRef>,
    /// The claims that pasted text shows to exist.
    pub(crate) described_claims: HashSet<ObjectRef>,

    /// From the sidecars, by the volume's name.
    pub calls: HashMap<Text, Vec<Call>>,
    /// From the sidecars, by the volume's handle, or by node for those about no volume.
    pub findings: HashMap<Text, Vec<Finding>>,
    /// Of crashing containers, by pod.
    pub(crate) logs: HashMap<ObjectRef, Vec<Log>>,
    /// The pod that seems to provision for each driver, where one was looked for.
    pub(crate) provisioners: HashMap<Text, Option<Box<Pod>>>,

    /// Why no controller lifts our gates. None if one does, or nothing tells.
    pub no_leader: Option<String>,

    pub(crate) is_live: bool,
    /// The kinds that were listed in a cluster, or that the files have any of.
    pub(crate) listed: HashSet<Kind>,
    pub(super) latest: Option<Timestamp>,
}

/// A pod's hold on its claims, the firmest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hold {
    /// It has mounted them. So a crowd that waits cannot hide it from those who read only the first few.
    Has,
    Uses,
    /// It has stopped and is terminating, but its kubelet has not let it go.
    Lingers,
    /// It has finished, and only keeps them from being deleted.
    Names,
    /// It is behind our gate, and holds nothing.
    Waits,
}

impl Hold {
    pub(super) fn of(pod: &Pod) -> Self {
        let is_let_go = pod.metadata.deletion_grace_period_seconds == Some(0);
        match (pod.has_finished(), pod.metadata.is_terminating() && !is_let_go) {
            _ if pod.has_our_gate() => Self::Waits,
            (false, _) if pod.has_mounted() => Self::Has,
            (false, _) => Self::Uses,
            (true, true) => Self::Lingers,
            (true, false) => Self::Names,
        }
    }
}

/// Takes something out of a group, and drops the group if `take` says that nothing is left.
pub(super) fn shrink<K: Eq + Hash, G>(
    groups: &mut HashMap<K, G>,
    key: &K,
    take: impl FnOnce(&mut G) -> usize,
) {
    if groups.get_mut(key).map(take) == Some(0) {
        groups.remove(key);
    }
}
