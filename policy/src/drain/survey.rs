//! What is known of the whole cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use mountguard_model::{
    Amounts, CsiNode, Demands, DisruptionBudget, HOSTNAME, Kind, Name, Node, Object, ObjectRef,
    PersistentVolume, Pod, Sizing, Text,
};

use crate::turn::wants::{ordinal_of, ordinals};
use crate::view::ClusterView;

#[derive(Default)]
pub struct Survey {
    /// Without pods.
    pub(super) view: ClusterView,
    pub(super) nodes: BTreeMap<Text, Machine>,
    /// Those that have a node, and have neither ended nor been deleted.
    pub(super) pods: BTreeMap<Name, Resident>,
    /// Those that are being deleted, and still have their node.
    pub(super) leaving: BTreeMap<Name, Resident>,
    /// Those that have ended or have no node.
    pub(super) unplaced: BTreeSet<Name>,
    pub(super) deleted_claims: BTreeSet<Name>,
    pub(super) volumes: BTreeMap<Text, Box<PersistentVolume>>,
    pub(super) templates: BTreeMap<ObjectRef, Template>,
    pub(super) csi_nodes: BTreeMap<Text, Box<CsiNode>>,
    /// A node and a volume each.
    pub(super) attachments: BTreeSet<(Text, Text)>,
    /// None if it is not known whether there are any.
    pub(super) budgets: Option<BTreeMap<Name, DisruptionBudget>>,
    listed: BTreeSet<Kind>,
    /// Otherwise it is a dump, and may be of a part.
    pub is_of_whole_cluster: bool,
}

pub(super) struct Machine {
    pub node: Node,
    pub allocatable: Amounts,
}

pub(super) struct Resident {
    pub pod: Box<Pod>,
    pub demands: Demands,
}

/// What a pod does not show: whether its author chose its node.
pub(super) struct Template {
    pub node: Option<Text>,
    pub has_hostname: bool,
    pub set: Option<StatefulSet>,
}

pub(super) struct StatefulSet {
    pub name: Text,
    pub ordinals: Range<i64>,
    pub is_in_order: bool,
}

impl Survey {
    pub fn takes(kind: Kind) -> bool {
        use Kind::{CSIStorageCapacity, CronJob, DaemonSet, Event, StorageClass, VolumeSnapshot};
        ![Event, DaemonSet, CronJob, VolumeSnapshot, CSIStorageCapacity, StorageClass]
            .contains(&kind)
    }

    /// Adds an object, or replaces the one of its name. Only a pod's or a node's `sizing` counts.
    pub fn add(&mut self, object: Object, sizing: Sizing) {
        let id = object.id();
        self.mark_listed(id.kind);
        match object {
            Object::Pod(pod) => self.add_pod(Resident { pod, demands: sizing.spec }),
            Object::Node(node) => {
                self.view.apply(Object::Node(node.clone()));
                let allocatable = sizing.status.allocatable;
                self.nodes.insert(id.name, Machine { node: *node, allocatable });
            }
            Object::Claim(claim) => {
                self.deleted_claims.extend(claim.metadata.is_terminating().then(|| id.full_name()));
                self.view.apply(Object::Claim(claim));
            }
            Object::Volume(volume) => {
                self.view.apply(Object::Volume(volume.clone()));
                self.volumes.insert(id.name, volume);
            }
            Object::Workload(workload) => {
                let pod = &workload.template_spec().template;
                let has_hostname = pod.spec.node_selector.get(HOSTNAME).is_some();
                let set = (id.kind == Kind::StatefulSet).then(|| StatefulSet {
                    name: id.name.clone(),
                    ordinals: ordinals(&workload),
                    is_in_order: workload.spec.pod_management_policy != "Parallel",
                });
                self.templates
                    .insert(id, Template { node: pod.node().map(Text::from), has_hostname, set });
            }
            Object::CsiNode(node) => drop(self.csi_nodes.insert(id.name, node)),
            Object::Attachment(it) => {
                self.attachments.insert((it.spec.node_name, it.spec.source.persistent_volume_name));
            }
            other => self.view.apply(other),
        }
    }

    fn add_pod(&mut self, resident: Resident) {
        let (pod, name) = (&resident.pod, resident.pod.metadata.full_name());
        self.pods.remove(&name);
        self.leaving.remove(&name);
        self.unplaced.remove(&name);
        if pod.has_finished() || pod.node().is_none() {
            self.unplaced.insert(name);
        } else if pod.metadata.is_terminating() {
            self.leaving.insert(name, resident);
        } else {
            self.pods.insert(name, resident);
        }
    }

    /// Adding none says that there are none.
    pub fn add_budgets(&mut self, budgets: impl IntoIterator<Item = DisruptionBudget>) {
        let named = budgets.into_iter().map(|it| (it.metadata.full_name(), it));
        self.budgets.get_or_insert_default().extend(named);
    }

    pub fn mark_listed(&mut self, kind: Kind) {
        self.listed.insert(kind);
    }

    /// Whether it has an object of this kind, or knows that there is none.
    pub fn has_listed(&self, kind: Kind) -> bool {
        self.listed.contains(&kind)
    }

    pub fn node_names(&self) -> Vec<&Text> {
        self.nodes.keys().collect()
    }

    pub(super) fn volume_of(&self, claim: &Name) -> Option<&PersistentVolume> {
        self.volumes.get(self.view.claim(claim)?.volume.as_ref()?).map(|it| &**it)
    }

    pub(super) fn template_of(&self, pod: &Pod) -> Option<&Template> {
        [pod.metadata.owner(), pod.workload()]
            .iter()
            .flatten()
            .find_map(|it| self.templates.get(it))
    }

    /// The StatefulSet that is known to want a pod of this name, and its ordinal.
    pub(super) fn place_in_set(&self, pod: &Pod) -> Option<(&StatefulSet, i64)> {
        let set = self.template_of(pod)?.set.as_ref()?;
        let ordinal = ordinal_of(&set.name, &pod.metadata.name)?;
        set.ordinals.contains(&ordinal).then_some((set, ordinal))
    }

    /// Whether the driver is registered there, if the node's `CSINode` is known.
    pub(super) fn has_driver(&self, node: &str, driver: &str) -> Option<bool> {
        self.csi_nodes.get(node).map(|it| it.node_id(driver).is_some())
    }
}
