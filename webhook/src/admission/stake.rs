//! What a review has reserved, and what of that it may give back.

use std::sync::Arc;

use jiff::Timestamp;
use mountguard_cluster::{Entry, Leases};
use mountguard_policy::sharing::Reservation;
use mountguard_policy::{Consumer, VolumeSource};

#[derive(Default)]
pub(super) struct Stake {
    /// Each is added before it is written, and stays unless it is known not to be stored.
    pub sources: Vec<VolumeSource>,
    /// These tell our entries from those of another replica that was sent the same review.
    expiries: Vec<Timestamp>,
    /// The entry that ours replaced may be of a pod that was admitted, and is still on its way.
    stands_for_another_try: bool,
}

impl Stake {
    /// Puts `entry` in the place of any under the same name, so that retries do not pile up.
    pub(super) fn enter(&mut self, source: &VolumeSource, entries: &mut Vec<Entry>, entry: Entry) {
        let Reservation { pod, expires } = &entry.reservation;
        for earlier in entries.extract_if(.., |it| it.reservation.pod.name == pod.name) {
            self.stands_for_another_try |= !self.is_ours(&earlier.reservation, pod);
        }
        if !self.sources.contains(source) {
            self.sources.push(source.clone());
        }
        self.expiries.push(*expires);
        entries.push(entry);
    }

    /// For a pod that is refused. It goes on after the answer.
    pub(super) fn give_back(self, pod: &Arc<Consumer>, leases: &Leases) {
        if !self.sources.is_empty() && !self.stands_for_another_try {
            let (pod, leases) = (pod.clone(), leases.clone());
            tokio::spawn(async move {
                leases.give_back(&self.sources, |it| self.is_ours(it, &pod)).await;
            });
        }
    }

    fn is_ours(&self, reservation: &Reservation, pod: &Consumer) -> bool {
        // An expiry is read back no later than its Lease's, which is stored in microseconds.
        let is_same = |it: &Timestamp| it.as_microsecond() == reservation.expires.as_microsecond();
        reservation.pod.uid == pod.uid && self.expiries.iter().any(is_same)
    }
}
