//! Three leaders at once, as if two had stalled. Each has a cache that lags as it likes, and may be
//! killed between any two of its reads and writes.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use mountguard_fixtures::objects::*;
use mountguard_model::{Kind, Pod, PodPhase, Text, Workload};

use crate::Settings;
use crate::gate::{Claim, Facts, Line, Release, Stay, Tenant, User, Waiter, decide};

const SEEDS: u64 = 3000;
const STEPS: usize = 120;
const CLAIMS: [&str; 3] = ["a", "b", "c"];
const NODES: [&str; 2] = ["n1", "n2"];

/// One version of a pod. It stays in the list after it is deleted.
#[derive(Clone)]
struct Record {
    pod: Rc<Pod>,
    waiter: Arc<Waiter>,
    version: u32,
    pin: Option<Text>,
    deleted: Option<Timestamp>,
    /// What no API shows.
    runs: bool,
}

#[derive(Clone, Default)]
struct Lease {
    version: u32,
    tenants: Vec<Tenant>,
}

enum Write {
    Tenants { claim: usize, lease: Lease },
    Gate { pod: usize, version: u32, pin: Option<Text> },
}

#[derive(Default)]
struct Leader {
    /// How much of the history it has seen.
    seen: usize,
    leases: Option<[Lease; 3]>,
    writes: VecDeque<Write>,
}

struct World<'a> {
    stock: &'a Stock,
    rng: Rng,
    now: Timestamp,
    is_queue: [bool; 3],
    /// The claims of each Deployment, while it wants a pod.
    deployments: [Option<Vec<usize>>; 2],
    pods: Vec<Record>,
    history: Vec<Vec<Record>>,
    leases: [Lease; 3],
    /// The Deployment whose pod was the last to be let through to each claim.
    keepers: [Option<usize>; 3],
}

/// What is the same in every run, parsed once.
struct Stock {
    claims: [[Claim; 2]; 3],
    nodes: Vec<mountguard_model::Node>,
    leaving: Pod,
    settings: Settings,
}

impl Record {
    fn names(&self, claim: usize) -> bool {
        self.waiter.claims.iter().any(|it| it == CLAIMS[claim])
    }

    fn is_gated(&self) -> bool {
        self.deleted.is_none() && self.pod.has_our_gate()
    }

    fn is_live(&self) -> bool {
        self.deleted.is_none() && !self.pod.has_our_gate() && !self.pod.has_finished()
    }

    fn deployment(&self) -> Option<usize> {
        self.waiter.tenant.workload.as_ref().map(|it| it.name.parse().unwrap())
    }

    fn user(&self) -> User {
        let gone =
            |at| User { tenant: self.waiter.tenant.clone(), stay: Stay::after(&self.pod, at) };
        self.deleted.map_or_else(|| User::of(&self.pod), gone)
    }
}

