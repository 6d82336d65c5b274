//! Applying a [`Remedy`](mountguard_model::Remedy).

use jiff::Timestamp;
use mountguard_model::{Object, RETRY};
use serde_json::{Value, json};

use crate::client::{Client, parse};
use crate::error::Error;
use crate::write::{Part, Target};

impl Client {
    /// Applies a remedy's patch, and returns the workload as the webhooks have left it.
    pub async fn change(&self, workload: &Target, patch: Value) -> Result<Object, Error> {
        Ok(parse(workload.id.kind, &self.patch(workload, Part::Whole, patch).await?)?)
    }

    /// Any change to a workload has its controller try again. This one restarts no pod and, unlike
    /// one to its status, is open to whoever may edit the namespace.
    pub async fn have_it_try(&self, workload: &Target, now: Timestamp) -> Result<(), Error> {
        let patch = json!({"metadata": {"annotations": {RETRY: now}}});
        self.patch(workload, Part::Whole, patch).await.map(drop)
    }

    /// Getting a node changes a pod's version, so none that could have started is deleted.
    pub async fn delete_unscheduled(&self, pod: &Target) -> Result<(), Error> {
        self.remove(pod, Some(&pod.version)).await
    }
}
