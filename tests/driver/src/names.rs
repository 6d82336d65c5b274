//! The names on which the driver and its helpers must agree.

/// The driver's name in Kubernetes.
pub const NAME: &str = "lab.mountguard.io";

/// The keys under which a provisioner names the claim in `CreateVolume`.
pub const CLAIM_NAME: &str = "csi.storage.k8s.io/pvc/name";
pub const CLAIM_NAMESPACE: &str = "csi.storage.k8s.io/pvc/namespace";
