//! The objects in the index, and the links between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use mountguard_model::{
    CsiDriver, Kind, Kubelet, Node, ObjectMeta, ObjectRef, PersistentVolume, PersistentVolumeClaim,
    Pod, Text, VolumeAttachment, Workload,
};

use super::tables::{Hold, Index};
use crate::driver_pod::broken_sidecar;
use crate::sidecar::{Call, Site};
use crate::strength::Strength;

impl Index {
    /// The latest time that any object has mentioned, which stands for "now" in a dump.
    pub fn latest_time(&self) -> Option<Timestamp> {
        self.latest
    }

    pub fn has_broken_sidecar(&self) -> bool {
        self.driver_pods.all().any(|pod| broken_sidecar(pod).is_some())
    }

    pub fn workload(&self, id: &ObjectRef) -> Option<&Workload> {
        self.workloads.get(id).map(Box::as_ref)
    }

    /// In no order.
    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.values().map(Box::as_ref)
    }

    /// Of a pod, a claim, a volume, an attachment, a snapshot, a node or a workload.
    pub fn metadata(&self, id: &ObjectRef) -> Option<&ObjectMeta> {
        Some(match id.kind {
            Kind::Pod => &self.pod(id)?.metadata,
            Kind::PersistentVolumeClaim => &self.claim(id)?.metadata,
            Kind::PersistentVolume => &self.volume(id)?.metadata,
            Kind::VolumeAttachment => &self.attachment_named(&id.name)?.metadata,
            Kind::VolumeSnapshot => &self.snapshots.get(id)?.metadata,
            Kind::Node => &self.nodes.get(&id.name)?.metadata,
            _ => &self.workload(id)?.metadata,
        })
    }

    /// In no order.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().map(Arc::as_ref)
    }

    pub fn pod(&self, id: &ObjectRef) -> Option<&Pod> {
        self.pods.get(id).map(Arc::as_ref)
    }

    /// A dump of a single pod is a question about that pod.
    pub(crate) fn has_only_one_pod(&self) -> bool {
        !self.is_live && self.pods.len() == 1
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

    pub fn volume(&self, id: &ObjectRef) -> Option<&PersistentVolume> {
        self.volumes.get(&id.name).filter(|_| id.kind == Kind::PersistentVolume).map(Box::as_ref)
    }

    /// The claim that has it now. A new one of the old name does not.
    pub(crate) fn claim_of(&self, volume: &PersistentVolume) -> Option<&PersistentVolumeClaim> {
        self.claim(&volume.claim()?).filter(|it| it.spec.volume_name == volume.metadata.name)
    }

    /// For a claim or a volume: the volume's name, and its CSI handle once it has one.
    pub fn volume_behind(&self, id: &ObjectRef) -> Option<(Text, Option<&Text>)> {
        let claim = self.claim(id).map(PersistentVolumeClaim::volume_name);
        let name = claim.or_else(|| Some(self.volume(id)?.metadata.name.clone()))?;
        let csi = self.volumes.get(&name).and_then(|it| it.spec.csi.as_ref());
        Some((name, csi.map(|it| &it.volume_handle)))
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).map(Box::as_ref)
    }

    /// In no order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values().map(Box::as_ref)
    }

    /// The node of this name, if its kubelet has stopped reporting.
    pub fn silent_node(&self, name: &str) -> Option<&Node> {
        self.node(name).filter(|it| it.kubelet() == Kubelet::Silent)
    }

    pub(crate) fn has(&self, id: &ObjectRef) -> bool {
        self.pods.contains_key(id)
            || self.claims.contains_key(id)
            || self.workloads.contains_key(id)
            || self.snapshots.contains_key(id)
            || self.volume(id).is_some()
    }

    /// The nodes that this volume, or that of this claim, is attached to or is meant for.
    pub fn nodes_with(&self, id: &ObjectRef) -> impl Iterator<Item = &Text> {
        let own = self.volume(id).map(|it| &it.metadata.name);
        let volume = self.claim(id).map(|claim| &claim.spec.volume_name).or(own);
        self.attachments_of(volume.map_or("", |it| it)).map(|it| &it.spec.node_name)
    }

    /// In no order.
    pub(crate) fn attachments(&self) -> impl Iterator<Item = &VolumeAttachment> {
        self.attachments.values().flat_map(BTreeMap::values).map(Box::as_ref)
    }

    pub(crate) fn attachment_named(&self, name: &str) -> Option<&VolumeAttachment> {
        self.attachment_keys.get(name).and_then(|(volume, node)| self.attachment(volume, node))
    }

    /// In order of node.
    pub(crate) fn attachments_of(&self, volume: &str) -> impl Iterator<Item = &VolumeAttachment> {
        let by_node = self.attachments.get(volume).filter(|_| !volume.is_empty());
        by_node.into_iter().flat_map(BTreeMap::values).map(Box::as_ref)
    }

    pub fn attachment(&self, volume: &str, node: &str) -> Option<&VolumeAttachment> {
        self.attachments.get(volume).filter(|_| !volume.is_empty())?.get(node).map(Box::as_ref)
    }

    /// The unfinished pods that name it, less those behind our gate.
    pub fn users_of(&self, claim: &ObjectRef) -> impl Iterator<Item = &Pod> {
        self.pods_on(claim, Hold::Uses)
    }

    /// Its users, and then any others whose hold on it is at least this firm.
    pub(crate) fn pods_on<'a>(
        &'a self,
        claim: &ObjectRef,
        weakest: Hold,
    ) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let all = self.users.get(claim).into_iter().flatten();
        all.take_while(move |(hold, _)| *hold <= weakest).filter_map(|(_, pod)| self.pod(pod))
    }

    /// The pods behind our gate that name it.
    pub(crate) fn gated_on(&self, claim: &ObjectRef) -> impl Iterator<Item = &Pod> {
        let all = self.users.get(claim).into_iter().flatten().rev();
        all.take_while(|(hold, _)| *hold == Hold::Waits).filter_map(|(_, pod)| self.pod(pod))
    }

    /// Whether several volumes have this CSI handle.
    pub(crate) fn is_shared(&self, handle: &str) -> bool {
        self.handles.get(handle).is_some_and(|volumes| volumes.len() > 1)
    }

    pub(crate) fn calls_for(&self, claim: &PersistentVolumeClaim) -> &[Call] {
        self.calls.get(&claim.volume_name()).map_or(&[], Vec::as_slice)
    }

    /// All that have this CSI handle.
    pub fn volumes_with(&self, handle: &str) -> impl Iterator<Item = &PersistentVolume> {
        let names = self.handles.get(handle).into_iter().flatten();
        names.filter_map(|it| self.volumes.get(it)).map(Box::as_ref)
    }

    pub fn driver(&self, name: &str) -> Option<&CsiDriver> {
        self.drivers.get(name).map(Box::as_ref)
    }

    /// Whether the driver has an attach step, if that can be known.
    pub fn attaches(&self, driver: &str) -> Option<bool> {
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
        self.volumes.get(self.handles.get(handle)?.first()?)?.claim()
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

    /// Whether the driver of its class publishes the room that it has.
    pub fn tracks_room_for(&self, claim: &PersistentVolumeClaim) -> bool {
        let Some(class) = claim.class().and_then(|it| self.classes.get(it)) else { return false };
        let driver = self.drivers.get(&class.provisioner);
        driver.map_or(self.room.most_for(&class.metadata.name).is_some(), |it| {
            it.spec.storage_capacity
        })
    }

    pub fn is_surely_listed(&self, kind: Kind) -> bool {
        self.absence(kind) == Some(Strength::Exact)
    }

    /// Whether the claim is known to exist, and not to be on its way out.
    pub(crate) fn has_claim(&self, id: &ObjectRef) -> bool {
        let is_staying = self.claim(id).map(|claim| !claim.metadata.is_terminating());
        is_staying.unwrap_or_else(|| self.described_claims.contains(id))
    }

    pub(crate) fn uid_of(&self, id: &ObjectRef) -> Option<Text> {
        Some(self.metadata(id)?.uid.clone()).filter(|uid| !uid.is_empty())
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
