//! Whether a controller is at work to lift our gates.

use jiff::Timestamp;
use mountguard_cluster::{Error, Query};
use mountguard_model::{CONTROLLER, Kind, ObjectMeta, RELEASES_GATES, Text, Time, Workload};
use serde::Deserialize;

use crate::connection::Connection;

/// Where the install instructions put it.
pub(crate) const USUAL_NAMESPACE: &str = "mountguard";
/// How far our clock may be ahead of the leader's before its Lease looks expired.
const SKEW_SECONDS: i64 = 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Lease {
    metadata: ObjectMeta,
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: Option<Text>,
    lease_duration_seconds: Option<i64>,
    renew_time: Option<Time>,
}

/// A controller's Lease if it has one, and when that was asked for.
pub(crate) type Election = (Option<Lease>, Timestamp);

impl Lease {
    pub(crate) fn holder(&self) -> Option<&str> {
        self.spec.holder_identity.as_deref().filter(|it| !it.is_empty())
    }

    /// In seconds, since it was last renewed.
    pub(crate) fn age(&self, now: Timestamp) -> Option<i64> {
        Some(now.duration_since(self.spec.renew_time?.get()?).as_secs().max(0))
    }

    pub(crate) fn is_fresh(&self, now: Timestamp) -> bool {
        let limit = self.spec.lease_duration_seconds.unwrap_or(0).saturating_add(SKEW_SECONDS);
        self.age(now).is_some_and(|it| it <= limit)
    }
}

pub(crate) fn is_controller(deployment: &Workload) -> bool {
    deployment.metadata.labels.get("app.kubernetes.io/name") == Some(CONTROLLER)
}

/// Why none of these controllers lifts gates. None if one does, or may. `is_all` says that there
/// are no others.
pub(crate) fn lack<'a>(
    controllers: impl Iterator<Item = (&'a Workload, Option<&'a Election>)>,
    is_all: bool,
) -> Option<String> {
    let faults: Option<Vec<_>> = controllers.map(|(it, election)| fault(it, election)).collect();
    let none = || is_all.then(|| "mountguard's controller is not installed".into());
    faults?.into_iter().next().or_else(none)
}

fn fault(controller: &Workload, election: Option<&Election>) -> Option<String> {
    let is_down = controller.status.as_ref().is_some_and(|it| it.ready_replicas == 0);
    let fault = match election.map(|(lease, now)| lease.as_ref().filter(|it| it.is_fresh(*now))) {
        _ if is_down => "has no replica that is ready",
        Some(None) => "has no leader",
        // With no holder it is between two leaders.
        Some(Some(it))
            if it.holder().is_some()
                && it.holder() != it.metadata.annotations.get(RELEASES_GATES) =>
        {
            "has a leader of an older release, or one that cannot see the off switch"
        }
        _ => return None,
    };
    let ObjectMeta { name, namespace, .. } = &controller.metadata;
    Some(format!("deployment/{name} in {namespace} {fault}"))
}

pub(crate) async fn election(
    cluster: &Connection,
    controller: &Workload,
) -> Result<Election, Error> {
    let ObjectMeta { name, namespace, .. } = &controller.metadata;
    let fields = &format!("metadata.name={name}");
    let api_version = "coordination.k8s.io/v1";
    let query = Query { api_version, plural: "leases", namespace, fields, labels: "" };
    Ok((cluster.client.list(query).await?.pop(), Timestamp::now()))
}

/// As [`lack`], of a cluster. What the caller may not read costs a note.
pub(crate) async fn lack_in(cluster: &Connection) -> anyhow::Result<Option<String>> {
    let labels = &format!("app.kubernetes.io/name={CONTROLLER}");
    let list =
        |namespace| cluster.client.list(Query { labels, ..Query::of(Kind::Deployment, namespace) });
    let what = "see whether mountguard's controller is at work";
    let everywhere: Result<Vec<Workload>, _> = list(None).await;
    let is_all = everywhere.is_ok();
    let found = if is_all { everywhere } else { list(Some(USUAL_NAMESPACE)).await };
    let controllers = cluster.if_allowed(what, found)?.unwrap_or_default();
    let mut elections = Vec::new();
    for controller in &controllers {
        elections.push(cluster.if_allowed(what, election(cluster, controller).await)?);
    }
    Ok(lack(controllers.iter().zip(elections.iter().map(Option::as_ref)), is_all))
}
