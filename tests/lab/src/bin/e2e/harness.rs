//! Lists of tests, and what keeps them out of each other's way.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use mountguard_lab::lab;
use parking_lot::RwLock;

/// Most of a test's time goes in waiting for Kubernetes.
const AT_ONCE: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    /// Any version of the control plane.
    Api,
    /// The current version of the control plane, or none at all.
    Lab,
    Kubelets,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Group {
    Together,
    /// It disturbs the whole cluster.
    Alone,
    /// Only `tests/long` runs it, and with no other beside it.
    Long,
}

pub(crate) struct Test {
    pub name: &'static str,
    pub needs: Needs,
    pub group: Group,
    pub run: fn(),
}

/// Lists a module's tests by what they need, and by their group if that is not `Together`.
macro_rules! tests {
    ($($needs:ident $($group:ident)?: $test:ident,)+) => {
        pub(crate) const TESTS: &[crate::harness::Test] = &[$(crate::harness::Test {
            name: concat!(module_path!(), "::", stringify!($test)),
            needs: crate::harness::Needs::$needs,
            group: [$(crate::harness::Group::$group,)? crate::harness::Group::Together][0],
            run: $test,
        }),+];
    };
}
pub(crate) use tests;

/// A first argument of `--together`, `--alone` or `--long` chooses a group, and `--oldest` the tests
/// that any version of Kubernetes must pass. The rest are as for `cargo test`.
pub(crate) fn run(suites: &[&'static [Test]]) -> ExitCode {
    static CLUSTER: RwLock<()> = RwLock::new(());
    let mut words: Vec<_> = std::env::args().collect();
    let choice: Option<fn(&&Test) -> bool> = match words.get(1).map(String::as_str) {
        Some("--together") => Some(|test| test.group == Group::Together),
        Some("--alone") => Some(|test| test.group == Group::Alone),
        Some("--long") => Some(|test| test.group == Group::Long),
        Some("--oldest") => Some(|test| test.needs == Needs::Api && test.group != Group::Long),
        _ => None,
    };
    words.drain(1..=usize::from(choice.is_some()));
    let mut arguments = Arguments::from_iter(words);
    arguments.test_threads.get_or_insert(AT_ONCE);

    let mut chosen: Vec<_> =
        suites.iter().copied().flatten().filter(choice.unwrap_or(|_| true)).collect();
    chosen.sort_by_key(|test| test.group);
    if chosen.iter().all(|test| test.group != Group::Together) {
        // The lock would let them in one at a time too, but in no set order.
        arguments.test_threads = Some(1);
    }
    let trials = chosen.into_iter().map(|test| {
        let trial = Trial::test(test.name.trim_start_matches("e2e::"), || {
            let _turn = match test.group {
                Group::Together => (None, Some(CLUSTER.read())),
                Group::Alone | Group::Long => (Some(CLUSTER.write()), None),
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
