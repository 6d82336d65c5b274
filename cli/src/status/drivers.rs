//! The driver pods that are meant to have the sidecar and do not.

use std::collections::BTreeMap;

use mountguard_model::{DriverPod, PartialObject, PodPhase, Text};
use mountguard_policy::inject::{self, Driver, Obstacle};
use serde::{Deserialize, Serialize};

/// The webhook's `--inject-config`. Unknown fields are a newer release's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Injection {
    pub node_labels: BTreeMap<String, String>,
    pub targets: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Target {
    pub namespace: String,
    service_accounts: Vec<String>,
    driver: Driver,
}

#[derive(Clone, Serialize)]
pub(super) struct MissingSidecar {
    pub namespace: Text,
    pub pod: Text,
    pub node: Text,
    pub role: String,
    pub reason: String,
}

impl Injection {
    /// `chosen` are the nodes that have its `node_labels`.
    pub(super) fn missed(
        &self,
        pod: &DriverPod,
        chosen: &[PartialObject],
    ) -> Option<MissingSidecar> {
        let Target { driver, .. } = self.targets.iter().find(|target| {
            pod.metadata.namespace == target.namespace
                && target.service_accounts.iter().any(|it| it == pod.service_account())
        })?;
        // As the webhook saw it, which was before the scheduler gave it a node.
        let pinned =
            pod.spec.affinity.node_affinity.required.as_ref().and_then(|it| it.only_name());
        let selects =
            |(key, value): (&String, &String)| pod.spec.node_selector.get(key) == Some(value);
        let is_chosen = self.node_labels.iter().all(selects)
            || chosen.iter().any(|node| Some(&*node.metadata.name) == pinned);
        let has_sidecar = pod.spec.init_containers.iter().any(|it| it.name == inject::NAME);
        let is_over = matches!(pod.status.phase, PodPhase::Succeeded | PodPhase::Failed)
            || pod.metadata.is_terminating();
        if !is_chosen || has_sidecar || is_over {
            return None;
        }
        let reason = match inject::add(pod, driver, &inject::Sidecar::default()) {
            Ok(_) => {
                "it was created while injection was off or the webhook down. Restart it".into()
            }
            Err(Obstacle::Windows) => return None,
            Err(obstacle) => obstacle.to_string(),
        };
        Some(MissingSidecar {
            namespace: pod.metadata.namespace.clone(),
            pod: pod.metadata.name.clone(),
            node: pod.spec.node_name.clone(),
            role: driver.role.to_string(),
            reason,
        })
    }
}
