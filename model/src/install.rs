//! The objects, other than a Deployment, that make up an install of mountguard, and its marks.

use crate::fields::{Text, fields};
use crate::meta::{ObjectMeta, Reference};
use crate::selector::LabelSelector;

/// The annotation in which the webhook lists, separated by commas, each
/// [`OwnershipChange`](crate::OwnershipChange) that it made to a pod.
pub const OWNERSHIP_CHANGED: &str = "mountguard.io/ownership-changed";

/// The name of the sidecar's container.
pub const SIDECAR: &str = "mountguard-sidecar";
/// The label of each pod that has the sidecar, whose value is `node` or `controller`.
pub const SIDECAR_ROLE: &str = "mountguard.io/sidecar";

fields! {
    /// Mutating or validating.
    WebhookConfiguration { metadata: ObjectMeta, webhooks: Vec<Webhook> }
    Webhook {
        name: Text,
        failure_policy: Text,
        client_config: WebhookClientConfig,
        namespace_selector: LabelSelector,
    }
    WebhookClientConfig { service: Reference }

    RoleBinding { metadata: ObjectMeta, role_ref: Reference, subjects: Vec<Reference> }
}
