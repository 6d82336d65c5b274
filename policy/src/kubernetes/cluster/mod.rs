//! Everything that the rules ask about.
//!
//! ```text
//! pod ──names──> claim ──is bound to──> volume ──describes──> disk <──names inline── pod
//! ```
//!
//! Each arrow can be followed in both directions. A pod is kept only while it holds a volume, and
//! then only as a [`Consumer`]. The webhook keeps a [`Store`], and judges excerpts of that.

mod facts;
mod query;
mod store;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::facts::{ClaimFacts, ClassFacts, VolumeFacts};
pub use self::store::Store;
use super::consumer::Controller;
use super::groups::Groups;
use super::nodes::Nodes;
use super::object::{Kind, Labels, Name, Object, Text};
use super::source::Disk;
use super::{Consumer, Source};

/// How many departed workloads one pod remembers.
const MAX_OUTLIVED: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pods: BTreeMap<Name, Arc<Consumer>>,
    pods_by_source: Groups<Source, Name>,
    claims: BTreeMap<Name, ClaimFacts>,
    volumes: BTreeMap<Text, VolumeFacts>,
    volumes_by_disk: Groups<Disk, Text>,
    namespaces: BTreeMap<Text, Labels>,
    // These two rarely change and any part may be needed, so an excerpt shares them whole.
    classes: Arc<BTreeMap<Text, ClassFacts>>,
    nodes: Arc<Nodes>,
    /// For a pod's UID, the workloads that used to share a volume with it on its node. This is the
    /// only part that depends on history.
    outlived: BTreeMap<Text, Vec<Controller>>,
}

impl Cluster {
    /// Adds an object, or replaces the one of its name.
    pub fn apply(&mut self, object: Object) {
        let name = object.metadata().full_name();
        match object {
            Object::Pod(pod) if !pod.holds_its_volumes() => self.remove(Kind::Pod, &name),
            Object::Pod(pod) => self.put_pod(Arc::new(Consumer::new(&pod))),
            Object::Claim(claim) => drop(self.claims.insert(name, ClaimFacts::from(&claim))),
            Object::Volume(volume) => self.put_volume(name.name, volume.into()),
            Object::Class(class) => {
                Arc::make_mut(&mut self.classes).insert(name.name, class.into());
            }
            // Most updates of a node are to its status.
            Object::Node(node) if self.nodes.has(&node) => {}
            Object::Node(node) => Arc::make_mut(&mut self.nodes).insert(node),
            Object::Namespace(namespace) => {
                self.namespaces.insert(name.name, namespace.metadata.labels);
            }
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &Name) {
        match kind {
            Kind::Pod => {
                if let Some(pod) = self.take_pod(name) {
                    self.note_departure(&pod);
                }
            }
            Kind::Claim => drop(self.claims.remove(name)),
            Kind::Volume => self.take_volume(&name.name),
            Kind::Class => drop(Arc::make_mut(&mut self.classes).remove(&name.name)),
            Kind::Node if self.nodes.get(&name.name).is_none() => {}
            Kind::Node => Arc::make_mut(&mut self.nodes).remove(&name.name),
            Kind::Namespace => drop(self.namespaces.remove(&name.name)),
        }
    }

    /// The objects that `pod` leads to directly, each with whether it is here.
    pub fn needed_for<'a>(
        &'a self,
        pod: &'a Consumer,
    ) -> impl Iterator<Item = (Kind, &'a str, bool)> + 'a {
        let namespace = &pod.name.namespace;
        let claims = pod.claims().map(|it| (Kind::Claim, &*it.name, self.claims.contains_key(it)));
        let volumes = (pod.claims().filter_map(|claim| self.claim(claim)?.volume.as_ref()))
            .map(|volume| (Kind::Volume, &**volume, self.volumes.contains_key(volume)));
        let namespace = (Kind::Namespace, &**namespace, self.namespaces.contains_key(namespace));
        claims.chain(volumes).chain([namespace])
    }

    /// The pod of this name, if it holds a volume.
    pub fn pod(&self, name: &Name) -> Option<&Arc<Consumer>> {
        self.pods.get(name)
    }

    pub fn claim_uid(&self, name: &Name) -> Option<&str> {
        self.claim(name).map(|claim| claim.uid.as_str())
    }

    fn put_volume(&mut self, name: Text, volume: VolumeFacts) {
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

    fn put_pod(&mut self, pod: Arc<Consumer>) {
        let is_kept = !pod.sources.is_empty();
        if let Some(earlier) = self.take_pod(&pod.name).filter(|it| !is_kept || it.uid != pod.uid) {
            self.note_departure(&earlier);
        }
        if is_kept {
            pod.sources
                .iter()
                .for_each(|source| self.pods_by_source.insert(source, pod.name.clone()));
            self.pods.insert(pod.name.clone(), pod);
        }
    }

    fn take_pod(&mut self, name: &Name) -> Option<Arc<Consumer>> {
        let pod = self.pods.remove(name)?;
        pod.sources.iter().for_each(|source| self.pods_by_source.remove(source, name));
        Some(pod)
    }

    fn note_departure(&mut self, gone: &Consumer) {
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
