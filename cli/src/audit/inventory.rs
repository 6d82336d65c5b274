//! The objects to audit.

use std::collections::BTreeMap;

use mountguard_policy::Cluster;
use mountguard_policy::object as policy;
use serde_json::{Value, json};

use crate::object::{Attachment, Id, Kind, Pod, Workload, typed};

#[derive(Default)]
pub(super) struct Inventory {
    /// Everything but the pods, which join it one at a time.
    pub cluster: Cluster,
    pub pods: Vec<Existing>,
    pub workloads: BTreeMap<Id, Maker>,
    pub attachments: Vec<Attachment>,
    pub unread: Vec<String>,
}

/// A pod that uses volumes.
pub(super) struct Existing {
    pub facts: Pod,
    pub stored: policy::Pod,
    /// As it was before the scheduler gave it a node.
    pub unplaced: policy::Pod,
}

pub(super) struct Maker {
    pub facts: Workload,
    pub workload: policy::Workload,
    /// A pod as it would make one.
    pub pod: policy::Pod,
    pub sets_node_name: bool,
}

impl Inventory {
    pub(super) fn add(
        &mut self,
        kind: Kind,
        mut object: Value,
        default_namespace: &str,
    ) -> anyhow::Result<()> {
        if let Some(metadata) = object["metadata"].as_object_mut().filter(|_| kind.is_namespaced())
            && metadata.get("namespace").and_then(Value::as_str).is_none_or(str::is_empty)
        {
            metadata.insert("namespace".into(), default_namespace.into());
        }
        match kind {
            Kind::Pod => {
                let stored: policy::Pod = typed(&object)?;
                if stored.holds_its_volumes()
                    && !mountguard_policy::Consumer::new(&stored).sources().is_empty()
                {
                    let facts = typed(&object)?;
                    object["spec"].as_object_mut().and_then(|spec| spec.remove("nodeName"));
                    object["status"].take();
                    self.pods.push(Existing { facts, stored, unplaced: typed(&object)? });
                }
            }
            Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet | Kind::Job | Kind::CronJob => {
                let (facts, workload): (Workload, _) = (typed(&object)?, typed(&object)?);
                let id = facts.metadata.id(kind);
                let pod = first_pod(&id, &object);
                let sets_node_name =
                    pod["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty());
                self.workloads
                    .insert(id, Maker { facts, workload, pod: typed(&pod)?, sets_node_name });
            }
            Kind::VolumeAttachment => self.attachments.push(typed(&object)?),
            Kind::PersistentVolumeClaim
            | Kind::PersistentVolume
            | Kind::StorageClass
            | Kind::Node
            | Kind::Namespace => {
                self.cluster.apply(typed(&object)?);
            }
            Kind::Event | Kind::ReplicaSet | Kind::CSINode | Kind::CSIDriver => {}
        }
        Ok(())
    }
}

fn first_pod(id: &Id, workload: &Value) -> Value {
    let spec = workload.pointer("/spec/jobTemplate/spec").unwrap_or(&workload["spec"]);
    let name = if id.kind == Kind::StatefulSet {
        format!("{}-0", id.name)
    } else {
        format!("{}-<{}>", id.name, id.kind)
    };
    let owner = if id.kind == Kind::CronJob { Kind::Job } else { id.kind };

    // A StatefulSet's claim template takes the place of a volume of the same name.
    let mut volumes = spec["template"]["spec"]["volumes"].as_array().cloned().unwrap_or_default();
    for template in spec["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let volume = template["metadata"]["name"].as_str().unwrap_or_default();
        volumes.retain(|other| other["name"] != volume);
        volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": format!("{volume}-{name}")}}));
    }
    let mut pod_spec = spec["template"]["spec"].as_object().cloned().unwrap_or_default();
    pod_spec.insert("volumes".into(), volumes.into());
    let metadata = &spec["template"]["metadata"];
    json!({
        "metadata": {
            "namespace": id.namespace,
            "name": name,
            "labels": metadata["labels"],
            "annotations": metadata["annotations"],
            "ownerReferences": [{"kind": owner.name(), "name": id.name, "controller": true}],
        },
        "spec": pod_spec,
    })
}
