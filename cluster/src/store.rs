//! A whole cluster in little memory, from which each review takes the part that bears on its pod.

mod seats;
mod table;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use hashlink::LinkedHashSet;
use mountguard_model::{Cache, Kind, Name, Object, ObjectRef, Text};
use mountguard_policy::sharing::is_open_to_all;
use mountguard_policy::{
    ClaimFacts, ClusterView, Consumer, Disk, Settings, VolumeFacts, VolumeSource,
};

use self::seats::{Seats, Tick};
use self::table::{Record, Table};

/// Forgetting a departure costs a question to the API server, never a wrong verdict.
const MAX_DEPARTURES: usize = 16_384;
/// Where any number of pods may share, a few are enough to name one in a warning.
const MAX_SAMPLED_HOLDERS: usize = 8;

#[derive(Default)]
pub struct Store {
    /// Each with when it got its node.
    pods: Table<(Consumer, Tick)>,
    seats: Seats,
    /// The pods behind our gate, which hold nothing.
    gated: HashSet<Name>,
    claims: Table<(Name, ClaimFacts)>,
    volumes: Table<(Name, VolumeFacts)>,
    /// The kinds of which there are few.
    rest: ClusterView,
    /// The UIDs of pods that have stopped holding their volumes, which voids their reservations.
    departed: LinkedHashSet<Text>,
}

impl Cache for Store {
    /// Finished pods hold nothing, and some clusters keep a great many.
    const PODS: &str = "status.phase!=Succeeded,status.phase!=Failed";

    fn takes(kind: Kind) -> bool {
        use Kind::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, StorageClass};
        [Pod, PersistentVolumeClaim, PersistentVolume, StorageClass, Node, Namespace]
            .contains(&kind)
            || kind == Kind::CSIDriver
    }

    fn apply(&mut self, object: Object) {
        let name = object.metadata().full_name();
        match object {
            Object::Pod(pod) => {
                let (holds, is_gated) = (pod.holds_its_volumes(), pod.has_our_gate());
                let pod = Consumer::new(&pod);
                if !holds || is_gated || pod.sources().is_empty() {
                    self.remove(&name.of(Kind::Pod));
                    self.gated.extend((holds && is_gated).then_some(name));
                } else {
                    self.gated.remove(&name);
                    self.put_pod(pod);
                }
            }
            Object::Claim(claim) => drop(self.claims.insert(&(name, ClaimFacts::from(&*claim)))),
            Object::Volume(volume) => drop(self.volumes.insert(&(name, (*volume).into()))),
            other => self.rest.apply(other),
        }
    }

    fn remove(&mut self, id: &ObjectRef) {
        let name = &id.full_name();
        match id.kind {
            Kind::Pod => {
                self.gated.remove(name);
                if let Some((gone, _)) = self.pods.remove(name) {
                    self.note_departure(gone);
                }
            }
            Kind::PersistentVolumeClaim => drop(self.claims.remove(name)),
            Kind::PersistentVolume => drop(self.volumes.remove(name)),
            kind => self.rest.remove(kind, name),
        }
    }

    fn names(&self, kind: Kind) -> Box<dyn Iterator<Item = Name> + '_> {
        match kind {
            Kind::Pod => Box::new(self.pods.names().chain(self.gated.iter().cloned())),
            Kind::PersistentVolumeClaim => Box::new(self.claims.names()),
            Kind::PersistentVolume => Box::new(self.volumes.names()),
            _ => Box::new(self.rest.names(kind).into_iter()),
        }
    }
}

impl Store {
    /// How many objects of each kind it has.
    pub fn counts(&self) -> impl Iterator<Item = (Kind, usize)> {
        Kind::all().filter(|kind| Self::takes(*kind)).map(|kind| match kind {
            Kind::Pod => (kind, self.pods.len()),
            Kind::PersistentVolumeClaim => (kind, self.claims.len()),
            Kind::PersistentVolume => (kind, self.volumes.len()),
            _ => (kind, self.rest.names(kind).len()),
        })
    }

    pub fn count_gated(&self) -> usize {
        self.gated.len()
    }

    pub fn has_departed(&self, uid: &str) -> bool {
        self.departed.contains(uid)
    }

    pub fn has_seen(&self, pod: &Consumer) -> bool {
        self.has_departed(&pod.uid)
            || self.pods.get(&pod.name).is_some_and(|it| it.0.uid == pod.uid)
    }

