//! Reads mountguard's own objects, as far as the caller's rights go.

use mountguard_cluster::Query;
use mountguard_model::{PartialObject, Pod, RoleBinding, WebhookConfiguration, Workload};
use mountguard_policy::inject;
use serde::de::DeserializeOwned;

use crate::connection::Connection;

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
    pub pods: Listing<Pod>,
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
    Ok(Objects {
        deployments: list(cluster, "apps/v1", "deployments", chart, home).await?,
        mutating: list(cluster, ADMISSION, "mutatingwebhookconfigurations", "", None).await?,
        validating: list(cluster, ADMISSION, "validatingwebhookconfigurations", "", None).await?,
        namespaces: list(cluster, "v1", "namespaces", "", None).await?,
        bindings: list(cluster, rbac, "rolebindings", "", home).await?,
        leases: list(cluster, coordination, "leases", "mountguard.io/reservation", home).await?,
        secrets: list(cluster, "v1", "secrets", webhook, home).await?,
        pods: list(cluster, "v1", "pods", inject::LABEL, home).await?,
        unread: cluster.unread.take(),
    })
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
