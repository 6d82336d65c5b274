//! Successors that each fit somewhere, and compete for the same slots or room.
//!
//! Two counts stand in for trying every order. One shows that a party has a place whatever the
//! others do, and the other that some parties cannot all have one.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::company::Party;
use super::outcome::{Cause, Fates, Outlook, Resource};
use super::refuge::Refuge;
use super::room::Room;
use super::scene::Scene;

/// The parties that can go to these nodes alone want more of this than the nodes have.
struct Shortage<'a> {
    nodes: &'a BTreeSet<usize>,
    resource: Resource,
    pods: usize,
}

pub(super) fn settle(scene: &Scene, parties: &[Party], refuges: &[Refuge], fates: &mut Fates) {
    // It takes a rival to fill a node, so a party with a node for each has nothing to fear.
    let is_confined = |party: &&Party| party.nodes.len() < parties.len();
    let sets = parties.iter().filter(is_confined).map(|it| &it.nodes).unique();
    let shortages = sets.flat_map(|it| shortages(&scene.room, it, parties)).collect_vec();
    for party in parties.iter().filter(is_confined) {
        let rivals = parties.iter().filter(|it| it.members != party.members);
        let rivals = rivals.filter(|it| !it.nodes.is_disjoint(&party.nodes)).collect_vec();
        let threats = threats(&scene.room, party, &rivals);
        let is_in =
            |it: &&Shortage| threats.contains(&it.resource) && party.nodes.is_subset(it.nodes);
        let (outlook, resource, nodes, pods) = match (shortages.iter().find(is_in), threats.first())
        {
            (Some(it), _) => (Outlook::Contested, &it.resource, it.nodes, it.pods),
            (None, Some(resource)) => {
                let wanting = rivals.iter().filter(|it| it.need.amount(resource, |_| true) > 0);
                let pods = wanting.chain([&party]).map(|it| it.members.len()).sum();
                (Outlook::AtRisk, resource, &party.nodes, pods)
            }
            (None, None) => continue,
        };
        for &at in &party.members {
            let (resource, nodes) = (resource.clone(), scene.names(nodes.iter().copied()));
            let cause = Cause::Contest { resource, nodes, pods };
            fates.worsen(at, outlook, cause, refuges[at].new_node.clone());
        }
    }
}

/// The resources that its rivals could use up on its nodes, the scarcest first. None, if they cannot
/// fill all of those nodes.
fn threats(room: &Room, party: &Party, rivals: &[&Party]) -> Vec<Resource> {
    let (mut threats, mut fillable) = (Vec::new(), BTreeSet::new());
    for resource in party.need.resources() {
        let takes = |rival: &&Party| {
            let gives_way = rival.need.priority < party.need.preempts_below
                && !matches!(resource, Resource::Slots(_));
            if gives_way { 0 } else { i128::from(rival.need.amount(&resource, |_| true)) }
        };
        let price = |&node: &usize| {
            let slack = room.slack(node, &resource, &party.need)?;
            let bids: i128 = rivals.iter().filter(|it| it.nodes.contains(&node)).map(takes).sum();
            (bids > slack).then_some((slack + 1, node))
        };
        let prices = party.nodes.iter().filter_map(price).sorted().collect_vec();
        let mut left: i128 = rivals.iter().map(takes).sum();
        let paid = prices.iter().take_while(|(price, _)| {
            left -= price;
            left >= 0
        });
        fillable.extend(prices.iter().map(|(_, node)| *node));
        threats.extend((!prices.is_empty()).then_some((resource, paid.count())));
    }
    let most_filled: usize = threats.iter().map(|(_, filled)| filled).sum();
    let is_safe = most_filled.min(fillable.len()).min(rivals.len()) < party.nodes.len();
    threats.sort_by_key(|(_, filled)| Reverse(*filled));
    threats.into_iter().filter(|_| !is_safe).map(|(resource, _)| resource).collect()
}

fn shortages<'a>(room: &Room, nodes: &'a BTreeSet<usize>, parties: &[Party]) -> Vec<Shortage<'a>> {
    let confined = parties.iter().filter(|it| it.nodes.is_subset(nodes)).collect_vec();
    let users = confined.iter().flat_map(|it| &it.need.disks).counts();
    // One that may be there already, or come with another party, is not sure to take a slot.
    let is_new =
        |disk: &_| users.get(disk) == Some(&1) && !nodes.iter().any(|it| room.has(*it, disk));
    let shortage = |resource: Resource| {
        let amounts = confined.iter().map(|it| (u128::from(it.need.amount(&resource, is_new)), it));
        let (amounts, wanting): (Vec<_>, Vec<&&Party>) = amounts.filter(|it| it.0 > 0).unzip();
        let preempts_below = wanting.iter().map(|it| it.need.preempts_below).max()?;
        let free = nodes.iter().map(|it| room.free(*it, &resource, preempts_below).map(u128::from));
        let (free, least) = (free.collect::<Option<Vec<_>>>()?, amounts.iter().min()?);
        let is_short = free.iter().sum::<u128>() < amounts.iter().sum()
            || free.iter().map(|it| it / least).sum::<u128>() < amounts.len() as u128;
        let pods = wanting.iter().map(|it| it.members.len()).sum();
        is_short.then_some(Shortage { nodes, resource, pods })
    };
    let resources: BTreeSet<_> = confined.iter().flat_map(|it| it.need.resources()).collect();
    resources.into_iter().rev().filter_map(shortage).collect()
}
