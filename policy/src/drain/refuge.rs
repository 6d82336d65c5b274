//! The nodes that would take each successor, if it were the only one to ask for their room.

use std::collections::{BTreeMap, BTreeSet};

use mountguard_model::{Node, Taint};

use super::mover::{Mover, reach, reaches};
use super::neighbours::{Attraction, Repulsion};
use super::outcome::{Cause, Fates, Misfit, NewNode, Outlook, Reach};
use super::scene::{Scene, zone_of};
use crate::gate::Unfit;
use crate::gate::seat::{CORDON, Seat};
use crate::placement::Placement;

pub(super) struct Refuge {
    pub nodes: BTreeSet<usize>,
    pub new_node: NewNode,
    /// The evicted pods on one of whose next nodes it has to run.
    pub follows: Vec<usize>,
}

/// What is known of one successor before its affinity is looked at.
#[derive(Default)]
struct Search {
    open: BTreeSet<usize>,
    refusals: BTreeMap<Misfit, Vec<usize>>,
    suits_spare: bool,
}

/// One for each mover.
pub(super) fn find<'a>(scene: &Scene<'a>, movers: &[Mover<'a>], fates: &mut Fates) -> Vec<Refuge> {
    let asks = |at: usize| movers[at].is_replaced() && !fates.is_stranded(at);
    let all = || 0..movers.len();
    let asking: Vec<_> = all().map(asks).collect();
    let search =
        |at: usize| if asking[at] { search(&movers[at], scene) } else { Search::default() };
    let searches: Vec<_> = all().map(search).collect();
    let attractions: Vec<_> = all().map(|at| Attraction::of(at, movers, scene)).collect();
    let reached = follow(scene, &searches, &attractions);

    let mut refuges = Vec::new();
    for (at, (Search { open, mut refusals, .. }, (nodes, suits_spare))) in
        searches.into_iter().zip(reached.clone()).enumerate()
    {
        let (mover, attraction) = (&movers[at], attractions[at].as_ref());
        if let Some(attraction) = attraction.filter(|_| nodes != open) {
            let misfit = Misfit::Affinity(attraction.companions.clone());
            refusals.insert(misfit, open.difference(&nodes).copied().collect());
        }
        let driverless = match refusals.last_key_value() {
            Some((Misfit::NoDriver(driver), nodes)) => Some((driver.clone(), nodes.clone())),
            _ => None,
        };
        let new_node = match (suits_spare, &driverless) {
            (false, _) => NewNode::CannotHelp,
            (true, Some(_)) => NewNode::NotAskedFor,
            (true, None) => NewNode::CouldHelp(zone_of(scene.drained).map(Into::into)),
        };
        if asking[at] && nodes.is_empty() {
            let cordon = Taint { key: CORDON.into(), ..Taint::sick() };
            let cause = Cause::Nowhere {
                refusals: refusals.into_iter().map(|(why, it)| (why, scene.names(it))).collect(),
                tolerates_cordon: !cordon.repels(&mover.pod.spec.tolerations),
            };
            fates.worsen(at, Outlook::Stranded, cause, new_node.clone());
        } else if let Some((driver, nodes)) = driverless {
            let cause = Cause::Driverless { driver, nodes: scene.names(nodes) };
            fates.worsen(at, Outlook::AtRisk, cause, new_node.clone());
        }
        let real =
            |all: &BTreeSet<usize>| all.iter().map(|it| scene.others[*it]).collect::<Vec<_>>();
        let may_miss = |it: &&Attraction| {
            let own = real(&nodes);
            !it.is_about_a_node()
                && !own.is_empty()
                && !own.iter().copied().any(it.given([].into_iter()))
                && it.leaders.iter().all(|leader| it.may_part(&real(&reached[*leader].0), &own))
        };
        if let Some(attraction) = attraction.filter(may_miss) {
            let cause = Cause::Trails(attraction.companions.clone());
            fates.worsen(at, Outlook::AtRisk, cause, NewNode::CannotHelp);
        }
        let is_led = |it: &&Attraction| {
            let is_anchored = it.given([].into_iter());
            it.is_about_a_node()
                && (it.may_be_first || !nodes.iter().any(|it| is_anchored(scene.others[*it])))
        };
        let follows = attraction.filter(is_led).map(|it| it.leaders.clone()).unwrap_or_default();
        refuges.push(Refuge { nodes, new_node, follows });
    }
    refuges
}

