//! Which workloads have left a volume on a node, for the pods that stayed.
//!
//! A departure is noted once, at its seat, and not with each pod that stays: there may be thousands.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use mountguard_policy::{Consumer, Controller, VolumeSource};

/// How many departed workloads one seat remembers.
const MAX_DEPARTED: usize = 8;

/// The number of departures so far, which orders arrivals among them.
pub(super) type Tick = u64;

/// A volume, a node and a namespace, as a keyed hash.
type Seat = u64;

#[derive(Default)]
pub(super) struct Seats {
    occupants: BTreeMap<Seat, u32>,
    /// The latest first. Only for seats that are occupied.
    departed: HashMap<Seat, Vec<(Tick, Controller)>>,
    pub now: Tick,
    hasher: RandomState,
}

impl Seats {
    pub(super) fn take(&mut self, pod: &Consumer) {
        for seat in self.of(pod, |_| true) {
            *self.occupants.entry(seat).or_default() += 1;
        }
    }

    pub(super) fn vacate(&mut self, pod: &Consumer) {
        for seat in self.of(pod, |_| true) {
            let others = self.occupants.remove(&seat).unwrap_or_default().saturating_sub(1);
            if others > 0 {
                self.occupants.insert(seat, others);
            } else {
                self.departed.remove(&seat);
            }
        }
    }

    pub(super) fn depart(&mut self, gone: &Consumer) {
        self.vacate(gone);
        let Some(workload) = gone.returning_workload() else { return };
        self.now += 1;
        for seat in self.of(gone, |_| true) {
            if self.occupants.contains_key(&seat) {
                let departed = self.departed.entry(seat).or_default();
                departed.retain(|(_, earlier)| *earlier != workload);
                departed.insert(0, (self.now, workload.clone()));
                departed.truncate(MAX_DEPARTED);
            }
        }
    }

    /// The other workloads that have left the volumes that `count` since the pod sat down.
    pub(super) fn outlived_by(
        &self,
        pod: &Consumer,
        since: Tick,
        counts: impl Fn(&VolumeSource) -> bool,
    ) -> Vec<Controller> {
        let seats = self.of(pod, counts).into_iter();
        let departed = seats.filter_map(|seat| self.departed.get(&seat)).flatten();
        departed
            .filter(|(left, workload)| *left > since && pod.workload().as_ref() != Some(workload))
            .map(|(_, workload)| workload.clone())
            .collect()
    }

    fn of(&self, pod: &Consumer, counts: impl Fn(&VolumeSource) -> bool) -> Vec<Seat> {
        let seat = |source| Some(self.hasher.hash_one((source, pod.node()?, &pod.name.namespace)));
        pod.sources().iter().filter(|source| counts(source)).filter_map(seat).collect()
    }

    #[cfg(test)]
    pub(super) fn is_blank(&self) -> bool {
        self.occupants.is_empty() && self.departed.is_empty()
    }
}
