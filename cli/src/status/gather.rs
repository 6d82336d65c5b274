//! Reads mountguard's own objects, as far as the caller's rights go.

use std::collections::BTreeMap;

use itertools::Itertools;
use mountguard_cluster::Query;
use mountguard_model::{
    DriverPod, Kind, PartialObject, Pod, RoleBinding, WebhookConfiguration, Workload,
};
use mountguard_policy::inject;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::drivers::{Injection, MissingSidecar};
use super::findings::{self, Finding};
use crate::connection::Connection;
use crate::output::in_namespace;

/// Where the install instructions put it.
const USUAL_NAMESPACE: &str = "mountguard";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

#[derive(Default)]
pub(super) struct Objects {
    pub deployments: Listing<Workload>,
    pub mutating: Listing<WebhookConfiguration>,
    pub validating: Listing<WebhookConfiguration>,
    pub namespaces: Listing<PartialObject>,
    pub bindings: Listing<RoleBinding>,
    pub leases: Listing<PartialObject>,
    pub secrets: Listing<PartialObject>,
    /// Those with the sidecar.
    pub pods: Listing<Pod>,
    /// The webhook's own.
    pub replicas: Vec<Pod>,
    pub missing_sidecars: Vec<MissingSidecar>,
    pub findings: Vec<Finding>,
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

/// `home` is the namespace to try where the whole cluster is refused.
pub(super) async fn live(cluster: &Connection, home: Option<&str>) -> anyhow::Result<Objects> {
    let home = Some(home.unwrap_or(USUAL_NAMESPACE));
    let (chart, webhook) =
        ("app.kubernetes.io/name=mountguard", "app.kubernetes.io/managed-by=mountguard");
    let (rbac, coordination) = ("rbac.authorization.k8s.io/v1", "coordination.k8s.io/v1");
    let mut seen = Objects {
        deployments: list(cluster, "apps/v1", "deployments", chart, home).await?,
        mutating: list(cluster, ADMISSION, "mutatingwebhookconfigurations", "", None).await?,
        validating: list(cluster, ADMISSION, "validatingwebhookconfigurations", "", None).await?,
        namespaces: list(cluster, "v1", "namespaces", "", None).await?,
        bindings: list(cluster, rbac, "rolebindings", "", home).await?,
        leases: list(cluster, coordination, "leases", "mountguard.io/reservation", home).await?,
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
    if !seen.pods.items.is_empty() {
        let namespace = home.filter(|_| seen.pods.reach != Reach::Everywhere);
        seen.findings = findings::critical(cluster, namespace).await?;
    }
    Ok(Objects { unread: cluster.unread.take(), ..seen })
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
