//! Reads mountguard's own objects, as far as the caller's rights go.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use mountguard_cluster::{Error, Query};
use mountguard_model::{
    CONTROLLER, DriverPod, Kind, Name, PartialObject, Pod, RoleBinding, WebhookConfiguration,
    Workload,
};
use mountguard_policy::inject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::drivers::{Injection, MissingSidecar};
use super::findings::{self, Finding};
use super::gates::GatedPod;
use super::marks::{FailedOverNode, MarkedNode, NodeMark, PodMark, StuckPod};
use crate::connection::Connection;
use crate::leader::{self, Election, USUAL_NAMESPACE, is_controller};
use crate::output::in_namespace;

const MAX_SEARCH_FOR_MARKS: Duration = Duration::from_secs(20);
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

#[derive(Default)]
pub(super) struct Objects {
    /// The webhooks' and the controllers'.
    pub deployments: Listing<Workload>,
    pub mutating: Listing<WebhookConfiguration>,
    pub validating: Listing<WebhookConfiguration>,
    pub namespaces: Listing<PartialObject>,
    pub bindings: Listing<RoleBinding>,
    pub leases: Listing<PartialObject>,
    pub turns: Listing<PartialObject>,
    pub secrets: Listing<PartialObject>,
    /// Those with the sidecar.
    pub pods: Listing<Pod>,
    /// The webhook's own.
    pub replicas: Vec<Pod>,
    /// For each controller whose Lease could be asked for.
    pub elections: BTreeMap<Name, Election>,
    pub marked_nodes: Vec<MarkedNode>,
    pub failed_over_nodes: Vec<FailedOverNode>,
    pub stuck_pods: Vec<StuckPod>,
    pub gated_pods: Vec<GatedPod>,
    /// In all namespaces, for those two.
    pub has_listed_pods: bool,
    pub missing_sidecars: Vec<MissingSidecar>,
    pub findings: Vec<Finding>,
    pub volumes_in_trouble: Vec<Finding>,
    pub unread: Vec<String>,
}

#[derive(Default)]
pub(super) struct Listing<T> {
    pub items: Vec<T>,
    pub reach: Reach,
}

/// Where it means something that an object is not in a list.
#[derive(Default, PartialEq, Eq)]
pub(super) enum Reach {
    #[default]
    Everywhere,
    Only(String),
    Nowhere,
}

impl Reach {
    pub(super) fn covers(&self, namespace: &str) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Only(only) => only == namespace,
            Self::Nowhere => false,
        }
    }
}

impl Objects {
    pub(super) fn configurations(
        &self,
    ) -> impl Iterator<Item = (&'static str, &WebhookConfiguration)> {
        let mutating = self.mutating.items.iter().map(|it| ("mutatingwebhookconfiguration", it));
        mutating
            .chain(self.validating.items.iter().map(|it| ("validatingwebhookconfiguration", it)))
    }

    /// The binding that switches off the install of this name.
    pub(super) fn switch(&self, namespace: &str, install: &str) -> Option<&RoleBinding> {
        let mut all = self.bindings.items.iter();
        all.find(|it| it.metadata.namespace == namespace && switched_by(it) == Some(install))
    }

    pub(super) fn add_node_marks(&mut self, marks: impl Iterator<Item = NodeMark>) {
        for NodeMark(sick, failed_over) in marks {
            self.marked_nodes.extend(sick.map(|it| *it));
            self.failed_over_nodes.extend(failed_over.map(|it| *it));
        }
    }

    pub(super) fn add_marks(&mut self, marks: impl Iterator<Item = PodMark>) {
        for mark in marks {
            match mark {
                PodMark::None => {}
                PodMark::Stuck(it) => self.stuck_pods.push(*it),
                PodMark::Gated(it) => self.gated_pods.push(*it),
            }
        }
    }

    /// Why no controller lifts gates, if that is sure.
    pub(super) fn lack_of_a_leader(&self) -> Option<String> {
        let controllers = self.deployments.items.iter().filter(|it| is_controller(it));
        let elected = controllers.map(|it| (it, self.elections.get(&it.metadata.full_name())));
        leader::lack(elected, self.deployments.reach == Reach::Everywhere)
    }

    /// Then nothing keeps the marks true, or takes them off.
    pub(super) fn lacks_a_controller(&self) -> bool {
        self.deployments.reach == Reach::Everywhere
            && !self.deployments.items.iter().any(is_controller)
    }
}

/// The install that a binding switches off: it gives the role `NAME-off` to the account `NAME`.
pub(super) fn switched_by(binding: &RoleBinding) -> Option<&str> {
    let name = binding.role_ref.name.strip_suffix("-off").filter(|it| it.contains("mountguard"))?;
    let mut accounts = binding.subjects.iter().filter(|it| it.kind == "ServiceAccount");
    let at_home = ["", &binding.metadata.namespace];
    accounts.any(|it| it.name == name && at_home.contains(&&*it.namespace)).then_some(name)
}

