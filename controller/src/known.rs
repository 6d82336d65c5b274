//! What the controller knows of the cluster.
//!
//! A large cluster's objects would take most of a gigabyte, and nearly all of them are well. So the
//! diagnosis's index holds only the small kinds, the suspects, and what a [`Dossier`] asks for. Of
//! the rest a directory keeps the names, and the leads that find them.

mod census;
mod crowds;
mod directory;
mod dossier;
mod endings;
mod farewells;
mod key;
mod lines;
mod notices;
mod suspects;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mountguard_cluster::Sidecar;
use mountguard_diagnosis::{Index, Lead, essentials, raises_suspicion};
use mountguard_model::{Cache, Event, Kind, Kubelet, Name, Node, Object, ObjectRef, Pod};

use self::census::Census;
pub(crate) use self::census::Reach;
pub(crate) use self::crowds::Crowd;
use self::crowds::Crowds;
use self::directory::Directory;
pub(crate) use self::dossier::Dossier;
use self::dossier::Wants;
use self::endings::Endings;
pub(crate) use self::farewells::DELETION_MATTERS;
use self::farewells::Farewells;
pub(crate) use self::key::Key;
use self::lines::Lines;
pub(crate) use self::notices::{Notices, Told};
use self::suspects::Suspects;

/// Beyond this, only the objects that the index holds get more.
const MAX_EVENTS: usize = 50_000;
const MAX_EVENTS_PER_OBJECT: usize = 32;
/// An Event may arrive before the change that makes its object a suspect.
const RECENT: SignedDuration = SignedDuration::from_secs(30);
/// Thousands of pods may share a claim.
const MAX_FOUND_PER_LEAD: usize = 64;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Known {
    pub index: Index,
    pub suspects: Suspects,
    pub notices: Notices,
    pub census: Census,
    pub crowds: Crowds,
    pub lines: Lines,
    pub endings: Endings,
    pub farewells: Farewells,
    /// By their pods.
    pub sidecars: HashMap<ObjectRef, Sidecar>,
    pub clock: fn() -> Timestamp,
    directory: Directory,
    wants: Wants,
    /// They exist, but cannot be parsed.
    unreadable: HashSet<ObjectRef>,
}

/// Whether the index holds only some objects of this kind.
fn is_held_in_part(kind: Kind) -> bool {
    use Kind::{PersistentVolume, PersistentVolumeClaim, Pod, VolumeAttachment, VolumeSnapshot};
    kind.is_workload()
        || [Pod, PersistentVolumeClaim, PersistentVolume, VolumeAttachment, VolumeSnapshot]
            .contains(&kind)
}

/// What finds a pod that holds its claims, where no lead of a diagnosis tells it from one that has ended.
fn starts_on(object: &Object) -> Vec<Key> {
    match object {
        Object::Pod(pod) if !(pod.has_mounted() || pod.has_our_gate() || pod.has_ended()) => {
            pod.claims().map(|(_, claim)| Key::of_holders(&claim)[0]).collect()
        }
        _ => Vec::new(),
    }
}

impl Cache for Known {
    const LISTS_AT_ONCE: usize = 1;

    /// Snapshots are a custom resource, which a cluster may lack. They are read one at a time.
    fn takes(kind: Kind) -> bool {
        Index::takes(kind) || kind == Kind::CSIStorageCapacity
    }

    fn mark_listed(&mut self, kind: Kind) {
        self.index.mark_listed(kind);
        if kind == Kind::Pod {
            self.endings.horizon = (self.clock)();
        }
    }

