//! From each pod's verdict to the plan for its node.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use mountguard_model::{FAILED_OVER, Kind, Node, Pod, Quarantine, Text};

use super::hindrance::Hindrance;
use super::plan::{Grounds, Plan, Step};
use super::rules::{Mode, Rules};
use super::scene::{Backing, Scene};
use super::verdict::judge;

/// A kubelet that has just come back may not yet have corrected our change to `volumesInUse`.
const SETTLING: SignedDuration = SignedDuration::from_secs(30);

/// A pod, with the volumes that would be freed for it.
struct Case<'a> {
    pod: &'a Pod,
    is_resident: bool,
    volumes: BTreeMap<Text, &'a Backing>,
    verdict: Result<Grounds, Hindrance>,
}

impl Case<'_> {
    fn shares_with(&self, other: &Self) -> bool {
        self.volumes.keys().any(|it| other.volumes.contains_key(it))
    }
}

pub fn decide(scene: &Scene, rules: &Rules, now: Timestamp) -> Plan {
    let mut cases = cases(scene, rules, now);
    hold_back_sharers(&mut cases);
    let cases = asked_for(cases, scene, rules);

    let mut plan = Plan::default();
    for Case { pod, verdict, .. } in &cases {
        match verdict.clone() {
            Ok(grounds) => drop(plan.rescued.insert(pod.id(), grounds)),
            Err(hindrance) => drop(plan.withheld.insert(pod.id(), hindrance)),
        }
    }
    match scene.vitals.node.as_ref().filter(|it| scene.vitals.answers() && it.has_failover_marks())
    {
        None => plan.steps = steps(scene, rules, &cases),
        Some(node) => match check_recovery(scene, node, now) {
            Ok(()) => plan.steps.push(Step::Readmit {}),
            Err(hindrance) => drop(plan.withheld.insert(node.metadata.id(Kind::Node), hindrance)),
        },
    }
    plan
}

fn volumes_of<'a>(scene: &'a Scene, pod: &'a Pod) -> BTreeMap<Text, &'a Backing> {
    scene.holdings(pod).filter_map(|it| it.key().zip(it.backing)).collect()
}

/// The volumes that Kubernetes still wants on the node.
fn wanted_here(scene: &Scene) -> BTreeSet<Text> {
    let unfinished = scene.residents.iter().filter(|it| !it.has_finished());
    unfinished.flat_map(|it| volumes_of(scene, it).into_keys()).collect()
}

fn cases<'a>(scene: &'a Scene, rules: &Rules, now: Timestamp) -> Vec<Case<'a>> {
    let case = |pod, is_resident, volumes| Case {
        pod,
        is_resident,
        volumes,
        verdict: judge(scene, rules, pod, now),
    };
    let residents = scene.residents.iter().filter_map(|pod| {
        if !pod.has_finished() {
            return Some(case(pod, true, volumes_of(scene, pod)));
        }
        // Its grounds are past, so they free no more volumes.
        let is_half_done = pod.is_failed_over() && !is_forced_out(pod);
        (is_half_done && rules.mode != Mode::Off && !scene.vitals.answers())
            .then(|| Case { verdict: Ok(Grounds::Begun), ..case(pod, true, BTreeMap::new()) })
    });
    let wanted = wanted_here(scene);
    let is_waiting = |it: &&Pod| {
        it.spec.node_name != scene.vitals.name && it.holds_its_volumes() && !it.has_mounted()
    };
    // Kubernetes detaches at once what a Node does not list.
    let is_left_behind = |key: &Text| {
        !wanted.contains(key)
            && scene.vitals.node.iter().all(|it| it.volumes_in_use().contains(&&**key))
    };
    let waiters = scene.waiters.iter().filter(is_waiting).filter_map(|pod| {
        let here =
            scene.holdings(pod).filter(|it| it.is_single_node() && it.attachment().is_some());
        let all = here.filter_map(|it| it.key().zip(it.backing));
        let left_behind: BTreeMap<_, _> = all.filter(|(key, _)| is_left_behind(key)).collect();
        (!left_behind.is_empty()).then(|| case(pod, false, left_behind))
    });
    residents.chain(waiters).collect()
}

/// A pod that stays keeps its volumes, and so keeps all who share one.
fn hold_back_sharers(cases: &mut [Case]) {
    let mut staying = cases.iter().positions(|it| it.verdict.is_err()).collect_vec();
    while let Some(keeper) = staying.pop() {
        for other in 0..cases.len() {
            if cases[other].verdict.is_ok() && cases[other].shares_with(&cases[keeper]) {
                cases[other].verdict = Err(Hindrance::SharedVolume(cases[keeper].pod.id()));
                staying.push(other);
            }
        }
    }
}

