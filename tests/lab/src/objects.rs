//! Manifests, built up by merging.

use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Debug)]
pub struct Object(pub Value);

/// A pod that idles.
pub fn pod(name: &str) -> Object {
    Object::new("Pod", name).spec(json!({
        "containers": [{"name": "main", "image": "localhost/busybox:lab"}],
        "automountServiceAccountToken": false,
        "terminationGracePeriodSeconds": 1,
    }))
}

/// A pod on this claim that no scheduler takes, for when only its admission matters.
pub fn unplaced(name: &str, claim: &str) -> Object {
    pod(name).claiming(claim).spec(json!({"schedulerName": "nobody"}))
}

/// A ReadWriteOnce claim that stays unbound.
pub fn claim(name: &str) -> Object {
    Object::new("PersistentVolumeClaim", name).spec(json!({
        "accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "16Mi"}},
    }))
}

/// A ReadWriteOnce claim for a real disk of the lab's driver.
pub fn disk(name: &str) -> Object {
    claim(name).class("lab")
}

/// A workload of this kind, with as few settings as Kubernetes takes.
pub fn workload(kind: &str, name: &str, pod: Object) -> Object {
    let mut pod = pod.label("app", name);
    if kind.ends_with("Job") {
        pod = pod.spec(json!({"restartPolicy": "Never"}));
    }
    let template =
        json!({"metadata": {"labels": pod.0["metadata"]["labels"]}, "spec": pod.0["spec"]});
    Object::new(kind, name).spec(match kind {
        "Job" => json!({"template": template}),
        "CronJob" => {
            json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": template}}})
        }
        _ => json!({"template": template, "selector": {"matchLabels": {"app": name}}}),
    })
}

pub fn parse_all(yaml: &str) -> Vec<Object> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    documents.into_iter().filter(Value::is_object).map(Object).collect()
}

impl Object {
    pub fn new(kind: &str, name: &str) -> Self {
        Self(json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}}))
    }

    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap()
    }

    pub fn name(&self) -> &str {
        name_of(&self.0)
    }

    pub fn with(mut self, patch: impl Into<Value>) -> Self {
        json_patch::merge(&mut self.0, &patch.into());
        self
    }

    pub fn spec(self, spec: impl Into<Value>) -> Self {
        self.with(json!({"spec": spec.into()}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn class(self, class: &str) -> Self {
        self.spec(json!({"storageClassName": class}))
    }

    /// Adds a volume from this source, at `/NAME`.
    pub fn mounting(mut self, name: &str, source: impl Into<Value>) -> Self {
        push(&mut self.0["spec"]["volumes"], Self(source.into()).with(json!({"name": name})).0);
        push(
            &mut self.0["spec"]["containers"][0]["volumeMounts"],
            json!({"name": name, "mountPath": format!("/{name}")}),
        );
        self
    }

    pub fn claiming(self, claim: &str) -> Self {
        self.mounting(claim, json!({"persistentVolumeClaim": {"claimName": claim}}))
    }

    /// Bound to this node, past the scheduler.
    pub fn on(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    pub fn pinned(self, hostname: &str) -> Self {
        self.spec(json!({"nodeSelector": {HOSTNAME: hostname}}))
    }

    /// It prefers this node, but is not tied to it.
    pub fn drawn_to(self, hostname: &str) -> Self {
        let there = json!({"key": HOSTNAME, "operator": "In", "values": [hostname]});
        let preferred = json!([{"weight": 100, "preference": {"matchExpressions": [there]}}]);
        let affinity = json!({"preferredDuringSchedulingIgnoredDuringExecution": preferred});
        self.spec(json!({"affinity": {"nodeAffinity": affinity}}))
    }

    /// With a required affinity for the pods of this app.
    pub fn beside(self, app: &str, topology: &str) -> Self {
        let term = json!({"topologyKey": topology, "labelSelector": {"matchLabels": {"app": app}}});
        self.spec(json!({"affinity": {"podAffinity": {REQUIRED: [term]}}}))
    }

    pub fn context(self, context: impl Into<Value>) -> Self {
        self.spec(json!({"securityContext": context.into()}))
    }

    /// Runs this once, instead of idling.
    pub fn script(mut self, script: &str) -> Self {
        self.0["spec"]["containers"][0]["command"] = json!(["sh", "-ec", script]);
        self.spec(json!({"restartPolicy": "Never"}))
    }
}

fn push(list: &mut Value, item: Value) {
    *list = items(list).iter().cloned().chain([item]).collect();
}

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        "StorageClass" | "VolumeAttachment" | "CSINode" | "CSIDriver" => "storage.k8s.io/v1",
        "Lease" => "coordination.k8s.io/v1",
        _ if kind.ends_with("WebhookConfiguration") || kind.contains("AdmissionPolicy") => {
            "admissionregistration.k8s.io/v1"
        }
        _ if kind.contains("Role") => "rbac.authorization.k8s.io/v1",
        _ => "v1",
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
