//! The objects to audit.

use std::collections::BTreeMap;

use mountguard_model::{
    Kind, Object, ObjectMeta, PersistentVolumeClaim, Pod, Reference, VolumeAttachment, Workload,
};
use mountguard_policy::{ClusterView, Consumer, Controller, workload};

use super::origin::Origin;
use super::subject::Subject;
use super::unjudged::Unjudged;
use crate::input::place;

#[derive(Default)]
pub(super) struct Inventory {
    /// What belongs to no namespace.
    pub cluster: ClusterView,
    pub definitions: BTreeMap<Subject, Vec<Definition>>,
    pub attachments: Vec<VolumeAttachment>,
    /// Why no controller lifts gates, if that is sure.
    pub no_leader: Option<String>,
    pub unread: Vec<String>,
    pub unjudged: Unjudged,
}

/// A repository may define one object many times: for each environment, or as a base and patches.
pub(super) struct Definition {
    pub item: Item,
    pub written: Written,
}

#[derive(Clone, Default)]
pub(super) struct Written {
    pub origin: Origin,
    pub line: usize,
    /// The item is then its base with the patch applied.
    pub is_patch: bool,
}

pub(super) enum Item {
    Claim(Box<PersistentVolumeClaim>),
    Maker(Maker),
    /// One that holds volumes.
    Pod(Box<Pod>),
}

/// Anything that makes pods.
pub(super) struct Maker {
    /// A custom resource has one for each pod template, of the built-in kind that it is like.
    pub workloads: Vec<Workload>,
    pub custom: Option<Custom>,
}

pub(super) struct Custom {
    pub id: Reference,
    /// Whether it is known how many pods it runs, and how it replaces them.
    pub is_understood: bool,
}

impl Inventory {
    pub(super) fn takes(kind: Kind) -> bool {
        !matches!(
            kind,
            Kind::Event | Kind::CSINode | Kind::CSIStorageCapacity | Kind::VolumeSnapshot
        )
    }

    pub(super) fn add(&mut self, object: Object, written: Written) {
        let (id, item) = match object {
            Object::Pod(pod) if !pod.holds_its_volumes() => return,
            Object::Pod(pod) if Consumer::new(&pod).sources().is_empty() => return,
            Object::Pod(pod) => (pod.id(), Item::Pod(pod)),
            // With no mode it would pass as one that any number of pods may share.
            Object::Claim(claim) if claim.spec.access_modes.is_empty() => return,
            Object::Claim(claim) => (claim.id(), Item::Claim(claim)),
            // Its Deployment speaks for it, and most are old versions.
            Object::Workload(it)
                if it.kind == Kind::ReplicaSet && it.metadata.owner().is_some() =>
            {
                return;
            }
            Object::Workload(it) => {
                (it.id(), Item::Maker(Maker { workloads: vec![*it], custom: None }))
            }
            Object::Attachment(attachment) => return self.attachments.push(*attachment),
            other => return self.cluster.apply(other),
        };
        self.define(id.into(), Definition { item, written });
    }

    pub(super) fn add_custom(
        &mut self,
        custom: Custom,
        workloads: Vec<Workload>,
        written: Written,
    ) {
        let subject = Subject::of(&custom.id.namespace, &Controller::of(&custom.id));
        let item = Item::Maker(Maker { workloads, custom: Some(custom) });
        self.define(subject, Definition { item, written });
    }

    /// Dumps may overlap, and an object with the same UID is no second one.
    fn define(&mut self, subject: Subject, new: Definition) {
        let definitions = self.definitions.entry(subject).or_default();
        let uid = |it: &Definition| it.item.metadata().map(|metadata| metadata.uid.clone());
        let new_uid = uid(&new).filter(|uid| !uid.is_empty() && !new.written.is_patch);
        definitions.pop_if(|last| new_uid.is_some() && uid(last) == new_uid);
        definitions.push(new);
    }
}

impl Written {
    pub(super) fn place(&self) -> String {
        place(&self.origin.file.to_string_lossy(), self.line)
    }
}

impl Maker {
    pub(super) fn metadata(&self) -> Option<&ObjectMeta> {
        self.workloads.first().map(|workload| &workload.metadata)
    }
}

impl Item {
    fn metadata(&self) -> Option<&ObjectMeta> {
        match self {
            Self::Claim(claim) => Some(&claim.metadata),
            Self::Maker(maker) => maker.metadata(),
            Self::Pod(pod) => Some(&pod.metadata),
        }
    }

    /// Those that its pods name.
    pub(super) fn claims(&self) -> Vec<Subject> {
        let pods = match self {
            Self::Claim(_) => Vec::new(),
            Self::Maker(maker) => maker.workloads.iter().map(workload::template).collect(),
            Self::Pod(pod) => vec![Consumer::new(pod)],
        };
        pods.iter().flat_map(Consumer::claims).map(Subject::claim).collect()
    }
}
