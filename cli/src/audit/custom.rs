//! Finds the pod templates in a resource of any kind, and restates each as the built-in workload that
//! makes pods in the same way.

use mountguard_model::Kind;
use serde_json::{Value, json};

/// The fields that say how many pods there may be at once.
const COUNTS: [&str; 5] =
    ["replicas", "instances", "maxReplicas", "maxReplicaCount", "parallelism"];
const GUARDED_SOURCES: [&str; 5] = [
    "persistentVolumeClaim",
    "ephemeral",
    "awsElasticBlockStore",
    "gcePersistentDisk",
    "azureDisk",
];
/// Outside a pod template, these show that pods will use a volume.
const HINTS: [&str; 5] =
    ["claimName", "existingClaim", "volumeClaimTemplates", "sourcePVC", "workloadRef"];
/// For a kind that scales without a limit. Two pods collide as well as any number.
const MANY: i64 = 2;

#[derive(Default)]
pub(super) struct Templates {
    /// Each as a manifest of this kind.
    pub workloads: Vec<(Kind, Value)>,
    /// Whether any of them had to be guessed at.
    pub has_guess: bool,
    pub has_hint: bool,
}

pub(super) fn templates(resource: &Value) -> Templates {
    let mut found = Templates::default();
    let mut path = vec![resource];
    let fields = resource.as_object().into_iter().flatten();
    for (_, value) in fields.filter(|(key, _)| !["metadata", "status"].contains(&key.as_str())) {
        walk(value, &mut path, &mut found);
    }
    found
}

/// The parsers limit how deep a value can be.
fn walk<'a>(value: &'a Value, path: &mut Vec<&'a Value>, found: &mut Templates) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(item, path, found)),
        Value::Object(fields) => {
            path.push(value);
            let template = Template { resource: path[0], spec: value, path };
            if template.has_volumes() {
                let (kind, spec, is_guess) = template.restate();
                found.workloads.push((kind, template.manifest(&spec)));
                found.has_guess |= is_guess;
            } else {
                found.has_hint |= HINTS.iter().any(|key| fields.contains_key(*key));
                fields.values().for_each(|field| walk(field, path, found));
            }
            path.pop();
        }
        _ => {}
    }
}

struct Template<'a> {
    resource: &'a Value,
    /// A pod's spec or, as in an Argo Workflow or a Prometheus, some of the fields of one.
    spec: &'a Value,
    /// The objects from the resource down to the spec.
    path: &'a [&'a Value],
}

