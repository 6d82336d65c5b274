//! Who goes first.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{ObjectRef, Text, Workload};

use super::claim::{Claim, OPERATOR_GRACE, SETTLING, User};
use super::claimant::{Census, Claimant, State, Wait};
use super::woken::Try;

/// Why a claim is not free, or it is not a workload's turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// By this pod, which may be terminating.
    Held(Text),
    /// For this workload, which had the claim or is about to make a pod on it.
    Kept(ObjectRef),
    /// A reservation, a moment's grace, or the pause between two tries.
    Until(Timestamp),
    /// It is this workload's turn.
    Behind(ObjectRef),
    OutOfSight,
    OutOfTries,
}

/// All who want some claims of one namespace.
pub struct Line<'a> {
    claims: &'a BTreeMap<Text, Claim>,
    holders: BTreeMap<&'a Text, &'a Text>,
    operators: BTreeMap<&'a Text, Vec<Text>>,
    /// In the order of their turns.
    claimants: Vec<Claimant<'a>>,
    /// The places of each claim's claimants.
    places: BTreeMap<&'a Text, Vec<usize>>,
    now: Timestamp,
}

impl<'a> Line<'a> {
    /// It takes each workload that names one of `claims`, and each pod of those or on them. Any other
    /// claim counts as one that every pod may use.
    pub fn new(
        workloads: &'a [Workload],
        pods: &'a [User],
        claims: &'a BTreeMap<Text, Claim>,
        wait_of: impl Fn(&Workload) -> Wait,
        now: Timestamp,
    ) -> Self {
        let census = Census::new(workloads, pods, claims, now);
        let operators = claims.iter().map(|(name, it)| (name, census.operators_behind(it)));
        let (operators, mut claimants) = (operators.collect(), census.claimants(wait_of));
        // One whose wake did not help lets the others try. The sort is stable, so names decide a tie.
        claimants.sort_by_key(|it| (it.woken.map(|it| it.last), it.since));
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (place, claimant) in claimants.iter().enumerate() {
            claimant.rights.keys().for_each(|claim| places.entry(*claim).or_default().push(place));
        }
        let held = pods.iter().flat_map(|pod| pod.claims.iter().map(move |it| (it, &pod.name)));
        Self { claims, holders: held.collect(), operators, claimants, places, now }
    }

    /// What keeps the claim from being free for this claimant, or with none for a pod of nobody's.
    pub fn obstacle(&self, name: &Text, asker: Option<&Claimant>) -> Option<Obstacle> {
        let claim = self.claims.get(name)?;
        if let Some(pod) = self.holders.get(name) {
            return Some(Obstacle::Held((*pod).clone()));
        }
        if claim.is_out_of_sight {
            return Some(Obstacle::OutOfSight);
        }
        if let Some(keeper) = self.claimants_of(name).find(|it| keeps(it, name, asker)) {
            return Some(Obstacle::Kept(keeper.top.clone()));
        }
        let is_askers = |operator| asker.and_then(|it| it.operator.as_ref()) == Some(operator);
        let is_anothers = self.operators.get(name).is_some_and(|all| !all.iter().all(is_askers));
        let grace = if is_anothers { OPERATOR_GRACE } else { SETTLING };
        let until = claim.unheld_since.checked_add(grace).ok().max(claim.reserved_until);
        until.filter(|it| *it > self.now).map(Obstacle::Until)
    }

    /// What keeps any of its claims from being free for it. One that will pass comes last.
    pub fn obstacle_for(&self, claimant: &Claimant) -> Option<Obstacle> {
        // Any pod in the cluster may name the same disk.
        let volumes = &claimant.workload.spec.template.spec.volumes;
        if volumes.iter().any(|it| it.cloud_disks().iter().any(Option::is_some)) {
            return Some(Obstacle::OutOfSight);
        }
        let obstacles = claimant.claims().filter_map(|it| self.obstacle(it, Some(claimant)));
        obstacles.min_by_key(|it| matches!(it, Obstacle::Until(_)))
    }

    /// For each rejected workload, the try that is due. No two that get one have a claim in common.
    pub fn turns(&self) -> Vec<(&Claimant<'a>, Result<Try, Obstacle>)> {
        let has_its_turn = |it: &&Claimant| it.woken.is_some_and(|it| it.has_its_turn(self.now));
        let claims_of = |it: &Claimant<'a>| {
            it.rights.keys().map(|claim| (*claim, it.workload.id())).collect_vec()
        };
        let mut taken: BTreeMap<_, _> =
            self.claimants.iter().filter(has_its_turn).flat_map(claims_of).collect();
        let turn = |claimant: &Claimant<'a>| {
            self.obstacle_for(claimant).map_or(Ok(()), Err)?;
            let due =
                match claimant.woken.map(|it| it.next().ok_or(Obstacle::OutOfTries)).transpose()? {
                    Some((_, from)) if from > self.now => return Err(Obstacle::Until(from)),
                    Some((next, _)) => next,
                    None => Try::First,
                };
            if let Some(other) = claimant.claims().find_map(|it| taken.get(it)) {
                return Err(Obstacle::Behind(other.clone()));
            }
            taken.extend(claims_of(claimant));
            Ok(due)
        };
        let rejected = self.claimants.iter().filter(|it| it.state == State::Rejected);
        rejected.clone().zip(rejected.map(turn)).collect()
    }

    fn claimants_of(&self, claim: &Text) -> impl Iterator<Item = &Claimant<'a>> {
        self.places.get(claim).into_iter().flatten().map(|place| &self.claimants[*place])
    }
}

/// Whether the claim is to be kept for `keeper`.
fn keeps(keeper: &Claimant, claim: &Text, asker: Option<&Claimant>) -> bool {
    let Some(asker) = asker else {
        return keeper.state == State::Returning || keeper.has_a_right_to(claim);
    };
    let outranks = |one: &Claimant, other: &Claimant, claim: &Text| {
        one.rights.get(claim).zip(other.rights.get(claim)).is_some_and(|(one, other)| one > other)
    };
    // Where each has the better right to one claim, neither would ever start. Then age decides.
    let is_mutual = || asker.claims().any(|it| outranks(asker, keeper, it));
    keeper.top != asker.top
        && (keeper.state == State::Returning || outranks(keeper, asker, claim) && !is_mutual())
}
