//! What the objects add up to. Nothing is called absent, or left over, where it could not be seen.

use std::collections::BTreeMap;

use itertools::Itertools;
use mountguard_model::{
    LabelSelector, ObjectMeta, Operator, PartialObject, Pod, Requirement, RoleBinding, Text,
    Webhook, WebhookConfiguration, Workload,
};
use mountguard_policy::settings::{Mode, Ownership, Rollout, Rwo, Selinux};
use mountguard_policy::{Settings, inject};
use serde::Serialize;

use super::drivers::MissingSidecar;
use super::findings::Finding;
use super::gather::{Objects, Reach};

#[derive(Serialize)]
pub(super) struct Report {
    /// None if that cannot be told with the caller's rights.
    pub installed: Option<bool>,
    pub installs: Vec<Install>,
    pub overrides: Vec<Override>,
    pub sidecars: Vec<Sidecar>,
    pub missing_sidecars: Vec<MissingSidecar>,
    /// Only the critical ones.
    pub findings: Vec<Finding>,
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
    /// The webhook passes over one that is not.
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

#[derive(Serialize)]
pub(super) struct Leftover {
    pub object: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    pub effect: &'static str,
}

impl Report {
    pub(super) fn new(seen: &Objects) -> Self {
        let installs: Vec<_> =
            seen.deployments.items.iter().filter_map(|it| Install::of(it, seen)).collect();
        let is_sure = !installs.is_empty() || seen.deployments.reach == Reach::Everywhere;
        Self {
            installed: is_sure.then_some(!installs.is_empty()),
            overrides: seen.namespaces.items.iter().flat_map(overrides).collect(),
            sidecars: seen.pods.items.iter().filter_map(Sidecar::of).collect(),
            missing_sidecars: seen.missing_sidecars.clone(),
            findings: seen.findings.clone(),
            leftovers: leftovers(seen, &installs),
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

        let entries = configurations(seen).flat_map(|(_, it)| &it.webhooks).filter(|entry| {
            let service = &entry.client_config.service;
            (&service.namespace, &service.name) == (&metadata.namespace, &metadata.name)
        });
        let has_entries = [&seen.mutating, &seen.validating].map(|it| it.reach != Reach::Nowhere);
        let switch = seen.bindings.items.iter().find(|binding| {
            binding.metadata.namespace == metadata.namespace
                && switched_by(binding) == Some(&metadata.name)
        });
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

fn configurations(seen: &Objects) -> impl Iterator<Item = (&'static str, &WebhookConfiguration)> {
    let mutating = seen.mutating.items.iter().map(|it| ("mutatingwebhookconfiguration", it));
    mutating.chain(seen.validating.items.iter().map(|it| ("validatingwebhookconfiguration", it)))
}

/// The install that a binding switches off: it gives the role `NAME-off` to the account `NAME`.
fn switched_by(binding: &RoleBinding) -> Option<&str> {
    let name = binding.role_ref.name.strip_suffix("-off").filter(|it| it.contains("mountguard"))?;
    let mut accounts = binding.subjects.iter().filter(|it| it.kind == "ServiceAccount");
    let at_home = ["", &binding.metadata.namespace];
    accounts.any(|it| it.name == name && at_home.contains(&&*it.namespace)).then_some(name)
}

fn overrides(PartialObject { metadata }: &PartialObject) -> impl Iterator<Item = Override> {
    metadata.labels.iter().filter_map(|(key, value)| {
        let (mode, valid) = match key.strip_prefix("mountguard.io/")? {
            "rwo" => ("rwo", Rwo::parse(value).is_ok()),
            "ownership" => ("ownership", Ownership::parse(value).is_ok()),
            "selinux" => ("selinux", Selinux::parse(value).is_ok()),
            "rollout" => ("rollout", Rollout::parse(value).is_ok()),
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

fn leftovers(seen: &Objects, installs: &[Install]) -> Vec<Leftover> {
    let is_vacant = |namespace: &str| {
        seen.deployments.reach.covers(namespace)
            && installs.iter().all(|install| install.namespace != namespace)
    };
    let mut found = Vec::new();
    let mut add = |kind: &str, metadata: &ObjectMeta, effect| {
        let (object, namespace) = (format!("{kind}/{}", metadata.name), metadata.namespace.clone());
        found.push(Leftover { object, namespace, effect });
    };

    for (kind, WebhookConfiguration { metadata, webhooks }) in configurations(seen) {
        // An entry with a URL in place of a Service is served from outside the cluster.
        let is_orphan = |entry: &Webhook| {
            let namespace = &entry.client_config.service.namespace;
            entry.name.ends_with(".mountguard.io") && !namespace.is_empty() && is_vacant(namespace)
        };
        if webhooks.iter().any(|entry| is_orphan(entry) && entry.failure_policy == "Fail") {
            add(kind, metadata, "rejects every new pod that has a claim");
        } else if webhooks.iter().any(is_orphan) {
            add(kind, metadata, "calls a webhook that is gone");
        }
    }
    let switches = seen.bindings.items.iter().filter(|it| switched_by(it).is_some());
    for RoleBinding { metadata, .. } in switches.filter(|it| is_vacant(&it.metadata.namespace)) {
        add("rolebinding", metadata, "would switch a new install off");
    }
    for (kind, listing, effect) in [
        ("secret", &seen.secrets, "holds the webhook's keys"),
        ("lease", &seen.leases, "is a reservation that nothing reads"),
    ] {
        for item in listing.items.iter().filter(|it| is_vacant(&it.metadata.namespace)) {
            add(kind, &item.metadata, effect);
        }
    }
    if installs.is_empty() && seen.deployments.reach == Reach::Everywhere {
        for pod in seen.pods.items.iter().filter(|pod| Sidecar::of(pod).is_some()) {
            add("pod", &pod.metadata, "has the sidecar until it is created again without it");
        }
    }
    found
}