impl Template<'_> {
    fn has_volumes(&self) -> bool {
        let is_guarded = |it: &Value| GUARDED_SOURCES.iter().any(|source| it[source].is_object());
        self.spec["volumes"].as_array().is_some_and(|volumes| volumes.iter().any(is_guarded))
            || self.is_whole() && self.nearest(&["volumeClaimTemplates"]).is_array()
    }

    fn is_whole(&self) -> bool {
        self.spec["containers"].is_array()
    }

    /// The first of these fields on the way up to the resource.
    fn nearest(&self, keys: &[&str]) -> &Value {
        let mut fields = self.path.iter().rev().flat_map(|it| keys.iter().map(|key| &it[key]));
        fields.find(|field| !field.is_null()).unwrap_or(&Value::Null)
    }

    fn metadata(&self) -> &Value {
        match self.path {
            [_, .., parent, _] => &parent["metadata"],
            _ => &Value::Null,
        }
    }

    /// Counts multiply, as with several replicas of a parallel Job.
    fn count(&self) -> Option<i64> {
        // In a Workflow or the like, parallelism is only a cap.
        let keys = || COUNTS.iter().filter(|key| self.is_whole() || **key != "parallelism");
        let at = |level: &&Value| keys().filter_map(|key| level[key].as_i64()).max();
        self.path.iter().filter_map(at).reduce(i64::saturating_mul)
    }

    /// The kind, the fields beside the template, and whether that is a guess.
    fn restate(&self) -> (Kind, Value, bool) {
        let kind = self.resource["kind"].as_str().unwrap_or_default();
        let is_knative = self.resource["apiVersion"]
            .as_str()
            .is_some_and(|it| it.starts_with("serving.knative.dev/"));
        let strategy = self.nearest(&["strategy", "updateStrategy"]);
        let count = self.count().unwrap_or(1);
        // A placeholder such as `${REPLICAS}`.
        let is_count_odd = self.nearest(&COUNTS).is_string();
        let rolling = |amounts: &Value, surge: Value| {
            let surge =
                Some(amounts["maxSurge"].clone()).filter(|it| !it.is_null()).unwrap_or(surge);
            let amounts = json!({"maxSurge": surge, "maxUnavailable": amounts["maxUnavailable"]});
            json!({"replicas": count, "strategy": {"rollingUpdate": amounts}})
        };
        let (kind, spec, is_guess) = match kind {
            // A new revision is ready before the old one goes.
            _ if is_knative => (Kind::Deployment, json!({"replicas": self.max_scale()}), false),
            "ScaledJob" => {
                let has_limit = self.nearest(&["maxReplicaCount"]).is_number();
                (Kind::Job, json!({"parallelism": if has_limit { count } else { MANY }}), false)
            }
            "ReplicationController" => (Kind::ReplicaSet, json!({"replicas": count}), false),
            "CloneSet" => (Kind::Deployment, rolling(strategy, 0.into()), false),
            // Blue-green, and a canary with a traffic router, keep the old pods whatever the surge.
            "Rollout" => {
                let canary = Some(&strategy["canary"]).filter(|it| it["trafficRouting"].is_null());
                (Kind::Deployment, rolling(canary.unwrap_or(&Value::Null), Value::Null), false)
            }
            _ if kind.ends_with("DaemonSet") || kind == "BroadcastJob" => {
                (Kind::DaemonSet, json!({}), false)
            }
            "StatefulSet" => (Kind::StatefulSet, json!({"replicas": count}), false),
            _ if strategy["type"] == "Recreate" => {
                (Kind::ReplicaSet, json!({"replicas": count}), false)
            }
            "DeploymentConfig" => {
                (Kind::Deployment, rolling(&strategy["rollingParams"], Value::Null), false)
            }
            _ if strategy["type"] == "RollingUpdate" => {
                (Kind::Deployment, rolling(&strategy["rollingUpdate"], Value::Null), true)
            }
            // Its pods are not there most of the time.
            _ if kind.ends_with("Template")
                || !self.nearest(&["schedule", "schedules"]).is_null() =>
            {
                let policy = self.nearest(&["concurrencyPolicy"]).as_str().unwrap_or("Forbid");
                (Kind::CronJob, json!({"parallelism": count, "concurrencyPolicy": policy}), true)
            }
            _ if kind.ends_with("Job") || kind.ends_with("JobSet") || kind == "Workflow" => {
                (Kind::Job, json!({"parallelism": count}), true)
            }
            _ => (Kind::ReplicaSet, json!({"replicas": count}), true),
        };
        (kind, spec, is_guess || is_count_odd)
    }

    fn max_scale(&self) -> i64 {
        let annotations = &self.metadata()["annotations"];
        let keys = ["autoscaling.knative.dev/max-scale", "autoscaling.knative.dev/maxScale"];
        let limit = keys.iter().find_map(|key| annotations[key].as_str()?.parse().ok());
        limit.filter(|limit| *limit > 0).unwrap_or(MANY)
    }

    fn manifest(&self, fields: &Value) -> Value {
        let status = &self.resource["status"];
        let has_ended =
            ["Succeeded", "Completed", "Failed", "Error"].iter().any(|it| status["phase"] == *it);
        let claims = Some(self.nearest(&["volumeClaimTemplates"])).filter(|it| it.is_array());
        let mut spec = json!({
            "template": {"metadata": self.metadata(), "spec": self.spec},
            "volumeClaimTemplates": claims,
            "suspend": self.nearest(&["suspend"]) == true,
        });
        json_patch::merge(&mut spec, fields);
        let ends = if has_ended {
            json!([{"type": "Complete", "status": "True"}])
        } else {
            status["conditions"].clone()
        };
        json!({"metadata": self.resource["metadata"], "spec": spec, "status": {"conditions": ends}})
    }
}
