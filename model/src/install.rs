//! The objects, other than a Deployment, that make up an install of mountguard, and its marks.

use crate::fields::{Text, fields};
use crate::meta::{ObjectMeta, Reference};
use crate::selector::LabelSelector;

/// The annotation in which the webhook lists, separated by commas, each
/// [`OwnershipChange`](crate::OwnershipChange) that it made to a pod.
pub const OWNERSHIP_CHANGED: &str = "mountguard.io/ownership-changed";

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