/// `home` is the namespace to try where the whole cluster is refused.
pub(super) async fn live(cluster: &Connection, home: Option<&str>) -> anyhow::Result<Objects> {
    let home = Some(home.unwrap_or(USUAL_NAMESPACE));
    let (chart, webhook) =
        ("app.kubernetes.io/name=mountguard", "app.kubernetes.io/managed-by=mountguard");
    let (rbac, coordination) = ("rbac.authorization.k8s.io/v1", "coordination.k8s.io/v1");
    let programs = format!("app.kubernetes.io/name in (mountguard,{CONTROLLER})");
    let mut seen = Objects {
        deployments: list(cluster, "apps/v1", "deployments", &programs, home).await?,
        mutating: list(cluster, ADMISSION, "mutatingwebhookconfigurations", "", None).await?,
        validating: list(cluster, ADMISSION, "validatingwebhookconfigurations", "", None).await?,
        namespaces: list(cluster, "v1", "namespaces", "", None).await?,
        bindings: list(cluster, rbac, "rolebindings", "", home).await?,
        leases: list(cluster, coordination, "leases", "mountguard.io/reservation", home).await?,
        turns: list(cluster, coordination, "leases", "mountguard.io/turn", home).await?,
        secrets: list(cluster, "v1", "secrets", webhook, home).await?,
        pods: list(cluster, "v1", "pods", inject::LABEL, home).await?,
        ..Objects::default()
    };
    for namespace in seen.deployments.items.iter().map(|it| &*it.metadata.namespace).unique() {
        let own = Query { labels: chart, ..Query::of(Kind::Pod, Some(namespace)) };
        seen.replicas.extend(list_if_allowed(cluster, own).await?);
        for config in list_if_allowed(cluster, Query { plural: "configmaps", ..own }).await? {
            seen.missing_sidecars.extend(missing_sidecars(cluster, &config).await?);
        }
    }
    for controller in seen.deployments.items.iter().filter(|it| is_controller(it)) {
        let (name, found) =
            (controller.metadata.full_name(), leader::election(cluster, controller).await);
        let found = cluster.if_allowed(&format!("read the Lease of {name}"), found)?;
        seen.elections.extend(found.map(|it| (name, it)));
    }
    seen.add_node_marks(marks(cluster, Kind::Node).await.into_iter().flatten());
    let pods = marks(cluster, Kind::Pod).await;
    seen.has_listed_pods = pods.is_some();
    seen.add_marks(pods.into_iter().flatten());
    if !seen.pods.items.is_empty() {
        let namespace = home.filter(|_| seen.pods.reach != Reach::Everywhere);
        (seen.findings, seen.volumes_in_trouble) = findings::active(cluster, namespace).await?;
    }
    Ok(Objects { unread: cluster.unread.take().into_iter().unique().collect(), ..seen })
}

/// These are the longest lists, and the rest of the answer stands without them.
async fn marks<T: DeserializeOwned>(cluster: &Connection, kind: Kind) -> Option<Vec<T>> {
    let listed = timeout(MAX_SEARCH_FOR_MARKS, cluster.client.list(Query::of(kind, None))).await;
    let note = |error| {
        let (kinds, why) = (kind.plural(), cluster.describe(error));
        cluster.note(format!("could not look for the controller's marks on {kinds}: {why}"));
    };
    listed.unwrap_or(Err(Error::TimedOut(MAX_SEARCH_FOR_MARKS))).map_err(note).ok()
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

async fn missing_sidecars(
    cluster: &Connection,
    config: &ConfigMap,
) -> anyhow::Result<Vec<MissingSidecar>> {
    let json = config.data.get("inject.json").map_or("{}", String::as_str);
    let injection: Injection = serde_json::from_str(json).unwrap_or_else(|error| {
        cluster.note(format!("could not tell which pods are meant to have the sidecar: {error}"));
        Injection::default()
    });
    let (mut chosen, mut missing) = (Vec::new(), Vec::new());
    let labels =
        injection.node_labels.iter().map(|(key, value)| format!("{key}={value}")).join(",");
    if !labels.is_empty() && !injection.targets.is_empty() {
        let nodes = Query { labels: &labels, ..Query::of(Kind::Node, None) };
        chosen = list_if_allowed(cluster, nodes).await?;
    }
    let unmarked = format!("!{}", inject::LABEL);
    for namespace in injection.targets.iter().map(|target| &*target.namespace).unique() {
        let query = Query { labels: &unmarked, ..Query::of(Kind::Pod, Some(namespace)) };
        let pods: Vec<DriverPod> = list_if_allowed(cluster, query).await?;
        missing.extend(pods.iter().filter_map(|pod| injection.missed(pod, &chosen)));
    }
    Ok(missing)
}

async fn list_if_allowed<T: DeserializeOwned>(
    cluster: &Connection,
    query: Query<'_>,
) -> anyhow::Result<Vec<T>> {
    let what = format!("list {}", in_namespace(query.plural, query.namespace));
    Ok(cluster.if_allowed(&what, cluster.client.list(query).await)?.unwrap_or_default())
}

async fn list<T: DeserializeOwned>(
    cluster: &Connection,
    api_version: &'static str,
    plural: &'static str,
    labels: &str,
    home: Option<&str>,
) -> anyhow::Result<Listing<T>> {
    let everywhere = Query { api_version, plural, labels, ..Query::default() };
    let refusal = match cluster.client.list(everywhere).await {
        Ok(items) => return Ok(Listing { items, reach: Reach::Everywhere }),
        Err(error) => cluster.refusal(error)?,
    };
    if let Some(home) = home {
        match cluster.client.list(Query { namespace: home, ..everywhere }).await {
            Ok(items) => {
                cluster.note(format!("could not list {plural} outside {home}: {refusal}"));
                return Ok(Listing { items, reach: Reach::Only(home.into()) });
            }
            Err(error) => drop(cluster.refusal(error)?),
        }
    }
    cluster.note(format!("could not list {plural}: {refusal}"));
    Ok(Listing { items: Vec::new(), reach: Reach::Nowhere })
}
