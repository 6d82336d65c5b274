//! The model drops a field that is in the wrong place, and a workload would then seem to have no volume.

use std::collections::HashSet;

use mountguard_model::Kind;
use serde_json::Value;

use super::custom;

/// Whether it lists volumes outside its pod's spec, or mounts one that it does not list.
pub(super) fn has_lost_volumes(kind: Kind, object: &Value) -> bool {
    let spec = &object["spec"];
    let pod = match kind {
        Kind::Pod => spec,
        Kind::CronJob => &spec["jobTemplate"]["spec"]["template"]["spec"],
        _ if kind.is_workload() => &spec["template"]["spec"],
        _ => return false,
    };
    let claims = items(&spec["volumeClaimTemplates"]).map(|it| &it["metadata"]);
    let listed: HashSet<_> = items(&pod["volumes"]).chain(claims).map(|it| &it["name"]).collect();
    let containers = items(&pod["containers"]).chain(items(&pod["initContainers"]));
    let mut mounted = containers.flat_map(|it| items(&it["volumeMounts"])).map(|it| &it["name"]);
    mounted.any(|name| name.is_string() && !listed.contains(name))
        || object["volumes"].is_array()
        || pod["volumes"].is_null()
            && spec["volumeClaimTemplates"].is_null()
            && !custom::templates(object).workloads.is_empty()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
