//! Every definition of every object, and which of them lie near each other.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::inventory::Definition;
use super::origin::{Origin, Scope};
use super::subject::Subject;

pub(super) struct Variant<'a> {
    pub subject: &'a Subject,
    pub definition: &'a Definition,
    pub origin: &'a Origin,
    /// Those that it names and that are defined.
    pub claims: Vec<&'a Subject>,
}

/// The definitions of one object, each list sorted by origin.
pub(super) struct Variants<'a> {
    whole: Vec<Variant<'a>>,
    patched: Vec<Variant<'a>>,
}

pub(super) type Catalogue<'a> = BTreeMap<&'a Subject, Variants<'a>>;

/// Who uses which definition of one claim.
#[derive(Default)]
pub(super) struct Usage<'a> {
    /// Each under the narrowest scope that it shares with a definition.
    users: HashMap<Scope<'a>, BTreeSet<&'a Subject>>,
    /// The scopes of the users that are no patches.
    settled: HashSet<Scope<'a>>,
    /// The definitions that have a workload to themselves, under every scope that they lie in.
    bases: HashMap<Scope<'a>, BTreeSet<&'a Origin>>,
}

pub(super) fn catalogue(definitions: &BTreeMap<Subject, Vec<Definition>>) -> Catalogue<'_> {
    let defined = |claim: &Subject| Some(definitions.get_key_value(claim)?.0);
    let each = definitions.iter().map(|(subject, all)| {
        let variants = all.iter().map(|definition| Variant {
            subject,
            definition,
            origin: &definition.written.origin,
            claims: definition.item.claims().iter().filter_map(defined).collect(),
        });
        let (patched, whole) = variants.sorted_by_key(|it| it.origin).partition(Variant::is_patch);
        (subject, Variants { whole, patched })
    });
    each.collect()
}

/// For each claim that anything names.
pub(super) fn usage<'a>(catalogue: &Catalogue<'a>) -> HashMap<&'a Subject, Usage<'a>> {
    let mut usage = HashMap::<_, Usage>::new();
    for user in catalogue.values().flat_map(Variants::all) {
        for &claim in &user.claims {
            usage.entry(claim).or_default().add(user, &catalogue[claim]);
        }
    }
    usage
}

impl Variant<'_> {
    pub(super) fn is_patch(&self) -> bool {
        self.definition.written.is_patch
    }
}

impl<'a> Variants<'a> {
    pub(super) fn all(&self) -> impl Iterator<Item = &Variant<'a>> {
        self.whole.iter().chain(&self.patched)
    }

    pub(super) fn are_several(&self) -> bool {
        self.whole.len() + self.patched.len() > 1
    }

    /// A patch holds only in its own folder, where it wins a tie.
    pub(super) fn nearest(&self, from: &Origin) -> Option<&Variant<'a>> {
        let patched = from.neighbours(&self.patched, |it| it.origin).iter();
        let patched = patched.filter(|it| it.origin.folder() == from.folder());
        self.nearest_whole(from)
            .into_iter()
            .chain(patched)
            .max_by_key(|it| from.closeness(it.origin))
    }

    pub(super) fn nearest_whole(&self, from: &Origin) -> Option<&Variant<'a>> {
        let near = from.neighbours(&self.whole, |it| it.origin);
        near.iter().max_by_key(|it| from.closeness(it.origin))
    }

    /// Whether no other whole definition lies in this scope of that one.
    fn is_alone_in(&self, scope: Scope, origin: &Origin) -> bool {
        let at = self.whole.partition_point(|it| it.origin < origin);
        let around = self.whole.iter().skip(at.saturating_sub(1)).take(3);
        around.filter(|it| scope.contains(it.origin)).count() == 1
    }
}

impl<'a> Usage<'a> {
    fn add(&mut self, user: &Variant<'a>, claim: &Variants<'a>) {
        let Some(&Variant { origin, .. }) = claim.nearest_whole(user.origin) else { return };
        let Some(scope) = origin.scopes().find(|it| it.contains(user.origin)) else { return };
        self.users.entry(scope).or_default().insert(user.subject);
        if !user.is_patch() && self.settled.insert(scope) && claim.is_alone_in(scope, origin) {
            for scope in origin.scopes() {
                self.bases.entry(scope).or_default().insert(origin);
            }
        }
    }

    /// Those to which no definition is nearer than the one at this origin.
    pub(super) fn users(&self, origin: &'a Origin) -> impl Iterator<Item = &'a Subject> {
        origin.scopes().filter_map(|scope| self.users.get(&scope)).flatten().copied()
    }

    pub(super) fn is_base(&self, origin: &'a Origin) -> bool {
        origin.scopes().next().is_some_and(|own| self.bases.contains_key(&own))
    }

    /// The nearest definitions that have workloads, unless this one has nearer workloads itself.
    /// A base finds only itself.
    pub(super) fn bases(&self, origin: &'a Origin) -> impl Iterator<Item = &'a Origin> {
        let scope =
            origin.scopes().find(|it| self.bases.contains_key(it) || self.settled.contains(it));
        scope.and_then(|it| self.bases.get(&it)).into_iter().flatten().copied()
    }
}
