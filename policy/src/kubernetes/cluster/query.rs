//! The questions that the rules ask of the index.

use std::sync::{Arc, LazyLock};

use super::{ClaimFacts, ClassFacts, Cluster, VolumeFacts};
use crate::kubernetes::consumer::Controller;
use crate::kubernetes::nodes::Nodes;
use crate::kubernetes::object::{Labels, Name, Text};
use crate::kubernetes::source::Disk;
use crate::kubernetes::{Consumer, Source};

impl Cluster {
    pub(crate) fn claim(&self, name: &Name) -> Option<&ClaimFacts> {
        self.claims.get(name)
    }

    pub(crate) fn volume_of(&self, claim: &ClaimFacts) -> Option<&VolumeFacts> {
        self.volumes.get(claim.volume.as_ref()?)
    }

    /// Whether it is a claim that is known not to be limited to one node.
    pub(crate) fn is_open_to_all(&self, source: &Source) -> bool {
        let Source::Claim(name) = source else { return false };
        self.claim(name).is_some_and(|claim| {
            !self.volume_of(claim).map_or(claim.is_single_node, |volume| volume.is_single_node)
        })
    }

    /// The class that the claim names or, if it names none and has no volume, the default one.
    pub(crate) fn class_of(&self, claim: &ClaimFacts) -> Option<(&Text, &ClassFacts)> {
        match &claim.class {
            Some(name) => self.classes.get_key_value(name),
            None if claim.volume.is_some() => None,
            None => self
                .classes
                .iter()
                .filter(|(_, class)| class.is_default)
                .min_by_key(|(name, _)| *name),
        }
    }

    pub(crate) fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub(crate) fn namespace_labels(&self, namespace: &str) -> &Labels {
        static NONE: LazyLock<Labels> = LazyLock::new(Labels::default);
        self.namespaces.get(namespace).unwrap_or(&NONE)
    }

    /// Every source that leads to the same disk as this one, itself included.
    pub(crate) fn routes_to(&self, source: &Source) -> Vec<Source> {
        let mut routes = vec![source.clone()];
        if let Some(disk) = self.disk_of(source) {
            // A released volume still names a claim, which may by now be another one of that name.
            let claims = self.volumes_by_disk.get(disk).iter().filter_map(|volume| {
                let claim = self.volumes.get(volume)?.claim.as_ref()?;
                (self.claim(claim)?.volume.as_ref() == Some(volume))
                    .then(|| Source::Claim(claim.clone()))
            });
            routes
                .extend(claims.chain([Source::Disk(disk.clone())]).filter(|route| route != source));
        }
        routes
    }

    /// The pods that use any of these, each once, in order of name.
    pub(crate) fn pods_on(&self, sources: &[Source]) -> Vec<&Arc<Consumer>> {
        let mut names: Vec<_> =
            sources.iter().flat_map(|source| self.pods_by_source.get(source)).collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().filter_map(|name| self.pods.get(name)).collect()
    }

    pub(crate) fn has_outlived(&self, pod: &Consumer, workload: &Controller) -> bool {
        self.outlived.get(&pod.uid).is_some_and(|outlived| outlived.contains(workload))
    }

    pub(super) fn disk_of<'a>(&'a self, source: &'a Source) -> Option<&'a Disk> {
        match source {
            Source::Claim(claim) => self.volume_of(self.claim(claim)?)?.disk.as_ref(),
            Source::Disk(disk) => Some(disk),
        }
    }
}
