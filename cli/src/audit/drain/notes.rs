//! What a forecast had to do without, so that a clean one says how far it goes.

use std::collections::BTreeSet;

use itertools::Itertools;
use mountguard_diagnosis::words::list;
use mountguard_policy::drain::Gap;

pub(super) const DUMP: &str = "kubectl get -A -o yaml \
    nodes,csinodes,csidrivers,volumeattachments,pv,ns,pods,pvc,pdb,rs,sts,jobs";

/// One for each kind of gap.
pub(super) fn on(gaps: &BTreeSet<Gap>, is_live: bool) -> Vec<String> {
    let kinds = gaps.iter().map(describe).chunk_by(|(words, _)| *words);
    let notes = kinds.into_iter().map(|(words, alike)| {
        let names = alike.filter_map(|(_, name)| name).collect_vec();
        if names.is_empty() { words.into() } else { format!("{words}: {}", list(&names)) }
    });
    let mut notes = notes.collect_vec();
    let would_a_dump_fill =
        |it: &Gap| !matches!(it, Gap::Zone(_) | Gap::Template(_) | Gap::AssumedOurPin(_));
    notes.extend(
        (!is_live && gaps.iter().any(would_a_dump_fill))
            .then(|| format!("a whole dump is: {DUMP}")),
    );
    notes
}

fn describe(gap: &Gap) -> (&'static str, Option<String>) {
    let (words, name): (_, &dyn ToString) = match gap {
        Gap::Claim(it) => {
            ("did not check the zone, driver or slots of claims that were not found", it)
        }
        Gap::Volume(it) => {
            ("did not check the zone, driver or slots of claims whose volume was not found", it)
        }
        Gap::Zone(it) => ("could not tell the zone of an inline disk of", it),
        Gap::Template(it) => ("found no template, and assumed that it has no nodeName, for", it),
        Gap::AssumedOurPin(it) => {
            ("found no template, and assumed that colocate added the hostname selector, for", it)
        }
        Gap::CsiNode(it) => {
            ("found no CSINode, and so did not check the drivers or attach slots, of", it)
        }
        Gap::Allocatable(it) => {
            ("found no allocatable resources, and so did not check the room, of", it)
        }
        Gap::Node(it) => {
            ("did not count as a refuge the nodes that pods run on, but that were not found", it)
        }
        Gap::BudgetStatus(it) => ("did not check disruption budgets that have no status", it),
        Gap::OtherNamespaces(it) => ("did not check or count the pods of any namespace but", it),
        Gap::Attachments => {
            return (
                "found no VolumeAttachments, and counted only the attach slots that pods use",
                None,
            );
        }
        Gap::Budgets => {
            return (
                "found no PodDisruptionBudgets, and so did not check whether one blocks the drain",
                None,
            );
        }
        Gap::Namespaces => {
            return (
                "found no Namespaces, whose labels choose modes and count in affinities",
                None,
            );
        }
        Gap::PodsElsewhere => {
            return ("found no pod on another node, and took those nodes for empty", None);
        }
    };
    (words, Some(name.to_string()))
}
