//! What the scheduler and an eviction look at, and only the forecast of a drain reads.
//!
//! None of it is a field of [`Pod`](crate::Pod) or [`Node`](crate::Node), which the servers parse by the thousand.

use std::collections::BTreeMap;

use crate::fields::{Text, fields};
use crate::meta::ObjectMeta;
use crate::quantity::Thousandths;
use crate::selector::LabelSelector;

/// By the name of a resource, such as `cpu`.
pub type Amounts = BTreeMap<Text, Thousandths>;

fields! {
    /// A second reading of a pod or a node. Each leaves the other's fields empty.
    Sizing { spec: Demands, status: Supply }
    Supply { allocatable: Amounts }
    Demands {
        containers: Vec<SizedContainer>,
        init_containers: Vec<SizedContainer>,
        resources: Resources,
        overhead: Amounts,
        priority: i64,
        topology_spread_constraints: Vec<Spread>,
    }
    SizedContainer { resources: Resources, restart_policy: Text, ports: Vec<Port> }
    Resources { requests: Amounts }
    Port { host_port: u16, protocol: Text, #[serde(rename = "hostIP")] host_ip: Text }
    Spread {
        max_skew: usize,
        min_domains: usize,
        topology_key: Text,
        when_unsatisfiable: Text,
        label_selector: Option<LabelSelector>,
        match_label_keys: Vec<Text>,
        node_affinity_policy: Text,
        node_taints_policy: Text,
    }

    DisruptionBudget { metadata: ObjectMeta, spec: BudgetSpec, status: BudgetStatus }
    BudgetSpec { selector: Option<LabelSelector>, unhealthy_pod_eviction_policy: Text }
    BudgetStatus {
        /// Absent until Kubernetes has counted.
        observed_generation: Option<i64>,
        disruptions_allowed: usize,
        current_healthy: usize,
        desired_healthy: usize,
    }
}

impl Demands {
    /// As the scheduler adds them up: init containers run one at a time, beside the sidecars before them.
    pub fn requests(&self) -> BTreeMap<&str, u64> {
        fn add<'a>(sum: &mut BTreeMap<&'a str, u64>, more: &'a Amounts) {
            for (name, amount) in more {
                let total = sum.entry(name).or_default();
                *total = total.saturating_add(amount.0);
            }
        }
        let (mut running, mut peaks) = (BTreeMap::new(), Vec::new());
        for container in &self.init_containers {
            let mut with_it = running.clone();
            add(&mut with_it, &container.resources.requests);
            if container.restart_policy == "Always" {
                running = with_it;
            } else {
                peaks.extend(with_it);
            }
        }
        self.containers.iter().for_each(|it| add(&mut running, &it.resources.requests));
        for (name, peak) in peaks {
            let most = running.entry(name).or_default();
            *most = peak.max(*most);
        }
        running.extend(self.resources.requests.iter().map(|(name, it)| (name.as_str(), it.0)));
        add(&mut running, &self.overhead);
        running
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn requests_add_up_as_for_the_scheduler() {
        let asks = |cpu| json!({"resources": {"requests": {"cpu": cpu}}});
        let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": 0.1}}});
        for (spec, thousandths) in [
            (json!({"containers": [asks("250m"), asks("1")]}), 1250),
            (json!({"containers": [asks("1")], "initContainers": [asks("2"), asks("3")]}), 3000),
            (json!({"containers": [asks("1")], "initContainers": [sidecar, asks("2")]}), 2100),
            (json!({"containers": [asks("2")], "initContainers": [asks("2"), sidecar]}), 2100),
            (json!({"containers": [asks("1")], "resources": asks("4")["resources"]}), 4000),
            (json!({"containers": [asks("1")], "overhead": {"cpu": "5m"}}), 1005),
        ] {
            let demands: Demands = serde_json::from_value(spec.clone()).unwrap();
            assert_eq!(demands.requests()["cpu"], thousandths, "{spec}");
        }
    }
}
