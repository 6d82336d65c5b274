//! A map from a key to a few values.

use std::collections::BTreeMap;

/// Each group is sorted, and an empty one is dropped, so equal contents compare as equal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Groups<K, V>(BTreeMap<K, Vec<V>>);

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Clone + Ord, V: Ord> Groups<K, V> {
    pub(crate) fn get(&self, key: &K) -> &[V] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn insert(&mut self, key: &K, value: V) {
        // Nearly every group has one member, and a Vec would start with room for four.
        let group = self.0.entry(key.clone()).or_insert_with(|| Vec::with_capacity(1));
        if let Err(position) = group.binary_search(&value) {
            group.insert(position, value);
        }
    }

    pub(crate) fn remove(&mut self, key: &K, value: &V) {
        if let Some(group) = self.0.get_mut(key) {
            if let Ok(position) = group.binary_search(value) {
                group.remove(position);
            }
            if group.is_empty() {
                self.0.remove(key);
            }
        }
    }
}
