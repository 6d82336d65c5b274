//! What the unit tests share.

pub(crate) mod cloud;
pub(crate) mod machine;
pub(crate) mod rig;

use clap::Parser;
use proptest::test_runner::{self, RngSeed};

use crate::{
    call::{Call, CallId, End, EndedBy, Moment, Subject},
    config::Config,
    method::Method,
};

/// With a fixed seed, a failure can be repeated.
pub(crate) fn seeded(cases: u32) -> test_runner::Config {
    let rng_seed = RngSeed::Fixed(0x0063_7369);
    test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

pub(crate) fn config(flags: &[&str]) -> Config {
    Config::parse_from(["sidecar", "--listen=/a", "--upstream=/b"].iter().chain(flags))
}

pub(crate) fn method_path(name: &str) -> String {
    let service = match name {
        "Probe" | "GetPluginInfo" => "Identity",
        _ if name.starts_with("Node") => "Node",
        _ => "Controller",
    };
    format!("/csi.v1.{service}/{name}")
}

pub(crate) fn call(id: CallId, method: Method, subject: Subject, start: Moment) -> Box<Call> {
    Box::new(Call { id, method, start, timeout: None, subject, end: None, blocked_by: None })
}

pub(crate) fn end(code: tonic::Code, at: Moment) -> End {
    End { at, by: EndedBy::Driver, code, message: None }
}
