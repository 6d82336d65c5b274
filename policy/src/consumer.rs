//! What is kept of a pod that uses volumes.

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{
    Kind, Labels, Name, NodeSelector, Pod, PodAffinityTerm, Reference, Text, owner_above,
};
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
    /// It matters only in a newcomer, and so is not stored.
    #[serde(skip)]
    pub(crate) may_be_debug_copy: bool,
    /// Likewise, the claims that it waits for behind our gate.
    #[serde(skip)]
    pub(crate) awaited: Vec<Text>,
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Controller {
    /// With its group after a dot, if it is a custom kind that has the name of a built-in one.
    pub kind: Text,
    pub name: Text,
}

impl Controller {
    pub fn of(owner: &Reference) -> Self {
        let group = owner.api_version.split('/').next().unwrap_or_default();
        let is_lookalike = owner.is_custom() && Kind::parse(&owner.kind).is_some();
        let kind = if is_lookalike {
            format!("{}.{group}", owner.kind).into()
        } else {
            owner.kind.clone()
        };
        Self { kind, name: owner.name.clone() }
    }

    /// Whether its kind has this name, in any group.
    pub fn is(&self, kind: &str) -> bool {
        self.kind.split('.').next() == Some(kind)
    }

    pub fn built_in_kind(&self) -> Option<Kind> {
        Kind::all().find(|kind| kind.name() == self.kind)
    }

    pub fn is_one_run(&self) -> bool {
        mountguard_model::is_one_run(&self.kind)
    }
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
            _ if pod.foreign_gates().next().is_some() => Progress::Gated,
            Some(since) if node.is_none() => Progress::Unschedulable(since),
            _ => Progress::Starting,
        };

        Self {
            uid: pod.metadata.uid.clone(),
            labels: pod.metadata.labels.clone(),
            controller: pod.metadata.controller().map(Controller::of),
            sources,
            ephemeral: ephemeral.filter_map(|volume| VolumeSource::of(&name, volume)).collect(),
            constraints: (constraints != Constraints::default()).then(|| Box::new(constraints)),
            name,
            node,
            progress,
            may_be_debug_copy: may_be_debug_copy(pod),
            awaited: pod.awaited_claims().into_keys().collect(),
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
        self.controller.as_ref().is_some_and(|controller| controller.is(kind))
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
    pub fn workload(&self) -> Option<Controller> {
        let Controller { kind, name } = self.controller.as_ref()?;
        let above = owner_above(kind, name, &self.labels).map(|(kind, name)| (kind.name(), name));
        let (kind, name) = above.or_else(|| self.custom_above(kind, name)).unwrap_or((kind, name));
        Some(Controller { kind: kind.into(), name: name.into() })
    }

    /// Argo Rollouts and OpenShift also put a controller for each version between themselves and a pod.
    fn custom_above<'a>(&self, kind: &str, name: &'a str) -> Option<(&'static str, &'a str)> {
        let (stem, suffix) = name.rsplit_once('-')?;
        match kind {
            "ReplicaSet" if self.labels.get("rollouts-pod-template-hash") == Some(suffix) => {
                Some(("Rollout", stem))
            }
            "ReplicationController" if self.labels.get("deploymentconfig") == Some(stem) => {
                Some(("DeploymentConfig", stem))
            }
            _ => None,
        }
    }
}

/// `kubectl debug --copy-to` leaves no mark, but for the container that it adds by default and the
/// process namespace that most of its profiles share.
fn may_be_debug_copy(pod: &Pod) -> bool {
    let mut names = pod.spec.containers.iter().map(|it| &it.name).chain([&pod.metadata.name]);
    pod.metadata.owner_references.is_empty()
        && pod.node().is_none()
        && (pod.spec.share_process_namespace == Some(true)
            || names.any(|name| name.contains("debug") || name.contains("copy")))
}
