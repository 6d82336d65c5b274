//! What injection leaves in a pod.

/// The sidecar's container, and the volume for the driver's private socket.
pub const NAME: &str = mountguard_model::SIDECAR;
/// On each pod that has the sidecar, with its [`Role`](super::Role) as the value.
pub const LABEL: &str = mountguard_model::SIDECAR_ROLE;
pub(super) const STATE_VOLUME: &str = "mountguard-state";
pub(super) const METRICS_PORT: &str = "mountguard.io/metrics-port";
pub(super) const UNDO: &str = "mountguard.io/sidecar-undo";
pub(super) const PRIVATE_FOLDER: &str = "/mountguard";
pub(super) const PRIVATE_SOCKET: &str = "/mountguard/csi.sock";
