//! The part of the index that bears on one pod, corrected by asking the API server.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use mountguard_model::{Kind, Object, ObjectRef, Text};
use mountguard_policy::sharing::claims_with_lines;
use mountguard_policy::{ClusterView, Consumer};

use super::context::{Context, MAX_VOLUMES, Undecided};

/// A release that has begun is finished before the next, so it is among the last.
const MAX_TENANTS_READ: usize = 4;

/// What the API server has under each name.
type Found = Vec<(ObjectRef, Option<Object>)>;

pub(super) struct Excerpt<'a> {
    context: &'a Context,
    pod: &'a Consumer,
    pub cluster: ClusterView,
    /// Whether the API server has each object that it was asked for, whatever the index says.
    exists: BTreeMap<ObjectRef, bool>,
}

impl<'a> Excerpt<'a> {
    /// A claim is often created moments before its pod, so what the index lacks is read.
    pub(super) async fn gather(context: &'a Context, pod: &'a Consumer) -> Result<Self, Undecided> {
        if pod.sources().len() > MAX_VOLUMES {
            return Err(Undecided::TooManyVolumes);
        }
        let cluster = {
            let index = context.index.read();
            index.has_synced().then(|| index.cache.excerpt(pod)).ok_or(Undecided::NotSynced)?
        };
        let mut excerpt = Self { context, pod, cluster, exists: BTreeMap::new() };
        excerpt.read_needed(|is_present| !is_present).await?;
        Ok(excerpt)
    }

    /// Reads the pod's claims, volumes and namespace, whatever the index says of them.
    pub(super) async fn refresh(&mut self) -> Result<(), Undecided> {
        self.read_needed(|_| true).await
    }

    /// Adds the pods on the same volumes, as far as the index knows them.
    pub(super) fn add_rivals(&mut self) {
        let Context { index, settings, .. } = self.context;
        index.read().cache.add_rivals_of(self.pod, &mut self.cluster, settings);
        self.drop_absent();
    }

    /// Adds the rivals that have reached the index since, and leaves what was read as it is.
    pub(super) fn add_latecomers(&mut self) {
        let (Context { index, settings, .. }, mut later) = (self.context, self.cluster.clone());
        index.read().cache.add_rivals_of(self.pod, &mut later, settings);
        let routes: Vec<_> = self.pod.sources().iter().flat_map(|it| later.routes_to(it)).collect();
        for rival in later.pods_on(&routes) {
            let was_read = self.has_read(&rival.name.of(Kind::Pod));
            if !was_read && self.cluster.pod(&rival.name).is_none() {
                self.cluster.put_pod(rival.clone());
                self.add_volumes_of(rival);
            }
        }
    }

    /// Adds the pods whose release has begun. Their reservations may have expired, if the leader
    /// stalled, and it may yet lift their gates.
    pub(super) async fn add_tenants(&mut self) -> Result<(), Undecided> {
        let Context { leases, settings, .. } = self.context;
        let claims = claims_with_lines(self.pod, &self.cluster, settings);
        if claims.is_empty() {
            return Ok(());
        }
        let tenancies = try_join_all(claims.iter().map(|it| leases.home.tenancy(it))).await?;
        let newest = tenancies.iter().flat_map(|it| it.tenants.iter().rev().take(MAX_TENANTS_READ));
        let ids = newest.map(|it| ObjectRef::new(Kind::Pod, &self.pod.name.namespace, &it.name));
        Box::pin(self.read(ids.collect::<Vec<_>>())).await.map(drop)
    }

    /// Adds the volumes of a holder that the index lacks, since they may tie it to a node.
    pub(super) fn add_volumes_of(&mut self, holder: &Consumer) {
        self.context.index.read().cache.add_volumes_of(holder, &mut self.cluster);
        self.drop_absent();
    }

    pub(super) fn has_read(&self, id: &ObjectRef) -> bool {
        self.exists.contains_key(id)
    }

    fn drop_absent(&mut self) {
        for (id, _) in self.exists.iter().filter(|(_, exists)| !**exists) {
            self.cluster.remove(id.kind, &id.full_name());
        }
    }

    async fn read_needed(&mut self, is_wanted: fn(bool) -> bool) -> Result<(), Undecided> {
        let mut asked = BTreeSet::new();
        // Twice, because a claim that was just read may lead to a volume.
        for _ in 0..2 {
            let (pod, namespace, cluster) = (self.pod, &self.pod.name.namespace, &self.cluster);
            let mut wanted = Vec::new();
            let mut need = |kind, name: &str, is_present| {
                if is_wanted(is_present) {
                    let id = ObjectRef::new(kind, namespace, name);
                    wanted.extend(asked.insert(id.clone()).then_some(id));
                }
            };
            need(Kind::Namespace, namespace, cluster.namespaces.contains_key(namespace));
            for name in pod.claims() {
                let claim = cluster.claims.get(name);
                need(Kind::PersistentVolumeClaim, &name.name, claim.is_some());
                if let Some(volume) = claim.and_then(|claim| claim.volume.as_ref()) {
                    need(Kind::PersistentVolume, volume, cluster.has_volume(volume));
                }
            }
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
        objects: impl IntoIterator<Item = ObjectRef>,
    ) -> Result<Vec<Text>, Undecided> {
        Ok(self.apply(fetch(self.context, objects).await?))
    }

    /// The second half of [`read`](Self::read), after [`fetch`].
    pub(super) fn apply(&mut self, found: Found) -> Vec<Text> {
        let objects = found.iter().filter_map(|(_, object)| object.as_ref());
        let uids = objects.map(|object| object.metadata().uid.clone()).collect();
        for (id, object) in found {
            self.exists.insert(id.clone(), object.is_some());
            let Some(object) = object else { continue };
            match object {
                // Only a Lease leads to a gated pod, and there it is because its release has begun.
                Object::Pod(pod) if pod.is_in_line() => {
                    self.cluster.put_pod(Consumer::new(&pod).into());
                }
                other => self.cluster.apply(other),
            }
            if id.kind == Kind::Pod
                && let Some(holder) = self.cluster.pod(&id.full_name()).cloned()
            {
                self.add_volumes_of(&holder);
            }
        }
        self.drop_absent();
        uids
    }
}

pub(super) async fn fetch(
    context: &Context,
    objects: impl IntoIterator<Item = ObjectRef>,
) -> Result<Found, Undecided> {
    // Two reads of one object could disagree, and the older answer be applied last.
    let objects: BTreeSet<_> = objects.into_iter().collect();
    let found = try_join_all(objects.iter().map(|id| context.pool.get(id))).await?;
    Ok(objects.into_iter().zip(found).collect())
}
