//! A small cluster to vary: the pod `new` of Deployment `web` waits on node `b` for claim `data`.

use jiff::Timestamp;
use mountguard_proto::v1::{Outcome, Step};
use serde_json::{Value, json};

use crate::object::Kind;
use crate::why::report::Report;
use crate::why::snapshot::Snapshot;
use crate::why::{Scope, targets};

/// Ten minutes after everything was created.
const NOW: i64 = 600;

pub(super) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub(super) struct World {
    objects: Vec<Value>,
    pub snapshot: Snapshot,
}

impl World {
    pub(super) fn new() -> Self {
        let world = Self { objects: Vec::new(), snapshot: Snapshot::live() };
        let csi = json!({"driver": "disk", "volumeHandle": "vol-1"});
        world
            .pod("new", "web-2", "b")
            .with(
                "PersistentVolumeClaim",
                "data",
                json!({"spec": {"volumeName": "pv"}, "status": {"phase": "Bound"}}),
            )
            .with(
                "PersistentVolume",
                "pv",
                json!({"spec": {"accessModes": ["ReadWriteOnce"], "csi": csi}}),
            )
            .with("Node", "a", json!({}))
            .with("Node", "b", json!({"spec": {"providerID": "aws:///zone/i-0b"}}))
            .with(
                "CSINode",
                "b",
                json!({"spec": {"drivers": [{"name": "disk", "nodeID": "i-0b"}]}}),
            )
    }

    /// Adds an object, or merges these fields into the one of that name.
    #[allow(clippy::needless_pass_by_value, reason = "callers write it in place")]
    pub(super) fn with(mut self, kind: &str, name: &str, fields: Value) -> Self {
        let position =
            self.objects.iter().position(|it| it["kind"] == kind && it["metadata"]["name"] == name);
        let metadata =
            json!({"name": name, "namespace": "shop", "uid": name, "creationTimestamp": at(0)});
        let mut object = position
            .map_or(json!({"kind": kind, "metadata": metadata}), |at| self.objects.remove(at));
        json_patch::merge(&mut object, &fields);
        self.objects.push(object);
        self
    }

    pub(super) fn pod(self, name: &str, owner: &str, node: &str) -> Self {
        let (labels, owner) = (
            json!({"pod-template-hash": owner.rsplit('-').next()}),
            json!({"kind": "ReplicaSet", "name": owner}),
        );
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        self.with(
            "Pod",
            name,
            json!({
                "metadata": {"labels": labels, "ownerReferences": [owner]},
                "spec": {"nodeName": node, "volumes": [volume]},
                "status": {"phase": "Pending"},
            }),
        )
    }

    pub(super) fn running(self, name: &str, owner: &str, node: &str) -> Self {
        self.pod(name, owner, node).with("Pod", name, json!({"status": {"phase": "Running"}}))
    }

    pub(super) fn attached(self, node: &str, attached: bool) -> Self {
        let spec =
            json!({"attacher": "disk", "nodeName": node, "source": {"persistentVolumeName": "pv"}});
        self.with("VolumeAttachment", node, json!({"spec": spec, "status": {"attached": attached}}))
    }

    /// `about` is `Kind/name`.
    pub(super) fn event(self, about: &str, reason: &str, message: &str) -> Self {
        let (kind, name) = about.split_once('/').unwrap();
        let about = json!({"kind": kind, "name": name, "uid": name});
        self.with("Event", reason, json!({"involvedObject": about, "type": "Warning", "reason": reason, "message": message}))
    }

    pub(super) fn step(mut self, method: &str, start: i64, millis: u64, outcome: Outcome) -> Self {
        self.snapshot.steps.entry("pv".into()).or_default().push(Step {
            method: method.into(),
            pod_uid: "new".into(),
            start: Some(prost_types::Timestamp { seconds: at(start).as_second(), nanos: 0 }),
            duration: std::time::Duration::from_millis(millis).try_into().ok(),
            outcome: outcome.into(),
            ..Step::default()
        });
        self
    }

    /// As someone who may read only these kinds would see it live. Empty means all.
    pub(super) fn ask_as(self, kinds: &[Kind], target: Option<&str>) -> Report {
        let mut snapshot = self.snapshot;
        snapshot.now = Some(at(NOW));
        snapshot.listed.extend(if kinds.is_empty() { &crate::why::gather::KINDS } else { kinds });
        for object in &self.objects {
            if let Some(kind) = Kind::of(object).filter(|kind| snapshot.listed.contains(kind)) {
                snapshot.add(kind, object).unwrap();
            }
        }
        let targets = targets(&Vec::from_iter(target.map(String::from))).unwrap();
        Report::new(&snapshot, &Scope { namespace: None, targets }).unwrap()
    }

    /// As it would be read from a dump of its objects.
    pub(super) fn ask_dump(self) -> Report {
        super::ask(json!({"kind": "List", "items": self.objects}).to_string())
    }

    pub(super) fn ask(self, target: Option<&str>) -> Report {
        self.ask_as(&[], target)
    }
}
