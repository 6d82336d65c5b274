//! A compact index of everything that the rules ask about.
//!
//! ```text
//! pod ──names──> claim ──is bound to──> volume ──describes──> disk <──names inline── pod
//! ```
//!
//! Each arrow can be followed in both directions in constant time. A pod is kept only while it
//! holds a volume, and then only as a [`Consumer`].

mod excerpt;
mod facts;
mod groups;
mod query;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use self::facts::{ClaimFacts, ClassFacts, VolumeFacts};
use self::groups::Groups;
use super::consumer::Controller;
use super::nodes::Nodes;
use super::object::{Kind, Labels, Name, Object, Text};
use super::source::Disk;
use super::{Consumer, Source};

/// How many departed workloads one pod remembers.
const MAX_OUTLIVED: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pods: HashMap<Name, Arc<Consumer>>,
    pods_by_source: Groups<Source, Name>,
    claims: HashMap<Name, ClaimFacts>,
    volumes: HashMap<Text, VolumeFacts>,
    volumes_by_disk: Groups<Disk, Text>,
    namespaces: HashMap<Text, Labels>,
    // These two rarely change and any part may be needed, so an excerpt shares them whole.
    classes: Arc<HashMap<Text, ClassFacts>>,
    nodes: Arc<Nodes>,
    /// For a pod's UID, the workloads that used to share a volume with it on its node. This is the
    /// only part that depends on history.
    outlived: HashMap<Text, Vec<Controller>>,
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
            Object::Node(node) if self.nodes.get(&name.name) == Some(&node.metadata.labels) => {}
            Object::Node(node) => {
                Arc::make_mut(&mut self.nodes).insert(name.name, node.metadata.labels);
            }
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
            Kind::Volume => {
                if let Some(disk) = self.volumes.remove(&name.name).and_then(|volume| volume.disk) {
                    self.volumes_by_disk.remove(&disk, &name.name);
                }
            }
            Kind::Class => drop(Arc::make_mut(&mut self.classes).remove(&name.name)),
            Kind::Node => drop(Arc::make_mut(&mut self.nodes).remove(&name.name)),
            Kind::Namespace => drop(self.namespaces.remove(&name.name)),
        }
    }

    pub fn names(&self, kind: Kind) -> Box<dyn ExactSizeIterator<Item = Name> + '_> {
        let global = |name: &Text| Name::global(name);
        match kind {
            Kind::Pod => Box::new(self.pods.keys().cloned()),
            Kind::Claim => Box::new(self.claims.keys().cloned()),
            Kind::Volume => Box::new(self.volumes.keys().map(global)),
            Kind::Class => Box::new(self.classes.keys().map(global)),
            Kind::Node => Box::new(self.nodes.keys().map(global)),
            Kind::Namespace => Box::new(self.namespaces.keys().map(global)),
        }
    }

    /// The pod of this name, if it holds a volume.
    pub fn pod(&self, name: &Name) -> Option<&Arc<Consumer>> {
        self.pods.get(name)
    }

    pub fn claim_uid(&self, name: &Name) -> Option<&str> {
        self.claim(name).map(|claim| claim.uid.as_str())
    }

    fn put_volume(&mut self, name: Text, volume: VolumeFacts) {
        self.remove(Kind::Volume, &Name::global(&name));
        if let Some(disk) = &volume.disk {
            self.volumes_by_disk.insert(disk, name.clone());
        }
        self.volumes.insert(name, volume);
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
        let Some(workload) = gone.workload().filter(|_| gone.node.is_some() && !gone.is_job())
        else {
            return;
        };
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
