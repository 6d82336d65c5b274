//! Pods.

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::{Condition, Id, Kind, Metadata, fields};

fields! {
    Pod { metadata: Metadata, spec: PodSpec, status: PodStatus }
    PodSpec {
        node_name: String,
        volumes: Vec<PodVolume>,
        security_context: SecurityContext,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
    }
    PodVolume {
        name: String,
        persistent_volume_claim: Option<ClaimReference>,
        ephemeral: Option<IgnoredAny>,
    }
    ClaimReference { claim_name: String, read_only: bool }
    SecurityContext {
        fs_group: Option<i64>,
        fs_group_change_policy: String,
        se_linux_change_policy: String,
    }
    Container { name: String, image: String, args: Vec<String> }
    PodStatus {
        phase: String,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus { name: String, ready: bool, restart_count: i64, state: State }
    State { waiting: Option<Waiting>, running: Option<Started>, terminated: Option<Started> }
    Waiting { reason: String, message: String }
    Started { started_at: Option<Timestamp> }
}

impl PodVolume {
    pub(crate) fn for_claim(name: &str, claim: &str) -> Self {
        let claim = ClaimReference { claim_name: claim.into(), read_only: false };
        Self { name: name.into(), persistent_volume_claim: Some(claim), ephemeral: None }
    }
}

impl Container {
    /// The value of `--NAME=VALUE` or `--NAME VALUE`.
    pub(crate) fn flag(&self, name: &str) -> Option<&str> {
        let mut words = self.args.iter().flat_map(|arg| arg.splitn(2, '='));
        words.find(|word| word.strip_prefix("--") == Some(name)).and_then(|_| words.next())
    }
}

impl Pod {
    pub(crate) fn id(&self) -> Id {
        self.metadata.id(Kind::Pod)
    }

    pub(crate) fn node(&self) -> Option<&str> {
        Some(self.spec.node_name.as_str()).filter(|node| !node.is_empty())
    }

    /// Each volume that comes from a claim, with that claim.
    pub(crate) fn claims(&self) -> impl Iterator<Item = (&PodVolume, Id)> {
        self.spec.volumes.iter().filter_map(|volume| {
            let name = match &volume.persistent_volume_claim {
                Some(claim) => claim.claim_name.clone(),
                None => {
                    volume.ephemeral.map(|_| format!("{}-{}", self.metadata.name, volume.name))?
                }
            };
            Some((volume, Id::new(Kind::PersistentVolumeClaim, &self.metadata.namespace, &name)))
        })
    }

    /// The object that its user wrote, as far as names tell.
    pub(crate) fn workload(&self) -> Option<Id> {
        let owner = self.metadata.owner()?;
        let hash = self.metadata.labels.get("pod-template-hash").map(String::as_str);
        let parent = |kind, name| Id::new(kind, &owner.namespace, name);
        Some(match (owner.kind, owner.name.rsplit_once('-')) {
            (Kind::ReplicaSet, Some((name, end))) if hash == Some(end) => {
                parent(Kind::Deployment, name)
            }
            (Kind::Job, Some((name, minute)))
                if minute.len() == 8 && minute.parse::<u32>().is_ok() =>
            {
                parent(Kind::CronJob, name)
            }
            _ => owner.clone(),
        })
    }

    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind)
    }

    pub(crate) fn container(&self, name: &str) -> Option<&Container> {
        self.spec.init_containers.iter().chain(&self.spec.containers).find(|it| it.name == name)
    }

    pub(crate) fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Waiting> {
        self.containers().filter_map(|container| container.state.waiting.as_ref())
    }

    /// When its first container started.
    pub(crate) fn started(&self) -> Option<Timestamp> {
        let states = self.containers().map(|container| &container.state);
        states
            .filter_map(|state| state.running.as_ref().or(state.terminated.as_ref())?.started_at)
            .min()
    }

    pub(crate) fn has_finished(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether the kubelet has got past its volumes.
    pub(crate) fn has_mounted(&self) -> bool {
        self.status.phase == "Running"
            || self.has_finished()
            || self.started().is_some()
            || self.condition("PodReadyToStartContainers").is_some_and(Condition::holds)
            || self.waiting().any(|waiting| waiting.reason.contains("Image"))
    }

    /// Whether it waits for something that a volume could explain.
    pub(crate) fn is_stuck(&self) -> bool {
        let is_being_created = |waiting: &Waiting| {
            waiting.reason.starts_with("CreateContainer") || waiting.reason == "ContainerCreating"
        };
        let is_pending = self.status.phase == "Pending" && !self.has_mounted();
        !self.is_terminating()
            && !self.has_finished()
            && (is_pending || self.waiting().any(is_being_created))
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.is_stuck()
            || self.status.phase == "Failed"
            || self.waiting().any(|waiting| waiting.reason != "PodInitializing")
    }

    /// Stands in for the status of a pod that is known only by kubectl's word for it.
    pub(crate) fn set_summary(&mut self, summary: &str) {
        let (phase, reason) = match summary {
            "Running" | "Terminating" | "PodInitializing" => ("Running", None),
            "Completed" | "Succeeded" => ("Succeeded", None),
            "Error" | "Failed" | "Evicted" => ("Failed", None),
            "Pending" => ("Pending", None),
            _ if summary.starts_with("Init:0/") => ("Pending", None),
            _ => ("Running", Some(summary.trim_start_matches("Init:"))),
        };
        self.status.phase = if summary == "ContainerCreating" { "Pending" } else { phase }.into();
        self.status.container_statuses.extend(reason.map(|reason| {
            let waiting = Some(Waiting { reason: reason.into(), message: String::new() });
            ContainerStatus {
                state: State { waiting, ..State::default() },
                ..ContainerStatus::default()
            }
        }));
    }
}
