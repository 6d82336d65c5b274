//! Which new pods get the gate.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mountguard_model::{GATE, Pod, Sharing, TICKET, Text, Ticket};
use serde_json::json;

use crate::consumer::Consumer;
use crate::guarded::GuardedVolume;
use crate::patch::Mutation;
use crate::settings::Settings;
use crate::source::VolumeSource;
use crate::view::ClusterView;

/// The claims that a new pod is to wait for. None, if it is to be judged at admission instead.
///
/// A pod that waits for one claim waits for all that are guarded, since a verdict on the others
/// would be out of date by its turn.
pub fn awaited(
    pod: &Consumer,
    cluster: &ClusterView,
    settings: &Settings,
) -> BTreeMap<Text, Sharing> {
    let mut volumes = GuardedVolume::all(pod, cluster, settings, &mut Vec::new());
    volumes.retain(|it| it.is_enforced() && !pod.ephemeral.contains(it.source));
    let can_wait = |it: &GuardedVolume| it.why_no_wait(pod, cluster).is_none();
    if !volumes.iter().any(|it| it.mode.gates()) || !volumes.iter().all(can_wait) {
        return BTreeMap::new();
    }
    let entry = |volume: &GuardedVolume| match volume.source {
        VolumeSource::Claim(claim) => Some((claim.name.clone(), volume.mode.sharing()?)),
        VolumeSource::Disk(_) => None,
    };
    volumes.iter().filter_map(entry).collect()
}

/// Adds the gate and a new ticket, if there is a claim to wait for. A pod that was copied from another may have either already.
pub fn close(pod: &Pod, claims: BTreeMap<Text, Sharing>, now: Timestamp, mutation: &mut Mutation) {
    if claims.is_empty() {
        return;
    }
    mutation.annotate(pod, TICKET, json!(Ticket::new(now, claims)).to_string());
    let gate = json!({"name": GATE});
    if pod.spec.scheduling_gates.is_empty() {
        mutation.set(&["spec", "schedulingGates"], [gate]);
    } else if !pod.has_our_gate() {
        mutation.set(&["spec", "schedulingGates", "-"], gate);
    }
}
