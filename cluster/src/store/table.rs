//! Records kept as compressed bytes.
//!
//! As structs, the facts of a pod, its claim and its volume take over 2 KB in some twenty
//! allocations. Packed they take a fifth of that, and a review unpacks only the few that it needs.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, RandomState};
use std::marker::PhantomData;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use mountguard_model::Name;
use serde::Serialize;
use serde::de::DeserializeOwned;
use slab::Slab;

/// Words that most clusters repeat. Any others only take more room.
const DICTIONARY: &[u8] = b"\
    app.kubernetes.io/component app.kubernetes.io/instance app.kubernetes.io/managed-by \
    app.kubernetes.io/name app.kubernetes.io/version apps.kubernetes.io/pod-index helm.sh/chart \
    controller-revision-hash pod-template-hash statefulset.kubernetes.io/pod-name StatefulSet \
    ReplicaSet kubernetes.io/hostname topology.kubernetes.io/zone topology.gke.io/zone \
    topology.ebs.csi.aws.com/zone topology.disk.csi.azure.com/zone pd.csi.storage.gke.io \
    rbd.csi.ceph.com .compute.internal .ec2.internal /subscriptions/ /resourcegroups/ \
    /providers/microsoft.compute/disks/pvc-";

pub(super) trait Record: Serialize + DeserializeOwned {
    /// What it can be found by, besides its name.
    type Link: Hash + PartialEq;

    fn name(&self) -> &Name;
    fn links(&self) -> &[Self::Link];
}

pub(super) struct Table<R> {
    rows: Slab<Box<[u8]>>,
    by_name: Finder,
    by_link: Finder,
    record: PhantomData<R>,
}

impl<R> Default for Table<R> {
    fn default() -> Self {
        let (rows, by_name, by_link, record) = Default::default();
        Self { rows, by_name, by_link, record }
    }
}

impl<R: Record> Table<R> {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = Name> {
        self.rows.iter().filter_map(|(row, _)| Some(self.unpack(row)?.name().clone()))
    }

    pub(super) fn get(&self, name: &Name) -> Option<R> {
        self.find(name).map(|(_, record)| record)
    }

    pub(super) fn linked_to(&self, link: &R::Link) -> impl Iterator<Item = R> {
        let candidates = self.by_link.rows(link).filter_map(|row| self.unpack(row));
        candidates.filter(move |record| record.links().contains(link))
    }

    /// Returns the record that had its name.
    pub(super) fn insert(&mut self, record: &R) -> Option<R> {
        let earlier = self.remove(record.name());
        // No record has a type that postcard refuses, as the tests show.
        let bytes = postcard::to_allocvec(record).unwrap_or_default();
        let row = self.rows.insert(compress_prepend_size_with_dict(&bytes, DICTIONARY)[..].into());
        self.by_name.insert(record.name(), row);
        record.links().iter().for_each(|link| self.by_link.insert(link, row));
        earlier
    }

    pub(super) fn remove(&mut self, name: &Name) -> Option<R> {
        let (row, record) = self.find(name)?;
        self.rows.remove(row);
        self.by_name.remove(name, row);
        record.links().iter().for_each(|link| self.by_link.remove(link, row));
        Some(record)
    }

    fn find(&self, name: &Name) -> Option<(usize, R)> {
        let mut candidates =
            self.by_name.rows(name).filter_map(|row| Some((row, self.unpack(row)?)));
        candidates.find(|(_, record)| record.name() == name)
    }

    fn unpack(&self, row: usize) -> Option<R> {
        #[cfg(test)]
        probe::UNPACKED.set(probe::UNPACKED.get() + 1);
        let bytes = decompress_size_prepended_with_dict(self.rows.get(row)?, DICTIONARY).ok()?;
        postcard::from_bytes(&bytes).ok()
    }

    #[cfg(test)]
    pub(super) fn is_blank(&self) -> bool {
        self.rows.is_empty() && self.by_name.pointers.is_empty() && self.by_link.pointers.is_empty()
    }
}

/// Leads from a key to the rows that may have it. It keeps only a short hash of each key.
#[derive(Default)]
struct Finder {
    /// Hashes and rows. In a hash table, the thousands of rows of one key would be one long chain.
    pointers: BTreeSet<(u32, u32)>,
    hasher: RandomState,
}

impl Finder {
    fn rows<K: Hash>(&self, key: &K) -> impl Iterator<Item = usize> + use<'_, K> {
        let first @ (hash, _) = self.pointer(key, 0);
        self.pointers.range(first..).take_while(move |it| it.0 == hash).map(|it| it.1 as usize)
    }

    fn insert(&mut self, key: &impl Hash, row: usize) {
        self.pointers.insert(self.pointer(key, row));
    }

    fn remove(&mut self, key: &impl Hash, row: usize) {
        self.pointers.remove(&self.pointer(key, row));
    }

    #[allow(clippy::cast_possible_truncation, reason = "no cluster has 2³² objects")]
    fn pointer(&self, key: &impl Hash, row: usize) -> (u32, u32) {
        let hash = self.hasher.hash_one(key) as u32;
        #[cfg(test)]
        let hash = hash & probe::HASH_MASK.get();
        (hash, row as u32)
    }
}

#[cfg(test)]
pub(super) mod probe {
    use std::cell::Cell;

    thread_local! {
        /// By default so few bits that keys collide all the time.
        pub(crate) static HASH_MASK: Cell<u32> = const { Cell::new(3) };
        pub(crate) static UNPACKED: Cell<usize> = const { Cell::new(0) };
    }
}