/// Each one's nodes, and whether the spare would do. They grow from nothing, so that two pods which
/// each wait for the other get none.
fn follow(
    scene: &Scene,
    searches: &[Search],
    attractions: &[Option<Attraction>],
) -> Vec<(BTreeSet<usize>, bool)> {
    let start = |(search, attraction): (&Search, &Option<_>)| match attraction {
        Some(_) => (BTreeSet::new(), false),
        None => (search.open.clone(), search.suits_spare),
    };
    let mut reached: Vec<_> = searches.iter().zip(attractions).map(start).collect();
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (at, (search, attraction)) in searches.iter().zip(attractions).enumerate() {
            let Some(attraction) = attraction else { continue };
            let leaders = || attraction.leaders.iter().map(|it| &reached[*it]);
            let led_to: BTreeSet<_> = leaders().flat_map(|it| &it.0).copied().collect();
            let real = || led_to.iter().map(|it| scene.others[*it]);
            let spare = leaders().any(|it| it.1).then_some(&scene.spare);
            let is_near = attraction.given(real());
            let next = (
                search.open.iter().copied().filter(|it| is_near(scene.others[*it])).collect(),
                search.suits_spare && attraction.given(real().chain(spare))(&scene.spare),
            );
            has_grown |= next != reached[at];
            reached[at] = next;
        }
    }
    reached
}

fn search<'a>(mover: &Mover<'a>, scene: &Scene<'a>) -> Search {
    let (survey, repulsion) = (scene.survey, Repulsion::of(mover, scene));
    let placement = Placement::of(&mover.consumer, &survey.view);
    let seat = Seat { pod: &mover.successor, consumer: &mover.consumer, view: &survey.view };
    let accepts = |node: &Node| placement.accepts(&node.metadata.name, &node.metadata.labels);
    let reached_by = |node: &Node| mover.volumes.iter().all(|(_, it)| reaches(it, node));
    let is_pinned = accepts(scene.drained) && reached_by(&scene.spare) && !accepts(&scene.spare);
    let lacks =
        |node: &Node, driver: &str| survey.has_driver(&node.metadata.name, driver) == Some(false);
    let mut volumes: Vec<_> =
        mover.volumes.iter().map(|(claim, it)| (reach(it, scene), claim, it)).collect();
    volumes.sort_by(|one, other| one.0.cmp(&other.0));

    let misfit = |at: usize, node: &Node| {
        if let Some((reach, claim, volume)) = volumes.iter().find(|it| !reaches(it.2, node)) {
            let driver = volume.spec.csi.as_ref().map(|it| &it.driver);
            let is_beside = *reach != Reach::Local
                && zone_of(node).is_some_and(|it| zone_of(scene.drained) == Some(it));
            return Some(match driver.filter(|it| is_beside && lacks(node, it)) {
                Some(driver) => Misfit::Unlabelled(driver.clone()),
                None => Misfit::OutOfReach { claim: (*claim).clone(), reach: reach.clone() },
            });
        }
        if !accepts(node) {
            return Some(if is_pinned { Misfit::Pinned } else { Misfit::Selector });
        }
        let unfit = seat.on(Some(node)).err().map(|unfit| match unfit {
            Unfit::Unready => Misfit::Unready,
            Unfit::Cordoned => Misfit::Cordoned,
            _ => {
                let taint =
                    node.spec.taints.iter().find(|it| it.repels(&mover.pod.spec.tolerations));
                taint.map_or(Misfit::Selector, |it| Misfit::Tainted(it.key.clone()))
            }
        });
        unfit
            .or_else(|| repulsion.from(node))
            .or_else(|| scene.room.lack(at, &mover.need).map(Misfit::Lacks))
            .or_else(|| {
                mover.drivers.iter().find(|it| lacks(node, it)).cloned().map(Misfit::NoDriver)
            })
    };
    let spare = &scene.spare;
    let suits_spare = reached_by(spare)
        && volumes
            .iter()
            .all(|it| it.0 != Reach::Local || it.2.spec.node_affinity.required.is_none())
        && accepts(spare)
        && repulsion.from(spare).is_none();
    let mut search = Search { suits_spare, ..Search::default() };
    for (at, node) in scene.others.iter().enumerate() {
        match misfit(at, node) {
            Some(misfit) => search.refusals.entry(misfit).or_default().push(at),
            None => drop(search.open.insert(at)),
        }
    }
    search
}
