//! The objects, other than a Deployment, that make up an install of mountguard.

use crate::fields::{Text, fields};
use crate::meta::{ObjectMeta, Reference};
use crate::selector::LabelSelector;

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
