//! Copying out the few objects that bear on one pod.

use super::Cluster;
use crate::kubernetes::object::{Kind, Name, Text};
use crate::kubernetes::{Consumer, Source};

impl Cluster {
    /// The objects that `pod` leads to directly, each with whether it is here.
    pub fn needed_for<'a>(
        &'a self,
        pod: &'a Consumer,
    ) -> impl Iterator<Item = (Kind, Name, bool)> + 'a {
        let namespace = &pod.name.namespace;
        let claims =
            pod.claims().map(|claim| (Kind::Claim, claim.clone(), self.claims.contains_key(claim)));
        let volumes = pod.claims().filter_map(|claim| self.claim(claim)?.volume.as_ref());
        claims
            .chain(volumes.map(|volume| {
                (Kind::Volume, Name::global(volume), self.volumes.contains_key(volume))
            }))
            .chain([(
                Kind::Namespace,
                Name::global(namespace),
                self.namespaces.contains_key(namespace),
            )])
    }

    /// A copy of just the parts that bear on `pod`, which the caller may then bring up to date.
    #[must_use]
    pub fn excerpt(&self, pod: &Consumer) -> Self {
        let mut excerpt =
            Self { classes: self.classes.clone(), nodes: self.nodes.clone(), ..Self::default() };
        excerpt.copy_volumes_of(pod, self);
        excerpt.copy_rivals_of(pod, self);
        excerpt
    }

    /// Adds the pods of `whole` that use `pod`'s volumes, as this excerpt now knows those volumes.
    pub fn copy_rivals_of(&mut self, pod: &Consumer, whole: &Self) {
        let disks: Vec<_> =
            pod.sources.iter().filter_map(|source| self.disk_of(source)).cloned().collect();
        for name in disks.iter().flat_map(|disk| whole.volumes_by_disk.get(disk)) {
            self.copy_volume(name, whole);
            if let Some(claim) = whole.volumes.get(name).and_then(|volume| volume.claim.as_ref()) {
                self.copy_claim(claim, whole);
            }
        }
        let routes: Vec<_> = pod.sources.iter().flat_map(|source| self.routes_to(source)).collect();
        for rival in whole.pods_on(&routes) {
            self.copy_volumes_of(rival, whole);
            self.put_pod(rival.clone());
            self.outlived
                .extend(whole.outlived.get(&rival.uid).map(|all| (rival.uid.clone(), all.clone())));
        }
    }

    fn copy_volumes_of(&mut self, pod: &Consumer, whole: &Self) {
        if let Some(labels) = whole.namespaces.get(&pod.name.namespace) {
            self.namespaces.entry(pod.name.namespace.clone()).or_insert_with(|| labels.clone());
        }
        for source in pod.sources.iter() {
            if let Source::Claim(claim) = source {
                self.copy_claim(claim, whole);
            }
        }
    }

    fn copy_claim(&mut self, name: &Name, whole: &Self) {
        if let Some(claim) = whole.claim(name).filter(|_| !self.claims.contains_key(name)) {
            self.claims.insert(name.clone(), claim.clone());
            claim.volume.iter().for_each(|volume| self.copy_volume(volume, whole));
        }
    }

    fn copy_volume(&mut self, name: &Text, whole: &Self) {
        if let Some(volume) = whole.volumes.get(name).filter(|_| !self.volumes.contains_key(name)) {
            self.put_volume(name.clone(), volume.clone());
        }
    }
}
