//! Pods.

use compact_str::format_compact;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::container::{Container, ContainerStatus, DriverContainer, SecurityContext, Waiting};
use crate::fields::{Text, fields};
use crate::install::{FAILOVER_CONDITION, FAILOVER_REASON, STUCK};
use crate::kind::{Kind, ObjectRef};
use crate::maps::Labels;
use crate::meta::{Condition, Named, ObjectMeta, owner_above};
use crate::node::Toleration;
use crate::selector::{NodeSelector, PodAffinityTerm};
use crate::storage::{
    CloudDisk, CloudDisks, CsiSource, NfsSource, PathSource, PersistentVolumeClaim,
};

/// A CSI driver's pod, with its containers in full.
pub type DriverPod = Pod<DriverContainer>;

fields! {
    /// A Pod, or a workload's template for one.
    #[serde(bound = "C: Default + Deserialize<'de>")]
    Pod<C = Container> { metadata: ObjectMeta, spec: PodSpec<C>, status: PodStatus }
    #[serde(bound = "C: Default + Deserialize<'de>")]
    PodSpec<C = Container> {
        containers: Vec<C>,
        init_containers: Vec<C>,
        volumes: Vec<Volume>,
        node_name: Text,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        scheduling_gates: Vec<Named>,
        preemption_policy: Text,
        termination_grace_period_seconds: Option<i64>,
        security_context: Option<SecurityContext>,
        os: Option<Named>,
        resources: Option<IgnoredAny>,
        image_pull_secrets: Vec<Named>,
        #[serde(rename = "hostPID")]
        host_pid: bool,
        share_process_namespace: Option<bool>,
        service_account_name: Option<Text>,
        /// The older spelling, which some charts still use.
        service_account: Option<Text>,
    }

    /// The half of each that binds the scheduler. A preference proves nothing.
    Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity }
    NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<IgnoredAny>,
    }
    PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodAffinityTerm>,
    }

    Volume {
        name: Text,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<Box<EphemeralSource>>,
        /// Whichever of the four kinds of volume made of files from the API it is.
        #[serde(rename = "secret", alias = "configMap", alias = "projected", alias = "downwardAPI")]
        files: Option<Files>,
        aws_elastic_block_store: Option<Box<CloudDisk>>,
        gce_persistent_disk: Option<Box<CloudDisk>>,
        azure_disk: Option<Box<CloudDisk>>,
        azure_file: Option<IgnoredAny>,
        csi: Option<Box<CsiSource>>,
        nfs: Option<Box<NfsSource>>,
        host_path: Option<Box<PathSource>>,
        empty_dir: Option<IgnoredAny>,
        /// An image or a repository that the kubelet fetches.
        #[serde(rename = "image", alias = "gitRepo")]
        fetched: Option<IgnoredAny>,
    }
    ClaimSource { claim_name: Text, read_only: bool }
    EphemeralSource { volume_claim_template: PersistentVolumeClaim }
    /// Any level of a Secret, ConfigMap, projected or downward API volume that can carry a file mode.
    Files {
        #[serde(rename = "defaultMode", alias = "mode")]
        mode: Option<u32>,
        #[serde(rename = "items", alias = "sources")]
        parts: Vec<Files>,
        #[serde(rename = "secret", alias = "configMap", alias = "downwardAPI")]
        source: Option<Box<Files>>,
    }

    PodStatus {
        phase: PodPhase,
        message: Text,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
pub enum PodPhase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Volume {
    pub fn for_claim(name: &str, claim: &str) -> Self {
        let claim = ClaimSource { claim_name: claim.into(), read_only: false };
        Self { name: name.into(), persistent_volume_claim: Some(claim), ..Self::default() }
    }

    /// The claim that it names, or that Kubernetes makes for it in the pod of this name.
    pub fn claim_name(&self, pod: &str) -> Option<Text> {
        let named = self.persistent_volume_claim.as_ref().map(|claim| claim.claim_name.clone());
        named.or_else(|| self.ephemeral.as_ref().map(|_| format_compact!("{pod}-{}", self.name)))
    }

    pub fn cloud_disks(&self) -> CloudDisks<'_> {
        [&self.aws_elastic_block_store, &self.gce_persistent_disk, &self.azure_disk]
            .map(Option::as_deref)
    }

    /// Whether a driver or a server is behind it, and not just the node.
    pub fn is_storage(&self) -> bool {
        self.persistent_volume_claim.is_some()
            || self.ephemeral.is_some()
            || self.csi.is_some()
            || self.nfs.is_some()
            || self.azure_file.is_some()
            || self.cloud_disks().iter().any(Option::is_some)
    }

    /// Whether it is a claim or a disk that the pod may write to.
    pub fn is_writable(&self) -> bool {
        self.persistent_volume_claim.as_ref().is_some_and(|claim| !claim.read_only)
            || self.ephemeral.is_some()
            || self.cloud_disks().into_iter().flatten().any(|disk| !disk.read_only)
    }
}

