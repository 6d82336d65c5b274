//! Squares the ledger with a snapshot of the driver's mount table.
//!
//! Calls go on while a snapshot is taken. So `plan_scan` marks the records that exist before it,
//! and a record that a call has replaced since then waits for the next one.

use std::collections::HashSet;

use jiff::Timestamp;
use mountguard_device::DeviceName;

use super::{
    Ledger,
    mounts::{self, Record, Sighting, State},
    names::{Hold, Place},
};
use crate::{
    host::{
        identity::Verdict,
        mount::Mounted,
        scan::{Plan, Snapshot, StagingPath},
    },
    text::{self, VolumeId},
};

/// Ceph mounts a volume one level below its staging path.
fn below(path: &str, record: &Record) -> String {
    format!("{path}/{}", record.volume)
}

impl Ledger {
    pub(crate) fn plan_scan(&mut self) -> Plan {
        let mut paths = HashSet::new();
        for (path, record) in &mut self.mounts.records {
            record.planned = record.state != State::Mounting;
            paths.extend([path.to_string(), below(path, record)]);
        }
        Plan { paths, driver: self.driver.name.clone() }
    }

    /// Whether the snapshot has staged volumes that only the driver's name could tell from others'.
    pub(crate) fn needs_driver_name(&self, snapshot: &Snapshot) -> bool {
        self.driver.name.is_none() && self.strangers(snapshot).next().is_some()
    }

    pub(crate) fn scan_failed(&mut self) {
        self.mounts.forget_unseen_unstaged();
    }

    pub(crate) fn apply(&mut self, snapshot: &Snapshot, now: Timestamp) {
        self.adopt(snapshot, now);

        let known: HashSet<_> =
            self.mounts.records.values().map(|r| r.volume.to_string()).collect();
        let mut gone = Vec::new();
        self.mounts.records.retain(|path, record| {
            let mounted =
                (snapshot.get(below(path, record).as_str()).or_else(|| snapshot.get(path)))
                    .filter(|_| record.planned);
            record.sighting = mounted.map(|mounted| sight(record, mounted, &known));
            self.pending.save |= mounted.is_some() && !record.was_mounted;
            record.was_mounted |= mounted.is_some();

            let is_over = record.was_mounted || record.state == State::Unstaged;
            let is_gone = is_over && record.planned && !record.busy && mounted.is_none();
            if is_gone {
                self.pending.save = true;
                gone.extend(record.is_in_use().then(|| record.volume.clone()));
            }
            !is_gone
        });
        for volume in gone {
            self.release_if_unmounted(&volume, now);
        }
        self.grant_kernel_names(now);
    }

    fn strangers<'a>(
        &self,
        snapshot: &'a Snapshot,
    ) -> impl Iterator<Item = (StagingPath<'a>, &'a Mounted)> {
        (snapshot
            .values()
            .filter_map(|mounted| Some((StagingPath::parse(&mounted.path)?, mounted))))
        .filter(|(staging, _)| !self.mounts.records.contains_key(staging.path))
    }

    /// Takes in volumes that were staged before the ledger began. The path holds the hash of the
    /// volume's ID, which proves or refutes any guess at it.
    fn adopt(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let is_ours = |driver| self.driver.name.as_deref() == Some(driver);
        let strangers: Vec<_> =
            self.strangers(snapshot).filter(|(at, _)| is_ours(at.driver)).collect();
        for (staging, mounted) in strangers {
            let from_device =
                mounted.device.as_ref().and_then(|d| d.identity.as_ref()?.volume_id());
            let known = self.mounts.records.values().map(|record| record.volume.as_str());
            let volume = (staging.child.into_iter().chain(from_device).chain(known))
                .find(|guess| text::sha256(guess) == staging.volume_hash)
                .map_or_else(|| mounts::unnamed(staging.volume_hash), VolumeId::new);
            let Some(volume) = volume else { continue };
            let record =
                Record { planned: true, adopted: true, ..Record::new(volume, State::Staged, now) };
            self.pending.evicted += self.mounts.insert(staging.path.into(), record);
        }
    }

    /// Where the driver publishes no name, as on GCE and Ceph, the kernel's stands in.
    fn grant_kernel_names(&mut self, now: Timestamp) {
        let on_node = || self.names.iter().filter(|(place, ..)| **place == Place::Node);
        let publishes_names = on_node().any(|(_, name, _)| !matches!(name, DeviceName::Kernel(_)));
        let mut named: HashSet<_> =
            on_node().flat_map(|(.., slot)| &slot.holders).map(|it| it.volume.clone()).collect();
        let grants: Vec<_> = (self.mounts.sightings())
            .filter(|(record, _)| record.is_in_use() && !mounts::is_unnamed(&record.volume))
            // Such as the mount of a stage that timed out, whose retry will bring its name.
            .filter(|(record, _)| !(record.adopted && publishes_names))
            .filter_map(|(record, sighting)| {
                let device = sighting.mounted.whole_device()?;
                let hold = Hold { diskseq: device.diskseq, ..Hold::new(&record.volume, now) };
                let name = DeviceName::Kernel(device.name.to_string());
                named.insert(record.volume.clone()).then_some((name, hold))
            })
            .collect();
        for (name, hold) in grants {
            let volume = hold.volume.clone();
            self.grant(&Place::Node, &name, hold);
            if self.mounts.of(&volume).any(|record| record.state == State::Published) {
                self.reuses.prove(&volume);
            }
            self.pending.save = true;
        }
    }
}

fn sight(record: &Record, mounted: &Mounted, known: &HashSet<String>) -> Sighting {
    let expected = record.disk.as_ref().unwrap_or(&record.volume);
    let identity = mounted.whole_device().and_then(|device| device.identity.as_ref());
    let verdict = identity.filter(|_| !mounts::is_unnamed(expected)).map(|identity| {
        identity.verify(expected.as_str(), record.device_name.as_ref(), |id| known.contains(id))
    });
    Sighting { mounted: mounted.clone(), verdict: verdict.unwrap_or(Verdict::Unverifiable) }
}
