//! End-to-end tests. `--oldest` leaves out those that are not about admission alone.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod admission;
mod certificates;
mod chart;
mod fixes;
mod ownership;
mod plugin;
mod shared;
mod sidecar;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use mountguard_lab::lab;
use parking_lot::RwLock;

/// Most of a test's time goes in waiting for Kubernetes.
const AT_ONCE: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    /// Any version of the control plane.
    Api,
    /// The current version of the control plane, or none at all.
    Lab,
    Kubelets,
}

struct Test {
    name: &'static str,
    needs: Needs,
    /// It disturbs the whole cluster.
    runs_alone: bool,
    run: fn(),
}

/// Lists a module's tests by what they need. `alone` keeps all others away meanwhile.
macro_rules! tests {
    ($($needs:ident $($alone:ident)?: $test:ident,)+) => {
        pub(crate) const TESTS: &[crate::Test] = &[$(crate::Test {
            name: concat!(module_path!(), "::", stringify!($test)),
            needs: crate::Needs::$needs,
            runs_alone: !stringify!($($alone)?).is_empty(),
            run: $test,
        }),+];
    };
}
use tests;

const SUITES: &[&[Test]] = &[
    admission::reservations::TESTS,
    admission::outages::TESTS,
    certificates::TESTS,
    ownership::TESTS,
    fixes::TESTS,
    plugin::why::TESTS,
    sidecar::findings::TESTS,
    plugin::commands::TESTS,
    admission::races::TESTS,
    admission::lag::TESTS,
    admission::shapes::TESTS,
    admission::modes::TESTS,
    admission::server::TESTS,
    admission::workloads::TESTS,
    sidecar::go_client::TESTS,
    sidecar::restarts::TESTS,
    chart::rendering::TESTS,
    chart::injection::TESTS,
    chart::monitoring::TESTS,
    chart::lifecycle::TESTS,
];

fn main() -> ExitCode {
    static CLUSTER: RwLock<()> = RwLock::new(());
    let (oldest, words): (Vec<_>, Vec<_>) = std::env::args().partition(|word| word == "--oldest");
    let mut arguments = Arguments::from_iter(words);
    arguments.test_threads.get_or_insert(AT_ONCE);

    let all = SUITES.iter().copied().flatten();
    let mut chosen: Vec<_> =
        all.filter(|test| oldest.is_empty() || test.needs == Needs::Api).collect();
    chosen.sort_by_key(|test| test.runs_alone);
    let trials = chosen.into_iter().map(|test| {
        let trial = Trial::test(test.name.trim_start_matches("e2e::"), || {
            let _turn = if test.runs_alone {
                (Some(CLUSTER.write()), None)
            } else {
                (None, Some(CLUSTER.read()))
            };
            (test.run)();
            Ok(())
        });
        trial.with_ignored_flag(test.needs == Needs::Kubelets && !lab::has_kubelets())
    });

    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    if conclusion.num_ignored > 0 {
        println!("{} tests did not run: they need kubelets, and so root.", conclusion.num_ignored);
        if std::env::var_os("CI").is_some() {
            return ExitCode::FAILURE;
        }
    }
    conclusion.exit_code()
}