/// Those that were named, and all that stand between them and their volumes.
fn asked_for<'a>(mut rest: Vec<Case<'a>>, scene: &Scene, rules: &Rules) -> Vec<Case<'a>> {
    let Some(only) = &rules.only else { return rest };
    let named = scene.residents.iter().chain(&scene.waiters).filter(|it| only.contains(&it.id()));
    let mut volumes: BTreeSet<_> = named.flat_map(|it| volumes_of(scene, it).into_keys()).collect();
    let mut taken = Vec::new();
    while let Some(place) = rest.iter().position(|it| {
        only.contains(&it.pod.id()) || it.volumes.keys().any(|it| volumes.contains(it))
    }) {
        volumes.extend(rest[place].volumes.keys().cloned());
        taken.push(rest.remove(place));
    }
    taken
}

/// A finalizer may keep it for a while longer.
fn is_forced_out(pod: &Pod) -> bool {
    pod.metadata.is_terminating() && pod.metadata.deletion_grace_period_seconds == Some(0)
}

fn steps(scene: &Scene, rules: &Rules, cases: &[Case]) -> Vec<Step> {
    let rescued =
        cases.iter().filter_map(|it| Some((it, *it.verdict.as_ref().ok()?))).collect_vec();
    let mut steps = Vec::new();
    if let Some(node) = &scene.vitals.node
        && let Some(grounds) =
            rescued.iter().map(|it| it.1).filter(|it| *it != Grounds::Begun).min()
    {
        let life = scene.vitals.life();
        if rules.says_off && node.vouched_off().as_ref() != Some(&life) {
            steps.push(Step::Vouch { life: life.clone() });
        }
        let mut volumes: BTreeSet<_> =
            rescued.iter().flat_map(|it| it.0.volumes.keys().cloned()).collect();
        let old = node.quarantine();
        let lost = old.iter().flat_map(|it| &it.volumes).chain(&volumes).cloned().collect();
        let record = Quarantine { life, volumes: lost };
        if old.as_ref() != Some(&record) || !node.has_taint(FAILED_OVER) {
            steps.push(Step::Quarantine { record, grounds });
        }
        volumes.retain(|key| node.volumes_in_use().contains(&&**key));
        steps.extend((!volumes.is_empty()).then_some(Step::Free { volumes, grounds }));
    }
    for (place, (Case { pod, is_resident, volumes, .. }, grounds)) in rescued.iter().enumerate() {
        let (metadata, grounds) = (|| pod.metadata.clone(), *grounds);
        if *is_resident {
            steps.extend((!pod.has_finished()).then(|| Step::Fail { pod: metadata(), grounds }));
            steps.extend((!is_forced_out(pod)).then(|| Step::Delete { pod: metadata() }));
        }
        // Kubernetes would make an attachment again while one of its pods is left.
        let is_last = |key| rescued[place + 1..].iter().all(|it| !it.0.volumes.contains_key(key));
        for (key, Backing { volume, attachment, .. }) in volumes {
            if let Some(attachment) = attachment.as_ref().filter(|it| !it.metadata.is_terminating())
                && scene.vitals.node.is_none()
                && is_last(key)
            {
                let (attachment, volume) =
                    (attachment.metadata.clone(), volume.metadata.name.clone());
                let users = rescued.iter().filter(|it| it.0.volumes.contains_key(key));
                let pods = users.map(|it| it.0.pod.id()).collect();
                steps.push(Step::Detach { attachment, volume, pods, grounds });
            }
        }
    }
    steps
}

/// Whether a node that is back may take pods again.
fn check_recovery(scene: &Scene, node: &Node, now: Timestamp) -> Result<(), Hindrance> {
    let ready = node.condition("Ready").filter(|it| it.is_true());
    let since = ready.and_then(|it| it.last_transition_time.get());
    if since.is_none_or(|it| now.duration_since(it) < SETTLING) {
        return Err(Hindrance::Settling);
    }
    if node.metadata.annotations.get(FAILED_OVER).is_none() {
        return Ok(());
    }
    let lost = node.quarantine().ok_or(Hindrance::UnreadableRecord)?.volumes;
    // A failover that the node's return cut short has left pods there.
    let wanted = wanted_here(scene);
    let stale = node.volumes_in_use().find(|it| lost.contains(*it) && !wanted.contains(*it));
    stale.map_or(Ok(()), |it| Err(Hindrance::StaleMount(it.into())))
}
