//! Pods that share a volume, or have to run on one node.

use std::collections::BTreeSet;

use itertools::Itertools;
use mountguard_model::Pod;

use super::mover::{Mover, Share, identity};
use super::outcome::{Cause, Fates, NewNode, Outlook};
use super::refuge::Refuge;
use super::room::Need;
use super::scene::Scene;
use crate::consumer::Consumer;

/// Successors that go to one node together. Most have one member.
pub(super) struct Party {
    pub members: Vec<usize>,
    /// Those that can take them all.
    pub nodes: BTreeSet<usize>,
    pub need: Need,
}

/// Strands the pods whose volume is kept on the node by one that the drain does not move.
pub(super) fn find_held(scene: &Scene, movers: &[Mover], fates: &mut Fates) {
    let staying = scene.staying.iter().copied().filter(|it| scene.is_on_drained(it));
    for holder in staying.chain(movers.iter().filter(|it| it.returns).map(|it| it.pod)) {
        strand_sharers(holder, scene, movers, fates, |_| true);
    }
}

/// Strands those of the movers that `counts`, and that share a volume with a pod which stays.
pub(super) fn strand_sharers(
    holder: &Pod,
    scene: &Scene,
    movers: &[Mover],
    fates: &mut Fates,
    counts: impl Fn(usize) -> bool,
) {
    for held in Consumer::new(holder).sources().iter().map(|it| identity(it, scene.survey)) {
        for (at, mover) in movers.iter().enumerate().filter(|(at, _)| counts(*at)) {
            if let Some(share) = mover.share_of(&held) {
                let cause =
                    Cause::Held { volume: share.source.clone(), by: holder.metadata.full_name() };
                fates.worsen(at, Outlook::Stranded, cause, NewNode::CannotHelp);
            }
        }
    }
}

/// The others that have a successor on each of its volumes.
fn sharers<'a>(at: usize, movers: &'a [Mover]) -> impl Iterator<Item = (&'a Share, usize)> {
    let others = (0..movers.len()).filter(move |it| *it != at && movers[*it].is_replaced());
    let pairs = movers[at].shares.iter().cartesian_product(others);
    pairs.filter(|(share, other)| movers[*other].share_of(&share.identity).is_some())
}

/// Of all that have a refuge.
pub(super) fn parties(
    scene: &Scene,
    movers: &[Mover],
    refuges: &[Refuge],
    fates: &mut Fates,
) -> Vec<Party> {
    let has_refuge = |at: &usize| !refuges[*at].nodes.is_empty();
    // Under `colocate` any of them may be released first, so each follows all the others.
    let leaders = |at: usize| {
        let colocated = sharers(at, movers).filter(|(it, _)| it.is_colocated).map(|it| it.1);
        colocated.chain(refuges[at].follows.iter().copied()).filter(has_refuge).collect_vec()
    };
    let leaders = (0..movers.len()).map(leaders).collect_vec();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for at in (0..movers.len()).filter(has_refuge) {
        let is_tied = |other: &usize| leaders[at].contains(other) || leaders[*other].contains(&at);
        let joined = groups.extract_if(.., |it| it.iter().any(is_tied)).flatten();
        let group = joined.chain([at]).sorted().collect();
        groups.push(group);
    }

    let party = |members: &[usize]| {
        let (first, rest) = (members[0], &members[1..]);
        let need =
            rest.iter().fold(movers[first].need.clone(), |sum, it| sum.and(&movers[*it].need));
        let takes_all = |node: &usize| {
            rest.iter().all(|it| refuges[*it].nodes.contains(node))
                && (rest.is_empty() || scene.room.lack(*node, &need).is_none())
        };
        let nodes = refuges[first].nodes.iter().copied().filter(takes_all).collect();
        Party { members: members.to_vec(), nodes, need }
    };
    let mut parties = Vec::new();
    for group in groups {
        let whole = party(&group);
        let (followers, free): (Vec<usize>, Vec<_>) =
            group.iter().partition(|it| !leaders[**it].is_empty());
        for &at in &followers {
            let outlook = match (whole.nodes.is_empty(), followers.len()) {
                (true, 1) => Outlook::Stranded,
                (true, _) => Outlook::Contested,
                _ if leaders[at].iter().any(|it| refuges[*it].nodes != whole.nodes) => {
                    Outlook::AtRisk
                }
                _ => continue,
            };
            let others = group.iter().filter(|it| **it != at).map(|it| movers[*it].name());
            fates.worsen(at, outlook, Cause::Party(others.collect()), NewNode::CannotHelp);
        }
        for &at in &group {
            look_at_sharers(at, &group, movers, refuges, fates);
        }
        if whole.nodes.is_empty() {
            parties.extend(free.iter().map(|it| party(&[*it])));
        } else {
            parties.push(whole);
        }
    }
    parties
}

/// For those on its volumes that are not in its group.
fn look_at_sharers(
    at: usize,
    group: &[usize],
    movers: &[Mover],
    refuges: &[Refuge],
    fates: &mut Fates,
) {
    let outside = sharers(at, movers).filter(|(_, other)| !group.contains(other));
    let (stranded, loose): (Vec<_>, Vec<_>) =
        outside.partition(|(_, it)| refuges[*it].nodes.is_empty());
    for (&Share { ref source, is_colocated, .. }, other) in stranded {
        // A released pod holds the claim even while no node takes it.
        let outlook = if is_colocated { Outlook::Contested } else { Outlook::AtRisk };
        let (volume, with) = (source.clone(), movers[other].name());
        let cause = Cause::SharesWithStranded { volume, with, is_colocated };
        fates.worsen(at, outlook, cause, fates.new_node(other));
    }
    if let Some((first, _)) = loose.first() {
        let on_it = loose.iter().filter(|(it, _)| it.source == first.source);
        let with = on_it.map(|(_, it)| movers[*it].name()).collect();
        let cause = Cause::Split { volume: first.source.clone(), with };
        fates.worsen(at, Outlook::AtRisk, cause, NewNode::CannotHelp);
    }
}
