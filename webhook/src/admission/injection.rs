//! Which driver pods get the sidecar. The administrator's file decides, and nothing on a pod does.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};
use mountguard_policy::Mutation;
use mountguard_policy::inject::{self, Driver, DriverPod, Sidecar};
use mountguard_policy::object::{Kind, Name};
use serde::Deserialize;
use tracing::{info, warn};

use super::Undecided;
use crate::api::Api;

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
            ensure!(
                injection.targets.is_empty() || !injection.sidecar.image.is_empty(),
                "sidecar.image is missing"
            );
            Ok(injection)
        };
        read().with_context(|| format!("cannot use --inject-config {}", file.display()))
    }

    pub(super) async fn mutate(
        &self,
        namespace: &str,
        pod: &DriverPod,
        api: &Api,
    ) -> Result<Mutation, Undecided> {
        let account = pod.service_account();
        let target = self.targets.iter().find(|target| {
            target.namespace == namespace
                && target.service_accounts.iter().any(|listed| listed == account)
        });
        let Some(Target { driver, .. }) = target else { return Ok(Mutation::default()) };
        if !self.is_on_chosen_node(pod, api).await? {
            return Ok(Mutation::default());
        }
        Ok(match inject::add(pod, driver, &self.sidecar) {
            Ok(patch) => {
                info!(namespace, account, node = pod.node(), role = %driver.role, "injected the sidecar");
                Mutation { patch, warnings: Vec::new() }
            }
            Err(obstacle) => {
                warn!(namespace, account, node = pod.node(), %obstacle, "left a driver's pod alone");
                Mutation {
                    warnings: vec![format!("added no sidecar to this pod: {obstacle}")],
                    ..Default::default()
                }
            }
        })
    }

    /// Asks the API server, since a driver's pod is created the moment that its node appears.
    async fn is_on_chosen_node(&self, pod: &DriverPod, api: &Api) -> Result<bool, Undecided> {
        let mut labels = self.node_labels.iter();
        if labels.clone().all(|(key, value)| pod.selects(key, value)) {
            return Ok(true);
        }
        let Some(node) = pod.node() else { return Ok(false) };
        let node = api.get(Kind::Node, &Name::global(node)).await?;
        Ok(node.is_some_and(|node| {
            labels.all(|(key, value)| node.metadata().label(key) == Some(value))
        }))
    }
}
