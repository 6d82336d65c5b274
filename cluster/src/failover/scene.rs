//! One node and all that is on it, as the API server has them now.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::GetParams;
use kube::core::Request;
use mountguard_model::{
    CsiSource, Kind, NODE_LEASES, NodeLease, Object, ObjectRef, Pod, Text, is_object_name,
};
use mountguard_policy::failover::{Backing, Census, Scene, Vitals};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::client::{Client, path};
use crate::error::Error;
use crate::home::RESOURCE;
use crate::list::Query;

const CLAIMS_AT_ONCE: usize = 8;

impl Client {
    /// `waiters` are pods elsewhere that may be waiting for one of the node's volumes.
    pub async fn scene(&self, node: &str, waiters: &[ObjectRef]) -> Result<Scene, Error> {
        let mut scene = self.scene_but_census(node, waiters).await?;
        scene.census = self.census().await?.with_deleted(scene.vitals.node.is_none().into());
        Ok(scene)
    }

    /// For a caller that has a count of the nodes, since listing them all is costly.
    pub async fn scene_but_census(
        &self,
        node: &str,
        waiters: &[ObjectRef],
    ) -> Result<Scene, Error> {
        // First, so that any later sign of life fails the first step.
        let mut scene = Scene { vitals: self.vitals(node).await?, ..Scene::default() };
        if is_object_name(node) {
            let fields = &format!("spec.nodeName={node}");
            scene.residents = self.list(Query { fields, ..Query::of(Kind::Pod, None) }).await?;
            scene.residents.retain(|it| it.spec.node_name == node);
        }
        for id in waiters {
            if let Some(Object::Pod(pod)) = self.get(id).await? {
                scene.waiters.push(*pod);
            }
        }
        let with_claims = scene.residents.iter().filter(|it| it.claims().next().is_some());
        for id in with_claims.filter_map(|it| it.metadata.owner()).collect::<BTreeSet<_>>() {
            if let Some(Object::Workload(owner)) = self.get(&id).await? {
                scene.templates.insert(id, owner.spec.template);
            }
        }
        let pods = scene.residents.iter().chain(&scene.waiters);
        let claims: BTreeSet<_> = pods.flat_map(Pod::claims).map(|it| it.1).collect();
        for name in claims.iter().map(|it| &it.namespace).collect::<BTreeSet<_>>() {
            let found = self.get(&ObjectRef::new(Kind::Namespace, "", name)).await?;
            scene.namespaces.extend(found.map(|it| (name.clone(), it.metadata().clone())));
        }
        let backings = stream::iter(claims).map(|it| Box::pin(self.backing(it, node)));
        let backings: Vec<_> = backings.buffer_unordered(CLAIMS_AT_ONCE).try_collect().await?;
        scene.backings = backings
            .into_iter()
            .flatten()
            .map(|it| (it.claim.id(), it))
            .collect::<BTreeMap<_, _>>();
        Ok(scene)
    }

    pub async fn census(&self) -> Result<Census, Error> {
        let census = Mutex::new(Census::default());
        let count = |object| {
            if let Object::Node(node) = object {
                census.lock().count(&node);
            }
        };
        self.list_each(Kind::Node, None, count).await?;
        Ok(census.into_inner())
    }

    /// The Lease comes last, since that is what a kubelet renews first.
    pub async fn vitals(&self, name: &str) -> Result<Vitals, Error> {
        let mut vitals = Vitals { name: name.into(), ..Vitals::default() };
        if let Some(Object::Node(node)) = self.get(&ObjectRef::new(Kind::Node, "", name)).await? {
            vitals.node = Some(*node);
        }
        // A node that answers needs no Lease to show that it is alive.
        if is_object_name(name) && !vitals.answers() {
            let leases = Request::new(path("coordination.k8s.io/v1", RESOURCE, NODE_LEASES));
            let request =
                leases.get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
            match self.read(RESOURCE, || self.kube.request::<NodeLease>(request.clone())).await {
                Err(error) if error.code() == Some(404) => {}
                lease => vitals.renewed = lease?.spec.renew_time.get(),
            }
        }
        Ok(vitals)
    }

    async fn backing(&self, claim: ObjectRef, node: &str) -> Result<Option<Backing>, Error> {
        let global = |kind, name: &Text| ObjectRef::new(kind, "", name);
        let Some(Object::Claim(claim)) = self.get(&claim).await? else { return Ok(None) };
        let volume = self.get(&global(Kind::PersistentVolume, &claim.spec.volume_name)).await?;
        let Some(Object::Volume(volume)) = volume else { return Ok(None) };
        let name = volume.spec.csi.as_ref().map(|it| attachment_name(it, node)).unwrap_or_default();
        let attachment = match self.get(&global(Kind::VolumeAttachment, &name)).await? {
            Some(Object::Attachment(it)) => Some(*it),
            _ => None,
        };
        Ok(Some(Backing { claim: *claim, volume: *volume, attachment }))
    }
}

/// As the attach controller and the kubelet both derive it. No selector finds a node's attachments.
fn attachment_name(CsiSource { driver, volume_handle, .. }: &CsiSource, node: &str) -> Text {
    format!("csi-{:x}", Sha256::digest(format!("{volume_handle}{driver}{node}"))).into()
}
