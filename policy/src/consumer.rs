//! What is kept of a pod that uses volumes.

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{Labels, Name, NodeSelector, Pod, PodAffinityTerm, Text, owner_above};
use serde::{Deserialize, Serialize};

use crate::source::VolumeSource;

/// A pod's identity, volumes and placement.
///
/// Reservations store this as JSON, so fields may be added to it but never changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    pub name: Name,
    pub uid: Text,
    pub(crate) labels: Labels,
    pub(crate) controller: Option<Controller>,
    /// Sorted, and each only once.
    pub(crate) sources: Vec<VolumeSource>,
    /// Those of `sources` that are made for this pod and die with it.
    pub ephemeral: Vec<VolumeSource>,
    pub(crate) node: Option<Text>,
    /// Absent when the pod may go anywhere, as most may.
    pub(crate) constraints: Option<Box<Constraints>>,
    pub(crate) progress: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Constraints {
    pub node_selector: Labels,
    pub node_affinity: Option<NodeSelector>,
    /// Required pod affinity on the hostname.
    pub beside: Vec<PodAffinityTerm>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Progress {
    Gated,
    Unschedulable(Timestamp),
    #[default]
    Starting,
    Mounted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Controller {
    pub(crate) kind: Text,
    pub(crate) name: Text,
}

impl Consumer {
    pub fn new(pod: &Pod) -> Self {
        let (name, spec) = (pod.metadata.full_name(), &pod.spec);
        let sources = spec.volumes.iter().filter_map(|volume| VolumeSource::of(&name, volume));
        let sources = sources.sorted_unstable().dedup().collect_vec();
        let affinities = spec.affinity.pod_affinity.required.iter();
        let ephemeral = spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
        let constraints = Constraints {
            node_selector: spec.node_selector.clone(),
            node_affinity: spec.affinity.node_affinity.required.clone(),
            beside: affinities.filter(|term| term.is_about_a_node()).cloned().collect(),
        };
        let node = pod.node().map(Text::from);
        let progress = match pod.unschedulable_since() {
            _ if pod.has_sandbox() => Progress::Mounted,
            _ if !spec.scheduling_gates.is_empty() => Progress::Gated,
            Some(since) if node.is_none() => Progress::Unschedulable(since),
            _ => Progress::Starting,
        };

        Self {
            uid: pod.metadata.uid.clone(),
            labels: pod.metadata.labels.clone(),
            controller: (pod.metadata.controller())
                .map(|owner| Controller { kind: owner.kind.clone(), name: owner.name.clone() }),
            sources,
            ephemeral: ephemeral.filter_map(|volume| VolumeSource::of(&name, volume)).collect(),
            constraints: (constraints != Constraints::default()).then(|| Box::new(constraints)),
            name,
            node,
            progress,
        }
    }

    pub fn sources(&self) -> &[VolumeSource] {
        &self.sources
    }

    /// The claims that it names, as opposed to those that are made for it.
    pub fn claims(&self) -> impl Iterator<Item = &Name> {
        self.sources.iter().filter_map(|source| match source {
            VolumeSource::Claim(claim) if !self.ephemeral.contains(source) => Some(claim),
            _ => None,
        })
    }

    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    pub(crate) fn beside(&self) -> &[PodAffinityTerm] {
        self.constraints.as_ref().map_or(&[], |constraints| &constraints.beside)
    }

    pub(crate) fn is_job(&self) -> bool {
        self.is_run_by("Job")
    }

    pub(crate) fn is_run_by(&self, kind: &str) -> bool {
        self.controller.as_ref().is_some_and(|controller| controller.kind == kind)
    }

    pub(crate) fn has_controller_of(&self, other: &Self) -> bool {
        self.controller.is_some()
            && self.controller == other.controller
            && self.name.namespace == other.name.namespace
    }

    /// The workload that will want its place on the node back once this pod has gone.
    pub fn returning_workload(&self) -> Option<Controller> {
        self.workload().filter(|_| self.node.is_some() && !self.is_job())
    }

    /// The object that its user wrote, as far as names tell.
    pub(crate) fn workload(&self) -> Option<Controller> {
        let Controller { kind, name } = self.controller.as_ref()?;
        let above = owner_above(kind, name, &self.labels).map(|(kind, name)| (kind.name(), name));
        let (kind, name) = above.unwrap_or((kind, name));
        Some(Controller { kind: kind.into(), name: name.into() })
    }
}