impl Files {
    /// A file without a mode gets 0644.
    pub fn are_world_readable(&self) -> bool {
        self.mode.is_none_or(|mode| mode & 0o004 != 0)
            && self.parts.iter().chain(self.source.as_deref()).all(Self::are_world_readable)
    }
}

impl<C> Pod<C> {
    pub fn node(&self) -> Option<&str> {
        Some(self.spec.node_name.as_str()).filter(|node| !node.is_empty())
    }

    /// An empty one if the pod has none.
    pub fn security_context(&self) -> SecurityContext {
        self.spec.security_context.clone().unwrap_or_default()
    }

    pub fn has_on_root_mismatch(&self) -> bool {
        self.security_context().fs_group_change_policy.is_some_and(|it| it == "OnRootMismatch")
    }

    pub fn service_account(&self) -> &str {
        let named = self.spec.service_account_name.as_ref().or(self.spec.service_account.as_ref());
        named.map_or("default", Text::as_str)
    }

    pub fn is_for_windows(&self) -> bool {
        let os = self.spec.os.as_ref().map(|os| os.name.as_str());
        os.or(self.spec.node_selector.get("kubernetes.io/os")) == Some("windows")
    }
}

impl Pod {
    pub fn id(&self) -> ObjectRef {
        self.metadata.id(Kind::Pod)
    }

    /// Each volume that comes from a claim, with that claim.
    pub fn claims(&self) -> impl Iterator<Item = (&Volume, ObjectRef)> {
        let ObjectMeta { namespace, name, .. } = &self.metadata;
        self.spec.volumes.iter().filter_map(move |volume| {
            let claim = volume.claim_name(name)?;
            Some((volume, ObjectRef::new(Kind::PersistentVolumeClaim, namespace, &claim)))
        })
    }

    /// The claim that this volume of the pod comes from.
    pub fn claim_behind(&self, volume: &Volume) -> Option<ObjectRef> {
        self.claims().find(|(it, _)| it.name == volume.name).map(|(_, claim)| claim)
    }

    pub fn has_storage(&self) -> bool {
        self.spec.volumes.iter().any(Volume::is_storage)
    }