    fn apply(&mut self, object: Object) {
        let id = object.id();
        // As in a relist, which would otherwise scatter all that is held over new memory.
        let version = &object.metadata().resource_version;
        let is_held = self.index.metadata(&id).is_some_and(|it| it.resource_version == *version);
        if is_held && !self.lacks(&id) && !self.suspects.is_passed_over(&id) {
            return;
        }
        match &object {
            Object::Event(event) if !self.takes_event(event) => return,
            Object::Event(event) => {
                let subject = event.subject();
                self.index.apply(object);
                return subject
                    .into_iter()
                    .for_each(|it| self.index.trim_events(&it, MAX_EVENTS_PER_OBJECT));
            }
            Object::Node(node) => {
                self.farewells.apply(self.index.node(&id.name), node, (self.clock)());
                self.notice_silence(node);
            }
            Object::Pod(pod) => self.notice_pod(&id, pod),
            _ => {}
        }
        let leads: Box<[Key]> =
            Lead::to(&object).iter().map(Key::of).chain(starts_on(&object)).collect();
        leads.iter().for_each(|lead| self.wants.touch(*lead));
        let is_wanted = self.changed(&id);
        self.unreadable.remove(&id);
        self.directory.insert(&id, &leads);
        self.census.apply(&id, &object);
        self.crowds.notice(&object, &self.directory);

        if self.suspects.consider(&id, &object) || is_wanted || !is_held_in_part(id.kind) {
            self.index.apply(essentials(&object));
        } else {
            self.index.remove(&id);
            if let Object::Workload(workload) = &object {
                self.index.add_install(workload);
            }
        }
    }

    fn remove_last(&mut self, object: &Object) {
        match object {
            Object::Pod(pod) if pod.has_ended() => self.notice_end(pod),
            Object::Pod(pod) if !pod.has_our_gate() => self.endings.record(pod, (self.clock)()),
            _ => {}
        }
        self.remove(&object.id());
    }

    fn remove(&mut self, id: &ObjectRef) {
        if id.kind == Kind::Pod {
            self.update_lines(id, None);
        } else if let Some(node) = self.index.node(&id.name).filter(|_| id.kind == Kind::Node) {
            self.farewells.remove(node, (self.clock)());
        }
        if id.kind == Kind::Event {
            let subject = self.notices.remove(id).or_else(|| self.index.subject_of(id).cloned());
            subject.inspect(|it| self.wants.touch(Key::of_object(it)));
        } else {
            self.changed(id);
            self.directory.remove(id);
            self.census.remove(id);
            self.crowds.forget(id);
            self.sidecars.remove(id);
            self.suspects.remove(id);
            self.unreadable.remove(id);
        }
        self.index.remove(id);
    }

    /// Whoever needs it must read it, and so meets the error instead of taking it to be gone.
    fn lose_track_of(&mut self, id: &ObjectRef) {
        if id.kind != Kind::Event {
            self.remove(id);
            self.unreadable.insert(id.clone());
            self.wants.mark_unread(Key::of_object(id));
        }
    }

    fn names(&self, kind: Kind) -> Box<dyn Iterator<Item = Name> + '_> {
        let unreadable = self.unreadable.iter().filter(move |id| id.kind == kind);
        let unheld = self.directory.names(kind).chain(self.suspects.names_passed_over(kind));
        Box::new(self.index.names(kind).chain(unheld).chain(unreadable.map(ObjectRef::full_name)))
    }
}

impl Known {
    pub(crate) fn new() -> Self {
        let mut index = Index::live();
        index.mark_listed(Kind::VolumeSnapshot);
        let (suspects, notices, sidecars, census, crowds) = Default::default();
        let (lines, endings, farewells, directory, wants, unreadable) = Default::default();
        let clock = Timestamp::now;
        Self {
            index,
            suspects,
            notices,
            census,
            crowds,
            lines,
            endings,
            farewells,
            sidecars,
            clock,
            directory,
            wants,
            unreadable,
        }
    }

    /// Tells the dossiers that have this object, or have found it. Returns whether any has it.
    fn changed(&mut self, id: &ObjectRef) -> bool {
        self.directory.leads_to(id).for_each(|lead| self.wants.touch(lead));
        let other = match id.kind {
            Kind::CSINode => Some(Lead::Object(ObjectRef { kind: Kind::Node, ..id.clone() })),
            // Every claim has that lead.
            Kind::StorageClass | Kind::CSIDriver => Some(Lead::Drivers(None)),
            _ => None,
        };
        other.inspect(|lead| self.touch(lead));
        self.wants.touch(Key::of_change(id));
        self.wants.mark_changed(Key::of_object(id))
    }

    fn notice_pod(&mut self, id: &ObjectRef, pod: &Pod) {
        match Sidecar::of(pod) {
            Some(sidecar) => drop(self.sidecars.insert(id.clone(), sidecar)),
            None => drop(self.sidecars.remove(id)),
        }
        self.update_lines(id, Some(pod));
        if pod.has_ended() {
            self.notice_end(pod);
        } else if pod.has_our_gate() && self.is_listed_as_holder(pod) {
            // No holder is gated again, so one of this name has gone unseen, as in a gap of the watch.
            self.endings.horizon = (self.clock)();
        }
    }

