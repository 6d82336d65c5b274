//! The Deployment that our Leases and our Secret belong to.
//!
//! Kubernetes deletes them along with it, so an uninstall leaves none of them behind.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use crate::client::Client;
use crate::error::within;

const RETRY: Duration = Duration::from_secs(2);
/// Our pods can outlive their Deployment and be adopted by another of its name.
const REFRESH: Duration = Duration::from_secs(30);

/// Empty until the Deployment has been read, and for good if there is no `name`.
pub type Owner = watch::Receiver<Option<OwnerReference>>;

impl Client {
    pub fn follow_owner(&self, namespace: &str, name: Option<String>) -> Owner {
        let (known, owner) = watch::channel(None);
        let Some(name) = name else { return owner };
        let deployments = kube::Api::<Deployment>::namespaced(self.kube.clone(), namespace);
        self.tasks.spawn("owner", async move {
            loop {
                match within(REFRESH, deployments.get_metadata(&name)).await {
                    Ok(found) => drop(known.send_replace(Some(OwnerReference {
                        api_version: "apps/v1".into(),
                        kind: "Deployment".into(),
                        name: name.clone(),
                        uid: found.uid().unwrap_or_default(),
                        ..Default::default()
                    }))),
                    Err(error) => warn!(name, %error, "cannot read our own Deployment"),
                }
                let is_known = known.borrow().is_some();
                sleep(if is_known { REFRESH } else { RETRY }).await;
            }
        });
        owner
    }
}
