//! The benchmarks, which `tests/bench` builds and runs. Each checks its answers and prints a table.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]
#![allow(clippy::cast_precision_loss, reason = "figures are printed to three digits")]

mod api_server;
mod controller;
mod loopback;
mod plugin;
mod queue;
mod report;
mod sidecar;
mod start;
mod trouble;
mod webhook;
mod world;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("webhook") => webhook::run(),
        Some("controller") => controller::run(),
        Some("sidecar") => sidecar::run(),
        Some("plugin") => plugin::run(),
        Some("api-server") => api_server::run(),
        Some("queue") => queue::run(),
        Some("start") => start::run(),
        other => panic!("no benchmark is called {other:?}"),
    }
}