impl World<'_> {
    fn some_claims(&mut self) -> Vec<usize> {
        let count = self.rng.usize(1..=2);
        self.rng.choose_multiple(0..3, count)
    }

    fn change(&mut self, pod: usize, change: impl FnOnce(&mut Record)) {
        change(&mut self.pods[pod]);
        self.pods[pod].version += 1;
        self.history.push(self.pods.clone());
    }

    fn create(&mut self, claims: &[usize], deployment: Option<usize>) {
        let mode = |it: usize| if self.is_queue[it] { "queue" } else { "colocate" };
        let claims = claims.iter().map(|it| format!("{}={}", CLAIMS[*it], mode(*it))).collect_vec();
        let (name, age) = (self.pods.len().to_string(), -i64::try_from(self.pods.len()).unwrap());
        let pod = gated(&name, age, &claims.iter().map(String::as_str).collect_vec());
        let pod: Pod = deployment
            .into_iter()
            .fold(pod, |pod, it| pod.of_deployment(&it.to_string(), "1"))
            .parse();
        let waiter = Arc::new(Waiter::of(&pod));
        self.pods.push(Record {
            pod: pod.into(),
            waiter,
            version: 0,
            pin: None,
            deleted: None,
            runs: false,
        });
        self.history.push(self.pods.clone());
    }

    fn replace_pods(&mut self) {
        for (number, claims) in self.deployments.clone().into_iter().enumerate() {
            let stays = |it: &Record| {
                it.deployment() == Some(number)
                    && it.deleted.is_none()
                    && it.pod.holds_its_volumes()
            };
            if let Some(claims) = claims.filter(|_| !self.pods.iter().any(stays)) {
                self.create(&claims, Some(number));
            }
        }
    }

    /// The next thing that the scheduler, a user or the kubelet does to this pod.
    fn advance(&mut self, pod: usize, is_forced: bool) {
        let (now, node, leaving) = (self.now, NODES[self.rng.usize(..2)], &self.stock.leaving);
        self.change(pod, |record| {
            let is_live = record.is_live();
            let pod = Rc::make_mut(&mut record.pod);
            if record.deleted.is_some() {
                record.runs = false;
            } else if is_forced || pod.has_finished() {
                record.deleted = Some(now);
            } else if is_live && pod.node().is_none() {
                let pinned = record.pin.as_ref().map(|host| host.replace("host-", "n").into());
                (pod.spec.node_name, pod.status.phase) =
                    (pinned.unwrap_or(node.into()), PodPhase::Running);
                record.runs = true;
            } else if is_live && !pod.metadata.is_terminating() {
                pod.metadata.deletion_timestamp = leaving.metadata.deletion_timestamp;
            } else if is_live {
                (pod.status.phase, record.runs) = (PodPhase::Succeeded, false);
            }
        });
    }

    /// As the controller reads them: pods from the cache where it can, and nodes as they are.
    fn facts(&self, cache: &[Record], leases: &[Lease; 3], claims: &[Text]) -> Facts {
        let mut facts = Facts { nodes: self.stock.nodes.clone(), ..Facts::default() };
        for number in (0..3).filter(|it| claims.iter().any(|name| name == CLAIMS[*it])) {
            let listed = leases[number].tenants.iter().map(|it| it.name.parse::<usize>().unwrap());
            let users =
                listed.map(|it| cache.get(it).unwrap_or(&self.pods[it]).user()).collect_vec();
            let mut line = Line::default();
            cache
                .iter()
                .filter(|it| it.is_gated() && it.names(number))
                .for_each(|it| line.join(it.waiter.clone()));
            let mounted = self.pods.iter().filter(|it| it.runs && it.names(number));
            let attached_to =
                mounted.map(|it| it.pod.spec.node_name.clone()).unique().collect_vec();
            for node in facts.nodes.iter_mut().filter(|it| attached_to.contains(&it.metadata.name))
            {
                let on_it = |it: &usize| {
                    self.pods.iter().any(|pod| {
                        pod.runs && pod.names(*it) && pod.pod.spec.node_name == node.metadata.name
                    })
                };
                let names = (0..3).filter(on_it).map(|it| {
                    format!("kubernetes.io/csi/ebs.csi.aws.com^vol-{}", CLAIMS[it]).into()
                });
                node.status.volumes_in_use = names.collect_vec().into();
            }
            let Claim { object, volume, .. } =
                &self.stock.claims[number][usize::from(self.is_queue[number])];
            let (object, volume, next) =
                (object.clone(), volume.clone(), line.next(&users).cloned());
            facts.claims.insert(
                CLAIMS[number].into(),
                Claim { object, volume, attaches: true, attached_to, users, next },
            );
        }
        for (number, claims) in self.deployments.iter().enumerate() {
            let mut workload = Workload { kind: Kind::Deployment, ..Workload::default() };
            workload.metadata.name = number.to_string().into();
            let volumes = claims
                .iter()
                .flatten()
                .map(|it| mountguard_model::Volume::for_claim("", CLAIMS[*it]));
            workload.spec.template.spec.volumes = volumes.collect();
            facts.workloads.push(workload);
        }
        facts
    }

    fn plan(&self, cache: &[Record], leases: &[Lease; 3], claim: usize) -> Option<VecDeque<Write>> {
        let name = Text::from(CLAIMS[claim]);
        cache.iter().find(|it| it.is_gated() && it.names(claim))?;
        let next =
            self.facts(cache, leases, std::slice::from_ref(&name)).claims.remove(&name)?.next?;
        let pod: usize = next.tenant.name.parse().unwrap();
        let record = Some(&self.pods[pod]).filter(|it| it.is_gated())?;
        let facts = self.facts(cache, leases, &next.claims);
        let Release { claims, pin, .. } =
            decide(&record.pod, &facts, &self.stock.settings, self.now).ok()?;
        let tenants = claims.iter().map(|name| {
            let claim = CLAIMS.iter().position(|it| name == it).unwrap();
            let tenants = facts.claims[name].tenants_with(&next.tenant);
            Write::Tenants { claim, lease: Lease { tenants, ..leases[claim] } }
        });
        Some(tenants.chain([Write::Gate { pod, version: record.version, pin }]).collect())
    }

    /// One read or write.
    fn step(&mut self, leader: &mut Leader, claim: usize) {
        match leader.writes.pop_front() {
            Some(Write::Tenants { claim, lease })
                if lease.version == self.leases[claim].version =>
            {
                self.leases[claim] = Lease { version: lease.version + 1, ..lease };
            }
            Some(Write::Gate { pod, version, pin }) if version == self.pods[pod].version => {
                self.check_order(pod);
                self.change(pod, |it| {
                    (it.pin, Rc::make_mut(&mut it.pod).spec.scheduling_gates) = (pin, Vec::new());
                });
            }
            Some(_) => leader.writes.clear(),
            None => match leader.leases.take() {
                None => leader.leases = Some(self.leases.clone()),
                Some(leases) => {
                    leader.writes =
                        self.plan(&self.history[leader.seen], &leases, claim).unwrap_or_default();
                }
            },
        }
    }

    fn check_order(&mut self, pod: usize) {
        let record = &self.pods[pod];
        for claim in (0..3).filter(|it| record.names(*it)) {
            let keeper = self.keepers[claim]
                .filter(|it| self.is_queue[claim] && self.deployments[*it].is_some());
            assert!(
                keeper.is_none() || keeper == record.deployment(),
                "pod {pod} takes a Deployment's claim"
            );
            let overtakes = self.pods[..pod].iter().any(|it| it.is_gated() && it.names(claim));
            assert!(!overtakes || record.deployment().is_some(), "pod {pod} overtakes");
            self.keepers[claim] = record.deployment();
        }
    }

    fn check_holders(&self) {
        for (claim, name) in CLAIMS.iter().enumerate() {
            let on_it = || self.pods.iter().filter(|it| it.names(claim));
            if self.is_queue[claim] {
                assert!(
                    on_it().filter(|it| it.is_live() || it.runs).count() <= 1,
                    "two hold {name}"
                );
            } else {
                let nodes = on_it().filter(|it| it.is_live()).filter_map(|it| it.pod.node());
                assert!(nodes.dedup().count() <= 1, "{name} is on two nodes");
            }
        }
    }

    fn storm(&mut self) {
        let mut leaders: [Leader; 3] = Default::default();
        for _ in 0..STEPS {
            self.now += SignedDuration::from_secs(self.rng.i64(0..3));
            // The first does most, as the one that holds the Lease.
            let leader = &mut leaders[self.rng.usize(..5).saturating_sub(2)];
            let active = self.pods.iter().positions(|it| it.runs || it.is_live()).collect_vec();
            match self.rng.u8(..40) {
                0..3 if self.pods.len() < 8 => {
                    let claims = self.some_claims();
                    self.create(&claims, None);
                }
                3..5 => self.replace_pods(),
                5 => {
                    *leader =
                        Leader { seen: self.rng.usize(..self.history.len()), ..Leader::default() }
                }
                6 if !self.pods.is_empty() => {
                    let pod = self.rng.usize(..self.pods.len());
                    self.advance(pod, true);
                }
                7..13 => self.rng.choice(active).into_iter().for_each(|it| self.advance(it, false)),
                13..19 => {
                    leader.seen = self
                        .rng
                        .usize(leader.seen..self.history.len() + 4)
                        .min(self.history.len() - 1);
                }
                _ => {
                    let claim = self.rng.usize(..3);
                    self.step(leader, claim);
                }
            }
            self.check_holders();
        }
    }

    /// With one leader that sees all, and every pod ending. Says whether any was released.
    fn calm_round(&mut self) -> bool {
        while let Some(pod) = self.pods.iter().position(|it| it.runs || it.is_live()) {
            self.advance(pod, false);
            self.check_holders();
        }
        self.now += SignedDuration::from_secs(5);
        for claim in 0..3 {
            let mut leader = Leader { seen: self.history.len() - 1, ..Leader::default() };
            self.step(&mut leader, claim);
            while leader.leases.is_some() || !leader.writes.is_empty() {
                self.step(&mut leader, claim);
            }
        }
        self.pods.iter().any(Record::is_live)
    }
}

