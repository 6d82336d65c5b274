//! All the evidence, indexed so that each link from a pod to its disk is one look-up.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use mountguard_proto::v1::{Finding, Step};
use serde_json::Value;

use crate::cause::Strength;
use crate::object::{
    Attachment, Claim, Class, CsiDriver, CsiNode, Event, Id, Kind, Node, Pod, Volume, Workload,
    typed,
};

/// An event, a status message, or an entry of a log.
#[derive(Clone, Debug, Default)]
pub(super) struct Message {
    /// Where a reader can find it again.
    pub origin: String,
    pub text: String,
    pub reason: String,
    /// Of the object that it is about, since a StatefulSet's pods reuse their names.
    pub uid: String,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
}

impl Message {
    pub(super) fn new(origin: impl Into<String>, text: impl Into<String>) -> Self {
        Self { origin: origin.into(), text: text.into(), ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub pods: BTreeMap<Id, Pod>,
    pub claims: BTreeMap<Id, Claim>,
    pub workloads: BTreeMap<Id, Workload>,
    pub volumes: HashMap<String, Volume>,
    pub classes: HashMap<String, Class>,
    pub nodes: HashMap<String, Node>,
    pub csi_nodes: HashMap<String, CsiNode>,
    pub drivers: HashMap<String, CsiDriver>,
    /// By volume.
    attachments: HashMap<String, Vec<Attachment>>,
    /// The pods that name each claim.
    users: HashMap<Id, BTreeSet<Id>>,

    /// Oldest first.
    pub messages: BTreeMap<Id, Vec<Message>>,
    /// Pasted text that does not say what it is about.
    pub loose: Vec<Message>,
    /// What is known only from pasted text, so that nothing follows from a field's absence.
    pub sketches: HashSet<Id>,
    /// The claims that pasted text shows to exist.
    pub described_claims: HashSet<Id>,

    /// From the sidecars, by the volume's name.
    pub steps: HashMap<String, Vec<Step>>,
    /// From the sidecars, by the volume's handle, or by node for those about no volume.
    pub findings: HashMap<String, Vec<Finding>>,
    /// The state of each driver's provisioner, in words.
    pub provisioners: HashMap<String, String>,

    pub is_live: bool,
    /// The kinds that were listed in a cluster, or that a dump has any of.
    pub listed: HashSet<Kind>,
    /// In a dump, the latest time that it mentions.
    pub now: Option<Timestamp>,
    pub unread: Vec<String>,
}

impl Snapshot {
    pub(super) fn live() -> Self {
        Self { is_live: true, ..Self::default() }
    }

    pub(super) fn add(&mut self, kind: Kind, object: &Value) -> anyhow::Result<()> {
        let name = || object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        match kind {
            Kind::Pod => self.add_pod(typed(object)?),
            Kind::PersistentVolumeClaim => {
                let claim: Claim = typed(object)?;
                self.claims.insert(claim.id(), claim);
            }
            Kind::Event => self.add_event(typed(object)?),
            Kind::VolumeAttachment => {
                let attachment: Attachment = typed(object)?;
                let volume = attachment.spec.source.persistent_volume_name.clone();
                self.attachments.entry(volume).or_default().push(attachment);
            }
            Kind::PersistentVolume => drop(self.volumes.insert(name(), typed(object)?)),
            Kind::StorageClass => drop(self.classes.insert(name(), typed(object)?)),
            Kind::Node => drop(self.nodes.insert(name(), typed(object)?)),
            Kind::CSINode => drop(self.csi_nodes.insert(name(), typed(object)?)),
            Kind::CSIDriver => drop(self.drivers.insert(name(), typed(object)?)),
            Kind::Namespace => {}
            Kind::Deployment
            | Kind::ReplicaSet
            | Kind::StatefulSet
            | Kind::DaemonSet
            | Kind::Job
            | Kind::CronJob => {
                let workload: Workload = typed(object)?;
                self.workloads.insert(workload.metadata.id(kind), workload);
            }
        }
        Ok(())
    }

    pub(super) fn add_pod(&mut self, pod: Pod) {
        let changes = pod.status.conditions.iter().filter_map(|it| it.last_transition_time);
        self.now = self.now.max(changes.max()).max(pod.metadata.creation_timestamp);
        for (_, claim) in pod.claims() {
            self.users.entry(claim).or_default().insert(pod.id());
        }
        self.pods.insert(pod.id(), pod);
    }

    fn add_event(&mut self, event: Event) {
        let about = &event.involved_object;
        let Some(kind) = Kind::parse(&about.kind) else { return };
        let namespace =
            if about.namespace.is_empty() { &event.metadata.namespace } else { &about.namespace };
        let first =
            event.first_timestamp.or(event.event_time).or(event.metadata.creation_timestamp);
        let last = event.series.last_observed_time.or(event.last_timestamp).or(first);
        self.now = self.now.max(last);
        let id = Id::new(kind, namespace, &about.name);
        let message = Message {
            origin: format!("event on {id}"),
            text: format!("{} {} {}", event.r#type, event.reason, event.message),
            reason: event.reason,
            uid: event.involved_object.uid,
            first,
            last,
        };
        self.messages.entry(id).or_default().push(message);
    }

    /// To be called once every event is in. Pasted messages have no time, and keep their order.
    pub(super) fn sort_messages(&mut self) {
        self.messages
            .values_mut()
            .for_each(|messages| messages.sort_by_key(|message| message.last));
    }

    /// Leaves out those about an earlier object of the same name.
    pub(super) fn messages_on<'a>(&'a self, id: &Id, uid: &str) -> Vec<&'a Message> {
        let is_own =
            |message: &&Message| uid.is_empty() || message.uid.is_empty() || message.uid == uid;
        self.messages.get(id).into_iter().flatten().filter(is_own).collect()
    }

    pub(super) fn volume_of(&self, claim: &Id) -> Option<&Volume> {
        self.volumes.get(&self.claims.get(claim)?.spec.volume_name)
    }

    pub(super) fn attachments_of(&self, volume: &str) -> &[Attachment] {
        self.attachments.get(volume).filter(|_| !volume.is_empty()).map_or(&[], Vec::as_slice)
    }

    pub(super) fn attachment(&self, volume: &str, node: &str) -> Option<&Attachment> {
        self.attachments_of(volume).iter().find(|attachment| attachment.spec.node_name == node)
    }

    pub(super) fn users_of(&self, claim: &Id) -> impl Iterator<Item = &Pod> {
        let users =
            self.users.get(claim).into_iter().flatten().filter_map(|pod| self.pods.get(pod));
        users.filter(|pod| !pod.has_finished())
    }

    pub(super) fn steps_of(&self, claim: &Claim) -> &[Step] {
        self.steps.get(&claim.volume_name()).map_or(&[], Vec::as_slice)
    }

    /// Whether the driver has an attach step, if that can be known.
    pub(super) fn attaches(&self, driver: &str) -> Option<bool> {
        match self.drivers.get(driver) {
            Some(driver) => Some(driver.spec.attach_required.unwrap_or(true)),
            None => (self.is_live && self.listed.contains(&Kind::CSIDriver)).then_some(true),
        }
    }

    /// What it proves that an object of this kind is missing. A dump may just have left it out.
    pub(super) fn absence(&self, kind: Kind) -> Option<Strength> {
        self.listed.contains(&kind).then_some(if self.is_live {
            Strength::Exact
        } else {
            Strength::Faint
        })
    }

    /// Whether the claim is known to exist, and not to be on its way out.
    pub(super) fn has_claim(&self, id: &Id) -> bool {
        match self.claims.get(id) {
            Some(claim) => claim.metadata.deletion_timestamp.is_none(),
            None => self.described_claims.contains(id),
        }
    }

    /// Whether at least this many seconds have passed since then.
    pub(super) fn has_lasted(&self, since: Option<Timestamp>, seconds: i64) -> bool {
        self.now
            .zip(since)
            .is_some_and(|(now, since)| now.duration_since(since).as_secs() >= seconds)
    }

    /// How many seconds ago it was last said.
    pub(super) fn age_of(&self, message: &Message) -> Option<i64> {
        let stated = self.now.zip(message.last).map(|(now, last)| now.duration_since(last));
        stated.map(|age| age.as_secs()).or_else(|| super::paste::last_seen(&message.text))
    }

    /// A ReplicaSet's Deployment, a Job's CronJob, or else the object itself.
    pub(super) fn top_of(&self, id: &Id) -> Id {
        self.workloads.get(id).and_then(|it| it.metadata.owner()).unwrap_or_else(|| id.clone())
    }

    pub(super) fn workload_of(&self, pod: &Pod) -> Option<Id> {
        let known = pod.metadata.owner().filter(|owner| self.workloads.contains_key(owner));
        known.map(|owner| self.top_of(&owner)).or_else(|| pod.workload())
    }
}
