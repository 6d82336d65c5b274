//! Everything that the rules ask about.
//!
//! ```text
//! pod ──names──> claim ──is bound to──> volume ──describes──> disk <──names inline── pod
//! ```
//!
//! Each arrow can be followed in both directions. A pod is kept only while it holds a volume, and
//! then only as a [`Consumer`]. `audit` has a view of everything. The webhook has one of just the
//! part that bears on a pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use mountguard_model::{Kind, Labels, Name, Object, Text};

use crate::consumer::{Consumer, Controller};
use crate::facts::{ClaimFacts, ClassFacts, VolumeFacts};
use crate::groups::Groups;
use crate::nodes::Nodes;
use crate::source::{Disk, VolumeSource};

/// How many departed workloads one pod remembers.
const MAX_OUTLIVED: usize = 4;
const SCC_RANGES: [&str; 2] =
    ["openshift.io/sa.scc.supplemental-groups", "openshift.io/sa.scc.uid-range"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterView {
    pods: BTreeMap<Name, Arc<Consumer>>,
    pods_by_source: Groups<VolumeSource, Name>,
    pub claims: BTreeMap<Name, ClaimFacts>,
    volumes: BTreeMap<Text, VolumeFacts>,
    volumes_by_disk: Groups<Disk, Text>,
    pub namespaces: BTreeMap<Text, Labels>,
    // These four rarely change and any part may be needed, so an excerpt shares them whole.
    /// Whether each CSI driver has an attach step.
    drivers: Arc<BTreeMap<Text, bool>>,
    /// The namespaces to which OpenShift has given a range of groups.
    under_scc: Arc<BTreeSet<Text>>,
    classes: Arc<BTreeMap<Text, ClassFacts>>,
    nodes: Arc<Nodes>,
    /// For a pod's UID, the workloads that used to share a volume with it on its node. This is the
    /// only part that depends on history.
    pub outlived: BTreeMap<Text, Vec<Controller>>,
}

impl ClusterView {
    /// Adds an object, or replaces the one of its name.
    pub fn apply(&mut self, object: Object) {
        let name = object.metadata().full_name();
        match object {
            Object::Pod(pod) if !pod.holds_its_volumes() || pod.has_our_gate() => {
                self.remove(Kind::Pod, &name);
            }
            Object::Pod(pod) => self.put_pod(Arc::new(Consumer::new(&pod))),
            Object::Claim(claim) => drop(self.claims.insert(name, ClaimFacts::from(&*claim))),
            Object::Volume(volume) => self.put_volume(name.name, (*volume).into()),
            Object::Class(class) => {
                Arc::make_mut(&mut self.classes).insert(name.name, (*class).into());
            }
            // Most updates of a node are to its status.
            Object::Node(node) if self.nodes.has(&node) => {}
            Object::Node(node) => Arc::make_mut(&mut self.nodes).insert(*node),
            Object::CsiDriver(driver) => {
                let attaches = driver.spec.attach_required.unwrap_or(true);
                Arc::make_mut(&mut self.drivers).insert(name.name, attaches);
            }
            Object::Namespace(namespace) => {
                let has = |key| namespace.metadata.annotations.get(key).is_some();
                self.set_under_scc(&name.name, SCC_RANGES.into_iter().any(has));
                self.namespaces.insert(name.name, namespace.metadata.labels);
            }
            _ => {}
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &Name) {
        match kind {
            Kind::Pod => {
                if let Some(pod) = self.take_pod(name) {
                    self.note_departure(&pod);
                }
            }
            Kind::PersistentVolumeClaim => drop(self.claims.remove(name)),
            Kind::PersistentVolume => self.take_volume(&name.name),
            Kind::StorageClass => drop(Arc::make_mut(&mut self.classes).remove(&name.name)),
            Kind::Node if self.nodes.get(&name.name).is_none() => {}
            Kind::Node => Arc::make_mut(&mut self.nodes).remove(&name.name),
            Kind::CSIDriver => drop(Arc::make_mut(&mut self.drivers).remove(&name.name)),
            Kind::Namespace => {
                self.set_under_scc(&name.name, false);
                self.namespaces.remove(&name.name);
            }
            _ => {}
        }
    }

    pub fn forget_pods_and_claims(&mut self) {
        (self.pods, self.pods_by_source, self.claims, self.outlived) = Default::default();
    }

    fn set_under_scc(&mut self, namespace: &Text, is_under: bool) {
        match (self.is_under_scc(namespace), is_under) {
            (false, true) => drop(Arc::make_mut(&mut self.under_scc).insert(namespace.clone())),
            (true, false) => drop(Arc::make_mut(&mut self.under_scc).remove(namespace)),
            _ => {}
        }
    }

    pub(crate) fn is_under_scc(&self, namespace: &str) -> bool {
        self.under_scc.contains(namespace)
    }

    /// A view with only the parts of this one that are shared whole.
    #[must_use]
    pub fn empty_excerpt(&self) -> Self {
        Self {
            drivers: self.drivers.clone(),
            under_scc: self.under_scc.clone(),
            classes: self.classes.clone(),
            nodes: self.nodes.clone(),
            ..Self::default()
        }
    }

    /// The names of its classes, drivers, nodes or namespaces.
    pub fn names(&self, kind: Kind) -> Vec<Name> {
        match kind {
            Kind::StorageClass => self.classes.keys().map(|name| Name::global(name)).collect(),
            Kind::CSIDriver => self.drivers.keys().map(|name| Name::global(name)).collect(),
            Kind::Node => self.nodes.iter().map(|(name, _)| Name::global(name)).collect(),
            Kind::Namespace => self.namespaces.keys().map(|name| Name::global(name)).collect(),
            _ => Vec::new(),
        }
    }

    pub fn has_volume(&self, name: &str) -> bool {
        self.volumes.contains_key(name)
    }

    /// The pod of this name, if it holds a volume.
    pub fn pod(&self, name: &Name) -> Option<&Arc<Consumer>> {
        self.pods.get(name)
    }

    pub(crate) fn claim(&self, name: &Name) -> Option<&ClaimFacts> {
        self.claims.get(name)
    }

    pub(crate) fn volume_of(&self, claim: &ClaimFacts) -> Option<&VolumeFacts> {
        self.volumes.get(claim.volume.as_ref()?)
    }

    /// Whether it is a claim that is known not to be limited to one node.
    pub fn is_shareable(&self, source: &VolumeSource) -> bool {
        let VolumeSource::Claim(name) = source else { return false };
        self.claim(name).is_some_and(|claim| {
            !self.volume_of(claim).map_or(claim.is_read_write_once, |it| it.is_read_write_once)
        })
    }

    /// The class that the claim names or, if it names none and has no volume, the default one.
    pub(crate) fn class_of(&self, claim: &ClaimFacts) -> Option<(&Text, &ClassFacts)> {
        match &claim.class {
            Some(name) => self.classes.get_key_value(name),
            None if claim.volume.is_some() => None,
            None => self.classes.iter().filter(|it| it.1.is_default).min_by_key(|it| it.0),
        }
    }

    /// The CSI driver of its volume or, while it has none, of its class.
    pub(crate) fn driver_of(&self, claim: &ClaimFacts) -> Option<&Text> {
        match self.volume_of(claim) {
            Some(volume) => volume.disk.as_ref().map(|disk| &disk.driver),
            None => self.class_of(claim).map(|(_, class)| &class.provisioner),
        }
    }

    /// Whether the driver has an attach step, if its `CSIDriver` is known.
    pub(crate) fn attaches(&self, driver: &str) -> Option<bool> {
        self.drivers.get(driver).copied()
    }

    pub fn node_labels(&self, node: &str) -> Option<&Labels> {
        self.nodes.get(node)
    }

    pub(crate) fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub(crate) fn namespace_labels(&self, namespace: &str) -> &Labels {
        static NONE: LazyLock<Labels> = LazyLock::new(Labels::default);
        self.namespaces.get(namespace).unwrap_or(&NONE)
    }

    /// Every source that leads to the same disk as this one, itself included.
    pub fn routes_to(&self, source: &VolumeSource) -> Vec<VolumeSource> {
        let mut routes = vec![source.clone()];
        if let Some(disk) = self.disk_of(source) {
            // A released volume still names a claim, which may by now be another one of that name.
            let claims = self.volumes_by_disk.get(disk).iter().filter_map(|volume| {
                let claim = self.volumes.get(volume)?.claim.as_ref()?;
                (self.claim(claim)?.volume.as_ref() == Some(volume))
                    .then(|| VolumeSource::Claim(claim.clone()))
            });
            let all = claims.chain([VolumeSource::Disk(disk.clone())]);
            routes.extend(all.filter(|route| route != source));
        }
        routes
    }

    /// The pods that use any of these, each once, in order of name.
    pub fn pods_on(&self, sources: &[VolumeSource]) -> Vec<&Arc<Consumer>> {
        let names = sources.iter().flat_map(|source| self.pods_by_source.get(source));
        names.sorted_unstable().dedup().filter_map(|name| self.pods.get(name)).collect()
    }

    pub(crate) fn has_outlived(&self, pod: &Consumer, workload: &Controller) -> bool {
        self.outlived.get(&pod.uid).is_some_and(|outlived| outlived.contains(workload))
    }

    pub fn disk_of<'a>(&'a self, source: &'a VolumeSource) -> Option<&'a Disk> {
        match source {
            VolumeSource::Claim(claim) => self.volume_of(self.claim(claim)?)?.disk.as_ref(),
            VolumeSource::Disk(disk) => Some(disk),
        }
    }

    pub(crate) fn disk_behind(&self, volume: &str) -> Option<&Disk> {
        self.volumes.get(volume)?.disk.as_ref()
    }

    pub fn claim_uid(&self, name: &Name) -> Option<&str> {
        self.claim(name).map(|claim| claim.uid.as_str())
    }

    pub fn put_volume(&mut self, name: Text, volume: VolumeFacts) {
        self.take_volume(&name);
        if let Some(disk) = &volume.disk {
            self.volumes_by_disk.insert(disk, name.clone());
        }
        self.volumes.insert(name, volume);
    }

    fn take_volume(&mut self, name: &Text) {
        if let Some(disk) = self.volumes.remove(name).and_then(|volume| volume.disk) {
            self.volumes_by_disk.remove(&disk, name);
        }
    }

    pub fn put_pod(&mut self, pod: Arc<Consumer>) {
        let is_kept = !pod.sources.is_empty();
        if let Some(earlier) = self.take_pod(&pod.name).filter(|it| !is_kept || it.uid != pod.uid) {
            self.note_departure(&earlier);
        }
        if is_kept {
            pod.sources.iter().for_each(|it| self.pods_by_source.insert(it, pod.name.clone()));
            self.pods.insert(pod.name.clone(), pod);
        }
    }

    fn take_pod(&mut self, name: &Name) -> Option<Arc<Consumer>> {
        let pod = self.pods.remove(name)?;
        pod.sources.iter().for_each(|source| self.pods_by_source.remove(source, name));
        Some(pod)
    }

    /// Has the pods that ran beside this one remember its workload.
    pub fn note_departure(&mut self, gone: &Consumer) {
        self.outlived.remove(&gone.uid);
        let Some(workload) = gone.returning_workload() else { return };
        let companions = self.pods_on(&gone.sources).into_iter().filter(|other| {
            other.node == gone.node
                && other.name.namespace == gone.name.namespace
                && other.workload().as_ref() != Some(&workload)
        });
        for uid in companions.map(|companion| companion.uid.clone()).collect::<Vec<_>>() {
            let outlived = self.outlived.entry(uid).or_default();
            outlived.retain(|earlier| *earlier != workload);
            outlived.insert(0, workload.clone());
            outlived.truncate(MAX_OUTLIVED);
        }
    }
}
