//! Plays the part of external-provisioner.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::{
    CSIPersistentVolumeSource, PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec,
};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use tonic::transport::Channel;

use crate::csi::{Create, Delete, create};
use crate::names::{CLAIM_NAME, CLAIM_NAMESPACE, NAME};
use crate::reconcile::{Clients, access, describe, reconcile, with_timeout};

const WANTED_FROM: &str = "volume.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub async fn run_provisioner(kube: Client, driver: Channel) {
    tokio::join!(
        reconcile(kube.clone(), driver.clone(), provision),
        reconcile(kube, driver, reclaim)
    );
}

async fn provision(claim: Arc<PersistentVolumeClaim>, mut clients: Clients) -> anyhow::Result<()> {
    let volumes = Api::<PersistentVolume>::all(clients.kube.clone());
    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    let spec = claim.spec.clone().unwrap_or_default();
    let is_wanted =
        claim.annotations().get(WANTED_FROM).is_some_and(|provisioner| provisioner == NAME);
    if !is_wanted || spec.volume_name.is_some() || volumes.get_opt(&name).await?.is_some() {
        return Ok(());
    }

    let class = spec.storage_class_name.as_deref().context("no StorageClass")?;
    let class = Api::<StorageClass>::all(clients.kube.clone()).get(class).await?;
    let mut parameters: HashMap<_, _> = class.parameters.into_iter().flatten().collect();
    parameters.insert(CLAIM_NAME.into(), claim.name_any());
    parameters.insert(CLAIM_NAMESPACE.into(), claim.namespace().unwrap_or_default());
    let capacity = spec.resources.and_then(|resources| resources.requests).unwrap_or_default();
    let size = create::Size { bytes: bytes(&capacity.get("storage").context("no size")?.0)? };
    let access = vec![access(spec.volume_mode.as_deref())];

    let request = Create { name: name.clone(), size: Some(size), access, parameters };
    let note = format!(
        "External provisioner is provisioning volume for claim \"{}/{}\"",
        claim.namespace().unwrap_or_default(),
        claim.name_any()
    );
    report(&clients.kube, &claim, EventType::Normal, "Provisioning", &note).await?;
    let created = match clients.driver.create_volume(with_timeout(request)).await {
        Ok(reply) => reply.into_inner().volume.context("no volume in the reply")?,
        Err(status) => {
            let note = describe(&status);
            report(&clients.kube, &claim, EventType::Warning, "ProvisioningFailed", &note).await?;
            bail!(note);
        }
    };
    let source = CSIPersistentVolumeSource {
        driver: NAME.into(),
        volume_handle: created.id,
        fs_type: (spec.volume_mode.as_deref() != Some("Block")).then(|| "ext4".into()),
        ..Default::default()
    };
    let volume = PersistentVolume {
        metadata: ObjectMeta {
            name: Some(name),
            annotations: Some([(PROVISIONED_BY.into(), NAME.into())].into()),
            ..Default::default()
        },
        spec: Some(PersistentVolumeSpec {
            csi: Some(source),
            capacity: Some(capacity),
            claim_ref: Some(claim.object_ref(&())),
            access_modes: spec.access_modes,
            volume_mode: spec.volume_mode,
            storage_class_name: spec.storage_class_name,
            persistent_volume_reclaim_policy: class.reclaim_policy,
            mount_options: class.mount_options,
            ..Default::default()
        }),
        status: None,
    };
    volumes.create(&PostParams::default(), &volume).await?;
    Ok(())
}

async fn report(
    kube: &Client,
    claim: &PersistentVolumeClaim,
    type_: EventType,
    reason: &str,
    note: &str,
) -> kube::Result<()> {
    let event = Event {
        type_,
        reason: reason.into(),
        note: Some(note.into()),
        action: "Provision".into(),
        secondary: None,
    };
    Recorder::new(kube.clone(), NAME.into()).publish(&event, &claim.object_ref(&())).await
}

async fn reclaim(volume: Arc<PersistentVolume>, mut clients: Clients) -> anyhow::Result<()> {
    let spec = volume.spec.clone().unwrap_or_default();
    let is_due = volume.status.as_ref().and_then(|status| status.phase.as_deref())
        == Some("Released")
        && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
        && volume.metadata.deletion_timestamp.is_none();
    if let Some(source) = spec.csi.filter(|source| is_due && source.driver == NAME) {
        clients
            .driver
            .delete_volume(with_timeout(Delete { volume_id: source.volume_handle }))
            .await?;
        Api::<PersistentVolume>::all(clients.kube)
            .delete(&volume.name_any(), &DeleteParams::default())
            .await?;
    }
    Ok(())
}

fn bytes(quantity: &str) -> anyhow::Result<i64> {
    let (number, shift) = [("Mi", 20), ("Gi", 30)]
        .into_iter()
        .find_map(|(unit, shift)| Some((quantity.strip_suffix(unit)?, shift)))
        .with_context(|| format!("the lab takes sizes in Mi or Gi, not {quantity}"))?;
    Ok(number.parse::<i64>()? << shift)
}
