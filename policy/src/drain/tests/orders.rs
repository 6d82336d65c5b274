//! The forecast against every order and every choice that a scheduler could make.

use std::collections::BTreeSet;

use itertools::Itertools;
use mountguard_fixtures::objects::term;
use mountguard_fixtures::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::subsequence;
use serde_json::json;

use super::world::{asking, cpus, db, forecast, slots, with_disk};
use crate::drain::Outlook;

/// Slots and processors, of `n2`, `n3` and `n4`.
type Free = Vec<(u8, u8)>;
/// Its processors and its nodes. It has one disk.
type Wish = (u8, Vec<usize>);

/// Adds each set of pods that can be left without a node.
fn play(
    free: &Free,
    wishes: &[Wish],
    waiting: &BTreeSet<usize>,
    ends: &mut BTreeSet<BTreeSet<usize>>,
) {
    let moves = waiting.iter().flat_map(|&pod| wishes[pod].1.iter().map(move |&node| (pod, node)));
    let moves = moves
        .filter(|&(pod, node)| free[node].0 > 0 && free[node].1 >= wishes[pod].0)
        .collect_vec();
    if moves.is_empty() {
        ends.insert(waiting.clone());
    }
    for (pod, node) in moves {
        let (mut free, mut waiting) = (free.clone(), waiting.clone());
        free[node] = (free[node].0 - 1, free[node].1 - wishes[pod].0);
        waiting.remove(&pod);
        play(&free, wishes, &waiting, ends);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_order_belies_the_forecast(
        free in vec((0..4_u8, 0..6_u8), 3),
        wishes in vec((0..3_u8, subsequence(vec![0, 1, 2], 1..=3)), 1..6),
    ) {
        let nodes = (2..).zip(&free).flat_map(|(n, it)| [slots(n, it.0), cpus(n, "a", it.1)]);
        let pods = wishes.iter().enumerate().flat_map(|(at, (cpu, nodes))| {
            let ranks = nodes.iter().map(|it| ["2", "3", "4"][*it]).collect_vec();
            with_disk(asking(db(&at.to_string()), *cpu).node_terms(json!([term("rank", "In", &ranks)])))
        });
        let troubles = forecast(&nodes.chain(pods).collect_vec()).troubles;
        let named = |least| -> BTreeSet<usize> {
            let bad = troubles.iter().filter(|it| it.outlook >= least);
            bad.map(|it| it.pod.name.parse().unwrap()).collect()
        };
        let contested = &named(Outlook::Contested) - &named(Outlook::Stranded);

        let mut ends = BTreeSet::new();
        play(&free, &wishes, &(0..wishes.len()).collect(), &mut ends);
        for pending in ends {
            prop_assert!(pending.is_subset(&named(Outlook::AtRisk)), "{pending:?} {troubles:?}");
            prop_assert!(pending.is_superset(&named(Outlook::Stranded)), "{pending:?} {troubles:?}");
            prop_assert!(contested.is_empty() || !pending.is_disjoint(&contested), "{pending:?} {troubles:?}");
        }
    }
}
