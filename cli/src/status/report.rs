//! What the objects add up to. Nothing is called absent, or left over, where it could not be seen.

use std::collections::BTreeMap;

use itertools::Itertools;
use mountguard_model::{
    LabelSelector, Operator, PartialObject, Pod, Requirement, Text, Webhook, Workload,
};
use mountguard_policy::settings::{Mode, Ownership, Rollout, Rwo, Selinux};
use mountguard_policy::{Settings, failover, inject};
use serde::Serialize;

use super::controller::Controller;
use super::drivers::MissingSidecar;
use super::findings::Finding;
use super::gates::Gates;
use super::gather::{Objects, Reach};
use super::leftovers::{self, Leftover};
use super::marks::{self, FailedOverNode, MarkedNode, StuckPods};
use crate::leader::is_controller;

#[derive(Serialize)]
pub(super) struct Report {
    /// None if that cannot be told with the caller's rights.
    pub installed: Option<bool>,
    pub installs: Vec<Install>,
    /// None if none was seen, and there may be one where the caller may not look.
    pub controllers: Option<Vec<Controller>>,
    pub sick_nodes: Vec<MarkedNode>,
    /// No leftover even with no controller, since `fix` taints nodes too.
    pub failed_over_nodes: Vec<FailedOverNode>,
    pub stuck_pods: Vec<StuckPods>,
    /// None if the pods could not be listed.
    pub gates: Option<Gates>,
    pub overrides: Vec<Override>,
    pub sidecars: Vec<Sidecar>,
    pub missing_sidecars: Vec<MissingSidecar>,
    /// Only the critical ones.
    pub findings: Vec<Finding>,
    /// Full, read-only or abnormal.
    pub volumes_in_trouble: Vec<Finding>,
    pub leftovers: Vec<Leftover>,
    pub unread: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Install {
    pub name: Text,
    pub namespace: Text,
    pub version: Text,
    pub replicas: i64,
    pub ready_replicas: i64,
    /// The node of all its replicas, if there are several and they share one.
    pub only_node: Option<Text>,
    /// Some replicas still run with earlier modes.
    pub rolling_out: bool,
    pub modes: BTreeMap<&'static str, String>,
    /// None if they could not be read.
    pub webhooks: Option<Vec<Entry>>,
    /// None if that could not be read.
    pub switched_off: Option<bool>,
    /// The role binding that switches it off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switch: Option<Text>,
}

#[derive(Serialize)]
pub(super) struct Entry {
    pub name: Text,
    pub failure_policy: Text,
    pub namespace_selector: String,
}

/// A namespace's label that chooses a mode.
#[derive(Serialize)]
pub(super) struct Override {
    pub namespace: Text,
    pub mode: &'static str,
    pub value: Text,
    /// One that is not is passed over or, for a failover, counts as off.
    pub valid: bool,
}

#[derive(Serialize)]
pub(super) struct Sidecar {
    pub namespace: Text,
    pub pod: Text,
    pub node: Text,
    pub role: Text,
    pub image: Text,
    pub version: Text,
    pub ready: bool,
}

impl Report {
    pub(super) fn new(seen: &Objects) -> Self {
        let installs: Vec<_> =
            seen.deployments.items.iter().filter_map(|it| Install::of(it, seen)).collect();
        let is_sure = !installs.is_empty() || seen.deployments.reach == Reach::Everywhere;
        let homes = installs.iter().map(|it| &*it.namespace).collect_vec();
        let controllers =
            seen.deployments.items.iter().filter_map(|it| controller(it, seen)).collect_vec();
        // With no controller the marks are leftovers, and may no longer be true.
        let (nodes, pods) = if seen.lacks_a_controller() {
            Default::default()
        } else {
            (&seen.marked_nodes[..], &seen.stuck_pods[..])
        };
        Self {
            installed: is_sure.then_some(!installs.is_empty()),
            controllers: (is_sure || !controllers.is_empty()).then_some(controllers),
            sick_nodes: nodes
                .iter()
                .filter(|it| it.cause.is_some() || it.tainted)
                .cloned()
                .collect(),
            failed_over_nodes: seen.failed_over_nodes.clone(),
            stuck_pods: marks::by_cause(pods),
            gates: seen
                .has_listed_pods
                .then(|| Gates::new(&seen.gated_pods, seen.lack_of_a_leader())),
            overrides: seen.namespaces.items.iter().flat_map(overrides).collect(),
            sidecars: seen.pods.items.iter().filter_map(Sidecar::of).collect(),
            missing_sidecars: seen.missing_sidecars.clone(),
            findings: seen.findings.clone(),
            volumes_in_trouble: seen.volumes_in_trouble.clone(),
            leftovers: leftovers::find(seen, &homes),
            unread: seen.unread.clone(),
            installs,
        }
    }
}

impl Install {
    fn of(Workload { metadata, spec, status, .. }: &Workload, seen: &Objects) -> Option<Self> {
        let status = status.clone().unwrap_or_default();
        let webhook = spec.template.spec.containers.iter().find(|it| it.name == "webhook")?;
        let Settings { rwo, ownership, selinux, rollout, claim_annotations, .. } =
            Settings::default();
        let defaults = [
            ("rwo", rwo.to_string()),
            ("ownership", ownership.to_string()),
            ("selinux", selinux.to_string()),
            ("rollout", rollout.to_string()),
            ("claim-annotations", claim_annotations.to_string()),
        ];
        let modes = defaults
            .map(|(mode, default)| (mode, webhook.flag(mode).map_or(default, String::from)));

        let entries = seen.configurations().flat_map(|(_, it)| &it.webhooks).filter(|entry| {
            let service = &entry.client_config.service;
            (&service.namespace, &service.name) == (&metadata.namespace, &metadata.name)
        });
        let has_entries = [&seen.mutating, &seen.validating].map(|it| it.reach != Reach::Nowhere);
        let switch = seen.switch(&metadata.namespace, &metadata.name);
        let is_replica = |pod: &&Pod| {
            pod.metadata.namespace == metadata.namespace
                && pod.workload().is_some_and(|it| it.name == metadata.name)
                && !pod.has_finished()
                && !pod.metadata.is_terminating()
        };
        let nodes = seen.replicas.iter().filter(is_replica).filter_map(Pod::node).collect_vec();
        Some(Self {
            name: metadata.name.clone(),
            namespace: metadata.namespace.clone(),
            version: version(&webhook.image).into(),
            replicas: spec.replicas.unwrap_or_default(),
            ready_replicas: status.ready_replicas,
            only_node: (nodes.len() > 1 && nodes.iter().all_equal()).then(|| nodes[0].into()),
            rolling_out: status.updated_replicas < status.replicas,
            modes: modes.into(),
            webhooks: (has_entries == [true; 2]).then(|| entries.map(Entry::of).collect()),
            switched_off: seen.bindings.reach.covers(&metadata.namespace).then(|| switch.is_some()),
            switch: switch.map(|binding| binding.metadata.name.clone()),
        })
    }
}

fn controller(deployment: &Workload, seen: &Objects) -> Option<Controller> {
    let containers = &deployment.spec.template.spec.containers;
    let program =
        containers.iter().find(|it| it.name == "controller" && is_controller(deployment))?;
    let mut it = Controller::new(deployment, program, version(&program.image));
    let is_switched_off = seen.switch(&it.namespace, &it.install).is_some();
    it.switched_off = seen.bindings.reach.covers(&it.namespace).then_some(is_switched_off);
    Some(match seen.elections.get(&deployment.metadata.full_name()) {
        Some((lease, read_at)) => it.with_lease(lease.as_ref(), *read_at),
        None => it,
    })
}

impl Entry {
    fn of(webhook: &Webhook) -> Self {
        Self {
            name: webhook.name.clone(),
            failure_policy: webhook.failure_policy.clone(),
            namespace_selector: spelled(&webhook.namespace_selector),
        }
    }
}

impl Sidecar {
    fn of(pod: &Pod) -> Option<Self> {
        let container = pod.container(inject::NAME).filter(|_| !pod.has_finished())?;
        Some(Self {
            namespace: pod.metadata.namespace.clone(),
            pod: pod.metadata.name.clone(),
            node: pod.spec.node_name.clone(),
            role: pod.metadata.labels.get(inject::LABEL)?.into(),
            image: container.image.clone(),
            version: version(&container.image).into(),
            ready: pod.container_statuses().any(|it| it.name == inject::NAME && it.ready),
        })
    }
}

/// As `kubectl get -l` takes it.
fn spelled(selector: &LabelSelector) -> String {
    let labels = selector.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
    let rule = |Requirement { key, operator, values }: &_| match operator {
        Operator::Exists => key.to_string(),
        Operator::DoesNotExist => format!("!{key}"),
        _ => format!("{key} {operator} ({})", values.join(",")),
    };
    labels.chain(selector.match_expressions.iter().map(rule)).join(",")
}

fn overrides(PartialObject { metadata }: &PartialObject) -> impl Iterator<Item = Override> {
    metadata.labels.iter().filter_map(|(key, value)| {
        let (mode, valid) = match key.strip_prefix("mountguard.io/")? {
            "rwo" => ("rwo", Rwo::parse(value).is_ok()),
            "ownership" => ("ownership", Ownership::parse(value).is_ok()),
            "selinux" => ("selinux", Selinux::parse(value).is_ok()),
            "rollout" => ("rollout", Rollout::parse(value).is_ok()),
            "failover" => ("failover", failover::Mode::parse(value).is_ok()),
            _ => return None,
        };
        Some(Override { namespace: metadata.name.clone(), mode, value: value.into(), valid })
    })
}

/// An image's tag, or else its digest.
pub(super) fn version(image: &str) -> &str {
    let (name, digest) = image.split_once('@').unwrap_or((image, "latest"));
    name.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/')).unwrap_or(digest)
}
