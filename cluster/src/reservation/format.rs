//! How reservations are stored in a Lease. Every later release must read what this one writes.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use mountguard_model::Text;
use mountguard_policy::VolumeSource;
use mountguard_policy::sharing::Reservation;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tracing::warn;

/// Just over the 34 s that the API server allows a create, after which the pod cannot appear.
pub const LIFETIME: SignedDuration = SignedDuration::from_secs(35);

pub(super) const LABEL: &str = "mountguard.io/reservation";
const ANNOTATION: &str = "mountguard.io/reservations";
const VERSION: u64 = 1;
/// A newer release states how long its Leases last. Up to this, we believe it.
const MAX_NEWER_LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// How far another replica's clock may be ahead.
const MAX_SKEW: SignedDuration = SignedDuration::from_secs(2);
/// Half of what Kubernetes allows an object's annotations.
const MAX_BYTES: usize = 128 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub reservation: Reservation,
    /// A resource version from before the pod could have been stored.
    pub since: Text,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    source: VolumeSource,
    entries: Vec<Entry>,
}

/// The reservations of one volume, as of one version of its Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reservations {
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// None if there is no Lease.
    pub(super) version: Option<String>,
    /// The format of a Lease that a newer release wrote, until it expires. It may list pods that
    /// `entries` lacks, so it must not be overwritten.
    pub newer_format: Option<u64>,
}

pub(super) fn lease_name(source: &VolumeSource) -> String {
    let identity = serde_json::to_vec(source).unwrap_or_default();
    format!("mountguard-{:.40x}", Sha256::digest(identity))
}

fn content(lease: &Lease) -> &str {
    lease.annotations().get(ANNOTATION).map_or("", String::as_str)
}

fn newer_format(lease: &Lease) -> Option<u64> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let Header { version } = serde_json::from_str(content(lease)).ok()?;
    (version > VERSION).then_some(version)
}

fn renewed(lease: &Lease) -> Option<Timestamp> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)
}

/// For our own copy only. Written back, one slow clock would cut every replica's reservations short.
pub(super) fn date_no_later_than(lease: &mut Lease, now: Timestamp) {
    if renewed(lease).is_some_and(|renewed| renewed.duration_since(now) > MAX_SKEW) {
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(now));
    }
}

pub(super) fn has_expired(lease: &Lease, now: Timestamp) -> bool {
    let stated = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
    let stated = SignedDuration::from_secs(stated.unwrap_or_default().into());
    renewed(lease).map(|renewed| now.duration_since(renewed)).is_none_or(|age| {
        age > LIFETIME && (age > stated.min(MAX_NEWER_LIFETIME) || newer_format(lease).is_none())
    })
}

impl Reservations {
    /// A Lease that cannot be read counts as empty, and no entry outlasts the Lease's last write by
    /// more than [`LIFETIME`]. Otherwise a wrong clock or an edit would block its volume for good.
    pub(super) fn read(lease: &Lease, now: Timestamp) -> Self {
        let empty = Self { version: lease.resource_version(), ..Self::default() };
        if let Some(format) = newer_format(lease) {
            return Self { newer_format: (!has_expired(lease, now)).then_some(format), ..empty };
        }
        let stored = serde_json::from_str::<Stored>(content(lease)).inspect_err(
            |error| warn!(lease = lease.name_any(), %error, "ignoring an unreadable reservation"),
        );
        let mut entries = stored.map(|stored| stored.entries).unwrap_or_default();
        let latest = renewed(lease).unwrap_or(now).min(now + MAX_SKEW) + LIFETIME;
        for Entry { reservation, .. } in &mut entries {
            reservation.expires = reservation.expires.min(latest);
        }
        Self { entries, ..empty }
    }

    pub fn lists(&self, uid: &str) -> bool {
        self.entries.iter().any(|entry| entry.reservation.pod.uid == uid)
    }

    /// If the entries do not fit, the oldest go. Their pods are the likeliest to be in every index.
    pub(super) fn into_lease(
        self,
        source: &VolumeSource,
        now: Timestamp,
    ) -> serde_json::Result<Lease> {
        let mut stored = Stored { version: VERSION, source: source.clone(), entries: self.entries };
        let mut json = serde_json::to_string(&stored)?;
        while json.len() > MAX_BYTES && stored.entries.len() > 1 {
            stored.entries.drain(..stored.entries.len().div_ceil(4));
            json = serde_json::to_string(&stored)?;
        }
        let labels = [(LABEL, "true"), ("app.kubernetes.io/managed-by", "mountguard")];
        Ok(Lease {
            metadata: ObjectMeta {
                name: Some(lease_name(source)),
                resource_version: self.version,
                labels: Some(
                    labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
                ),
                annotations: Some(BTreeMap::from([(ANNOTATION.into(), json)])),
                ..Default::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: stored
                    .entries
                    .last()
                    .map(|it| it.reservation.pod.name.to_string()),
                renew_time: Some(MicroTime(now)),
                lease_duration_seconds: LIFETIME.as_secs().try_into().ok(),
                ..Default::default()
            }),
        })
    }
}

#[cfg(test)]
mod tests;
