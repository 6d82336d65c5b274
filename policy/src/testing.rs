use mountguard_fixtures::objects::{Json, after_base};
use serde_json::json;

use crate::{ClusterView, Consumer};

pub(crate) fn cluster(objects: &[Json]) -> ClusterView {
    let mut cluster = ClusterView::default();
    after_base(objects).for_each(|object| cluster.apply(object.object()));
    cluster
}

pub(crate) fn consumer(pod: &Json) -> Consumer {
    Consumer::new(&pod.parse())
}

pub(crate) fn csi_driver(name: &str, attaches: bool) -> Json {
    Json::new("CSIDriver", "", name).spec(json!({"attachRequired": attaches}))
}

pub(crate) fn custom_owned(pod: Json, group: &str, kind: &str, name: &str) -> Json {
    let owner = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "name": name, "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}
