//! Which of a pod's labels its successors will have too, and the rule that follows them.
//!
//! Any controller or pipeline may add labels, so no list of keys would do. They are told by the words
//! in their keys, and by their values.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::json;

use crate::fields::Text;
use crate::maps::Labels;
use crate::selector::HOSTNAME;

/// A StatefulSet's pod is told apart by its name alone.
const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

/// Anywhere in the part of a key after its slash.
const FLEETING_STEMS: [&str; 9] = [
    "hash",
    "revision",
    "version",
    "generation",
    "checksum",
    "digest",
    "commit",
    "chart",
    "timestamp",
];
/// As the last word of a key.
const FLEETING_ENDS: [&str; 9] =
    ["uid", "rev", "sha", "tag", "build", "date", "attempt", "completed", "phase"];
/// These name one run or one pod, or are put on pods of every kind.
const FLEETING_STARTS: [&str; 12] = [
    "job-name",
    "batch.kubernetes.io/",
    "workflows.argoproj.io/workflow",
    "tekton.dev/taskRun",
    "tekton.dev/pipelineRun",
    "volcano.sh/job-name",
    "kueue.x-k8s.io/",
    "apps.kruise.io/cloneset-instance-id",
    "lifecycle.apps.kruise.io/",
    "topology.kubernetes.io/",
    "app.kubernetes.io/managed-by",
    "heritage",
];
/// A failover or a promotion changes these while the pod keeps its volume.
const ROLES: [&str; 10] = [
    "primary", "master", "leader", "replica", "standby", "follower", "canary", "stable", "preview",
    "active",
];

/// A rule that sends a pod to another's node. It prints as a line of YAML for the pod's spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Beside {
    PodsWith(BTreeMap<Text, Text>),
    Hostname(Text),
}

impl fmt::Display for Beside {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hostname(name) => write!(f, "nodeSelector: {}", json!({ HOSTNAME: name })),
            Self::PodsWith(labels) => {
                let term =
                    json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}});
                let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]});
                write!(f, "affinity: {}", json!({ "podAffinity": required }))
            }
        }
    }
}

impl Labels {
    /// `replaced` names the pod's controller, if its workload makes a new one for each version.
    pub fn lasting(&self, replaced: Option<&str>) -> BTreeMap<Text, Text> {
        let is_member = self.get(POD_NAME).is_some();
        let lasts = |&(key, value): &(&str, &str)| {
            if is_member {
                key == POD_NAME
            } else {
                !is_fleeting(key, value) && replaced != Some(value)
            }
        };
        self.iter().filter(lasts).map(|(key, value)| (key.into(), value.into())).collect()
    }
}

fn is_fleeting(key: &str, value: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    FLEETING_STEMS.iter().any(|stem| name.contains(stem))
        || FLEETING_ENDS.contains(&last_word)
        || FLEETING_STARTS.iter().any(|start| key.starts_with(start))
        || name.ends_with("role") && ROLES.contains(&value)
        || looks_generated(value)
}

/// A hash, a UID or a time.
fn looks_generated(value: &str) -> bool {
    value.len() >= 7
        && value.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        && value.bytes().filter(u8::is_ascii_digit).count() >= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn labels_of_one_version_one_run_or_one_role_do_not_last() {
        let fleeting = [
            ("rollouts-pod-template-hash", "x2k4q"), ("controller-revision-hash", "web-x"),
            ("serving.knative.dev/revision", "web-00002"), ("serving.knative.dev/serviceUID", "0b7c5d1e-52aa-4c0e-9d11-6f0a7e3b9c42"),
            ("serving.knative.dev/configurationGeneration", "2"), ("service.istio.io/canonical-revision", "latest"),
            ("istio.io/rev", "1-22"), ("deployment", "web-3"), ("apps.kruise.io/cloneset-instance-id", "k7x2p"),
            ("tags.datadoghq.com/version", "2.1"), ("helm.sh/chart", "web-1.0"), ("git", "4f9e1c7"),
            ("batch.kubernetes.io/job-name", "ci"), ("job-name", "ci"), ("controller-uid", "u"),
            ("workflows.argoproj.io/workflow", "build-x"), ("workflows.argoproj.io/completed", "false"),
            ("tekton.dev/taskRun", "build-x"), ("spilo-role", "master"), ("cnpg.io/instanceRole", "primary"),
            ("topology.kubernetes.io/zone", "a"), ("deployed-at", "1800000000"),
        ];
        let lasting = [
            ("app", "web"), ("deploymentconfig", "web"), ("app.kubernetes.io/instance", "decade"),
            ("app.kubernetes.io/component", "primary"), ("cnpg.io/instanceName", "pg-1"), ("shard", "3"),
            ("role", "worker"), ("stage", "prod"), ("liquid", "yes"),
        ];
        let map = |pairs: &[(&str, &str)]| pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect::<BTreeMap<Text, Text>>();
        let labels = Labels::from(map(&[&fleeting[..], &lasting].concat()));
        assert_eq!(labels.lasting(Some("web-3")), map(&lasting));
    }
}
