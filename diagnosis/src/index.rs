//! All the evidence, indexed so that each link from a pod to its disk is one look-up.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;

use jiff::Timestamp;
use mountguard_model::{
    Cache, CsiDriver, CsiNode, Event, Kind, Name, Node, Object, ObjectMeta, ObjectRef,
    PersistentVolume, PersistentVolumeClaim, Pod, StorageClass, Text, Time, VolumeAttachment,
    Workload,
};

use crate::driver_pod::{DriverPods, broken_sidecar};
use crate::evidence::Message;
use crate::sidecar::{Call, Finding, Site};
use crate::strength::Strength;

/// The default one is for files, which may leave out anything.
#[derive(Debug, Default, PartialEq)]
pub struct Index {
    pub(crate) pods: HashMap<ObjectRef, Box<Pod>>,
    pub(crate) claims: HashMap<ObjectRef, Box<PersistentVolumeClaim>>,
    pub(crate) workloads: HashMap<ObjectRef, Box<Workload>>,
    pub(crate) volumes: HashMap<Text, Box<PersistentVolume>>,
    pub(crate) classes: HashMap<Text, Box<StorageClass>>,
    pub(crate) nodes: HashMap<Text, Box<Node>>,
    pub(crate) csi_nodes: HashMap<Text, Box<CsiNode>>,
    pub(crate) drivers: HashMap<Text, Box<CsiDriver>>,
    /// By volume, then by node.
    attachments: HashMap<Text, BTreeMap<Text, Box<VolumeAttachment>>>,
    /// Each attachment's volume and node, by its own name.
    attachment_keys: HashMap<Text, (Text, Text)>,
    /// The volumes that have each CSI handle.
    handles: HashMap<Text, BTreeSet<Text>>,
    pub(crate) driver_pods: DriverPods,
    /// The Deployments of mountguard's webhook.
    pub(crate) installs: BTreeSet<ObjectRef>,
    /// How many pods each namespace has.
    population: HashMap<Text, usize>,
    /// The unfinished pods that name each claim.
    users: HashMap<ObjectRef, BTreeSet<ObjectRef>>,
    /// Oldest first.
    pub(crate) messages: HashMap<ObjectRef, Vec<Message>>,
    /// What each Event is about.
    event_subjects: HashMap<Name, ObjectRef>,

    /// Pasted text that does not say what it is about.
    pub(crate) unattributed: Vec<Message>,
    /// What is known only from pasted text, so that nothing follows from a field's absence.
    pub(crate) pasted: HashSet<ObjectRef>,
    /// The claims that pasted text shows to exist.
    pub(crate) described_claims: HashSet<ObjectRef>,

    /// From the sidecars, by the volume's name.
    pub calls: HashMap<Text, Vec<Call>>,
    /// From the sidecars, by the volume's handle, or by node for those about no volume.
    pub findings: HashMap<Text, Vec<Finding>>,
    /// The pod that seems to provision for each driver, where one was looked for.
    pub(crate) provisioners: HashMap<Text, Option<Box<Pod>>>,

    pub(crate) is_live: bool,
    /// The kinds that were listed in a cluster, or that the files have any of.
    pub(crate) listed: HashSet<Kind>,
    latest: Option<Timestamp>,
}

impl Cache for Index {
    fn takes(kind: Kind) -> bool {
        kind != Kind::Namespace
    }

    fn mark_listed(&mut self, kind: Kind) {
        self.listed.insert(kind);
    }

    fn apply(&mut self, object: Object) {
        if !self.is_live && self.has_better_copy_of(&object) {
            return;
        }
        let name = object.metadata().name.clone();
        match object {
            Object::Pod(pod) => self.add_pod(pod),
            Object::Claim(claim) => drop(self.claims.insert(claim.id(), claim)),
            Object::Event(event) => self.add_event(*event),
            Object::Workload(workload) => {
                self.installs.remove(&workload.id());
                self.add_install(&workload);
                self.workloads.insert(workload.id(), workload);
            }
            Object::Volume(volume) => {
                self.remove(&volume.metadata.id(Kind::PersistentVolume));
                if let Some(csi) = &volume.spec.csi {
                    self.handles.entry(csi.volume_handle.clone()).or_default().insert(name.clone());
                }
                self.volumes.insert(name, volume);
            }
            Object::Class(class) => drop(self.classes.insert(name, class)),
            Object::Node(node) => drop(self.nodes.insert(name, node)),
            Object::CsiNode(node) => drop(self.csi_nodes.insert(name, node)),
            Object::CsiDriver(driver) => drop(self.drivers.insert(name, driver)),
            Object::Attachment(attachment) => {
                let volume = attachment.spec.source.persistent_volume_name.clone();
                let node = attachment.spec.node_name.clone();
                self.attachment_keys.insert(name, (volume.clone(), node.clone()));
                self.attachments.entry(volume).or_default().insert(node, attachment);
            }
            Object::Namespace(_) => {}
        }
    }

