//! The fields that the plugin reads, shaped as Kubernetes sends them. All others are skipped, and
//! any may be missing, so a dump from any version fits.

pub(crate) mod install;
mod kind;
mod pod;
mod storage;

use std::collections::BTreeMap;
use std::fmt;

use anyhow::anyhow;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::kind::Kind;
pub(crate) use self::pod::{Pod, PodVolume};
pub(crate) use self::storage::{Attachment, Claim, Class, CsiDriver, CsiNode, Volume};

/// Declares structs whose fields are in camel case and all optional.
macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        #[allow(clippy::struct_field_names, reason = "Kubernetes chose them")]
        pub(crate) struct $name {
            $($(#[$attribute])* pub $field: $type),+
        }
    )+};
}
use fields;

/// Reads an object as `T`. As in Kubernetes, a null is the same as a missing field.
pub(crate) fn typed<T: DeserializeOwned>(object: &Value) -> anyhow::Result<T> {
    T::deserialize(object).or_else(|_| T::deserialize(without_nulls(object))).map_err(|error| {
        let kind = object["kind"].as_str().unwrap_or("object");
        anyhow!("{kind} {}: {error}", object["metadata"]["name"])
    })
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().filter(|it| !it.is_null()).map(without_nulls).collect(),
        _ => value.clone(),
    }
}

/// Which object. The namespace is empty where there is none, or none is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Id {
    pub(crate) fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        let namespace = if kind.is_namespaced() { namespace } else { "" };
        Self { kind, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

fields! {
    Metadata {
        name: String,
        namespace: String,
        uid: String,
        labels: BTreeMap<String, String>,
        annotations: Annotations,
        owner_references: Vec<Reference>,
        creation_timestamp: Option<Timestamp>,
        deletion_timestamp: Option<Timestamp>,
    }
    Annotations {
        #[serde(rename = "volume.kubernetes.io/storage-provisioner")]
        provisioner: Option<String>,
        #[serde(rename = "volume.beta.kubernetes.io/storage-provisioner")]
        beta_provisioner: Option<String>,
        #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
        beta_class: Option<String>,
        #[serde(rename = "volume.kubernetes.io/selected-node")]
        selected_node: Option<String>,
        #[serde(rename = "volumes.kubernetes.io/controller-managed-attach-detach")]
        controller_attaches: Option<String>,
    }
    Reference { kind: String, name: String, namespace: String, uid: String }
    Condition {
        r#type: String,
        status: String,
        reason: String,
        message: String,
        last_transition_time: Option<Timestamp>,
    }

    Node { metadata: Metadata, spec: NodeSpec, status: NodeStatus }
    NodeSpec { #[serde(rename = "providerID")] provider_id: String }
    NodeStatus { conditions: Vec<Condition> }

    /// Any of the kinds that make pods.
    Workload { metadata: Metadata, spec: WorkloadSpec, status: Option<WorkloadStatus> }
    WorkloadSpec { replicas: Option<i64>, suspend: bool, strategy: Strategy }
    Strategy { r#type: String }
    WorkloadStatus {
        replicas: i64,
        desired_number_scheduled: i64,
        current_number_scheduled: i64,
        active: Value,
        succeeded: i64,
        conditions: Vec<Condition>,
    }

    /// From either API group.
    Event {
        metadata: Metadata,
        #[serde(alias = "regarding")]
        involved_object: Reference,
        r#type: String,
        reason: String,
        #[serde(alias = "note")]
        message: String,
        #[serde(alias = "deprecatedFirstTimestamp")]
        first_timestamp: Option<Timestamp>,
        #[serde(alias = "deprecatedLastTimestamp")]
        last_timestamp: Option<Timestamp>,
        event_time: Option<Timestamp>,
        series: Series,
    }
    Series { last_observed_time: Option<Timestamp> }
}

impl Metadata {
    pub(crate) fn id(&self, kind: Kind) -> Id {
        Id::new(kind, &self.namespace, &self.name)
    }

    /// Its owner, if that is one of Kubernetes' own workloads.
    pub(crate) fn owner(&self) -> Option<Id> {
        self.owner_references.iter().find_map(|owner| {
            let kind = Kind::parse(&owner.kind).filter(|kind| kind.is_workload())?;
            Some(Id::new(kind, &self.namespace, &owner.name))
        })
    }
}

impl Condition {
    pub(crate) fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == kind)
    }

    pub(crate) fn holds(&self) -> bool {
        self.status == "True"
    }
}

impl Node {
    /// Its Ready condition, if that does not hold.
    pub(crate) fn unready(&self) -> Option<&Condition> {
        Condition::find(&self.status.conditions, "Ready").filter(|ready| !ready.holds())
    }
}

impl Workload {
    /// Whether a controller that failed to create a pod would still be trying.
    pub(crate) fn lacks_pods(&self, kind: Kind) -> bool {
        let Some(status) = &self.status else { return true };
        match kind {
            Kind::DaemonSet => status.current_number_scheduled < status.desired_number_scheduled,
            Kind::Job | Kind::CronJob => !self.is_over() && status.active.is_null(),
            _ => status.replicas < self.spec.replicas.unwrap_or(1),
        }
    }

    /// Whether it will make no more pods as it stands.
    pub(crate) fn is_over(&self) -> bool {
        let has_ended = |status: &WorkloadStatus| {
            let mut ends = status.conditions.iter().filter(|condition| condition.holds());
            status.succeeded > 0 || ends.any(|end| matches!(&*end.r#type, "Complete" | "Failed"))
        };
        self.spec.suspend || self.spec.replicas == Some(0) || self.status.iter().any(has_ended)
    }
}
