//! Nodes, and finding them by their labels.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::slice;
use std::sync::Arc;

use mountguard_model::{Labels, Node, NodeSelector, Operator, Requirement};

use crate::groups::Groups;

/// The names of some nodes.
pub(crate) type Names<'a> = &'a [Arc<str>];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Nodes {
    labels: HashMap<Arc<str>, Labels>,
    by_label: Groups<u64, Arc<str>>,
    cordoned: HashSet<Arc<str>>,
}

impl Nodes {
    pub(crate) fn get(&self, name: &str) -> Option<&Labels> {
        self.labels.get(name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Labels)> {
        self.labels.iter().map(|(name, labels)| (&**name, labels))
    }

    /// Whether the cluster is one node that belongs to no cloud's zone, as k3s or kind often is.
    pub(crate) fn is_one_machine(&self) -> bool {
        let is_zone = |(key, _): (&str, _)| key.ends_with("/zone") || key.ends_with("/region");
        self.labels.len() == 1 && self.iter().all(|(_, labels)| !labels.iter().any(is_zone))
    }

    fn named(&self, name: &str) -> Names<'_> {
        self.labels.get_key_value(name).map_or(&[], |(name, _)| slice::from_ref(name))
    }

    /// All that have this label, and by rare chance some others.
    pub(crate) fn labelled(&self, key: &str, value: &str) -> Names<'_> {
        self.by_label.get(&hash((key, value)))
    }

    /// Nodes among which are all that the selector accepts, if each of its terms lists some.
    pub(crate) fn shortlist(&self, selector: &NodeSelector) -> Option<Vec<Names<'_>>> {
        let mut groups = Vec::new();
        for term in &selector.node_selector_terms {
            let lists = |it: &&Requirement| it.operator == Operator::In;
            let by_name = (term.match_fields.iter().filter(lists))
                .map(|it| it.values.iter().map(|name| self.named(name)).collect());
            let by_label = (term.match_expressions.iter().filter(lists))
                .map(|it| it.values.iter().map(|value| self.labelled(&it.key, value)).collect());
            groups.extend(shortest(by_name.chain(by_label))?);
        }
        Some(groups)
    }

    pub(crate) fn is_cordoned(&self, name: &str) -> bool {
        self.cordoned.contains(name)
    }

    /// Whether inserting it would change nothing.
    pub(crate) fn has(&self, Node { metadata, spec, .. }: &Node) -> bool {
        self.get(&metadata.name) == Some(&metadata.labels)
            && self.is_cordoned(&metadata.name) == spec.unschedulable
    }

    pub(crate) fn insert(&mut self, Node { metadata, spec, .. }: Node) {
        let (name, labels) = (Arc::<str>::from(&*metadata.name), metadata.labels);
        self.remove(&name);
        self.cordoned.extend(spec.unschedulable.then(|| name.clone()));
        labels.iter().for_each(|label| self.by_label.insert(&hash(label), name.clone()));
        self.labels.insert(name, labels);
    }

    pub(crate) fn remove(&mut self, name: &str) {
        if let Some((name, labels)) = self.labels.remove_entry(name) {
            self.cordoned.remove(&name);
            labels.iter().for_each(|label| self.by_label.remove(&hash(label), &name));
        }
    }
}

pub(crate) fn shortest<'a>(lists: impl Iterator<Item = Vec<Names<'a>>>) -> Option<Vec<Names<'a>>> {
    lists.min_by_key(|groups| groups.iter().map(|names| names.len()).sum::<usize>())
}

fn hash(label: (&str, &str)) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(label)
}
