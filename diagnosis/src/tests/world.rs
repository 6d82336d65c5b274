//! A small cluster to vary: the pod `new` of Deployment `web` waits on node `b` for claim `data`.

use jiff::{SignedDuration, Timestamp};
use mountguard_fixtures::objects::Json;
use mountguard_model::{Cache, Kind, ObjectRef};
use serde_json::{Value, json};

use crate::sidecar::{Call, Method, Site};
use crate::{Index, Report, Scope};

/// Ten minutes after everything was created.
const NOW: i64 = 600;

pub(super) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

pub(super) struct World {
    objects: Vec<Value>,
    pub index: Box<Index>,
}

impl World {
    pub(super) fn new() -> Self {
        let world = Self { objects: Vec::new(), index: Box::new(Index::live()) };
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

    pub(super) fn without(mut self, kind: &str, name: &str) -> Self {
        self.objects.retain(|it| it["kind"] != kind || it["metadata"]["name"] != name);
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

    pub(super) fn call(
        mut self,
        method: Method,
        start: i64,
        millis: i64,
        has_succeeded: bool,
    ) -> Self {
        self.index.calls.entry("pv".into()).or_default().push(Call {
            method,
            site: Site::default(),
            pod_uid: "new".into(),
            start: Some(at(start)),
            duration: SignedDuration::from_millis(millis),
            has_succeeded,
            errors: Default::default(),
        });
        self
    }

    pub(super) fn into_index(self) -> Index {
        self.listed(&Kind::all().collect::<Vec<_>>())
    }

    fn listed(mut self, kinds: &[Kind]) -> Index {
        for kind in kinds {
            self.index.mark_listed(*kind);
        }
        for object in self.objects.into_iter().map(Json).filter(|it| kinds.contains(&it.kind())) {
            self.index.apply(object.object());
        }
        *self.index
    }

    /// As someone who may read only these kinds would see it live. `target` is `kind/name`.
    pub(super) fn ask_as(self, kinds: &[Kind], target: Option<&str>) -> Report {
        let target = target.and_then(|target| target.split_once('/'));
        let target =
            target.map(|(kind, name)| ObjectRef::new(Kind::parse(kind).unwrap(), "", name));
        let scope = Scope { namespace: None, targets: target.into_iter().collect() };
        Report::new(&self.listed(kinds), &scope, Some(at(NOW))).unwrap()
    }

    /// As it would be read from a dump of its objects.
    pub(super) fn ask_dump(self) -> Report {
        let mut index = Index::default();
        for object in self.objects.into_iter().map(Json) {
            index.mark_listed(object.kind());
            index.apply(object.object());
        }
        Report::new(&index, &Scope::default(), index.latest_time()).unwrap()
    }

    pub(super) fn ask(self, target: Option<&str>) -> Report {
        self.ask_as(&Kind::all().collect::<Vec<_>>(), target)
    }
}
