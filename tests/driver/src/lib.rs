//! A CSI driver for the lab, and the three helpers that Kubernetes needs beside any driver.
//!
//! Its "cloud" is a folder that every node sees. A disk is a file there, attaching it makes a loop
//! device, and a [`Fault`] left in the folder makes the driver misbehave for one claim.

mod attacher;
mod cloud;
mod controller;
mod disk;
mod fault;
mod node;
mod plugin;
mod provisioner;
mod reconcile;
mod registrar;
mod socket;

pub use attacher::run_attacher;
pub use cloud::{Cloud, Naming};
pub use fault::{Effect, Fault, Step};
pub use plugin::{Disks, Plugin};
pub use provisioner::run_provisioner;
pub use registrar::run_registrar;

/// The driver's name in Kubernetes.
pub const NAME: &str = "lab.mountguard.io";

/// The keys under which a provisioner names the claim in `CreateVolume`.
pub const CLAIM_NAME: &str = "csi.storage.k8s.io/pvc/name";
pub const CLAIM_NAMESPACE: &str = "csi.storage.k8s.io/pvc/namespace";

#[allow(clippy::pedantic, reason = "generated code")]
pub mod csi {
    tonic::include_proto!("csi.v1");
}
