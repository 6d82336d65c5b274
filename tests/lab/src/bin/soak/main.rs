//! Pods churn over shared claims while parts of the system are killed at random. Then nodes fail.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "test code")]

mod acts;
mod chaos;
mod churn;
mod cuts;
mod holders;
mod leaks;
mod turns;

use std::time::{Duration, Instant};

use clap::Parser;
use fastrand::Rng;
use mountguard_lab::install;
use mountguard_lab::objects::disk;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab_driver::NAME;
use mountguard_model::GATE;
use serde_json::json;

use self::acts::Acts;
use self::chaos::Chaos;
use self::churn::{Churn, user};
use self::cuts::FAILOVER_AFTER;
use self::holders::{Holders, Mode};

const WAITERS: u64 = 3;
/// How much a heap may grow in the second half of the run, in MiB. [`leaks`] sees far smaller leaks.
const MAX_GROWTH: f64 = 2.0;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=120))]
    minutes: u64,
    /// It fixes each choice, but not the timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many times a node fails afterwards. Each takes about two minutes
    #[arg(long, default_value_t = 3)]
    cuts: usize,
    /// Leave out all but those
    #[arg(long)]
    only_cuts: bool,
}

fn main() {
    let Args { minutes, seed, cuts, only_cuts } = Args::parse();
    if !mountguard_lab::lab::has_kubelets() {
        println!("The soak did not run: it needs kubelets, and so root.");
        return assert!(std::env::var_os("CI").is_none(), "in CI nothing is skipped");
    }
    install::chart(&format!(
        "--set failClosed=true,replicas=3,controller.failover=fenced \
         --set 'controller.failoverAfter={FAILOVER_AFTER}s,controller.fencingDrivers={{{NAME}}}'"
    ));
    install::await_injection(Some(install::SIDECAR_IMAGE));
    install_driver_with_sidecars();
    println!("\n### Soak of {minutes} min, seed {seed}\n\n| Measure | Result |\n|---|---|");
    if only_cuts {
        return cuts::check(Rng::with_seed(seed), cuts);
    }
    churn_amid_chaos(minutes, seed);
    cuts::check(Rng::with_seed(seed), cuts);
    // Last, since its paper nodes count as unreachable.
    leaks::check();
}

fn churn_amid_chaos(minutes: u64, seed: u64) {
    check_that_the_watch_can_fail();
    let churns = Mode::ALL.map(Churn::under);
    let acts = Acts::watch();
    let mut chaos = Chaos::new(Rng::with_seed(seed));
    let half = Duration::from_secs(minutes * 30);
    let halfway = Instant::now() + half;
    let end = halfway + half;
    let heaps = std::thread::scope(|scope| {
        let workers = churns.iter().flat_map(|churn| std::iter::repeat_n(churn, churn.workers));
        for (worker, churn) in (1..).zip(workers) {
            scope.spawn(move || churn.work(Rng::with_seed(seed.wrapping_add(worker)), end));
        }
        scope.spawn(|| acts.add_stuck_pods(end));
        for _ in 0..WAITERS {
            scope.spawn(|| acts.add_waiters(end));
        }
        [halfway, end].map(|until| chaos.rage(until))
    });
    chaos::check_findings();

    println!("| Killed | {chaos} |");
    churns.iter().for_each(Churn::check);
    turns::check(&churns, chaos.kills());
    acts.check();
    for (position, name) in ["webhook", "sidecar"].into_iter().enumerate() {
        let [halfway, last] = heaps.map(|heaps| heaps[position]);
        println!(
            "| The heap of a {name} that was spared, halfway and at the end | {halfway:.1} and {last:.1} MiB |"
        );
        assert!(last - halfway < MAX_GROWTH, "the {name} grows");
    }
}

/// Injection fails open, and on a busy machine the default timeout can run out.
fn install_driver_with_sidecars() {
    install::driver();
    until("a sidecar in each of the driver's pods", || {
        let pods = [Some("node-1"), Some("node-2"), None].map(install::driver_pod);
        let are_injected = pods.iter().all(|pod| pod["spec"]["initContainers"].is_array());
        if !are_injected {
            install::restart_driver();
        }
        are_injected
    });
}

fn check_that_the_watch_can_fail() {
    let space = Space::guarded_by("chart");
    space.create(&disk("data").annotation("mountguard.io/rwo", "off"));
    let watches = Mode::ALL.map(|mode| Holders::watch(&space, mode));
    let gate = json!({"schedulingGates": [{"name": GATE}]});
    // The last one's claim does not exist, so it keeps its gate.
    for pod in [
        user("first", "data").pinned("node-1"),
        user("second", "data").pinned("node-2"),
        user("stranded", "missing").spec(gate),
    ] {
        until(&format!("{} to be admitted", pod.name()), || space.try_create(&pod).is_ok());
    }
    until("a clash under the mode off, and a pod that stays gated", || {
        watches.iter().map(Holders::seen).all(|it| !it.clashes.is_empty() && it.gated.len() == 1)
    });
}
