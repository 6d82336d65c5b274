//! One node after another fails under pods that flush each write, and the leader is killed meanwhile.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use mountguard_lab::install::NAMESPACE;
use mountguard_lab::machine::Machine;
use mountguard_lab::objects::{disk, workload};
use mountguard_lab::scribe::{Scribe, scribe};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{controller, kill};
use mountguard_model::FAILED_OVER;

/// The chart's `failoverAfter`, in seconds.
pub(crate) const FAILOVER_AFTER: u64 = 10;
const APPS: [(&str, &str, &str); 4] = [
    ("StatefulSet", "a", "deny"),
    ("StatefulSet", "b", "queue"),
    ("Deployment", "c", "deny"),
    ("Deployment", "d", "queue"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cut {
    /// Its pods write on until their disks are detached.
    Network,
    /// The cloud notices.
    Power,
    /// It is back at about the time of the failover: before it, in the middle or after it.
    Brief,
}

struct Cuts {
    random: Rng,
    space: Space,
    /// For each app, all its pods so far.
    lines: [Vec<Scribe>; APPS.len()],
}

/// Prints its rows.
pub(crate) fn check(random: Rng, count: usize) {
    let mut cuts = Cuts::start(random);
    // Dealt out, so that a short run has no kind twice.
    let mut kinds = [Cut::Network, Cut::Power, Cut::Brief];
    cuts.random.shuffle(&mut kinds);
    let kinds = kinds.into_iter().cycle().take(count).collect_vec();
    let mut flushed = 0;
    for cut in &kinds {
        flushed = cuts.suffer(*cut);
    }
    let moves: usize = cuts.lines.iter().map(|it| it.len() - 1).sum();
    println!("| Node cuts, and pods that failed over | {kinds:?}, and {moves} |");
    println!(
        "| Flushed writes of those pods, all kept and none beside another pod's | {flushed} |"
    );
}

impl Cuts {
    fn start(random: Rng) -> Self {
        let space = Space::guarded_by("chart");
        for (kind, name, mode) in APPS {
            space.create(&disk(name).annotation("mountguard.io/rwo", mode));
            space.create(&workload(kind, name, scribe(name)));
        }
        let lines = APPS.map(|(_, name, _)| vec![Scribe::of(&space, name)]);
        Self { random, space, lines }
    }

    /// Returns how many writes the pods that are gone have flushed.
    fn suffer(&mut self, cut: Cut) -> usize {
        let victim = self.random.choice(&self.lines).unwrap().last().unwrap().node();
        let machine = Machine::expendable(if victim == "node-1" { "node-1" } else { "node-2" });
        if cut == Cut::Power {
            machine.power_off();
        } else {
            machine.cut_off();
        }
        machine.await_unreachable();
        if cut == Cut::Power {
            machine.mark_shut_down();
        }
        sleep(Duration::from_millis(self.random.u64(..FAILOVER_AFTER * 1200)));

        let mut fenced = Vec::new();
        if cut != Cut::Brief {
            kill::kill_container(NAMESPACE, &controller::leader(), "controller");
            for (app, line) in self.lines.iter().enumerate() {
                if let Some(old) = line.last().filter(|it| it.node() == machine.name) {
                    old.await_successor(&self.space);
                    fenced.push((app, line.len() - 1, old.last_on_disk()));
                }
            }
        }
        machine.bring_back();
        until("the node to take pods again", || !machine.has_taint(FAILED_OVER));
        for (app, place, last) in fenced {
            assert_eq!(self.lines[app][place].last_on_disk(), last, "a second writer");
        }

        let check = |line: &mut Vec<Scribe>| {
            let now = Scribe::of(&self.space, &line[0].app);
            line.retain(|it| it.uid() != now.uid());
            let flushed = now.check_inheritance(&self.space, &*line);
            line.push(now);
            flushed
        };
        self.lines.iter_mut().map(check).sum()
    }
}
