//! Nodes, and finding them by their labels.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::slice;
use std::sync::Arc;

use super::groups::Groups;
use super::object::{Labels, Node};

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

    pub(crate) fn named(&self, name: &str) -> Names<'_> {
        self.labels.get_key_value(name).map_or(&[], |(name, _)| slice::from_ref(name))
    }

    /// All that have this label, and by rare chance some others.
    pub(crate) fn labelled(&self, key: &str, value: &str) -> Names<'_> {
        self.by_label.get(&hash((key, value)))
    }

    pub(crate) fn is_cordoned(&self, name: &str) -> bool {
        self.cordoned.contains(name)
    }

    /// Whether inserting it would change nothing.
    pub(crate) fn has(&self, Node { metadata, spec }: &Node) -> bool {
        self.get(&metadata.name) == Some(&metadata.labels)
            && self.is_cordoned(&metadata.name) == spec.unschedulable
    }

    pub(crate) fn insert(&mut self, Node { metadata, spec }: Node) {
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

fn hash(label: (&str, &str)) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(label)
}