    /// The workload that its user wrote, as far as names tell.
    pub fn workload(&self) -> Option<ObjectRef> {
        let owner = self.metadata.owner()?;
        let above = owner_above(owner.kind.name(), &owner.name, &self.metadata.labels);
        above.map(|(kind, name)| ObjectRef::new(kind, &owner.namespace, name)).or(Some(owner))
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind)
    }

    /// When its conditions last changed. For a pod that has stopped, that is when it did.
    pub fn last_change(&self) -> Option<Timestamp> {
        let others = self
            .status
            .conditions
            .iter()
            .filter(|it| !matches!(&*it.r#type, STUCK | FAILOVER_CONDITION));
        others.filter_map(|it| it.last_transition_time.get()).max()
    }

    /// Whether the controller says that it is.
    pub fn is_marked_stuck(&self) -> bool {
        self.condition(STUCK).is_some_and(Condition::is_true)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(Condition::is_true)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.spec.init_containers.iter().chain(&self.spec.containers).find(|it| it.name == name)
    }

    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Waiting> {
        self.container_statuses().filter_map(|container| container.state.waiting.as_ref())
    }

    /// When its first container started.
    pub fn started(&self) -> Option<Timestamp> {
        let states = self.container_statuses().map(|container| &container.state);
        let runs = states.filter_map(|it| it.running.as_ref().or(it.terminated.as_ref()));
        runs.filter_map(|run| run.started_at.get()).min()
    }

    pub fn has_finished(&self) -> bool {
        matches!(self.status.phase, PodPhase::Succeeded | PodPhase::Failed)
    }

    /// Whether its containers have stopped for good, or will never start. Only its kubelet can tell
    /// that, and not whoever marks the pods of a lost node Failed.
    pub fn has_stopped(&self) -> bool {
        let runs = self.container_statuses().any(|it| it.state.running.is_some());
        let is_written_off = self
            .disruption()
            .is_some_and(|it| matches!(&*it.reason, "DeletionByPodGC" | FAILOVER_REASON));
        match self.node() {
            Some(_) => self.has_finished() && !runs && !is_written_off,
            None => !self.holds_its_volumes(),
        }
    }

    /// Whether it will run no more, though it may not have [stopped](Self::has_stopped) yet.
    pub fn has_ended(&self) -> bool {
        self.has_finished() || self.has_stopped()
    }

    /// Whether either of two pods of one namespace, which has these labels, must stay away from the other.
    pub fn shuns(&self, other: &Self, namespace: &Labels) -> bool {
        let home = &self.metadata.namespace;
        [(self, other), (other, self)].into_iter().any(|(one, other)| {
            let mut terms = one.spec.affinity.pod_anti_affinity.required.iter();
            terms.any(|it| it.selects(home, &other.metadata.labels, (home, namespace)))
        })
    }

    /// Why it is being evicted or preempted, if it is.
    pub fn disruption(&self) -> Option<&Condition> {
        self.condition("DisruptionTarget").filter(|it| it.is_true())
    }

    /// False once it has finished or is being deleted. A controller replaces such a pod at once, so
    /// counting it would reject the replacement in every eviction and drain.
    pub fn holds_its_volumes(&self) -> bool {
        !self.metadata.is_terminating() && !self.has_finished()
    }

    /// A mirror pod only reports one that a kubelet already runs from a file.
    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.get("kubernetes.io/config.mirror").is_some()
    }

    /// Whether the kubelet says outright that it is past the pod's volumes.
    pub fn has_sandbox(&self) -> bool {
        self.status.phase == PodPhase::Running
            || self.condition("PodReadyToStartContainers").is_some_and(Condition::is_true)
    }

    /// Whether anything shows that it is.
    pub fn has_mounted(&self) -> bool {
        let has_ever = self.has_sandbox()
            || self.has_finished()
            || self.started().is_some()
            || self.waiting().any(|waiting| waiting.reason.contains("Image"));
        has_ever && self.lost_sandbox().is_none()
    }

    /// After its node has restarted, a pod is still Running, and must mount its volumes again.
    fn lost_sandbox(&self) -> Option<&Condition> {
        let runs = self.container_statuses().any(|container| container.state.running.is_some());
        let lost = self.condition("PodReadyToStartContainers").filter(|it| it.status == "False");
        lost.filter(|_| self.status.phase == PodPhase::Running && !runs)
    }

    /// When it last began to wait for its volumes.
    pub fn waits_since(&self) -> Option<Timestamp> {
        self.lost_sandbox().and_then(|it| it.last_transition_time.get()).or(self.metadata.created())
    }

    /// Whether it waits for something that a volume could explain.
    pub fn is_stuck(&self) -> bool {
        let is_being_created = |waiting: &Waiting| {
            waiting.reason.starts_with("CreateContainer") || waiting.reason == "ContainerCreating"
        };
        let is_pending = self.status.phase == PodPhase::Pending && !self.has_mounted()
            || self.lost_sandbox().is_some();
        self.holds_its_volumes() && (is_pending || self.waiting().any(is_being_created))
    }

    pub fn is_failing(&self) -> bool {
        self.is_stuck()
            || self.status.phase == PodPhase::Failed
            || self.waiting().any(|waiting| waiting.reason != "PodInitializing")
    }

    pub fn unschedulable_since(&self) -> Option<Timestamp> {
        let scheduled = self.condition("PodScheduled")?;
        let since = scheduled.last_transition_time.get();
        since.filter(|_| scheduled.status == "False" && scheduled.reason == "Unschedulable")
    }
}
