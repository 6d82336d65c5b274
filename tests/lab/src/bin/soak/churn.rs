//! Workers that each want a pod on one of a few claims.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use mountguard_lab::api::{self, Reply};
use mountguard_lab::lab;
use mountguard_lab::objects::{HOSTNAME, Object, disk, pod};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually_within, until};
use serde_json::{Value, json};

use crate::holders::{Holders, Mode};

/// Kubernetes backs off for up to 2 minutes after a failed attach or mount, and may do so again.
const PATIENCE: Duration = Duration::from_mins(8);

/// It may go to any node.
pub(crate) fn user(name: &str, claim: &str) -> Object {
    pod(name).claiming(claim)
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It is deleted once it has run.
    Runs,
    /// It is deleted at once, be that in line, in its release or in its start.
    IsCancelled,
    /// It ends by itself and stays, and no worker waits for it.
    Ends,
}

pub(crate) struct Churn {
    mode: Mode,
    claims: &'static [&'static str],
    pub workers: usize,
    pub space: Space,
    holders: Holders,
    started: AtomicUsize,
    cancelled: AtomicUsize,
    rejected: AtomicUsize,
    failed: AtomicUsize,
}

impl Churn {
    pub(crate) fn under(mode: Mode) -> Self {
        let (claims, workers) = match mode {
            Mode::Deny => (&["a", "b", "c", "d"][..], 8),
            Mode::Queue | Mode::Colocate => (&["a", "b"][..], 4),
        };
        let space = Space::guarded_by("chart");
        for claim in claims {
            space.create(&disk(claim).annotation("mountguard.io/rwo", mode.name()));
            space.volume(claim);
        }
        let holders = Holders::watch(&space, mode);
        let [started, cancelled, rejected, failed] = Default::default();
        Self { mode, claims, workers, space, holders, started, cancelled, rejected, failed }
    }

    /// Every pod that is stored and not cancelled must come to run, even after `end`.
    pub(crate) fn work(&self, mut random: Rng, end: Instant) {
        while Instant::now() < end {
            let name = lab::unique("pod");
            let (pod, fate) = self.next_pod(&name, &mut random);
            let reply = self.space.try_create(&pod);
            let outcome = if reply.message().contains("denied the request: ReadWriteOnce") {
                &self.rejected
            // A create that lost its answer may have been stored all the same.
            } else if reply.is_ok() || self.ask("GET", &name).is_ok() {
                self.follow(&name, fate, &mut random)
            } else {
                &self.failed
            };
            outcome.fetch_add(1, Relaxed);
            sleep(Duration::from_millis(random.u64(..400)));
        }
    }

    fn next_pod(&self, name: &str, random: &mut Rng) -> (Object, Fate) {
        let pod = user(name, random.choice(self.claims).unwrap());
        if self.mode == Mode::Deny {
            return (pod, Fate::Runs);
        }
        // Left to themselves, the pods of a claim would be on both nodes.
        let node = json!({"key": HOSTNAME, "operator": "In", "values": [format!("node-{}", random.u8(1..=2))]});
        let wish = json!({"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 100, "preference": {"matchExpressions": [node]}},
        ]});
        let pod = pod.spec(json!({"affinity": {"nodeAffinity": wish}}));
        match random.u8(..5) {
            0 => (pod, Fate::IsCancelled),
            1 => (pod.script("sleep 1").label("ends", "true"), Fate::Ends),
            _ => (pod, Fate::Runs),
        }
    }

    fn follow(&self, pod: &str, fate: Fate, random: &mut Rng) -> &AtomicUsize {
        if fate == Fate::Runs {
            eventually_within(PATIENCE, &format!("{pod} to run"), || {
                api::is_ready(&self.ask("GET", pod).body).then_some(())
            });
        }
        sleep(Duration::from_millis(random.u64(..1000)));
        if fate != Fate::Ends {
            self.ask("DELETE", pod);
        }
        if fate == Fate::IsCancelled { &self.cancelled } else { &self.started }
    }

    /// Until the API server is there to answer.
    fn ask(&self, method: &str, pod: &str) -> Reply {
        let path = format!("{}/{pod}", api::collection("Pod", &self.space.name));
        eventually_within(PATIENCE, "the API server", || {
            Some(api::request(method, &path, &Value::Null))
                .filter(|it| it.is_ok() || it.code == 404)
        })
    }

    /// Waits for the lines to empty, and prints its rows.
    pub(crate) fn check(&self) {
        let [started, cancelled, rejected, failed] =
            [&self.started, &self.cancelled, &self.rejected, &self.failed]
                .map(|it| it.load(Relaxed));
        until("the watch to see every pod", || self.holders.seen().pods.len() >= started);
        eventually_within(PATIENCE, "no pod to be left gated, or yet to end", || {
            let has_ended = |pod: &Value| pod["status"]["phase"] == "Succeeded";
            let have_ended = self.space.list("Pod", "ends").iter().all(has_ended);
            (have_ended && self.holders.seen().gated.is_empty()).then_some(())
        });

        let (mode, seen) = (self.mode.name(), self.holders.seen());
        let (released, joined) = (seen.released.len(), seen.joined.len());
        println!(
            "| Creates under `{mode}` | {started} started, {cancelled} cancelled, {rejected} rejected, \
             {failed} failed closed or met no API server. {released} came through the gate |"
        );
        let (clash, was_contested) = match self.mode {
            Mode::Deny => ("two holders", rejected > 0 && released == 0),
            Mode::Queue => ("two released pods that had not stopped", released > self.claims.len()),
            Mode::Colocate => ("pods on two nodes", released > 0 && joined > 0),
        };
        println!("| Moments at which one such claim had {clash} | {} |", seen.clashes.len());
        assert_eq!(seen.clashes, [""; 0]);
        assert!(started > 0 && was_contested, "no claim was contested under {mode}");
    }

    /// The pods that the watch saw come through the gate.
    pub(crate) fn released(&self) -> usize {
        self.holders.seen().released.len()
    }
}
