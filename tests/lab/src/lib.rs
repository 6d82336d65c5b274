//! What the demo and the end-to-end tests share. It runs under `tests/cluster/lab run`.
//!
//! Every call blocks, and panics with the cause when it fails.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::missing_panics_doc,
    reason = "test code"
)]
#![allow(clippy::return_self_not_must_use, reason = "test code")]

pub mod api;
pub mod controller;
pub mod forwarder;
pub mod gate;
pub mod install;
pub mod kill;
pub mod lab;
pub mod machine;
pub mod objects;
pub mod paper;
pub mod process;
pub mod recording;
pub mod rig;
pub mod scribe;
pub mod sidecar;
pub mod space;
pub mod usage;
pub mod wait;
pub mod webhook;
pub mod writer;
