//! Who has been let through to a claim: a Lease for each, which does not expire.
//!
//! It is apart from the claim's reservations, and has another name and label, because a release
//! that knows no gates would cut its entries short and then sweep it up.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use kube::api::{ObjectMeta, Preconditions};
use mountguard_model::Name;
use mountguard_policy::gate::Tenant;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tracing::warn;

use crate::error::Error;
use crate::home::{Home, RESOURCE};
use crate::list::Query;

const LABEL: &str = "mountguard.io/turn";
const ANNOTATION: &str = "mountguard.io/tenants";
/// A later version may add fields, and must keep these. So any release can take over a line.
const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u64,
    claim: Name,
    tenants: Vec<Tenant>,
}

/// One claim's, as of one version of its Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tenancy {
    pub claim: Name,
    /// Oldest first.
    pub tenants: Vec<Tenant>,
    pub written: Option<Timestamp>,
    /// None if there is no Lease.
    version: Option<String>,
}

fn lease_name(claim: &Name) -> String {
    format!("mountguard-turn-{:.40x}", Sha256::digest(claim.to_string()))
}

impl Tenancy {
    /// One that cannot be read counts as empty. The pods themselves still show who holds.
    fn read(lease: &Lease) -> Self {
        let content = lease.annotations().get(ANNOTATION).map_or("", String::as_str);
        let complain =
            |error: &_| warn!(lease = lease.name_any(), %error, "ignoring unreadable tenants");
        let Stored { claim, tenants, .. } =
            serde_json::from_str(content).inspect_err(complain).unwrap_or_default();
        let written = lease.spec.as_ref().and_then(|it| Some(it.renew_time.as_ref()?.0));
        Self { claim, tenants, written, version: lease.resource_version() }
    }

    fn lease(&self, tenants: Vec<Tenant>, now: Timestamp) -> serde_json::Result<Lease> {
        let holder_identity =
            tenants.last().map(|it| format!("{}/{}", self.claim.namespace, it.name));
        let json = serde_json::to_string(&Stored {
            version: VERSION,
            claim: self.claim.clone(),
            tenants,
        })?;
        let labels = [(LABEL, "true"), ("app.kubernetes.io/managed-by", "mountguard")];
        Ok(Lease {
            metadata: ObjectMeta {
                name: Some(lease_name(&self.claim)),
                resource_version: self.version.clone(),
                labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
                annotations: Some(BTreeMap::from([(ANNOTATION.into(), json)])),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity,
                renew_time: Some(MicroTime(now)),
                ..LeaseSpec::default()
            }),
        })
    }
}

impl Home {
    pub async fn tenancy(&self, claim: &Name) -> Result<Tenancy, Error> {
        let stored = self.read(&lease_name(claim)).await?.as_ref().map(Tenancy::read);
        Ok(Tenancy { claim: claim.clone(), ..stored.unwrap_or_default() })
    }

    /// Fails if the Lease has changed since `tenancy` was read.
    pub async fn set_tenants(
        &self,
        tenancy: &Tenancy,
        tenants: Vec<Tenant>,
        now: Timestamp,
    ) -> Result<(), Error> {
        self.swap(tenancy.lease(tenants, now)?).await.map(drop)
    }

    /// Of every claim that has one, without their tenants.
    pub async fn tenancies(&self) -> Result<Vec<Tenancy>, Error> {
        let (api_version, namespace) = ("coordination.k8s.io/v1", &*self.namespace);
        let query = Query { api_version, plural: RESOURCE, namespace, labels: LABEL, fields: "" };
        let mut all = Vec::new();
        let take = |items: &[&serde_json::value::RawValue]| {
            for item in items {
                let tenancy = Tenancy::read(&serde_json::from_str(item.get())?);
                all.push(Tenancy { tenants: Vec::new(), ..tenancy });
            }
            Ok(())
        };
        self.client.pages(query, take).await.map(|_| all)
    }

    /// Fails if the Lease has changed since `tenancy` was read.
    pub async fn end_tenancy(&self, tenancy: &Tenancy) -> Result<(), Error> {
        let unchanged = Preconditions { resource_version: tenancy.version.clone(), uid: None };
        self.delete(&lease_name(&tenancy.claim), unchanged).await
    }
}

#[cfg(test)]
mod tests {
    use mountguard_policy::Controller;

    use super::*;

    const VERSION_1: &str = include_str!("tenancy/lease-v1.json");

    #[test]
    fn version_1_is_read_whole_and_written_the_same() {
        let lease: Lease = serde_json::from_str(VERSION_1).unwrap();
        let tenancy = Tenancy::read(&lease);
        let workload = Some(Controller { kind: "StatefulSet".into(), name: "db".into() });
        let db = Tenant { name: "db-0".into(), uid: "7c1f".into(), workload, grace_seconds: 60 };
        assert_eq!((&tenancy.claim, &tenancy.tenants[..]), (&Name::new("shop", "data"), &[db][..]));
        assert_eq!(
            tenancy.lease(tenancy.tenants.clone(), tenancy.written.unwrap()).unwrap(),
            lease
        );
    }

    #[test]
    fn a_later_version_keeps_its_tenants_and_a_broken_one_can_be_overwritten() {
        let later = VERSION_1.replace(r#"\"version\":1"#, r#"\"version\":2,\"more\":[]"#);
        let broken = VERSION_1.replace(r#"\"tenants\":"#, "");
        for (json, tenants) in [(later, 1), (broken, 0)] {
            assert_ne!(json, VERSION_1);
            let tenancy = Tenancy::read(&serde_json::from_str(&json).unwrap());
            assert_eq!((tenancy.tenants.len(), tenancy.version.as_deref()), (tenants, Some("42")));
        }
    }
}
