//! The objects that make up an install of mountguard.

use std::collections::BTreeMap;

use super::storage::Requirement;
use super::{Metadata, Pod, Reference, fields};

fields! {
    /// Any object whose existence and labels are all that matters.
    Named { metadata: Metadata }

    Deployment { metadata: Metadata, spec: DeploymentSpec, status: DeploymentStatus }
    DeploymentSpec { replicas: u32, template: Pod }
    DeploymentStatus { ready_replicas: u32, replicas: u32, updated_replicas: u32 }

    /// Mutating or validating.
    Configuration { metadata: Metadata, webhooks: Vec<Webhook> }
    Webhook {
        name: String,
        failure_policy: String,
        client_config: ClientConfig,
        namespace_selector: Selector,
    }
    ClientConfig { service: Reference }
    Selector { match_labels: BTreeMap<String, String>, match_expressions: Vec<Requirement> }

    Binding { metadata: Metadata, role_ref: Reference, subjects: Vec<Reference> }
}

impl Selector {
    /// As `kubectl get -l` takes it.
    pub(crate) fn spelled(&self) -> String {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let rules =
            self.match_expressions.iter().map(
                |Requirement { key, operator, values }| match operator.as_str() {
                    "Exists" => key.clone(),
                    "DoesNotExist" => format!("!{key}"),
                    _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
                },
            );
        labels.chain(rules).collect::<Vec<_>>().join(",")
    }
}