    fn remove(&mut self, id: &ObjectRef) {
        match id.kind {
            Kind::Pod => {
                let Some(pod) = self.pods.remove(id) else { return };
                self.driver_pods.remove(&pod);
                shrink(&mut self.population, &id.namespace, |pods| (*pods -= 1, *pods).1);
                for (_, claim) in pod.claims() {
                    shrink(&mut self.users, &claim, |users| (users.remove(id), users.len()).1);
                }
            }
            Kind::Event => {
                let Some(subject) = self.event_subjects.remove(&id.full_name()) else { return };
                shrink(&mut self.messages, &subject, |messages| {
                    messages.retain(|message| message.event != id.name);
                    messages.len()
                });
            }
            Kind::VolumeAttachment => {
                let Some((volume, node)) = self.attachment_keys.remove(&id.name) else { return };
                shrink(&mut self.attachments, &volume, |nodes| {
                    (nodes.remove(&node), nodes.len()).1
                });
            }
            Kind::PersistentVolumeClaim => drop(self.claims.remove(id)),
            Kind::PersistentVolume => {
                let Some(csi) = self.volumes.remove(&id.name).and_then(|it| it.spec.csi) else {
                    return;
                };
                shrink(&mut self.handles, &csi.volume_handle, |all| {
                    (all.remove(&id.name), all.len()).1
                });
            }
            Kind::StorageClass => drop(self.classes.remove(&id.name)),
            Kind::Node => drop(self.nodes.remove(&id.name)),
            Kind::CSINode => drop(self.csi_nodes.remove(&id.name)),
            Kind::CSIDriver => drop(self.drivers.remove(&id.name)),
            _ => {
                self.installs.remove(id);
                self.workloads.remove(id);
            }
        }
    }

    fn names(&self, kind: Kind) -> Box<dyn Iterator<Item = Name> + '_> {
        let global = |name: &Text| Name::global(name);
        let of_kind = move |id: &ObjectRef| (id.kind == kind).then(|| id.full_name());
        match kind {
            Kind::Pod => Box::new(self.pods.keys().filter_map(of_kind)),
            Kind::PersistentVolumeClaim => Box::new(self.claims.keys().filter_map(of_kind)),
            Kind::Event => Box::new(self.event_subjects.keys().cloned()),
            Kind::VolumeAttachment => Box::new(self.attachment_keys.keys().map(global)),
            Kind::PersistentVolume => Box::new(self.volumes.keys().map(global)),
            Kind::StorageClass => Box::new(self.classes.keys().map(global)),
            Kind::Node => Box::new(self.nodes.keys().map(global)),
            Kind::CSINode => Box::new(self.csi_nodes.keys().map(global)),
            Kind::CSIDriver => Box::new(self.drivers.keys().map(global)),
            _ => Box::new(self.workloads.keys().filter_map(of_kind)),
        }
    }
}

impl Index {
    /// For lists or watches of a cluster.
    pub fn live() -> Self {
        Self { is_live: true, ..Self::default() }
    }

    /// The latest time that any pod or Event has mentioned, which stands for "now" in a dump.
    pub fn latest_time(&self) -> Option<Timestamp> {
        self.latest
    }

    /// Files may hold dumps from several times, in any order. Where nothing tells which of a node's
    /// is the later, the one that justifies less stays.
    fn has_better_copy_of(&self, object: &Object) -> bool {
        let name = &object.metadata().name;
        let stored = match object {
            Object::Pod(it) => self.pods.get(&it.id()).map(|it| &it.metadata),
            Object::Claim(it) => self.claims.get(&it.id()).map(|it| &it.metadata),
            Object::Workload(it) => self.workloads.get(&it.id()).map(|it| &it.metadata),
            Object::Node(_) => self.nodes.get(name).map(|it| &it.metadata),
            Object::CsiNode(_) => self.csi_nodes.get(name).map(|it| &it.metadata),
            Object::Attachment(it) => self
                .attachment(&it.spec.source.persistent_volume_name, &it.spec.node_name)
                .map(|it| &it.metadata),
            _ => None,
        };
        let version = |metadata: &ObjectMeta| metadata.resource_version.parse::<u64>().ok();
        match (stored.and_then(version).zip(version(object.metadata())), object) {
            (Some((stored, new)), _) => stored > new,
            (None, Object::Node(new)) => {
                self.nodes.get(name).is_some_and(|it| it.kubelet() < new.kubelet())
            }
            (None, _) => false,
        }
    }

