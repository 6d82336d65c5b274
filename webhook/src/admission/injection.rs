//! Which driver pods get the sidecar. The administrator's file decides, and nothing on a pod does.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use mountguard_cluster::Client;
use mountguard_model::{DriverPod, Kind, ObjectRef};
use mountguard_policy::inject::{self, Driver, Sidecar};
use serde::Deserialize;
use tracing::{info, warn};

use super::context::Undecided;
use crate::answer::Answer;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The file that `--inject-config` names.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Injection {
    sidecar: Sidecar,
    /// Only pods that are sure to run on a node with all of these.
    node_labels: BTreeMap<String, String>,
    targets: Vec<Target>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Target {
    namespace: String,
    service_accounts: Vec<String>,
    driver: Driver,
}

impl Injection {
    pub(crate) fn read(file: &Path) -> anyhow::Result<Self> {
        let read = || {
            let mut json = String::new();
            std::fs::File::open(file)?.take(MAX_FILE_BYTES).read_to_string(&mut json)?;
            let injection: Self = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
            let has_image = !injection.sidecar.image.is_empty();
            ensure!(has_image || injection.targets.is_empty(), "sidecar.image is missing");
            Ok(injection)
        };
        read().with_context(|| format!("cannot use --inject-config {}", file.display()))
    }

    pub(super) async fn mutate(
        &self,
        namespace: &str,
        pod: &DriverPod,
        client: &Client,
    ) -> Result<Answer, Undecided> {
        // A DaemonSet's pod is pinned to its node by name.
        let pinned =
            pod.spec.affinity.node_affinity.required.as_ref().and_then(|it| it.only_name());
        let (account, node) = (pod.service_account(), pod.node().or(pinned));
        let target = self.targets.iter().find(|target| {
            target.namespace == namespace
                && target.service_accounts.iter().any(|listed| listed == account)
        });
        let Some(Target { driver, .. }) = target else { return Ok(Answer::default()) };
        if !self.is_on_chosen_node(pod, node, client).await? {
            return Ok(Answer::default());
        }
        Ok(match inject::add(pod, driver, &self.sidecar) {
            Ok(patch) => {
                info!(namespace, account, node, role = %driver.role, "injected the sidecar");
                Answer { patch, ..Answer::default() }
            }
            Err(obstacle) => {
                warn!(namespace, account, node, %obstacle, "left a driver's pod alone");
                Answer::warning([format!("added no sidecar to this pod: {obstacle}")])
            }
        })
    }

    /// Asks the API server, since a driver's pod is created the moment that its node appears.
    async fn is_on_chosen_node(
        &self,
        pod: &DriverPod,
        node: Option<&str>,
        client: &Client,
    ) -> Result<bool, Undecided> {
        let mut labels = self.node_labels.iter();
        if labels.clone().all(|(key, value)| pod.spec.node_selector.get(key) == Some(value)) {
            return Ok(true);
        }
        let Some(node) = node else { return Ok(false) };
        let node = client.get(&ObjectRef::new(Kind::Node, "", node)).await?;
        Ok(node.is_some_and(|node| {
            labels.all(|(key, value)| node.metadata().labels.get(key) == Some(value))
        }))
    }
}
