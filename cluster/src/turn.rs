//! Reads all who may want some claims, for [`Line`](mountguard_policy::turn::Line).

use std::collections::{BTreeMap, BTreeSet};

use mountguard_model::{Kind, Object, Pod, Text, Workload};
use mountguard_policy::turn::wants::{pod_for, shared_claims};
use mountguard_policy::turn::{Claim, User};
use parking_lot::Mutex;

use crate::client::Client;
use crate::error::Error;

impl Client {
    /// The workloads that name one of these claims, and the pods of those or on them. A cache of
    /// trouble lacks those that look well, as a database does for a moment without its pod.
    pub async fn contenders(
        &self,
        namespace: &str,
        claims: &BTreeMap<Text, Claim>,
    ) -> Result<(Vec<Workload>, Vec<User>), Error> {
        let workloads = self.workloads_on(namespace, claims).await?;
        let owners: BTreeSet<_> = workloads.iter().map(Workload::id).collect();
        let bears_on_it = |pod: &Pod| {
            pod.claims().any(|(_, it)| claims.contains_key(&it.name))
                || pod.metadata.owner().is_some_and(|it| owners.contains(&it))
        };
        let found = Mutex::new(Vec::new());
        let take = |object| match object {
            Object::Pod(pod) if bears_on_it(&pod) => found.lock().extend(User::of(&pod)),
            _ => {}
        };
        self.list_each(Kind::Pod, Some(namespace), take).await?;
        Ok((workloads, found.into_inner()))
    }

    async fn workloads_on(
        &self,
        namespace: &str,
        claims: &BTreeMap<Text, Claim>,
    ) -> Result<Vec<Workload>, Error> {
        let found = Mutex::new(Vec::new());
        let take = |object| {
            if let Object::Workload(it) = object
                && (shared_claims(&it).any(|it| claims.contains_key(it))
                    || claims.keys().any(|claim| pod_for(&it, claim).is_some()))
            {
                found.lock().push(*it);
            }
        };
        for kind in [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::DaemonSet] {
            self.list_each(kind, Some(namespace), &take).await?;
        }
        Ok(found.into_inner())
    }
}
