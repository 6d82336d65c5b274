//! Sorts the definitions into sets that could be in one cluster together.
//!
//! Most inputs are one such set. Where an object is defined several times, each of those files gets a
//! set of its own, which grows from what the file defines, from workload to claim and back.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::ensure;
use itertools::Itertools;

use super::catalogue::{self, Catalogue, Usage, Variant, Variants};
use super::inventory::Definition;
use super::origin::Origin;
use super::subject::Subject;
use super::unjudged::{Reason, Unjudged};

/// Over all sets together, since an object may be in each of them.
const MAX_STEPS: usize = 5_000_000;
/// A claim that could be the overlay of more than these says nothing about any of them.
const MAX_BASES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub subject: &'a Subject,
    pub definition: &'a Definition,
    pub is_repeated: bool,
}

#[derive(Default)]
pub(super) struct Environments<'a> {
    pub sets: Vec<Vec<Member<'a>>>,
    /// How many times an object was considered for a set.
    pub steps: usize,
}

struct Sorter<'a> {
    catalogue: Catalogue<'a>,
    usage: HashMap<&'a Subject, Usage<'a>>,
}

pub(super) fn sort<'a>(
    definitions: &'a BTreeMap<Subject, Vec<Definition>>,
    unjudged: &mut Unjudged,
) -> anyhow::Result<Environments<'a>> {
    let mut found = Environments::default();
    let mut rest: BTreeSet<_> = definitions.keys().collect();
    let repeated = definitions.iter().filter(|(_, all)| all.len() > 1).map(|it| it.0).collect_vec();
    if !repeated.is_empty() {
        let catalogue = catalogue::catalogue(definitions);
        let links = links(&catalogue);
        let sorter = Sorter { usage: catalogue::usage(&catalogue), catalogue };
        for start in repeated {
            sorter.sort(&take_linked(start, &links, &mut rest), &mut found, unjudged)?;
        }
    }
    let only = |subject| {
        Some(Member { subject, definition: definitions[subject].first()?, is_repeated: false })
    };
    found.sets.push(rest.into_iter().filter_map(only).collect());
    Ok(found)
}

/// From each claim to its users, and back.
fn links<'a>(catalogue: &Catalogue<'a>) -> HashMap<&'a Subject, Vec<&'a Subject>> {
    let all = catalogue.values().flat_map(Variants::all);
    let uses = all.flat_map(|user| user.claims.iter().map(|claim| (user.subject, *claim)));
    uses.flat_map(|(user, claim)| [(user, claim), (claim, user)]).into_group_map()
}

fn take_linked<'a>(
    start: &Subject,
    links: &HashMap<&Subject, Vec<&Subject>>,
    rest: &mut BTreeSet<&'a Subject>,
) -> BTreeSet<&'a Subject> {
    let (mut group, mut next) = (BTreeSet::new(), vec![start]);
    while let Some(subject) = next.pop() {
        if let Some(subject) = rest.take(subject) {
            group.insert(subject);
            next.extend(links.get(subject).into_iter().flatten());
        }
    }
    group
}

impl Member<'_> {
    /// Its file and line, if it has other definitions.
    pub(super) fn source(&self) -> Option<String> {
        self.is_repeated.then(|| self.definition.written.place())
    }
}

impl<'a> Sorter<'a> {
    fn sort(
        &self,
        group: &BTreeSet<&'a Subject>,
        found: &mut Environments<'a>,
        unjudged: &mut Unjudged,
    ) -> anyhow::Result<()> {
        let is_repeated = |it: &Variant| self.catalogue[it.subject].are_several();
        let variants = group.iter().flat_map(|it| self.catalogue[it].all());
        let files = variants.into_group_map_by(|it| (!is_repeated(it), it.origin));
        let mut placed = HashSet::new();
        // What is defined once needs a set of its own only if no other has taken it in.
        for ((is_single, from), seeds) in files.into_iter().sorted_by_key(|it| it.0) {
            if is_single && seeds.iter().all(|it| placed.contains(it.subject)) {
                continue;
            }
            for base in self.choices(&seeds, unjudged) {
                let set = self.grow(&seeds, from, base, &mut found.steps);
                ensure!(
                    found.steps <= MAX_STEPS,
                    "too many files define {} or its like. Audit one environment at a time",
                    seeds[0].subject
                );
                placed.extend(set.iter().map(|it| it.subject));
                found.sets.push(set);
            }
        }
        Ok(())
    }