    pub(crate) fn add_pod(&mut self, pod: Box<Pod>) {
        let (id, changes) = (pod.id(), pod.status.conditions.iter());
        let times =
            changes.map(|it| it.last_transition_time).chain([pod.metadata.creation_timestamp]);
        self.latest = self.latest.max(times.max().unwrap_or_default().get());
        self.remove(&id);
        for (_, claim) in pod.claims().filter(|_| !pod.has_finished()) {
            self.users.entry(claim).or_default().insert(id.clone());
        }
        self.driver_pods.add(&pod);
        *self.population.entry(id.namespace.clone()).or_default() += 1;
        self.pods.insert(id, pod);
    }

    /// Takes note of a pod from another namespace if it is a driver's, and says whether it is. It
    /// gets no answer itself.
    pub fn add_driver_pod(&mut self, pod: &Pod) -> bool {
        self.driver_pods.add(pod)
    }

    pub fn has_broken_sidecar(&self) -> bool {
        self.driver_pods.all().any(|pod| broken_sidecar(pod).is_some())
    }

    /// Takes note of a workload if it is mountguard's webhook.
    pub fn add_install(&mut self, workload: &Workload) {
        let is_ours = workload.metadata.labels.get("app.kubernetes.io/name") == Some("mountguard");
        self.installs.extend((is_ours && workload.kind == Kind::Deployment).then(|| workload.id()));
    }

    fn add_event(&mut self, event: Event) {
        let Event { metadata, involved_object: about, .. } = &event;
        // Events that were written by hand have no UID, and their names need not differ.
        if !metadata.uid.is_empty() {
            self.remove(&metadata.id(Kind::Event));
        }
        let Some(kind) = Kind::parse(&about.kind) else { return };
        let namespace =
            if about.namespace.is_empty() { &metadata.namespace } else { &about.namespace };
        let first = [event.first_timestamp, event.event_time, metadata.creation_timestamp];
        let first = first.into_iter().find_map(Time::get);
        let last = event.series.last_observed_time.get().or(event.last_timestamp.get()).or(first);
        self.latest = self.latest.max(last);

        let id = ObjectRef::new(kind, namespace, &about.name);
        let text = format!("{} {} {}", event.r#type, event.reason, event.message);
        let (uid, name) = (about.uid.clone(), metadata.name.clone());
        let message = Message::new(format!("event on {id}"), text);
        self.event_subjects.insert(metadata.full_name(), id.clone());
        let (reason, host) = (event.reason, event.source.host);
        let message = Message { reason, uid, event: name, first, last, host, ..message };
        let messages = self.messages.entry(id).or_default();
        let place = messages.partition_point(|earlier| earlier.rank() <= message.rank());
        messages.insert(place, message);
    }

    /// In no order.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().map(Box::as_ref)
    }

    pub fn pod(&self, id: &ObjectRef) -> Option<&Pod> {
        self.pods.get(id).map(Box::as_ref)
    }

    pub(crate) fn pods_in(&self, namespace: &str) -> usize {
        self.population.get(namespace).copied().unwrap_or_default()
    }

    pub fn claim(&self, id: &ObjectRef) -> Option<&PersistentVolumeClaim> {
        self.claims.get(id).map(Box::as_ref)
    }

    pub fn volume_of(&self, claim: &ObjectRef) -> Option<&PersistentVolume> {
        self.volumes.get(&self.claims.get(claim)?.spec.volume_name).map(Box::as_ref)
    }

    /// Whether a pod is stuck, and there is no event or other message at all to say why.
    pub fn lacks_messages(&self) -> bool {
        self.messages.is_empty() && self.unattributed.is_empty() && self.pods().any(Pod::is_stuck)
    }

    /// Leaves out those about an earlier object of the same name.
    pub(crate) fn messages_on(&self, id: &ObjectRef, uid: &str) -> Vec<&Message> {
        let is_own = |it: &&Message| uid.is_empty() || it.uid.is_empty() || it.uid == uid;
        self.messages.get(id).into_iter().flatten().filter(is_own).collect()
    }

    /// Where Events have no UID, only their times tell a pod's from those of an earlier one.
    pub(crate) fn events_in_life_of(&self, pod: &Pod) -> Vec<&Message> {
        let mut events = self.messages_on(&pod.id(), &pod.metadata.uid);
        events.retain(|it| {
            !it.uid.is_empty() || it.last.is_none() || it.last >= pod.metadata.created()
        });
        events
    }

    /// Whether the kubelet has begun to pull an image for the pod, and has not finished.
    pub(crate) fn is_pulling(&self, pod: &Pod) -> bool {
        let events = self.events_in_life_of(pod);
        let count = |words| events.iter().filter(|it| it.text.contains(words)).count();
        count("Pulling image") > count("Successfully pulled image")
    }

    /// The nodes that the volume of this claim is attached to, or is meant for.
    pub fn nodes_with(&self, claim: &ObjectRef) -> impl Iterator<Item = &Text> {
        let volume = self.claim(claim).map_or("", |claim| &claim.spec.volume_name);
        self.attachments_of(volume).map(|it| &it.spec.node_name)
    }