    /// Only the first news of it counts.
    fn notice_end(&mut self, pod: &Pod) {
        if self.is_listed_as_holder(pod) {
            self.endings.record(pod, (self.clock)());
        }
    }

    fn is_listed_as_holder(&self, pod: &Pod) -> bool {
        let holders = pod.claims().next().map(|(_, it)| Key::of_holders(&it));
        holders.is_some_and(|all| self.directory.leads_to(&pod.id()).any(|it| all.contains(&it)))
    }

    fn update_lines(&mut self, id: &ObjectRef, pod: Option<&Pod>) {
        for claim in self.lines.apply(id, pod) {
            self.wants.touch(Key::of_line(&claim));
        }
    }

    fn takes_event(&mut self, event: &Event) -> bool {
        // Whoever may write Events in one namespace must not speak for the objects of another.
        let is_at_home = |subject: &ObjectRef| subject.home_of_events() == event.metadata.namespace;
        let Some(subject) = event.subject().filter(is_at_home) else { return false };
        if event.is_the_controllers() {
            self.notices.add(event, subject);
            return false;
        }
        let key = Key::of_object(&subject);
        self.wants.touch(key);
        let is_held = self.suspects.holds(&subject) || self.wants.has(key);
        let (is_alarm, has_room) = (raises_suspicion(event), self.index.event_count() < MAX_EVENTS);
        if is_alarm && (is_held || has_room) {
            self.suspects.raise(subject.clone());
        }
        let may_matter =
            is_alarm || self.index.has_events_on(&subject) || self.is_recent(event.last_seen());
        is_held || may_matter && has_room
    }

