//! What one object's diagnosis reads, for a program that cannot keep the whole cluster.

use std::collections::HashSet;

use mountguard_model::{Kind, Object, ObjectRef, Pod, Text};

use crate::driver_pod::posts;
use crate::holder::MAX_RIVALS;
use crate::index::{Hold, Index};
use crate::suspicion::is_suspect;
use crate::workload;

/// One step from an object to others. An [`Index`] that has all that a subject's leads find gives
/// the same answer for it as one that has everything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lead {
    /// The object itself, its Events, and for a node the findings on it.
    Object(ObjectRef),
    /// The pods that name this claim. Those that run are apart, so that a crowd cannot hide them.
    Users { claim: ObjectRef, are_running: bool },
    /// The attachments of the volume of this name, and the calls for it.
    Attachments(Text),
    /// The volumes with this CSI handle, and the findings on it.
    Handle(Text),
    /// The pods of the drivers on this node, or with none their controllers.
    Drivers(Option<Text>),
}

impl Lead {
    /// Those that find this object, other than by its name.
    pub fn to(object: &Object) -> Vec<Self> {
        match object {
            Object::Pod(pod) => {
                let are_running = pod.has_mounted() && !pod.has_finished();
                // A long line must not crowd out those that hold the claim.
                let held = pod.claims().filter(|_| !pod.has_our_gate());
                let users = held.map(|(_, claim)| Self::Users { claim, are_running });
                users.chain(posts(pod).map(Self::Drivers)).collect()
            }
            Object::Volume(it) => {
                it.spec.csi.iter().map(|csi| Self::Handle(csi.volume_handle.clone())).collect()
            }
            Object::Attachment(it) => {
                vec![Self::Attachments(it.spec.source.persistent_volume_name.clone())]
            }
            _ => Vec::new(),
        }
    }
}

/// A copy without its bulkiest parts that no diagnosis reads, and without the spare capacity that
/// parsing leaves.
pub fn essentials(object: &Object) -> Object {
    let mut copy = object.clone();
    match &mut copy {
        // Each node has one, and it is only ever named.
        Object::Pod(pod)
            if posts(pod).next().is_some() && !pod.has_storage() && !is_suspect(object) =>
        {
            (pod.spec.volumes, pod.status.container_statuses) = Default::default();
            for container in &mut pod.spec.containers {
                container.volume_mounts = Vec::new();
            }
        }
        Object::Attachment(attachment) => attachment.status.attachment_metadata.clear(),
        _ => {}
    }
    copy
}

impl Index {
    /// As far as the index shows. Once it has what they find, there may be more.
    pub fn leads(&self, subject: &ObjectRef) -> HashSet<Lead> {
        let mut trail = Trail { index: self, leads: HashSet::new(), followed: HashSet::new() };
        trail.add(subject.clone());
        match subject.kind {
            Kind::Pod => self.pod(subject).into_iter().for_each(|pod| trail.stuck_pod(pod)),
            Kind::PersistentVolumeClaim => trail.claim(subject),
            Kind::PersistentVolume => trail.volume(&subject.name),
            Kind::VolumeAttachment => {
                let attachment = self.attachment_named(&subject.name);
                attachment.inspect(|it| trail.volume(&it.spec.source.persistent_volume_name));
            }
            _ => trail.workload(subject),
        }
        trail.leads
    }

    /// The objects on which this one's trouble shows, where it gets no answer itself.
    pub fn sufferers(&self, id: &ObjectRef) -> Vec<ObjectRef> {
        let claim_of = |volume: &str| Some(self.claim_of(self.volumes.get(volume)?)?.id());
        match id.kind {
            Kind::VolumeAttachment => {
                let volume = self.attachment_named(&id.name).map(|it| &it.spec.source);
                volume.and_then(|it| claim_of(&it.persistent_volume_name)).into_iter().collect()
            }
            Kind::PersistentVolume => {
                let Some(claim) = claim_of(&id.name) else { return Vec::new() };
                self.users_of(&claim).map(Pod::id).chain([claim.clone()]).collect()
            }
            _ => {
                let refused =
                    self.workload(id).filter(|it| workload::refused_since(self, it).is_some());
                refused.and_then(|it| it.metadata.owner()).into_iter().collect()
            }
        }
    }
}

struct Trail<'a> {
    index: &'a Index,
    leads: HashSet<Lead>,
    /// The claims and volumes whose own leads have been added.
    followed: HashSet<ObjectRef>,
}

impl Trail<'_> {
    fn add(&mut self, id: ObjectRef) {
        self.leads.extend((!id.name.is_empty()).then_some(Lead::Object(id)));
    }

    fn stuck_pod(&mut self, pod: &Pod) {
        self.owners_and_node(pod);
        pod.claims().for_each(|(_, claim)| self.claim(&claim));
    }

    fn owners_and_node(&mut self, pod: &Pod) {
        for owner in pod.metadata.owner().into_iter().chain(self.index.workload_of(pod)) {
            self.add(owner);
        }
        pod.node().inspect(|node| self.node(node));
    }

    fn node(&mut self, name: &str) {
        self.add(ObjectRef::new(Kind::Node, "", name));
        self.leads.insert(Lead::Drivers(Some(name.into())));
    }

    fn claim(&mut self, id: &ObjectRef) {
        let users = |are_running| Lead::Users { claim: id.clone(), are_running };
        if !self.followed.insert(id.clone()) {
            return;
        }
        self.leads.extend([
            users(true),
            users(false),
            Lead::Object(id.clone()),
            Lead::Drivers(None),
        ]);
        let index = self.index;
        for user in index.pods_on(id, Hold::Names).take(MAX_RIVALS) {
            self.owners_and_node(user);
        }
        let Some(claim) = index.claim(id) else { return };
        claim.source().filter(|_| claim.is_stuck()).into_iter().for_each(|it| self.add(it));
        if claim.is_stuck() {
            // The sidecar knows its calls under the name that its volume will have.
            self.leads.insert(Lead::Attachments(claim.volume_name()));
        }
        self.volume(&claim.spec.volume_name);
    }

    fn volume(&mut self, name: &Text) {
        let (index, id) = (self.index, ObjectRef::new(Kind::PersistentVolume, "", name));
        if !self.followed.insert(id.clone()) || name.is_empty() {
            return;
        }
        self.leads.extend([Lead::Object(id), Lead::Attachments(name.clone())]);
        index.attachments_of(name).for_each(|it| self.node(&it.spec.node_name));
        let Some(volume) = index.volumes.get(name) else { return };
        volume.claim().inspect(|claim| self.claim(claim));
        let Some(csi) = &volume.spec.csi else { return };
        // A finding may name another claim's volume, whose disk this one has been given.
        let findings = index.findings.get(&csi.volume_handle).into_iter().flatten();
        for handle in findings.flat_map(|it| &it.volumes).chain([&csi.volume_handle]) {
            self.leads.insert(Lead::Handle(handle.clone()));
            index.handles.get(handle).into_iter().flatten().for_each(|other| self.volume(other));
        }
    }

    fn workload(&mut self, id: &ObjectRef) {
        let index = self.index;
        for part in workload::with_parts(index, id) {
            self.add(part.id());
            if let Some(claim) = workload::refused_claim(index, part) {
                self.claim(&claim);
            }
        }
    }
}
