//! Sorts the definitions into sets that could be in one cluster together.
//!
//! Most inputs are one such set. Where an object is defined several times, each of those files gets a
//! set of its own, with the nearest definition of every object that it is linked to through claims.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::ensure;
use itertools::Itertools;

use super::inventory::{Definition, Item};
use super::origin::Origin;
use super::subject::Subject;

/// Over all sets together, since an object may be in each of them.
const MAX_PLACEMENTS: usize = 5_000_000;

pub(super) struct Member<'a> {
    pub subject: &'a Subject,
    pub item: &'a Item,
    /// Its file and line, if it has other definitions.
    pub source: Option<String>,
}

/// The definitions of one object, each list sorted by origin.
struct Variants<'a> {
    whole: Vec<Variant<'a>>,
    patched: Vec<Variant<'a>>,
}

struct Variant<'a> {
    definition: &'a Definition,
    origin: &'a Origin,
    claims: Vec<Subject>,
}

type Catalogue<'a> = BTreeMap<&'a Subject, Variants<'a>>;

pub(super) fn each<'a>(
    definitions: &'a BTreeMap<Subject, Vec<Definition>>,
    mut judge: impl FnMut(&[Member<'a>]),
) -> anyhow::Result<()> {
    let mut rest: BTreeSet<_> = definitions.keys().collect();
    let repeated = definitions.iter().filter(|(_, all)| all.len() > 1).map(|it| it.0).collect_vec();
    if !repeated.is_empty() {
        let catalogue: Catalogue =
            definitions.iter().map(|(subject, all)| (subject, Variants::new(all))).collect();
        let (links, mut placements) = (links(&catalogue), 0);
        for start in repeated {
            let group = take_linked(start, &links, &mut rest);
            let variants = group.iter().map(|it| &catalogue[it]).filter(|it| it.are_several());
            let origins: BTreeSet<_> =
                variants.flat_map(Variants::all).map(|it| it.origin).collect();
            placements += origins.len() * group.len();
            ensure!(
                placements <= MAX_PLACEMENTS,
                "too many files define {start} or its like. Audit one environment at a time"
            );
            for origin in origins {
                judge(&group.iter().filter_map(|it| member(it, origin, &catalogue)).collect_vec());
            }
        }
    }
    let only =
        |subject| Some(Member { subject, item: &definitions[subject].first()?.item, source: None });
    judge(&rest.into_iter().filter_map(only).collect_vec());
    Ok(())
}

/// From each claim to its users, and back.
fn links<'a>(catalogue: &'a Catalogue) -> HashMap<&'a Subject, Vec<&'a Subject>> {
    let uses = catalogue.iter().flat_map(|(user, variants)| {
        variants.all().flat_map(|it| &it.claims).map(|claim| (*user, claim))
    });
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

/// None if it belongs to another environment, which shows in its having a claim of its own there.
fn member<'a>(
    subject: &'a Subject,
    from: &Origin,
    catalogue: &Catalogue<'a>,
) -> Option<Member<'a>> {
    let variants = &catalogue[subject];
    let Variant { definition, origin, claims } = variants.nearest(from)?;
    let has_closer = |claim: &Variants| {
        let (here, own) = (claim.nearest(from)?, claim.nearest(origin)?);
        let is_closer = origin.closeness(own.origin) > origin.closeness(here.origin);
        Some(is_closer && !here.definition.written.is_patch)
    };
    if claims.iter().filter_map(|claim| has_closer(catalogue.get(claim)?)).contains(&true) {
        return None;
    }
    let source = variants.are_several().then(|| definition.written.place());
    Some(Member { subject, item: &definition.item, source })
}

impl<'a> Variants<'a> {
    fn new(definitions: &'a [Definition]) -> Self {
        let variant = |definition: &'a Definition| Variant {
            definition,
            origin: &definition.written.origin,
            claims: definition.item.claims(),
        };
        let sorted = definitions.iter().map(variant).sorted_by_key(|it| it.origin);
        let (patched, whole) = sorted.partition(|it| it.definition.written.is_patch);
        Self { whole, patched }
    }

    fn all(&self) -> impl Iterator<Item = &Variant<'a>> {
        self.whole.iter().chain(&self.patched)
    }

    fn are_several(&self) -> bool {
        self.whole.len() + self.patched.len() > 1
    }

    /// A patch holds only in its own folder, where it wins a tie.
    fn nearest(&self, from: &Origin) -> Option<&Variant<'a>> {
        let [whole, patched] =
            [&self.whole, &self.patched].map(|all| from.neighbours(all, |it| it.origin));
        let patched = patched.iter().filter(|it| it.origin.folder() == from.folder());
        whole.iter().chain(patched).max_by_key(|it| from.closeness(it.origin))
    }
}
