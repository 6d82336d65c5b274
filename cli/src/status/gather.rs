//! Reads mountguard's own objects, as far as the caller's rights go.

use kube::api::ListParams;
use kube::core::Request;
use mountguard_policy::inject;
use serde::de::DeserializeOwned;

use crate::cluster::{Connection, Refused};
use crate::object::install::{Binding, Configuration, Deployment, Named};
use crate::object::{Pod, typed};

/// Where the install instructions put it.
const USUAL_NAMESPACE: &str = "mountguard";
const ADMISSION: &str = "apis/admissionregistration.k8s.io/v1";
pub(super) const MUTATING: &str = "mutatingwebhookconfiguration";
pub(super) const VALIDATING: &str = "validatingwebhookconfiguration";

#[derive(Default)]
pub(super) struct Sightings {
    pub deployments: Listing<Deployment>,
    pub mutating: Listing<Configuration>,
    pub validating: Listing<Configuration>,
    pub namespaces: Listing<Named>,
    pub bindings: Listing<Binding>,
    pub leases: Listing<Named>,
    pub secrets: Listing<Named>,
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
pub(super) async fn live(cluster: &Connection, home: Option<&str>) -> anyhow::Result<Sightings> {
    let mut reader = Reader { cluster, unread: Vec::new() };
    let home = Some(home.unwrap_or(USUAL_NAMESPACE));
    let (chart, webhook) =
        ("app.kubernetes.io/name=mountguard", "app.kubernetes.io/managed-by=mountguard");
    let (rbac, coordination) = ("apis/rbac.authorization.k8s.io/v1", "apis/coordination.k8s.io/v1");
    Ok(Sightings {
        deployments: reader.list("apis/apps/v1", "deployment", chart, home).await?,
        mutating: reader.list(ADMISSION, MUTATING, "", None).await?,
        validating: reader.list(ADMISSION, VALIDATING, "", None).await?,
        namespaces: reader.list("api/v1", "namespace", "", None).await?,
        bindings: reader.list(rbac, "rolebinding", "", home).await?,
        leases: reader.list(coordination, "lease", "mountguard.io/reservation", home).await?,
        secrets: reader.list("api/v1", "secret", webhook, home).await?,
        pods: reader.list("api/v1", "pod", inject::LABEL, home).await?,
        unread: reader.unread,
    })
}

struct Reader<'a> {
    cluster: &'a Connection,
    unread: Vec<String>,
}

impl Reader<'_> {
    async fn list<T: DeserializeOwned>(
        &mut self,
        api: &str,
        kind: &str,
        labels: &str,
        home: Option<&str>,
    ) -> anyhow::Result<Listing<T>> {
        let at = async |path: String| {
            // A Secret's data never leaves the API server.
            let ask = if kind == "secret" { Request::list_metadata } else { Request::list };
            let (mut items, filter) = (Vec::new(), ListParams::default().labels(labels));
            let take = |item| typed(&item).map(|item| items.push(item));
            match self.cluster.pages(&path, ask, filter, take).await {
                Ok(()) => anyhow::Ok(Ok(items)),
                Err(error) => Ok(Err(error.downcast::<Refused>()?)),
            }
        };
        let refusal = match at(format!("/{api}/{kind}s")).await? {
            Ok(items) => return Ok(Listing { items, reach: Reach::Everywhere }),
            Err(refusal) => refusal,
        };
        if let Some(home) = home
            && let Ok(items) = at(format!("/{api}/namespaces/{home}/{kind}s")).await?
        {
            self.unread.push(format!("could not list {kind}s outside {home}: {refusal}"));
            return Ok(Listing { items, reach: Reach::Only(home.into()) });
        }
        self.unread.push(format!("could not list {kind}s: {refusal}"));
        Ok(Listing { items: Vec::new(), reach: Reach::Nowhere })
    }
}
