//! What is kept of a pod that uses volumes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Source;
use super::object::{Labels, List, Name, Pod, Text};
use super::selector::{NodeSelector, PodTerm};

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
    pub(crate) sources: List<Source>,
    /// Those of `sources` that are made for this pod and die with it.
    pub(crate) ephemeral: List<Source>,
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
    pub beside: List<PodTerm>,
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
pub(crate) struct Controller {
    pub kind: Text,
    pub name: Text,
}

impl Consumer {
    pub fn new(pod: &Pod) -> Self {
        let (name, spec) = (pod.metadata.full_name(), &pod.spec);
        let mut sources: Vec<_> =
            spec.volumes.iter().filter_map(|volume| Source::of(&name, volume)).collect();
        sources.sort_unstable();
        sources.dedup();
        let ephemeral = spec.volumes.iter().filter(|volume| volume.ephemeral.is_some());
        let constraints = Constraints {
            node_selector: spec.node_selector.clone(),
            node_affinity: spec.affinity.node_affinity.required.clone(),
            beside: spec
                .affinity
                .pod_affinity
                .required
                .iter()
                .filter(|term| term.is_about_a_node())
                .cloned()
                .collect(),
        };
        let node = spec.node_name.clone().filter(|node| !node.is_empty());
        let progress = match pod.unschedulable_since() {
            _ if pod.has_mounted() => Progress::Mounted,
            _ if !spec.scheduling_gates.is_empty() => Progress::Gated,
            Some(since) if node.is_none() => Progress::Unschedulable(since),
            _ => Progress::Starting,
        };
        let owner =
            pod.metadata.owner_references.iter().find(|owner| owner.controller == Some(true));
        Self {
            uid: pod.metadata.uid.clone(),
            labels: pod.metadata.labels.clone(),
            controller: owner
                .map(|owner| Controller { kind: owner.kind.clone(), name: owner.name.clone() }),
            sources: sources.into_iter().collect(),
            ephemeral: ephemeral.filter_map(|volume| Source::of(&name, volume)).collect(),
            constraints: (constraints != Constraints::default()).then(|| Box::new(constraints)),
            name,
            node,
            progress,
        }
    }

    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The claims that it names, as opposed to those that are made for it.
    pub fn claims(&self) -> impl Iterator<Item = &Name> {
        self.sources.iter().filter_map(|source| match source {
            Source::Claim(claim) if !self.ephemeral.contains(source) => Some(claim),
            _ => None,
        })
    }

    pub fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    pub(crate) fn beside(&self) -> &[PodTerm] {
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
    pub(crate) fn returning_workload(&self) -> Option<Controller> {
        self.workload().filter(|_| self.node.is_some() && !self.is_job())
    }

    /// The object that its user wrote, as far as names tell: a Deployment names its ReplicaSets after
    /// the template's hash, and a CronJob its Jobs after the minute since 1970.
    pub(crate) fn workload(&self) -> Option<Controller> {
        let controller = self.controller.as_ref()?;
        let parent = |kind: &str, name: &str| Controller { kind: kind.into(), name: name.into() };
        Some(match (controller.kind.as_str(), controller.name.rsplit_once('-')) {
            ("ReplicaSet", Some((name, hash)))
                if self.labels.get("pod-template-hash") == Some(hash) =>
            {
                parent("Deployment", name)
            }
            ("Job", Some((name, minute)))
                if minute.len() == 8 && minute.bytes().all(|digit| digit.is_ascii_digit()) =>
            {
                parent("CronJob", name)
            }
            _ => controller.clone(),
        })
    }
}
