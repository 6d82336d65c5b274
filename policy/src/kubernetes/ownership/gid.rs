//! Groups that a volume asks its pods to have.

use crate::kubernetes::cluster::ClaimFacts;
use crate::kubernetes::object::{Name, Pod};
use crate::kubernetes::settings::{ignored, warn};
use crate::kubernetes::{Cluster, Settings};

const KEY: &str = "mountguard.io/gid";

/// Every group that is named on the pod's claims, their volumes or their classes, each once.
pub(super) fn requested(
    pod: &Pod,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Vec<i64> {
    let mut groups = Vec::new();
    let mut add =
        |gid: Option<&str>, kind: &str, name: &str| match gid.map(|text| (text, parse(text))) {
            Some((_, Some(group))) if !groups.contains(&group) => groups.push(group),
            Some((text, None)) => {
                warn(
                    warnings,
                    ignored(
                        KEY,
                        text,
                        &format!("{kind} {name:?}"),
                        &"valid values are 1 to 2147483647",
                    ),
                );
            }
            _ => {}
        };
    for volume in pod.spec.volumes.iter() {
        let template = volume
            .ephemeral
            .as_ref()
            .map(|ephemeral| ClaimFacts::from(&ephemeral.volume_claim_template));
        let name =
            volume.persistent_volume_claim.as_ref().map_or(&volume.name, |claim| &claim.claim_name);
        let named = volume
            .persistent_volume_claim
            .as_ref()
            .and_then(|_| cluster.claim(&Name::new(&pod.metadata.namespace, name)));
        let Some(claim) = named.or(template.as_ref()) else { continue };
        add(claim.gid.as_deref().filter(|_| settings.claim_annotations), "claim", name);
        if let Some((name, volume)) = claim.volume.as_ref().zip(cluster.volume_of(claim)) {
            add(volume.gid.as_deref(), "PersistentVolume", name);
        }
        if let Some((name, class)) = cluster.class_of(claim) {
            add(class.gid.as_deref(), "StorageClass", name);
        }
    }
    groups
}

/// Never 0, which would make every user of a claim a member of root's group.
fn parse(text: &str) -> Option<i64> {
    text.trim().parse::<i32>().ok().filter(|gid| *gid > 0).map(i64::from)
}