/// Returns how many pods were released in the storm.
fn run(stock: &Stock, seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let is_queue = [true, rng.bool(), rng.bool()];
    let (deployments, pods, leases, keepers) = Default::default();
    let mut world = World {
        stock,
        rng,
        now: NOW,
        is_queue,
        deployments,
        pods,
        history: vec![Vec::new()],
        leases,
        keepers,
    };
    world.deployments = [0, 1].map(|_| world.rng.bool().then(|| world.some_claims()));
    world.storm();
    let released = world.pods.iter().filter(|it| !it.pod.has_our_gate()).count();

    // While they are wanted, the Deployments' pods must never block each other for good.
    world.calm_round();
    world.replace_pods();
    let has_waiters = world.pods.iter().any(Record::is_gated);
    assert!(
        world.calm_round() || !has_waiters || {
            world.replace_pods();
            world.calm_round()
        },
        "all lines stand still"
    );
    world.deployments = Default::default();
    while world.calm_round() {}
    assert_eq!(world.pods.iter().position(Record::is_gated), None, "a pod is stranded");
    released
}

#[test]
fn never_two_holders_and_nobody_is_stranded() {
    let claims = CLAIMS.map(|name| {
        ["colocate", "queue"].map(|mode| Claim {
            object: Some(claim_under(name, mode).parse()),
            volume: Some(volume(name).parse()),
            ..Claim::default()
        })
    });
    let nodes = [1, 2].map(|it| node(it, "a").parse()).into();
    let stock = Stock {
        claims,
        nodes,
        leaving: pod("any").terminating().parse(),
        settings: Settings::default(),
    };
    let one = |seed| {
        let attempt = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run(&stock, seed)));
        attempt.unwrap_or_else(|_| panic!("seed {seed}"))
    };
    let released: usize = (0..SEEDS).map(one).sum();
    assert!(released as u64 > 2 * SEEDS, "the storms released only {released} pods");
}
