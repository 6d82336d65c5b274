//! The webhook against the real API server. Pods here never start, so no kubelet is needed.
//!
//! Its decisions under lag and outages are tested in its own crate, on a paused clock.

pub(crate) mod modes;
pub(crate) mod outages;
pub(crate) mod races;
pub(crate) mod replicas;
pub(crate) mod reservations;
pub(crate) mod server;
pub(crate) mod shapes;
pub(crate) mod workloads;
