//! Who holds a volume.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::consumer::{Consumer, Progress};
use crate::placement::Placement;
use crate::source::VolumeSource;
use crate::view::ClusterView;
use crate::warning::MayJoin;

/// How long a pod that no node will take keeps other workloads away.
const UNSCHEDULABLE_GRACE: SignedDuration = SignedDuration::from_mins(5);

/// A pod that was admitted, but is not known to have been stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub pod: Arc<Consumer>,
    pub expires: Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub pod: &'a Arc<Consumer>,
    /// Its node, or the only one that it can go to.
    pub node: Option<&'a str>,
    pub reserved_until: Option<Timestamp>,
}

/// Those who hold against the newcomer, the furthest along first. And those who do not, because they
/// may never start.
pub(super) fn holders<'a>(
    newcomer: &Consumer,
    routes: &[VolumeSource],
    cluster: &'a ClusterView,
    reserved: &'a [Reservation],
    now: Timestamp,
) -> (Vec<Holder<'a>>, Vec<Holder<'a>>) {
    let stored = cluster.pods_on(routes).into_iter().map(|pod| (pod, None));
    // A pod with several volumes has a reservation for each.
    let mut seen = BTreeSet::new();
    let reserved = reserved.iter().filter(|Reservation { pod, expires }| {
        *expires > now
            && pod.sources.iter().any(|source| routes.contains(source))
            && cluster.pod(&pod.name).is_none_or(|stored| stored.uid != pod.uid)
            && seen.insert(&pod.uid)
    });
    let (mut holders, parked): (Vec<_>, _) = stored
        .chain(reserved.map(|reservation| (&reservation.pod, Some(reservation.expires))))
        .filter(|(pod, _)| pod.name != newcomer.name)
        .map(|(pod, reserved_until)| Holder {
            pod,
            node: Placement::of(pod, cluster).only_node(),
            reserved_until,
        })
        .partition(|holder| {
            !holder.may_never_start(cluster, now) || holder.pod.has_controller_of(newcomer)
        });
    holders.sort_by_key(|it| {
        (it.pod.progress != Progress::Mounted, it.reserved_until.is_some(), it.node.is_none())
    });
    (holders, parked)
}

impl Holder<'_> {
    pub(super) fn why_parked(&self) -> MayJoin {
        match self.pod.progress {
            Progress::Gated => MayJoin::HolderIsGated,
            _ => MayJoin::HolderIsUnschedulable,
        }
    }

    fn may_never_start(&self, cluster: &ClusterView, now: Timestamp) -> bool {
        // After a drain, a companion that is pinned to the drained node must not lock out its
        // application. A DaemonSet's pods ignore a cordon.
        let awaits_cordoned_node = self.pod.node.is_none()
            && !self.pod.is_run_by("DaemonSet")
            && self.node.is_some_and(|node| cluster.nodes().is_cordoned(node));
        awaits_cordoned_node
            || match self.pod.progress {
                Progress::Gated => true,
                Progress::Unschedulable(since) => now.duration_since(since) > UNSCHEDULABLE_GRACE,
                Progress::Starting | Progress::Mounted => false,
            }
    }
}
