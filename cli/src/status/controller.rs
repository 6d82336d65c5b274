//! A controller's replicas, and which of them leads.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mountguard_model::{Container, Text, Workload};
use serde::Serialize;

use crate::leader::Lease;

#[derive(Serialize)]
pub(super) struct Controller {
    pub name: Text,
    pub namespace: Text,
    pub version: Text,
    pub replicas: i64,
    pub ready_replicas: i64,
    pub modes: BTreeMap<&'static str, String>,
    /// None if its Lease could not be read.
    pub has_leader: Option<bool>,
    /// The pod that holds the Lease, or last did and let it expire.
    pub leader: Option<Text>,
    /// Since it was last renewed.
    pub lease_age_seconds: Option<i64>,
    /// The install whose off switch it obeys.
    pub install: Text,
    /// None if that could not be read.
    pub switched_off: Option<bool>,
}

impl Controller {
    /// With no word yet on its Lease or its switch.
    pub(super) fn new(deployment: &Workload, program: &Container, version: &str) -> Self {
        let Workload { metadata, spec, status, .. } = deployment;
        let modes = ["failover", "failover-after", "sick-node", "stuck-after"].into_iter();
        Self {
            name: metadata.name.clone(),
            namespace: metadata.namespace.clone(),
            version: version.into(),
            replicas: spec.replicas.unwrap_or_default(),
            ready_replicas: status.as_ref().map_or(0, |it| it.ready_replicas),
            modes: modes.filter_map(|mode| Some((mode, program.flag(mode)?.into()))).collect(),
            has_leader: None,
            leader: None,
            lease_age_seconds: None,
            install: program.flag("webhook-service-account").unwrap_or("mountguard").into(),
            switched_off: None,
        }
    }

    pub(super) fn with_lease(self, lease: Option<&Lease>, now: Timestamp) -> Self {
        let Some(lease) = lease else {
            return Self { has_leader: Some(false), ..self };
        };
        // An identity is the pod's name and a random suffix.
        let leader = lease.holder().map(|it| it.split_once('_').map_or(it, |(pod, _)| pod).into());
        let has_leader = Some(leader.is_some() && lease.is_fresh(now));
        Self { has_leader, leader, lease_age_seconds: lease.age(now), ..self }
    }
}
