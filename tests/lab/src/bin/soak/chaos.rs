//! Kills one part of the system after another. One webhook replica and one sidecar are spared, so
//! that their memory can be followed.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use fastrand::Rng;
use mountguard_lab::controller::leader;
use mountguard_lab::install::{DRIVER, NAMESPACE, WEBHOOK_PODS, driver_pod};
use mountguard_lab::kill;
use mountguard_lab::sidecar::Sidecar;
use mountguard_lab::wait::eventually;
use mountguard_lab::{api, usage};
use mountguard_proto::v1::Severity;

const SIDECAR: &str = "mountguard-sidecar";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Webhook,
    Controller,
    Sidecar,
    Driver,
    ApiServer,
}

pub(crate) struct Chaos {
    random: Rng,
    /// Shuffled and dealt out, so that a short run has one of each.
    deck: Vec<Victim>,
    kills: BTreeMap<Victim, u32>,
    replicas: Vec<String>,
    spared: [u32; 2],
}

impl Chaos {
    pub(crate) fn new(random: Rng) -> Self {
        let mut replicas: Vec<String> = api::list("Pod", NAMESPACE, WEBHOOK_PODS)
            .iter()
            .map(|pod| api::name_of(pod).into())
            .collect();
        let spared = [
            kill::container_processes(NAMESPACE, &replicas.remove(0), "webhook"),
            kill::container_processes(DRIVER, api::name_of(&driver_pod(Some("node-1"))), SIDECAR),
        ];
        Self {
            random,
            deck: Vec::new(),
            kills: BTreeMap::new(),
            replicas,
            spared: spared.map(|all| all[0]),
        }
    }

    /// Returns the heaps of the spared webhook and sidecar afterwards.
    pub(crate) fn rage(&mut self, end: Instant) -> [f64; 2] {
        while Instant::now() < end {
            std::thread::sleep(Duration::from_millis(self.random.u64(2000..10_000)));
            if self.deck.is_empty() {
                self.deck = vec![
                    Victim::Webhook,
                    Victim::Controller,
                    Victim::Sidecar,
                    Victim::Driver,
                    Victim::ApiServer,
                ];
                self.random.shuffle(&mut self.deck);
            }
            let victim = self.deck.pop().unwrap();
            self.kill(victim);
            *self.kills.entry(victim).or_default() += 1;
        }
        self.spared.map(usage::heap)
    }

    pub(crate) fn kills(&self) -> u32 {
        self.kills.values().sum()
    }

    fn kill(&mut self, victim: Victim) {
        let (namespace, pod, container) = match victim {
            Victim::ApiServer => return kill::restart_api_server(&[]),
            Victim::Webhook => {
                (NAMESPACE, self.random.choice(&self.replicas).unwrap().clone(), "webhook")
            }
            Victim::Controller => (NAMESPACE, leader(), "controller"),
            Victim::Sidecar => {
                let node = self.random.choice([Some("node-2"), None]).unwrap();
                // Its findings end with it.
                check_findings_of(node);
                (DRIVER, api::name_of(&driver_pod(node)).into(), SIDECAR)
            }
            Victim::Driver => {
                let node = self.random.choice([Some("node-1"), Some("node-2"), None]).unwrap();
                (DRIVER, api::name_of(&driver_pod(node)).into(), "driver")
            }
        };
        eventually("the last victim to be back", || {
            kill::container_processes(namespace, &pod, container).pop()
        });
        kill::kill_container(namespace, &pod, container);
    }
}

pub(crate) fn check_findings() {
    [Some("node-1"), Some("node-2"), None].into_iter().for_each(check_findings_of);
}

fn check_findings_of(node: Option<&str>) {
    let findings = node.map_or_else(Sidecar::of_controller, Sidecar::on).findings("");
    let critical: Vec<_> =
        findings.iter().filter(|it| it.severity() == Severity::Critical).collect();
    assert!(critical.is_empty(), "{critical:?}");
}

impl fmt::Display for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kills: Vec<_> =
            self.kills.iter().map(|(victim, count)| format!("{victim:?} × {count}")).collect();
        f.write_str(&kills.join(", "))
    }
}
