//! Random clusters, each built with a note of the truth that the decision must not contradict.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use itertools::Itertools;
use mountguard_fixtures::lost::{
    ago, attachment, ready, resident, shut_down, shutdown, silent, unreachable,
};
use mountguard_fixtures::objects::{claim, node, volume};
use mountguard_model::FAILOVER;
use serde_json::json;

use super::world::{CLAIMS, World, gist};
use crate::failover::{Mode, Step};

const SEEDS: u64 = 800;
const MODES: [Mode; 3] = [Mode::Off, Mode::Proven, Mode::Fenced];

struct Truth {
    /// The claims that may be taken from the node, as far as the node and they themselves go.
    takeable: BTreeSet<&'static str>,
    /// Of each pod there, its claims and whether anything would replace it.
    pods: BTreeMap<String, (Vec<&'static str>, bool)>,
}

fn draw(seed: u64) -> (World, Truth) {
    let mut rng = Rng::with_seed(seed);
    let flag = rng.choice([Mode::Off, Mode::Proven, Mode::Fenced, Mode::Fenced]).unwrap();
    let (n1, mut world) = (silent(&CLAIMS), World::under(flag).without(&resident("db", &[])));
    let (mut may_act, mut is_off, mut has_waited) = (flag != Mode::Off, false, true);
    world = match rng.u8(..8) {
        0 => {
            may_act = false;
            world.with(ready(shut_down(n1), rng.choice(["True", "False"]).unwrap(), 99))
        }
        1 => world.with(n1.spec(json!({"taints": [shutdown(), unreachable()]}))),
        2 => world.without(&n1),
        3..=5 => {
            is_off = true;
            world.with(shut_down(n1))
        }
        _ => world,
    };
    match rng.u8(..12) {
        0 => (world.renewed, may_act) = (Some(ago(rng.i64(-99..40))), false),
        1 => (world.renewed, is_off) = (Some(ago(rng.i64(40..60))), false),
        2 | 3 => (world.watched.silent_since, has_waited) = (rng.bool().then(|| ago(2)), false),
        4 => {
            world = (2..4).map(|it| ready(node(it, "a"), "Unknown", 9)).fold(world, World::with);
            may_act = false;
        }
        _ => {}
    }

    let mut truth = Truth { takeable: BTreeSet::new(), pods: BTreeMap::new() };
    for name in CLAIMS {
        let own = (rng.u8(..4) == 0).then(|| rng.choice(MODES).unwrap());
        world = own
            .iter()
            .map(|it| claim(name).annotation(FAILOVER, &it.to_string()))
            .fold(world, World::with);
        let defect = rng.u8(..16);
        world = match defect {
            0 => world.with(volume(name).spec(json!({"csi": {"driver": "other"}}))),
            1 => world.with(volume(name).spec(json!({"accessModes": ["ReadWriteMany"]}))),
            2 => world.without(&attachment(name)),
            _ => world,
        };
        let mode = own.unwrap_or(flag);
        let is_safe =
            is_off && mode != Mode::Off || mode == Mode::Fenced && defect > 2 && has_waited;
        truth.takeable.extend((may_act && is_safe).then_some(name));
    }
    for name in ["a", "b", "c"].into_iter().take(rng.usize(1..=3)) {
        let count = rng.usize(1..=2);
        let (claims, is_replaced) = (rng.choose_multiple(CLAIMS, count), rng.u8(..8) > 0);
        let pod = resident(name, &claims);
        world = world.with(if is_replaced { pod } else { pod.of("DaemonSet", name) });
        truth.pods.insert(name.into(), (claims, is_replaced));
    }
    (world, truth)
}

impl Truth {
    /// The largest set of pods that qualify, and share no claim with one outside it.
    fn movable(&self) -> BTreeSet<&str> {
        let is_closed = |group: &Vec<&String>| {
            let claims = group.iter().flat_map(|it| &self.pods[*it].0).collect_vec();
            claims.iter().all(|it| self.takeable.contains(**it))
                && self.pods.iter().all(|(name, (own, is_replaced))| {
                    if group.contains(&name) {
                        *is_replaced
                    } else {
                        own.iter().all(|it| !claims.contains(&it))
                    }
                })
        };
        self.pods.keys().powerset().filter(is_closed).flatten().map(String::as_str).collect()
    }
}

#[test]
fn exactly_the_pods_that_qualify_are_moved_and_only_their_volumes_freed() {
    let mut acted = 0;
    for seed in 0..SEEDS {
        let (world, truth) = draw(seed);
        let (plan, movable) = (world.plan(), truth.movable());
        let is_theirs = |volume: &str| {
            movable.iter().flat_map(|it| &truth.pods[*it].0).any(|it| volume.ends_with(it))
        };
        let (mut failed, mut deleted) = (BTreeSet::new(), BTreeSet::new());
        let mut is_tainted = world.scene().vitals.node.is_none();
        for step in &plan.steps {
            let is_in_order = match step {
                Step::Quarantine { .. } => !std::mem::replace(&mut is_tainted, true),
                Step::Free { volumes, .. } => {
                    failed.is_empty() && volumes.iter().all(|it| is_theirs(it))
                }
                Step::Fail { pod, .. } => failed.insert(&*pod.name),
                Step::Delete { pod } => failed.contains(&*pod.name) && deleted.insert(&*pod.name),
                Step::Detach { volume, .. } => {
                    let mut users =
                        truth.pods.iter().filter(|it| it.1.0.iter().any(|it| volume.ends_with(it)));
                    is_theirs(volume) && users.all(|it| deleted.contains(&**it.0))
                }
                Step::Vouch { .. } | Step::Readmit {} => false,
            };
            assert!(is_in_order && is_tainted, "seed {seed}: {step} in {}", gist(&plan));
        }
        assert_eq!(deleted, movable, "seed {seed}: {}", gist(&plan));
        assert_eq!(plan.steps.is_empty(), movable.is_empty(), "seed {seed}");
        assert_eq!(plan.withheld.len() + movable.len(), truth.pods.len(), "seed {seed}");
        acted += u64::from(!movable.is_empty());
    }
    assert!(
        (SEEDS / 5..SEEDS * 4 / 5).contains(&acted),
        "{acted} acted, so one side is hardly tried"
    );
}

#[test]
fn whoever_decides_after_any_step_finds_just_the_rest() {
    for seed in 0..SEEDS {
        let mut world = draw(seed).0;
        // With no Node, it is the pods that wait by then that lead to an attachment.
        for name in CLAIMS.iter().filter(|_| world.scene().vitals.node.is_none()).collect_vec() {
            world =
                world.with(resident(&format!("next-{name}"), &[name]).on("n2").phase("Pending"));
        }
        let words = |steps: &[Step]| steps.iter().map(ToString::to_string).sorted().collect_vec();
        let whole = world.plan().steps;
        for (done, step) in whole.iter().enumerate() {
            world.take(step);
            assert_eq!(
                words(&world.plan().steps),
                words(&whole[done + 1..]),
                "seed {seed}, after {step}"
            );
        }
    }
}
