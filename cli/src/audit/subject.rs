//! The name of an object of any kind, custom ones included.

use std::fmt;

use mountguard_model::{Kind, Name, ObjectMeta, ObjectRef, Pod, Text};
use mountguard_policy::{Consumer, Controller};
use serde::Serialize;

use crate::output::in_namespace;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Subject {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub namespace: Text,
    /// As kubectl takes it: `deployment/web`.
    pub object: String,
}

impl Subject {
    pub(super) fn of(namespace: &str, Controller { kind, name }: &Controller) -> Self {
        Self { namespace: namespace.into(), object: format!("{}/{name}", kind.to_lowercase()) }
    }

    pub(super) fn claim(name: &Name) -> Self {
        name.of(Kind::PersistentVolumeClaim).into()
    }

    pub(super) fn controller_of(metadata: &ObjectMeta) -> Option<Self> {
        Some(Self::of(&metadata.namespace, &Controller::of(metadata.controller()?)))
    }

    /// The workload that its user wrote, or else the pod itself.
    pub(super) fn behind(pod: &Pod) -> Self {
        match Consumer::new(pod).workload() {
            Some(workload) => Self::of(&pod.metadata.namespace, &workload),
            None => pod.workload().unwrap_or_else(|| pod.id()).into(),
        }
    }
}

impl From<ObjectRef> for Subject {
    fn from(id: ObjectRef) -> Self {
        Self { object: id.to_string(), namespace: id.namespace }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&in_namespace(&self.object, &self.namespace))
    }
}
