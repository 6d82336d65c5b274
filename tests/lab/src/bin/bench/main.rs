//! The benchmarks, which `tests/bench` builds and runs. Each checks its answers and prints a table.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]
#![allow(clippy::cast_precision_loss, reason = "figures are printed to three digits")]

mod api_server;
mod burst;
mod controller;
mod incidents;
mod loopback;
mod plugin;
mod queue;
mod replica_loss;
mod report;
mod sidecar;
mod trouble;
mod webhook;
mod world;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("webhook") => webhook::run(),
        Some("controller") => controller::run(),
        Some("sidecar") => sidecar::run(),
        Some("bare-relay") => sidecar::bare::run(),
        Some("plugin") => plugin::run(),
        Some("api-server") => api_server::run(),
        Some("burst") => burst::run(),
        Some("replica-loss") => replica_loss::run(),
        Some("queue") => queue::run(),
        Some("incidents") => incidents::run(std::env::args().skip(1)),
        Some("start") => incidents::run(["start", "files"].map(String::from)),
        other => panic!("no benchmark is called {other:?}"),
    }
}
