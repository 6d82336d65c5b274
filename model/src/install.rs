//! The objects, other than a Deployment, that make up an install of mountguard, and its marks.

use crate::fields::{Text, fields};
use crate::meta::{ObjectMeta, Reference};
use crate::selector::LabelSelector;

/// The annotation in which the webhook lists, separated by commas, each
/// [`OwnershipChange`](crate::OwnershipChange) that it made to a pod.
pub const OWNERSHIP_CHANGED: &str = "mountguard.io/ownership-changed";

/// The controller's name, and the source of its Events.
pub const CONTROLLER: &str = "mountguard-controller";
/// The type of the condition in which the controller names a pod's cause.
pub const STUCK: &str = "mountguard.io/Stuck";
/// The type of the condition that says that a node is sick.
pub const SICK: &str = "mountguard.io/Sick";
/// The type of the condition that says how often it has been, and since when it is on probation.
pub const PROBATION: &str = "mountguard.io/Probation";
/// The key of the taint that keeps new pods off a sick node.
pub const SICK_TAINT: &str = "mountguard.io/sick";
/// The annotation in which a node lists the workloads whose pods were moved off it.
pub const MOVED: &str = "mountguard.io/moved";
/// The type of the condition that says why a pod is left on an unreachable node.
pub const FAILOVER_CONDITION: &str = "mountguard.io/Failover";
/// The reason of the `DisruptionTarget` condition of a pod that a failover has marked Failed.
pub const FAILOVER_REASON: &str = "FailoverByMountguard";
/// The reasons of its Events that name a cause, and that take one back.
pub const STUCK_REASON: &str = "VolumeStuck";
pub const UNSTUCK_REASON: &str = "VolumeUnstuck";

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
