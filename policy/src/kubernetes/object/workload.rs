//! The five kinds of object that make pods from a template.

use serde::Deserialize;

use super::meta::or_default;
use super::{Claim, List, Metadata, Pod, Text};

#[derive(Clone, Debug, Deserialize)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub metadata: Metadata,
    pub(crate) spec: WorkloadSpec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
}

/// The fields of all five. Each kind leaves the others' empty.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WorkloadSpec {
    pub template: Pod,
    pub replicas: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    pub strategy: Strategy,
    pub volume_claim_templates: List<Claim>,
    pub parallelism: Option<i64>,
    pub completions: Option<i64>,
    pub concurrency_policy: Option<Text>,
    pub job_template: Option<Box<JobTemplate>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct JobTemplate {
    pub spec: WorkloadSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Strategy {
    r#type: Option<Text>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<Amount>,
    max_unavailable: Option<Amount>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum Amount {
    Pods(i64),
    Percent(Text),
}

impl Amount {
    /// As hundredths of a single replica. Both amounts default to 25%.
    fn percent_of_one(amount: Option<&Self>) -> i64 {
        match amount {
            Some(Self::Pods(pods)) => pods.saturating_mul(100),
            Some(Self::Percent(text)) => text.trim_end_matches('%').parse().unwrap_or(25),
            None => 25,
        }
    }
}

impl Strategy {
    /// Whether a single replica is kept until its replacement is ready. Kubernetes rounds the surge
    /// up and the unavailable count down, and allows one unavailable pod if both come to zero.
    pub(crate) fn keeps_single_replica(&self) -> bool {
        let RollingUpdate { max_surge, max_unavailable } =
            self.rolling_update.clone().unwrap_or_default();
        !self.is_recreate()
            && Amount::percent_of_one(max_surge.as_ref()) > 0
            && Amount::percent_of_one(max_unavailable.as_ref()) < 100
    }

    /// Server-side apply makes this of a stored Recreate and a manifest that has `rollingUpdate`
    /// but no `type`. The API server would refuse it.
    pub(crate) fn is_contradictory(&self) -> bool {
        self.is_recreate() && self.rolling_update.is_some()
    }

    fn is_recreate(&self) -> bool {
        self.r#type.as_deref() == Some("Recreate")
    }
}

impl Workload {
    /// The spec that holds the pod template, which for a CronJob is its Jobs'.
    pub(crate) fn pod_maker(&self) -> &WorkloadSpec {
        self.spec.job_template.as_ref().map_or(&self.spec, |job| &job.spec)
    }
}
