//! The pods of our own Deployment, remembered for when the API server can no longer be asked.

use std::net::IpAddr;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::core::Selector;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use tokio::time::sleep;
use tracing::warn;

use crate::client::Client;
use crate::error::within;
use crate::metrics::Resource;

const RETRY: Duration = Duration::from_secs(5);

/// Empty for good if there is no Deployment.
#[derive(Clone)]
pub struct Replicas(Store<Pod>);

impl Replicas {
    pub fn watch(client: &Client, namespace: &str, deployment: Option<String>) -> Self {
        let (pods, writer) = reflector::store();
        let Some(deployment) = deployment else { return Self(pods) };
        let (tasks, client, namespace) = (&client.tasks, client.clone(), namespace.to_owned());
        tasks.spawn("replicas", async move {
            let selector = selector_of(&client, &namespace, &deployment).await;
            let running = watcher::Config::default().fields("status.phase=Running");
            let changes = watcher(client.pods(&namespace), running.labels_from(&selector))
                .default_backoff()
                .modify(|pod| (pod.spec, pod.metadata.managed_fields) = (None, None))
                .reflect(writer);
            let report = |error| {
                warn!(%error, "the other replicas are not being watched");
                client.metrics.watch_errors.get_or_create(&Resource { resource: "pods" }).inc();
            };
            changes.for_each(async |change| change.map_or_else(report, drop)).await;
        });
        Self(pods)
    }

    /// As last seen, and this replica's among them.
    pub fn addresses(&self) -> Vec<IpAddr> {
        let pods = self.0.state();
        pods.iter().filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()).collect()
    }
}

/// A Deployment's selector never changes. A failure to read it is logged where the owner is followed.
async fn selector_of(client: &Client, namespace: &str, name: &str) -> Selector {
    let deployments = kube::Api::<Deployment>::namespaced(client.kube.clone(), namespace);
    loop {
        let found = within(client.timeout, deployments.get(name)).await;
        match found.ok().and_then(|it| it.spec?.selector.try_into().ok()) {
            Some(selector) => return selector,
            None => sleep(RETRY).await,
        }
    }
}
