//! The time until the pod runs, in each incident, on plain Kubernetes and then with mountguard.
//!
//! The plain side comes first, before anything of mountguard is in the cluster.

mod causes;
mod claims;
mod files;
mod nodes;
mod trial;

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use itertools::Itertools;
use mountguard_lab::install::{self, NAMESPACE, SIDECAR_IMAGE};
use mountguard_lab::objects::parse_all;
use mountguard_lab::wait::until;
use mountguard_lab::{api, controller, lab};
use mountguard_lab_driver::NAME;

use self::trial::{Ending, Mode, Outcome, Side};
use crate::report::table;

const SIDES: [&str; 2] = ["plain", "guarded"];

#[derive(Parser)]
struct Arguments {
    /// Only these incidents, and only this side.
    #[arg(value_parser = PossibleValuesParser::new(INCIDENTS.iter().map(|it| it.word).chain(SIDES)))]
    words: Vec<String>,
    /// How many seconds plain Kubernetes gets to recover.
    #[arg(long, default_value_t = trial::LIMIT.as_secs())]
    limit: u64,
}

/// When an incident is staged. They go in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// With nothing else at work.
    Alone,
    /// The same, but on the plain side the files are made while it waits.
    DeadNode,
    /// With nothing else at work, once the files are made.
    Files,
    /// On the plain side these wait together: what is stuck is on `node-2`, and what works is on
    /// `node-1` with its volume mounted.
    Together,
    /// It joins them last, since it breaks that node's mounts and may leave it tainted.
    SickNode,
}

struct Incident {
    word: &'static str,
    title: &'static str,
    /// Each is a row.
    modes: &'static [Mode],
    turn: Turn,
    stage: fn(Side) -> Ending,
}

static INCIDENTS: [Incident; 8] = [
    Incident {
        word: "files",
        title: "A pod with `fsGroup` starts again on 2,000,000 files",
        modes: &[Mode::Default],
        turn: Turn::Files,
        stage: files::restart,
    },
    Incident {
        word: "rollout",
        title: "A one-replica Deployment with the default strategy rolls out to another node",
        modes: &[Mode::Queue],
        turn: Turn::Together,
        stage: claims::rollout,
    },
    Incident {
        word: "jobs",
        title: "Six Jobs of 3 s on one claim, until the last is done",
        modes: &[Mode::Queue, Mode::Colocate],
        turn: Turn::Alone,
        stage: claims::jobs,
    },
    Incident {
        word: "backup",
        title: "A backup of a running database prefers the other node, until it is done",
        modes: &[Mode::Colocate],
        turn: Turn::Together,
        stage: claims::backup,
    },
    Incident {
        word: "dead",
        title: "A node is cut off under a StatefulSet's and a Deployment's pod",
        modes: &[Mode::Fenced],
        turn: Turn::DeadNode,
        stage: nodes::dead,
    },
    Incident {
        word: "sick",
        title: "Three pods land on a Ready node whose mounts fail",
        modes: &[Mode::Move],
        turn: Turn::SickNode,
        stage: nodes::sick,
    },
    Incident {
        word: "hung",
        title: "A mount hangs, until the pod shows why",
        modes: &[Mode::Default],
        turn: Turn::Together,
        stage: causes::hung_mount,
    },
    Incident {
        word: "multi-attach",
        title: "A second pod wants a claim on another node, until it shows why not",
        modes: &[Mode::Default],
        turn: Turn::Alone,
        stage: causes::second_pod,
    },
];

