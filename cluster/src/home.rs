//! The Leases in mountguard's own namespace, read and written with no cache.

use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{DeleteParams, PostParams, Preconditions};

use crate::client::Client;
use crate::error::Error;
use crate::owner::Owner;

pub(crate) const RESOURCE: &str = "leases";

#[derive(Clone)]
pub struct Home {
    pub client: Client,
    pub(crate) namespace: Arc<str>,
    pub(crate) leases: kube::Api<Lease>,
    owner: Owner,
}

impl Home {
    pub fn new(client: Client, namespace: &str, owner: Owner) -> Self {
        let leases = kube::Api::namespaced(client.kube.clone(), namespace);
        Self { client, namespace: namespace.into(), leases, owner }
    }

    pub(crate) async fn read(&self, name: &str) -> Result<Option<Lease>, Error> {
        self.client.read(RESOURCE, || self.leases.get_opt(name)).await
    }

    /// Fails unless the Lease is still at its resource version or, if it has none, still absent.
    pub(crate) async fn swap(&self, mut lease: Lease) -> Result<Lease, Error> {
        if let Some(owner) = self.owner.borrow().clone() {
            lease.metadata.owner_references = Some(vec![owner]);
        }
        let (name, options) = (lease.name_any(), PostParams::default());
        match lease.metadata.resource_version {
            None => self.client.send(RESOURCE, self.leases.create(&options, &lease)).await,
            Some(_) => {
                self.client.send(RESOURCE, self.leases.replace(&name, &options, &lease)).await
            }
        }
    }

    /// Fails if the Lease is no longer as it was read.
    pub(crate) async fn delete(&self, name: &str, unchanged: Preconditions) -> Result<(), Error> {
        let options = DeleteParams::default().preconditions(unchanged);
        self.client.send(RESOURCE, self.leases.delete(name, &options)).await.map(drop)
    }
}
