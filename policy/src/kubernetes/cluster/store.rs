//! A whole cluster in little memory, from which each review takes the part that bears on its pod.

use std::sync::Arc;

use super::table::{Record, Table};
use super::{ClaimFacts, Cluster, VolumeFacts};
use crate::kubernetes::object::{Kind, Name, Object, Text};
use crate::kubernetes::source::Disk;
use crate::kubernetes::{Consumer, Source};

#[derive(Default)]
pub struct Store {
    pub(super) pods: Table<Consumer>,
    pub(super) claims: Table<(Name, ClaimFacts)>,
    pub(super) volumes: Table<(Name, VolumeFacts)>,
    /// The kinds of which there are few.
    pub(super) rest: Cluster,
}

impl Store {
    /// As [`Cluster::apply`]. Returns the UID of a pod that has thereby stopped holding its volumes.
    pub fn apply(&mut self, object: Object) -> Option<Text> {
        let name = object.metadata().full_name();
        match object {
            Object::Pod(pod) => {
                let (holds, pod) = (pod.holds_its_volumes(), Consumer::new(&pod));
                if !holds || pod.sources.is_empty() {
                    return self.remove(Kind::Pod, &name);
                }
                let replaced = self.pods.insert(&pod).filter(|earlier| earlier.uid != pod.uid);
                return replaced.map(|gone| self.note_departure(gone));
            }
            Object::Claim(claim) => drop(self.claims.insert(&(name, ClaimFacts::from(&claim)))),
            Object::Volume(volume) => drop(self.volumes.insert(&(name, volume.into()))),
            other => self.rest.apply(other),
        }
        None
    }

    /// Returns the UID of a pod that has thereby stopped holding its volumes.
    pub fn remove(&mut self, kind: Kind, name: &Name) -> Option<Text> {
        match kind {
            Kind::Pod => return self.pods.remove(name).map(|gone| self.note_departure(gone)),
            Kind::Claim => drop(self.claims.remove(name)),
            Kind::Volume => drop(self.volumes.remove(name)),
            _ => self.rest.remove(kind, name),
        }
        None
    }

    pub fn names(&self, kind: Kind) -> Box<dyn Iterator<Item = Name> + '_> {
        match kind {
            Kind::Pod => Box::new(self.pods.names()),
            Kind::Claim => Box::new(self.claims.names()),
            Kind::Volume => Box::new(self.volumes.names()),
            Kind::Class => Box::new(self.rest.classes.keys().map(|name| Name::global(name))),
            Kind::Node => Box::new(self.rest.nodes.iter().map(|(name, _)| Name::global(name))),
            Kind::Namespace => Box::new(self.rest.namespaces.keys().map(|name| Name::global(name))),
        }
    }

    pub fn count(&self, kind: Kind) -> usize {
        match kind {
            Kind::Pod => self.pods.len(),
            Kind::Claim => self.claims.len(),
            Kind::Volume => self.volumes.len(),
            _ => self.names(kind).count(),
        }
    }

    /// The pod's own claims, volumes and namespace, which the caller may then bring up to date.
    pub fn excerpt(&self, pod: &Consumer) -> Cluster {
        let (classes, nodes) = (self.rest.classes.clone(), self.rest.nodes.clone());
        let mut excerpt = Cluster { classes, nodes, ..Cluster::default() };
        self.add_volumes_of(pod, &mut excerpt);
        excerpt
    }

    /// Adds the pods that use `pod`'s volumes, as the excerpt now knows those volumes.
    pub fn add_rivals_of(&self, pod: &Consumer, excerpt: &mut Cluster) {
        for source in pod.sources.iter() {
            // Thousands of pods may use one ReadWriteMany claim, and none is a rival.
            if !pod.ephemeral.contains(source) && excerpt.is_open_to_all(source) {
                continue;
            }
            self.add_other_names_of(source, excerpt);
            for route in excerpt.routes_to(source) {
                for rival in self.pods.linked_to(&route) {
                    self.add_volumes_of(&rival, excerpt);
                    if let Some(outlived) = self.rest.outlived.get(&rival.uid) {
                        excerpt.outlived.insert(rival.uid.clone(), outlived.clone());
                    }
                    excerpt.put_pod(Arc::new(rival));
                }
            }
        }
    }

    fn add_other_names_of(&self, source: &Source, excerpt: &mut Cluster) {
        let Some(disk) = excerpt.disk_of(source).cloned() else { return };
        for (name, volume) in self.volumes.linked_to(&disk) {
            let claim = volume.claim.clone();
            if !excerpt.volumes.contains_key(&name.name) {
                excerpt.put_volume(name.name, volume);
            }
            if let Some(claim) = &claim {
                self.add_claim(claim, excerpt);
            }
        }
    }

    /// Adds the pod's claims, volumes and namespace, where the excerpt lacks them.
    pub fn add_volumes_of(&self, pod: &Consumer, excerpt: &mut Cluster) {
        if let Some(labels) = self.rest.namespaces.get(&pod.name.namespace) {
            excerpt.namespaces.entry(pod.name.namespace.clone()).or_insert_with(|| labels.clone());
        }
        for source in pod.sources.iter() {
            if let Source::Claim(claim) = source {
                self.add_claim(claim, excerpt);
            }
        }
    }

    fn add_claim(&self, name: &Name, excerpt: &mut Cluster) {
        if excerpt.claims.contains_key(name) {
            return;
        }
        let Some((name, claim)) = self.claims.get(name) else { return };
        let volume = claim.volume.as_ref().filter(|volume| !excerpt.volumes.contains_key(*volume));
        if let Some((name, volume)) = volume.and_then(|it| self.volumes.get(&Name::global(it))) {
            excerpt.put_volume(name.name, volume);
        }
        excerpt.claims.insert(name, claim);
    }

    fn note_departure(&mut self, gone: Consumer) -> Text {
        self.rest.outlived.remove(&gone.uid);
        if gone.returning_workload().is_some() {
            let mut excerpt = self.excerpt(&gone);
            self.add_rivals_of(&gone, &mut excerpt);
            excerpt.note_departure(&gone);
            self.rest.outlived.extend(excerpt.outlived);
        }
        gone.uid
    }
}

impl Record for Consumer {
    type Link = Source;

    fn name(&self) -> &Name {
        &self.name
    }

    fn links(&self) -> &[Source] {
        &self.sources
    }
}

impl Record for (Name, ClaimFacts) {
    type Link = ();

    fn name(&self) -> &Name {
        &self.0
    }

    fn links(&self) -> &[()] {
        &[]
    }
}

impl Record for (Name, VolumeFacts) {
    type Link = Disk;

    fn name(&self) -> &Name {
        &self.0
    }

    fn links(&self) -> &[Disk] {
        self.1.disk.as_slice()
    }
}
