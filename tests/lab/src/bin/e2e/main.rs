//! End-to-end tests.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod admission;
mod certificates;
mod chart;
mod controller;
mod drains;
mod driver;
mod failover;
mod fixes;
mod harness;
mod ownership;
mod plugin;
mod queue;
mod recipes;
mod shared;
mod sidecar;

use std::process::ExitCode;

use crate::harness::Test;

const SUITES: &[&[Test]] = &[
    admission::reservations::TESTS,
    admission::outages::TESTS,
    admission::replicas::TESTS,
    certificates::TESTS,
    controller::explain::TESTS,
    queue::one_writer::TESTS,
    queue::turns::TESTS,
    queue::rollout::TESTS,
    ownership::TESTS,
    fixes::TESTS,
    recipes::TESTS,
    controller::wake::TESTS,
    controller::second_pod::TESTS,
    controller::survival::TESTS,
    queue::stranded::TESTS,
    queue::colocate::TESTS,
    queue::drain::TESTS,
    drains::TESTS,
    queue::leader::TESTS,
    plugin::fix::TESTS,
    plugin::in_use::TESTS,
    plugin::steps::TESTS,
    plugin::teardown::TESTS,
    plugin::runbook::TESTS,
    plugin::why::TESTS,
    sidecar::findings::TESTS,
    driver::TESTS,
    plugin::unwritable::TESTS,
    plugin::commands::TESTS,
    admission::races::TESTS,
    admission::shapes::TESTS,
    admission::modes::TESTS,
    admission::server::TESTS,
    admission::workloads::TESTS,
    sidecar::go_client::TESTS,
    sidecar::refusal::TESTS,
    sidecar::restarts::TESTS,
    chart::rendering::TESTS,
    chart::rights::TESTS,
    chart::upgrade::TESTS,
    chart::injection::TESTS,
    chart::monitoring::TESTS,
    controller::sick::TESTS,
    failover::rescue::TESTS,
    failover::speed::TESTS,
    failover::refusals::TESTS,
    failover::leader::TESTS,
    chart::lifecycle::TESTS,
];

fn main() -> ExitCode {
    harness::run(SUITES)
}