    /// In order of node.
    pub(crate) fn attachments_of(&self, volume: &str) -> impl Iterator<Item = &VolumeAttachment> {
        let by_node = self.attachments.get(volume).filter(|_| !volume.is_empty());
        by_node.into_iter().flat_map(BTreeMap::values).map(Box::as_ref)
    }

    pub(crate) fn attachment(&self, volume: &str, node: &str) -> Option<&VolumeAttachment> {
        self.attachments.get(volume).filter(|_| !volume.is_empty())?.get(node).map(Box::as_ref)
    }

    pub(crate) fn users_of(&self, claim: &ObjectRef) -> impl Iterator<Item = &Pod> {
        self.users.get(claim).into_iter().flatten().filter_map(|pod| self.pod(pod))
    }

    pub(crate) fn calls_for(&self, claim: &PersistentVolumeClaim) -> &[Call] {
        self.calls.get(&claim.volume_name()).map_or(&[], Vec::as_slice)
    }

    /// Whether the driver has an attach step, if that can be known.
    pub(crate) fn attaches(&self, driver: &str) -> Option<bool> {
        match self.drivers.get(driver) {
            Some(driver) => Some(driver.spec.attach_required.unwrap_or(true)),
            None => (self.is_live && self.listed.contains(&Kind::CSIDriver)).then_some(true),
        }
    }

    pub(crate) fn needs_no_attach(&self, claim: &PersistentVolumeClaim) -> bool {
        self.volumes.get(&claim.spec.volume_name).is_some_and(|volume| match &volume.spec.csi {
            Some(csi) => self.attaches(&csi.driver) == Some(false),
            None => volume.spec.local.is_some(),
        })
    }

    /// The CSI handle of this claim's volume.
    pub(crate) fn handle_of(&self, claim: &ObjectRef) -> Option<&Text> {
        Some(&self.volume_of(claim)?.spec.csi.as_ref()?.volume_handle)
    }

    /// The claim of the volume with this CSI handle.
    pub(crate) fn claim_with(&self, handle: &str) -> Option<ObjectRef> {
        let claim =
            self.volumes.get(self.handles.get(handle)?.first()?)?.spec.claim_ref.as_ref()?;
        Some(ObjectRef::new(Kind::PersistentVolumeClaim, &claim.namespace, &claim.name))
    }

    /// What cannot be told counts as yes.
    pub(crate) fn is_at(&self, site: &Site, node: &str) -> bool {
        let drivers = self.csi_nodes.get(node).map_or(&[][..], |it| &it.spec.drivers);
        match &site.node {
            Some(its) => its == node,
            None => {
                site.node_id.is_empty()
                    || drivers.is_empty()
                    || drivers.iter().any(|it| it.node_id == site.node_id)
            }
        }
    }

    /// What it proves that an object of this kind is missing. A dump may just have left it out.
    pub(crate) fn absence(&self, kind: Kind) -> Option<Strength> {
        let strength = if self.is_live { Strength::Exact } else { Strength::Faint };
        self.listed.contains(&kind).then_some(strength)
    }

    /// Whether the claim is known to exist, and not to be on its way out.
    pub(crate) fn has_claim(&self, id: &ObjectRef) -> bool {
        let is_staying = self.claim(id).map(|claim| !claim.metadata.is_terminating());
        is_staying.unwrap_or_else(|| self.described_claims.contains(id))
    }

    pub(crate) fn uid_of(&self, id: &ObjectRef) -> Option<Text> {
        let metadata = match id.kind {
            Kind::Node => &self.nodes.get(&id.name)?.metadata,
            _ => &self.workloads.get(id)?.metadata,
        };
        Some(metadata.uid.clone()).filter(|uid| !uid.is_empty())
    }

    /// A ReplicaSet's Deployment, a Job's CronJob, or else the object itself.
    pub(crate) fn top_of(&self, id: &ObjectRef) -> ObjectRef {
        self.workloads.get(id).and_then(|it| it.metadata.owner()).unwrap_or_else(|| id.clone())
    }

    pub(crate) fn workload_of(&self, pod: &Pod) -> Option<ObjectRef> {
        let known = pod.metadata.owner().filter(|owner| self.workloads.contains_key(owner));
        known.map(|owner| self.top_of(&owner)).or_else(|| pod.workload())
    }
}

/// Takes something out of a group, and drops the group if `take` says that nothing is left.
fn shrink<K: Eq + Hash, G>(
    groups: &mut HashMap<K, G>,
    key: &K,
    take: impl FnOnce(&mut G) -> usize,
) {
    if groups.get_mut(key).map(take) == Some(0) {
        groups.remove(key);
    }
}
