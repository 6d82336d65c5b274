//! A CSI driver for the lab, and the four helpers that Kubernetes needs beside any driver.
//!
//! Its "cloud" is a folder that every node sees. A disk is a file there, attaching it makes a loop
//! device, and a [`Fault`] left in the folder makes the driver misbehave for one claim.

mod attacher;
mod cable;
mod cloud;
mod controller;
pub mod csi;
mod disk;
mod ext4;
mod fault;
mod names;
mod node;
mod plugin;
mod provisioner;
mod reconcile;
mod registrar;
mod resizer;
mod socket;

pub use attacher::run_attacher;
pub use cloud::{Cloud, Naming};
pub use fault::{Effect, Fault, Step};
pub use names::{CLAIM_NAME, CLAIM_NAMESPACE, NAME};
pub use plugin::{Disks, Plugin};
pub use provisioner::run_provisioner;
pub use registrar::run_registrar;
pub use resizer::run_resizer;
