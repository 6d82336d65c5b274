//! The nodes that are lost or were, as the watches show them. It says when to look, and for how long
//! a node has been silent while all else was well. A new leader counts that again.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{Kubelet, Life, ObjectRef, Text};
use mountguard_policy::failover::{Census, Hindrance, Mode, Rules};

use crate::args::SickNode;
use crate::context::Context;
use crate::known::{DELETION_MATTERS, Known};

const MAX_HEARD_PER_ROUND: usize = 16;
/// Of one node. Any more come up as these get their volumes.
const MAX_WAITERS: usize = 256;

#[derive(Default)]
pub(super) struct Vigils {
    pub all: BTreeMap<Text, Vigil>,
    pub census: Census,
    pub deleted: usize,
}

#[derive(Default)]
pub(super) struct Vigil {
    pub signs: Signs,
    /// What it was last heard to have, and since when that has been so.
    pub silence: Option<(Life, Timestamp)>,
    /// None until it has been heard.
    pub withheld: Option<BTreeMap<ObjectRef, Hindrance>>,
    /// Since when its Node is known to be gone.
    missed: Option<Timestamp>,
    /// When it is heard next, if its signs stay as they are.
    pub again: Timestamp,
}

#[derive(Default, PartialEq)]
pub(super) struct Signs {
    /// Empty if its Node is gone.
    version: Text,
    pub is_back: bool,
    /// The pods elsewhere that wait, and have a volume attached here.
    pub waiters: BTreeSet<ObjectRef>,
}

impl Vigils {
    pub(super) fn observe(&mut self, known: &Known, now: Timestamp) {
        let (index, mut census) = (&known.index, Census::default());
        let mut seen: BTreeMap<_, _> =
            known.farewells.deleted().map(|it| (it.clone(), Signs::default())).collect();
        for node in index.nodes() {
            census.count(node);
            let is_back = node.kubelet() != Kubelet::Silent;
            if !is_back || node.has_failover_marks() {
                let version = node.metadata.resource_version.clone();
                seen.insert(
                    node.metadata.name.clone(),
                    Signs { version, is_back, ..Signs::default() },
                );
            }
        }
        for pod in index.pods().filter(|it| it.is_stuck()) {
            for (_, claim) in pod.claims() {
                let is_lost = |name: &&Text| {
                    **name != pod.spec.node_name
                        && index.node(name).is_none_or(|it| it.kubelet() == Kubelet::Silent)
                };
                for name in index.nodes_with(&claim).filter(is_lost) {
                    let waiters = &mut seen.entry(name.clone()).or_default().waiters;
                    waiters.extend((waiters.len() < MAX_WAITERS).then(|| pod.id()));
                }
            }
        }

        self.all.retain(|name, _| seen.contains_key(name));
        for (name, signs) in seen {
            let vigil = self.all.entry(name).or_default();
            if signs.is_back {
                (vigil.silence, vigil.withheld) = (None, None);
            }
            if vigil.signs != signs {
                (vigil.signs, vigil.again) = (signs, Timestamp::default());
            }
            vigil.missed = vigil.missed.or(Some(now)).filter(|_| vigil.signs.version.is_empty());
        }
        // An attachment can outlast its node by months.
        let missed = self.all.values().filter_map(|it| it.missed);
        self.deleted = missed.filter(|it| now.duration_since(*it) < DELETION_MATTERS).count();
        self.census = census.with_deleted(self.deleted);
        if self.census.is_over_budget() {
            self.distrust();
        }
    }

    /// While we are out of touch, or many nodes are, no node's silence shows anything.
    pub(super) fn distrust(&mut self) {
        for vigil in self.all.values_mut().filter(|it| !it.signs.is_back) {
            (vigil.silence, vigil.withheld, vigil.again) = Default::default();
        }
    }

    /// What holds for every lost node, and needs no hearing.
    pub(super) fn blanket(&self, rules: &Rules) -> Option<Hindrance> {
        let too_many = self.census.is_over_budget().then_some(Hindrance::TooManyUnreachable);
        (rules.mode == Mode::Off).then_some(Hindrance::Off).or(too_many)
    }

    /// The longest overdue first.
    pub(super) fn due(&mut self, context: &Context, rules: &Rules) -> Vec<(&Text, &mut Vigil)> {
        let may_rescue = self.blanket(rules).is_none();
        // `fix` taints in any mode, but the right to lift that comes only with these.
        let may_readmit = rules.mode != Mode::Off || context.settings.sick_node != SickNode::Report;
        let now = context.now();
        let due = self.all.iter_mut().filter(|(_, it)| {
            it.again <= now && if it.signs.is_back { may_readmit } else { may_rescue }
        });
        due.sorted_by_key(|(_, it)| it.again).take(MAX_HEARD_PER_ROUND).collect()
    }
}