    fn is_recent(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|it| (self.clock)().duration_since(it).abs() < RECENT)
    }

    /// Its pods may have been marked unready a moment before, when that still showed nothing.
    fn notice_silence(&mut self, node: &Node) {
        let name = &node.metadata.name;
        if node.kubelet() == Kubelet::Silent && self.index.silent_node(name).is_none() {
            let there =
                self.index.pods().filter(|it| it.spec.node_name == *name && it.has_storage());
            for pod in there.map(Pod::id).collect::<Vec<_>>() {
                self.refer(pod);
            }
        }
    }

    /// Tells the dossiers that have this lead that what it finds has changed.
    pub(crate) fn touch(&self, lead: &Lead) {
        self.wants.touch(Key::of(lead));
    }

    /// The objects that a lead finds, whether or not the index holds them.
    pub(crate) fn find(&self, lead: &Lead) -> impl Iterator<Item = ObjectRef> + use<'_> {
        self.directory.find(Key::of(lead))
    }

    /// The pods on a claim that are past the gate and have not ended.
    pub(crate) fn holders_of(
        &self,
        claim: &ObjectRef,
    ) -> impl Iterator<Item = ObjectRef> + use<'_> {
        Key::of_holders(claim).into_iter().flat_map(|it| self.directory.find(it))
    }

    /// Has the dossier tell of a change to whatever has this key.
    pub(crate) fn follow(&mut self, dossier: &mut Dossier, key: Key) {
        dossier.push(self.wants.add(key, true, true));
    }

    /// Has the index keep this object, once it has it, for as long as the dossier is held.
    pub(crate) fn shelve(&mut self, dossier: &mut Dossier, id: &ObjectRef) {
        dossier.push(self.wants.add(Key::of_object(id), !self.must_read(id), true));
    }

    /// Whether this pod, volume or attachment exists, whether or not the index holds it.
    pub(crate) fn exists(&self, id: &ObjectRef) -> bool {
        self.directory.has(id)
    }

    /// Makes the dossier ask for all that its subject leads to by now. Returns what must be read.
    pub(crate) fn extend(&mut self, dossier: &mut Dossier, subject: &ObjectRef) -> Vec<ObjectRef> {
        let mut leads = self.index.leads(subject);
        let found: Vec<_> =
            leads.iter().flat_map(|it| self.find(it).take(MAX_FOUND_PER_LEAD)).collect();
        leads.extend(found.into_iter().map(Lead::Object));
        let wants = leads.iter().map(|lead| {
            let (is_read, is_watched) = match lead {
                Lead::Object(id) => (!self.must_read(id), Self::takes(id.kind)),
                _ => (true, true),
            };
            self.wants.add(Key::of(lead), is_read, is_watched)
        });
        *dossier = Dossier::of(wants.collect());
        let objects = leads.into_iter().filter_map(|lead| match lead {
            Lead::Object(id) => Some(id),
            _ => None,
        });
        objects.filter(|id| self.lacks(id)).collect()
    }

    /// It keeps the object itself and nothing that it leads to, and also tells when that is referred.
    pub(crate) fn dossier_of_only(&mut self, id: &ObjectRef) -> Dossier {
        let object = self.wants.add(Key::of_object(id), !self.must_read(id), true);
        Dossier::of([object, self.wants.add(Key::of_referral(id), true, true)].into())
    }

    /// Whether it may exist, although the index does not hold it.
    fn must_read(&self, id: &ObjectRef) -> bool {
        let may_exist = !Directory::lists(id.kind) || self.directory.has(id);
        !Self::takes(id.kind)
            || self.unreadable.contains(id)
            || is_held_in_part(id.kind) && self.index.metadata(id).is_none() && may_exist
    }

    /// Whether a dossier asks for it, and neither a read nor a watch has brought it.
    pub(crate) fn lacks(&self, id: &ObjectRef) -> bool {
        self.wants.is_unread(Key::of_object(id))
    }

    /// Takes the answer to a read, unless a watch has brought the object while that was under way.
    pub(crate) fn receive(&mut self, id: &ObjectRef, found: Option<Object>) {
        match found {
            _ if !self.lacks(id) => {}
            Some(object) => self.apply(object),
            // The watch is about to say in what state it went.
            None if id.kind == Kind::Pod && self.exists(id) => self.index.remove(id),
            None => self.remove(id),
        }
        self.wants.mark_changed(Key::of_object(id));
    }

    /// Whether it may be stuck, or was last said to be.
    pub(crate) fn is_subject(&self, id: &ObjectRef) -> bool {
        self.suspects.holds(id)
            || self.suspects.is_referred(id)
            || self.index.has_alarm_on(id)
            || self.notices.warning_on(id).is_some()
    }

    /// Asks for a look at an object that shows no trouble itself.
    pub(crate) fn refer(&mut self, id: ObjectRef) {
        self.wants.touch(Key::of_referral(&id));
        self.suspects.refer(id);
    }

    /// For a new leader, to which everything is news.
    pub(crate) fn raise_all(&mut self) {
        self.suspects.raise_all();
        let alarms = self.index.event_subjects().map(|(id, _)| id);
        for id in alarms.filter(|id| self.index.has_alarm_on(id)).chain(self.notices.warned()) {
            self.suspects.raise(id.clone());
        }
    }

    /// Drops what nothing asks for any more, and gives the room to those that wait for it.
    fn sweep(&mut self) {
        self.wants.sweep();
        let is_held =
            |id: &ObjectRef| self.suspects.holds(id) || self.wants.has(Key::of_object(id));
        let kinds = Kind::all().filter(|kind| is_held_in_part(*kind));
        let all = kinds.flat_map(|kind| self.index.names(kind).map(move |name| name.of(kind)));
        let objects: Vec<_> = all.filter(|id| !is_held(id)).collect();
        let events = self.index.event_subjects().filter(|(id, latest)| {
            !is_held(id) && !self.is_recent(*latest) && !self.index.has_alarm_on(id)
        });
        let events: Vec<_> = events.map(|(id, _)| id.clone()).collect();
        for id in &objects {
            self.index.remove(id);
        }
        for id in &events {
            self.index.trim_events(id, 0);
        }
        self.notices.sweep((self.clock)());
        self.farewells.sweep((self.clock)());

        // In a replica that does not lead, nobody takes these.
        for id in self.suspects.take_raised() {
            if self.is_subject(&id) {
                self.suspects.raise(id);
            }
        }
        self.suspects.fill_up();
    }
}

pub(crate) async fn sweep_forever(known: mountguard_cluster::Index<Known>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        known.write().cache.sweep();
    }
}