    /// One for each set that a file gets: several if its claims could overlay several bases.
    fn choices(&self, seeds: &[&Variant<'a>], unjudged: &mut Unjudged) -> Vec<Option<&'a Origin>> {
        let mut choices = BTreeSet::new();
        for seed in seeds {
            let bases = self.bases(seed);
            let is_unmet = |usage: &Usage<'a>| usage.users(seed.origin).next().is_none();
            if bases.len() > MAX_BASES
                || bases.is_empty() && self.usage.get(seed.subject).is_some_and(is_unmet)
            {
                unjudged.add(Reason::Unplaced, seed.definition.written.place());
            } else if bases.len() > 1 {
                choices.extend(bases);
            }
        }
        choices.into_iter().map(Some).pad_using(1, |_| None).collect()
    }

    /// The definitions of a claim whose workloads this one may be meant for.
    fn bases(&self, claim: &Variant<'a>) -> Vec<&'a Origin> {
        match self.usage.get(claim.subject) {
            None => Vec::new(),
            Some(_) if claim.is_patch() => {
                let base = self.catalogue[claim.subject].nearest_whole(claim.origin);
                base.map(|it| it.origin).into_iter().collect()
            }
            Some(usage) => usage.bases(claim.origin).take(MAX_BASES + 1).collect(),
        }
    }

    fn grow(
        &self,
        seeds: &[&Variant<'a>],
        from: &'a Origin,
        chosen: Option<&'a Origin>,
        steps: &mut usize,
    ) -> Vec<Member<'a>> {
        let (mut seen, mut set) = (HashSet::new(), Vec::new());
        let mut next = seeds.iter().map(|it| it.subject).collect_vec();
        while let Some(subject) = next.pop() {
            *steps += 1;
            if !seen.insert(subject) {
                continue;
            }
            let Some(variant) = self.variant(subject, from, chosen) else { continue };
            next.extend(&variant.claims);
            if let Some(usage) = self.usage.get(subject) {
                let bases = self.bases(variant);
                let base = bases.iter().find(|it| bases.len() == 1 || Some(**it) == chosen);
                let origins = base.copied().into_iter().chain([variant.origin]).dedup();
                next.extend(origins.flat_map(|origin| usage.users(origin)));
            }
            let is_repeated = self.catalogue[subject].are_several();
            set.push(Member { subject, definition: variant.definition, is_repeated });
        }
        set.sort_by_key(|it| it.subject);
        set
    }

    /// None if it belongs to another environment, which shows in its having a claim of its own there.
    fn variant(
        &self,
        subject: &Subject,
        from: &Origin,
        chosen: Option<&Origin>,
    ) -> Option<&Variant<'a>> {
        let nearest = |subject: &Subject| {
            let variants = &self.catalogue[subject];
            let both = chosen.and_then(|it| variants.nearest_whole(it)).into_iter();
            // The chosen base settles a tie, though not against a patch.
            let both = variants.nearest(from).into_iter().chain(both);
            both.max_by_key(|it| (from.closeness(it.origin), it.is_patch()))
        };
        let variant = nearest(subject)?;
        let has_closer = |claim: &&Subject| {
            let (here, own) = (nearest(claim)?, self.catalogue[claim].nearest(variant.origin)?);
            let is_closer =
                variant.origin.closeness(own.origin) > variant.origin.closeness(here.origin);
            Some(is_closer && self.usage[claim].is_base(here.origin))
        };
        (!variant.claims.iter().filter_map(has_closer).contains(&true)).then_some(variant)
    }
}
