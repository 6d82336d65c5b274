//! Who may share a ReadWriteOnce volume.
//!
//! ReadWriteOnce means one node, not one pod. A second pod is harmless on the holder's node and
//! hangs anywhere else, and at admission it usually has no node yet.

mod advice;
mod conflict;
mod holder;
mod joining;
mod remark;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use mountguard_model::Name;

pub use self::conflict::Conflict;
pub use self::holder::Reservation;
use self::holder::holders;
use self::joining::SharedVolume;
use crate::consumer::Consumer;
use crate::guarded::{Backing, GuardedVolume};
use crate::settings::{Rwo, Settings};
use crate::source::VolumeSource;
use crate::view::ClusterView;
use crate::warning::Warning;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// Volumes that the pod may not be able to mount. The first that rejects it comes first.
    pub conflicts: Vec<Conflict>,
    pub warnings: Vec<Warning>,
    /// What to reserve before admitting the pod, in the order in which to take them.
    pub to_reserve: Vec<VolumeSource>,
}

impl Verdict {
    pub fn rejection(&self) -> Option<&Conflict> {
        self.conflicts.first().filter(|conflict| conflict.rejects)
    }
}

/// Whether the pod may use this volume whoever holds it, so that one holder is as good as another.
pub fn is_open_to_all(
    source: &VolumeSource,
    pod: &Consumer,
    cluster: &ClusterView,
    settings: &Settings,
) -> bool {
    GuardedVolume::of(source, pod, cluster, settings, &mut Vec::new()).is_none_or(|it| {
        it.mode == Rwo::Off || (it.backing == Backing::NetworkFileSystem && !it.is_enforced())
    })
}

/// The claims on which a pod that has no gate may meet one that is being released.
pub fn claims_with_lines(pod: &Consumer, cluster: &ClusterView, settings: &Settings) -> Vec<Name> {
    let volumes = judged_volumes(pod, cluster, settings, &mut Vec::new());
    let claims = volumes.iter().filter(|it| it.mode.gates() && it.is_enforced());
    let claims = claims.filter_map(|it| match it.source {
        VolumeSource::Claim(claim) if !pod.ephemeral.contains(it.source) => Some(claim.clone()),
        _ => None,
    });
    claims.collect()
}

/// What a pod waits for behind our gate is judged at its release. A gate that no mode asks for
/// spares it nothing.
fn judged_volumes<'a>(
    pod: &'a Consumer,
    cluster: &ClusterView,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> Vec<GuardedVolume<'a>> {
    let mut volumes = GuardedVolume::all(pod, cluster, settings, warnings);
    let is_awaited = |volume: &GuardedVolume| matches!(volume.source, VolumeSource::Claim(it) if pod.awaited.contains(&it.name));
    let waits = volumes.iter().any(|it| it.mode.gates() && is_awaited(it));
    volumes.retain(|it| it.mode != Rwo::Off && !(waits && is_awaited(it)));
    volumes
}

pub fn judge(
    newcomer: &Consumer,
    cluster: &ClusterView,
    reserved: &[Reservation],
    settings: &Settings,
    now: Timestamp,
) -> Verdict {
    let mut verdict = Verdict::default();
    for volume in judged_volumes(newcomer, cluster, settings, &mut verdict.warnings) {
        let routes = cluster.routes_to(volume.source);
        let (holders, parked) = holders(newcomer, &routes, cluster, reserved, now);
        let are_parked = holders.is_empty();
        let holders = if are_parked { parked } else { holders };
        if volume.is_enforced() {
            // Two rivals always have one of these in common: a pod that names a disk inline also
            // reserves each claim on it.
            let meets = |it: &_| it == volume.source || matches!(it, VolumeSource::Claim(_));
            verdict.to_reserve.extend(routes.into_iter().filter(meets));
        }
        let shared = SharedVolume { newcomer, cluster, volume, holders, now };
        let (holder, reason) = match shared.decide() {
            None => continue,
            Some(Ok(joined)) => joined,
            // Under a mode that waits, a pod holds from its release on.
            Some(Err(holder)) if are_parked && !shared.volume.mode.gates() => {
                (holder, holder.why_parked())
            }
            Some(Err(holder)) => {
                verdict.conflicts.push(shared.conflict_with(holder));
                continue;
            }
        };
        let (source, holder) = (shared.volume.source.clone(), shared.name_of(holder));
        verdict.warnings.push(Warning::SharesVolume { source, holder, reason });
    }
    verdict.conflicts.sort_by_key(|conflict| !conflict.rejects);
    verdict.to_reserve.sort_unstable();
    verdict.to_reserve.dedup();
    verdict
}
