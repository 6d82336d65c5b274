//! The facts of one review: an excerpt of the index, corrected by asking the API server.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use mountguard_policy::object::{Kind, Name, Text};
use mountguard_policy::{Cluster, Consumer};

use super::{Admission, Undecided};

/// Bounds the reads and the reservations that one review can cause. No node attaches this many.
pub(super) const MAX_VOLUMES: usize = 256;

pub(super) struct Facts<'a> {
    admission: &'a Admission,
    pod: &'a Consumer,
    pub cluster: Cluster,
    /// What the API server has denied having, whatever the index says.
    absent: BTreeSet<(Kind, Name)>,
}

impl<'a> Facts<'a> {
    /// A claim is often created moments before its pod, so what the index lacks is read.
    pub(super) async fn gather(
        admission: &'a Admission,
        pod: &'a Consumer,
    ) -> Result<Self, Undecided> {
        if pod.sources().len() > MAX_VOLUMES {
            return Err(Undecided::TooManyVolumes);
        }
        let cluster = {
            let index = admission.index.read();
            index.has_synced().then(|| index.store.excerpt(pod)).ok_or(Undecided::NotSynced)?
        };
        let mut facts = Self { admission, pod, cluster, absent: BTreeSet::new() };
        facts.read_needed(|is_present| !is_present).await?;
        Ok(facts)
    }

    /// Reads the pod's claims, volumes and namespace, whatever the index says of them.
    pub(super) async fn refresh(&mut self) -> Result<(), Undecided> {
        self.read_needed(|_| true).await
    }

    /// Adds the pods on the same volumes, as far as the index knows them.
    pub(super) fn add_rivals(&mut self) {
        self.admission.index.read().store.add_rivals_of(self.pod, &mut self.cluster);
        self.drop_absent();
    }

    /// Adds the volumes of a holder that the index lacks, since they may tie it to a node.
    pub(super) fn add_volumes_of(&mut self, holder: &Consumer) {
        self.admission.index.read().store.add_volumes_of(holder, &mut self.cluster);
        self.drop_absent();
    }

    fn drop_absent(&mut self) {
        self.absent.iter().for_each(|(kind, name)| self.cluster.remove(*kind, name));
    }

    async fn read_needed(&mut self, is_wanted: fn(bool) -> bool) -> Result<(), Undecided> {
        let mut asked = BTreeSet::new();
        let namespace = &self.pod.name.namespace;
        let full_name = |kind, name: &str| match kind {
            Kind::Claim => (kind, Name::new(namespace, name)),
            _ => (kind, Name::global(name)),
        };
        // Twice, because a claim that was just read may lead to a volume.
        for _ in 0..2 {
            let wanted: Vec<_> = (self.cluster.needed_for(self.pod))
                .filter(|(.., is_present)| is_wanted(*is_present))
                .map(|(kind, name, _)| full_name(kind, name))
                .filter(|object| asked.insert(object.clone()))
                .collect();
            if wanted.is_empty() {
                break;
            }
            Box::pin(self.read(wanted)).await?;
        }
        Ok(())
    }

    /// Replaces these objects with what the API server has, and returns the UIDs that it found.
    pub(super) async fn read(
        &mut self,
        objects: impl IntoIterator<Item = (Kind, Name)>,
    ) -> Result<Vec<Text>, Undecided> {
        // Two reads of one object could disagree, and the older answer be applied last.
        let objects: BTreeSet<_> = objects.into_iter().collect();
        let found =
            try_join_all(objects.iter().map(|(kind, name)| self.admission.api.get(*kind, name)))
                .await?;
        let uids = found.iter().flatten().map(|object| object.metadata().uid.clone()).collect();
        for (key, object) in objects.into_iter().zip(found) {
            let Some(object) = object else {
                self.absent.insert(key);
                continue;
            };
            self.absent.remove(&key);
            self.cluster.apply(object);
            if let (Kind::Pod, name) = key
                && let Some(holder) = self.cluster.pod(&name).cloned()
            {
                self.add_volumes_of(&holder);
            }
        }
        self.drop_absent();
        Ok(uids)
    }
}
