//! Objects for tests, built as JSON so that they pass through the same parsing as real ones.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::object::{Object, Pod};
use super::{Cluster, Consumer, Store};

pub(crate) const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

#[derive(Clone, Debug)]
pub(crate) struct Json(pub Value);

impl Json {
    pub(crate) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self(
            json!({"kind": kind, "metadata": {"namespace": namespace, "name": name, "uid": format!("uid-{name}")}}),
        )
    }

    pub(crate) fn with(mut self, patch: impl Into<Value>) -> Self {
        json_patch::merge(&mut self.0, &patch.into());
        self
    }

    pub(crate) fn spec(self, spec: impl Into<Value>) -> Self {
        self.with(json!({"spec": spec.into()}))
    }

    pub(crate) fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub(crate) fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub(crate) fn in_namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    pub(crate) fn volumes(self, volumes: impl Into<Value>) -> Self {
        self.spec(json!({"volumes": volumes.into()}))
    }

    pub(crate) fn claiming(self, claim: &str) -> Self {
        self.volumes(json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]))
    }

    pub(crate) fn on(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    pub(crate) fn phase(self, phase: &str) -> Self {
        self.with(json!({"status": {"phase": phase}}))
    }

    pub(crate) fn running_on(self, node: &str) -> Self {
        self.on(node).phase("Running")
    }

    pub(crate) fn terminating(self) -> Self {
        self.with(json!({"metadata": {"deletionTimestamp": NOW}}))
    }

    pub(crate) fn of(self, kind: &str, name: &str) -> Self {
        self.with(json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "controller": true}]}}))
    }

    pub(crate) fn of_deployment(self, name: &str, hash: &str) -> Self {
        self.of("ReplicaSet", &format!("{name}-{hash}")).label("pod-template-hash", hash)
    }

    pub(crate) fn selecting(self, key: &str, value: &str) -> Self {
        self.spec(json!({"nodeSelector": {key: value}}))
    }

    pub(crate) fn node_terms(self, terms: impl Into<Value>) -> Self {
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms.into()}});
        self.spec(json!({"affinity": {"nodeAffinity": required}}))
    }

    pub(crate) fn pod_term(self, term: impl Into<Value>) -> Self {
        self.spec(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term.into()]}}}))
    }

    pub(crate) fn beside(self, app: &str) -> Self {
        self.pod_term(json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}))
    }

    pub(crate) fn parse<T: serde::de::DeserializeOwned>(&self) -> T {
        serde_json::from_value(self.0.clone()).unwrap()
    }

    pub(crate) fn consumer(&self) -> Consumer {
        Consumer::new(&self.parse::<Pod>())
    }
}

pub(crate) const HOST: &str = "kubernetes.io/hostname";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";

/// A pod in `shop` on the claim `data`, labelled with its name.
pub(crate) fn pod(name: &str) -> Json {
    Json::new("Pod", "shop", name).label("app", name).claiming("data")
}

pub(crate) fn unbound_claim(name: &str) -> Json {
    Json::new("PersistentVolumeClaim", "shop", name).spec(json!({"accessModes": ["ReadWriteOnce"]}))
}

pub(crate) fn claim(name: &str) -> Json {
    unbound_claim(name).spec(json!({"volumeName": format!("pv-{name}")}))
}

/// The volume of the claim of this name.
pub(crate) fn volume(claim: &str) -> Json {
    Json::new("PersistentVolume", "", &format!("pv-{claim}")).spec(json!({
        "accessModes": ["ReadWriteOnce"],
        "claimRef": {"namespace": "shop", "name": claim},
        "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": format!("vol-{claim}")},
    }))
}

pub(crate) fn class(name: &str, provisioner: &str) -> Json {
    Json::new("StorageClass", "", name).with(json!({"provisioner": provisioner}))
}

pub(crate) fn namespace() -> Json {
    Json::new("Namespace", "", "shop")
}

/// `n1` has the hostname `host-1`: the two need not agree.
pub(crate) fn node(number: u8, zone: &str) -> Json {
    let name = format!("n{number}");
    Json::new("Node", "", &name)
        .label(HOST, &format!("host-{number}"))
        .label(ZONE, zone)
        .label("rank", &number.to_string())
}

pub(crate) fn term(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

/// Three nodes, two of them in zone `a`, and the bound claim `data`. Then `objects`, in order.
pub(crate) fn cluster(objects: &[Json]) -> Cluster {
    let mut cluster = Cluster::default();
    after_base(objects).for_each(|object| cluster.apply(object));
    cluster
}

/// The same as [`cluster`].
pub(crate) fn store(objects: &[Json]) -> Store {
    let mut store = Store::default();
    after_base(objects).for_each(|object| drop(store.apply(object)));
    store
}

pub(crate) fn excerpt(store: &Store, pod: &Consumer) -> Cluster {
    let mut excerpt = store.excerpt(pod);
    store.add_rivals_of(pod, &mut excerpt);
    excerpt
}

fn after_base(objects: &[Json]) -> impl Iterator<Item = Object> {
    let base =
        [node(1, "a"), node(2, "a"), node(3, "b"), namespace(), claim("data"), volume("data")];
    base.into_iter().chain(objects.to_vec()).map(|object| object.parse())
}

/// A fixed seed, so that a failure can be repeated and a pass means the same every time.
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x6d67);
    proptest::test_runner::Config {
        rng_seed,
        cases: 512,
        failure_persistence: None,
        ..Default::default()
    }
}