    /// The pod's own claims, volumes and namespace, which the caller may then bring up to date.
    pub fn excerpt(&self, pod: &Consumer) -> ClusterView {
        let mut excerpt = self.rest.empty_excerpt();
        self.add_volumes_of(pod, &mut excerpt);
        excerpt
    }

    /// Adds the pods that use `pod`'s volumes, as the excerpt now knows those volumes.
    pub fn add_rivals_of(&self, pod: &Consumer, excerpt: &mut ClusterView, settings: &Settings) {
        for source in pod.sources() {
            // Thousands of pods may use one ReadWriteMany claim, and none is a rival.
            if !pod.ephemeral.contains(source) && excerpt.is_shareable(source) {
                continue;
            }
            self.add_other_names_of(source, excerpt);
            let is_open = is_open_to_all(source, pod, excerpt, settings);
            let most = if is_open { MAX_SAMPLED_HOLDERS } else { usize::MAX };
            for route in excerpt.routes_to(source) {
                for (rival, since) in self.pods.linked_to(&route).take(most) {
                    self.add_volumes_of(&rival, excerpt);
                    let outlived =
                        self.seats.outlived_by(&rival, since, |it| !excerpt.is_shareable(it));
                    if !outlived.is_empty() {
                        excerpt.outlived.insert(rival.uid.clone(), outlived);
                    }
                    excerpt.put_pod(Arc::new(rival));
                }
            }
        }
    }

    fn add_other_names_of(&self, source: &VolumeSource, excerpt: &mut ClusterView) {
        let Some(disk) = excerpt.disk_of(source).cloned() else { return };
        for (name, volume) in self.volumes.linked_to(&disk) {
            let claim = volume.claim.clone();
            if !excerpt.has_volume(&name.name) {
                excerpt.put_volume(name.name, volume);
            }
            if let Some(claim) = &claim {
                self.add_claim(claim, excerpt);
            }
        }
    }

    /// Adds the pod's claims, volumes and namespace, where the excerpt lacks them.
    pub fn add_volumes_of(&self, pod: &Consumer, excerpt: &mut ClusterView) {
        if let Some(labels) = self.rest.namespaces.get(&pod.name.namespace) {
            excerpt.namespaces.entry(pod.name.namespace.clone()).or_insert_with(|| labels.clone());
        }
        for source in pod.sources() {
            if let VolumeSource::Claim(claim) = source {
                self.add_claim(claim, excerpt);
            }
        }
    }

    fn add_claim(&self, name: &Name, excerpt: &mut ClusterView) {
        if excerpt.claims.contains_key(name) {
            return;
        }
        let Some((name, claim)) = self.claims.get(name) else { return };
        let volume = claim.volume.as_ref().filter(|volume| !excerpt.has_volume(volume));
        if let Some((name, volume)) = volume.and_then(|it| self.volumes.get(&Name::global(it))) {
            excerpt.put_volume(name.name, volume);
        }
        excerpt.claims.insert(name, claim);
    }

    fn put_pod(&mut self, pod: Consumer) {
        let mut earlier = self.pods.remove(&pod.name);
        if let Some((gone, _)) = earlier.take_if(|(earlier, _)| earlier.uid != pod.uid) {
            self.note_departure(gone);
        }
        // In this order, so that a seat which it keeps is never empty, and forgets nothing.
        self.seats.take(&pod);
        if let Some((earlier, _)) = &earlier {
            self.seats.vacate(earlier);
        }
        let seated = earlier.filter(|(earlier, _)| earlier.node() == pod.node());
        self.pods.insert(&(pod, seated.map_or(self.seats.now, |(_, since)| since)));
    }

    fn note_departure(&mut self, gone: Consumer) {
        self.seats.depart(&gone);
        self.departed.insert(gone.uid);
        if self.departed.len() > MAX_DEPARTURES {
            self.departed.pop_front();
        }
    }
}

impl Record for (Consumer, Tick) {
    type Link = VolumeSource;

    fn name(&self) -> &Name {
        &self.0.name
    }

    fn links(&self) -> &[VolumeSource] {
        self.0.sources()
    }
}

impl Record for (Name, ClaimFacts) {
    type Link = ();

    fn name(&self) -> &Name {
        &self.0
    }

    fn links(&self) -> &[()] {
        &[]
    }
}

impl Record for (Name, VolumeFacts) {
    type Link = Disk;

    fn name(&self) -> &Name {
        &self.0
    }

    fn links(&self) -> &[Disk] {
        self.1.disk.as_slice()
    }
}
