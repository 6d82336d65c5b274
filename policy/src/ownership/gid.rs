//! Groups that a volume asks its pods to have.

use mountguard_model::{Name, Pod};

use crate::facts::ClaimFacts;
use crate::settings::{GID, Settings};
use crate::view::ClusterView;
use crate::warning::{Expected, Place, Warning, ignore};

/// Every group that is named on the pod's claims, their volumes or their classes, each once.
pub(super) fn requested(
    pod: &Pod,
    cluster: &ClusterView,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> Vec<i64> {
    let mut groups = Vec::new();
    let mut add = |gid: Option<&str>, place| match gid.map(|text| (text, parse(text))) {
        Some((_, Some(group))) if !groups.contains(&group) => groups.push(group),
        Some((text, None)) => ignore(warnings, GID, (text, place), Expected::Gid),
        _ => {}
    };
    for volume in &pod.spec.volumes {
        let template =
            volume.ephemeral.as_ref().map(|it| ClaimFacts::from(&it.volume_claim_template));
        let name =
            volume.persistent_volume_claim.as_ref().map_or(&volume.name, |claim| &claim.claim_name);
        let claim = cluster.claim(&Name::new(&pod.metadata.namespace, name));
        let named = claim.filter(|_| volume.persistent_volume_claim.is_some());
        let Some(claim) = named.or(template.as_ref()) else { continue };
        let asked = claim.gid.as_deref().filter(|_| settings.claim_annotations);
        add(asked, Place::Claim(name.clone()));
        if let Some((name, volume)) = claim.volume.as_ref().zip(cluster.volume_of(claim)) {
            add(volume.gid.as_deref(), Place::Volume(name.clone()));
        }
        if let Some((name, class)) = cluster.class_of(claim) {
            add(class.gid.as_deref(), Place::Class(name.clone()));
        }
    }
    groups
}

/// Never 0, which would make every user of a claim a member of root's group.
fn parse(text: &str) -> Option<i64> {
    text.trim().parse::<i32>().ok().filter(|gid| *gid > 0).map(i64::from)
}