/// By an incident's word.
type Outcomes = HashMap<(&'static str, Side), Outcome>;

/// The first argument is the benchmark's name.
pub(crate) fn run(arguments: impl IntoIterator<Item = String>) {
    let Arguments { words, limit } = Arguments::parse_from(arguments);
    let (sides, words): (Vec<_>, Vec<_>) =
        words.iter().map(String::as_str).partition(|it| SIDES.contains(it));
    let is_chosen = |among: &[&str], word| among.is_empty() || among.contains(&word);
    let chosen = INCIDENTS.iter().filter(|it| is_chosen(&words, it.word)).collect_vec();
    let in_turn = chosen.iter().copied().sorted_by_key(|it| it.turn).collect_vec();

    let plain = Side::Plain { limit: Duration::from_secs(limit) };
    let mut outcomes = Outcomes::new();
    install::driver();
    if is_chosen(&sides, "plain") {
        outcomes.extend(run_plain(&in_turn, plain));
    }
    if is_chosen(&sides, "guarded") {
        outcomes.extend(run_guarded(&in_turn));
    }

    table(
        "The time until the pod runs",
        &["Incident", "Mode", "Plain Kubernetes", "With mountguard"],
    );
    for incident in chosen {
        for &mode in incident.modes {
            let [plain, guarded] = [plain, Side::Guarded(mode)].map(|side| {
                outcomes.get(&(incident.word, side)).map_or("Not run".into(), Outcome::to_string)
            });
            println!("| {} | {mode} | {plain} | {guarded} |", incident.title);
        }
    }
}

fn run_plain(incidents: &[&Incident], side: Side) -> Outcomes {
    assert!(api::get("Namespace", "", NAMESPACE).is_none(), "the plain side needs a new lab");
    let needs_files = incidents.iter().any(|it| it.turn == Turn::Files);
    thread::scope(|scope| {
        let (mut outcomes, mut waiting) = (Outcomes::new(), Vec::new());
        for incident in incidents {
            let (key, ending) = ((incident.word, side), begin(incident, side));
            if incident.turn >= Turn::Together {
                waiting.push((key, scope.spawn(ending)));
                continue;
            }
            if incident.turn == Turn::DeadNode && needs_files {
                scope.spawn(files::prepare);
            }
            outcomes.insert(key, ending());
        }
        outcomes.extend(waiting.into_iter().map(|(key, it)| (key, it.join().unwrap())));
        outcomes
    })
}

fn run_guarded(incidents: &[&Incident]) -> Outcomes {
    await_calm();
    install_mountguard();
    let rows = incidents.iter().flat_map(|it| it.modes.iter().map(move |mode| (it, *mode)));
    rows.map(|(it, mode)| ((it.word, Side::Guarded(mode)), begin(it, Side::Guarded(mode))()))
        .collect()
}

/// With the chart's own waits, in place of the short ones of the lab's values.
fn install_mountguard() {
    let defaults = parse_all(&fs::read_to_string(lab::source("deploy/chart/values.yaml")).unwrap());
    let stuck_after = defaults[0].0["controller"]["stuckAfter"].as_str().unwrap();
    install::chart(&format!(
        "--set controller.stuckAfter={stuck_after},controller.sickNode=move \
         --set 'controller.failover=fenced,controller.fencingDrivers={{{NAME}}}' \
         --set 'sidecar.extraArgs={{--node-limit=100,--min-free-inotify=0}}'"
    ));
    install::await_injection(Some(SIDECAR_IMAGE));
    install::restart_driver();
    controller::leaders_identity();
}

/// Stages it. Its ending tells standard error, since the table is long in coming.
fn begin(incident: &Incident, side: Side) -> Ending {
    await_calm();
    let (word, began) = (incident.word, Instant::now());
    eprintln!("{word}, {side}: staging");
    let ending = (incident.stage)(side);
    Box::new(move || {
        let outcome = ending();
        eprintln!("{word}, {side}: {outcome}; {:.0?} with staging and checks", began.elapsed());
        outcome
    })
}

/// Waits until nothing is left of the incidents that are over.
fn await_calm() {
    until("earlier namespaces and taints to go", || {
        api::list("Namespace", "", "").iter().all(|it| it["status"]["phase"] == "Active")
            && api::list("Node", "", "").iter().all(|it| it["spec"]["taints"].is_null())
    });
}
