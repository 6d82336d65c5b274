//! The rules: what in the ledger is worth a finding, and how grave it is.
//!
//! Only the mount table can make a finding critical. Calls alone may be half of the story.

use std::collections::{BTreeMap, BTreeSet};

use mountguard_device::DeviceName;

use super::{
    driver::DriverInfo,
    mounts::{Mounts, ObservedMount, Record, State},
    names::{Names, Place, Slot},
    reuse::{Reuse, Reuses},
};
use crate::{
    findings::{Draft, Key, Kind, Severity, human_duration},
    host::identity::Verdict,
    text::VolumeId,
};

/// The most volumes that one finding lists.
const MAX_LISTED: usize = 8;

pub(super) struct Rules<'a> {
    pub(super) driver: &'a DriverInfo,
    pub(super) mounts: &'a Mounts,
}

impl Rules<'_> {
    /// Describes all that is wrong now.
    pub(super) fn check(&self, names: &Names, reuses: &Reuses) -> Vec<Draft> {
        let mut drafts = self.shared();
        drafts.extend(reuses.iter().map(|reuse| self.reused(reuse)));
        drafts.extend(names.iter().filter_map(|(at, name, slot)| self.conflict(at, name, slot)));
        for (record, observed) in self.mounts.all_observed() {
            drafts.extend(self.wrong(record, observed));
            drafts.extend(self.stale(record, observed));
        }
        drafts
    }

    pub(super) fn reused(&self, reuse: &Reuse) -> Draft {
        let Reuse { place, name, previous, next, gap, failure, .. } = reuse;
        let (old, new) = (&previous.volume, &next.volume);
        let mut evidence = vec![
            match previous.until {
                Some(until) => format!("{old} released it at {until:.3}"),
                None => format!("{old} was asked to release it, and no answer confirmed that"),
            },
            format!("{new} got it at {:.3}", next.since),
        ];
        if let (Some(before), Some(after)) = (previous.diskseq, next.diskseq) {
            evidence.push(format!("its diskseq went from {before} to {after}"));
        }
        evidence.extend(failure.clone());
        Draft {
            key: self.name_key(Kind::DeviceNameReused, place, name, vec![new.clone(), old.clone()]),
            severity: if failure.is_some() { Severity::Warning } else { Severity::Info },
            summary: format!("{name} went to {new} {} after {old} left it", human_duration(*gap)),
            evidence,
            call: None,
        }
    }

    /// Two volumes on one kernel name are `shared`'s to report.
    pub(super) fn conflict(&self, place: &Place, name: &DeviceName, slot: &Slot) -> Option<Draft> {
        let ([.., before, latest], false) =
            (&slot.holders[..], matches!(name, DeviceName::Kernel(_)))
        else {
            return None;
        };
        let holders = || slot.holders.iter().rev();
        let mounted: Vec<_> = (holders().filter(|_| *place == Place::Node))
            .filter_map(|hold| Some((&hold.volume, self.mounts.observed(&hold.volume)?)))
            .collect();
        let count = |verdict| mounted.iter().filter(|(_, at)| at.verdict == verdict).count();
        // Whatever they were called, each has its own disk.
        if count(Verdict::Verified) == slot.holders.len() {
            return None;
        }
        let devices =
            mounted.iter().filter_map(|(_, at)| Some(&at.mounted.device.as_ref()?.number));
        let share_a_device = devices.clone().count() > devices.collect::<BTreeSet<_>>().len();
        let is_confirmed = mounted.len() > 1 && (share_a_device || count(Verdict::Wrong) > 0);

        let mut evidence: Vec<_> =
            holders().map(|hold| format!("{} got it at {:.3}", hold.volume, hold.since)).collect();
        match place {
            _ if mounted.len() > 1 => {
                evidence.extend(mounted.iter().map(|(volume, at)| mounted_from(volume, at)));
            }
            Place::Node => evidence.push("the mount table does not confirm it".to_owned()),
            Place::Controller(_) => {
                evidence
                    .push("unconfirmed: a detach may have gone through another replica".to_owned());
            }
        }
        let volumes = holders().map(|hold| hold.volume.clone()).collect();
        Some(Draft {
            key: self.name_key(Kind::DeviceNameConflict, place, name, volumes),
            severity: if is_confirmed { Severity::Critical } else { Severity::Warning },
            summary: format!("{name} went to {} while {} held it", latest.volume, before.volume),
            evidence,
            call: None,
        })
    }

    fn shared(&self) -> Vec<Draft> {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for (record, observed) in self.mounts.all_observed() {
            if let Some(device) = &observed.mounted.device {
                let source = (&device.number, &observed.mounted.root, &device.name);
                users.entry(source).or_default().push((&record.volume, observed));
            }
        }
        let describe = |((_, root, device), mut users): (_, Vec<(&VolumeId, &ObservedMount)>)| {
            let mut seen = BTreeSet::new();
            users.retain(|(volume, _)| seen.len() < MAX_LISTED && seen.insert(*volume));
            users.sort_by_key(|(volume, _)| *volume);
            let [(first, _), (second, _), ..] = users[..] else { return None };
            Some(Draft {
                key: self.key(Kind::DeviceShared, seen.into_iter().cloned().collect()),
                severity: Severity::Critical,
                summary: format!("{first} and {second} are both mounted from {root} on {device}"),
                evidence: users.iter().map(|(volume, at)| mounted_from(volume, at)).collect(),
                call: None,
            })
        };
        users.into_iter().filter_map(describe).collect()
    }

    fn wrong(&self, record: &Record, observed: &ObservedMount) -> Option<Draft> {
        let device =
            observed.mounted.device.as_ref().filter(|_| observed.verdict == Verdict::Wrong)?;
        let (volume, identity) = (&record.volume, device.identity.as_ref()?);
        let owner = identity.volume_id().and_then(VolumeId::new);
        let says = format!("sysfs says {} is {identity}", device.name);
        let mut evidence = vec![mounted_from(volume, observed), says];
        evidence.extend(record.device_name.iter().map(|name| format!("it was attached as {name}")));
        Some(Draft {
            key: self.key(Kind::WrongDevice, [volume.clone()].into_iter().chain(owner).collect()),
            severity: Severity::Critical,
            summary: format!("{volume} is mounted from the wrong disk: {identity}"),
            evidence,
            call: None,
        })
    }

    fn stale(&self, record: &Record, observed: &ObservedMount) -> Option<Draft> {
        let volume = &record.volume;
        (record.state == State::Unstaged && !record.busy).then(|| Draft {
            key: self.key(Kind::StaleMount, vec![volume.clone()]),
            severity: Severity::Warning,
            summary: format!("{volume} is still mounted after it was unstaged"),
            evidence: vec![
                format!("NodeUnstageVolume succeeded at {:.3}", record.since),
                mounted_from(volume, observed),
            ],
            call: None,
        })
    }

    fn key(&self, kind: Kind, volumes: Vec<VolumeId>) -> Key {
        Key::new(kind, self.driver.node.clone(), volumes)
    }

    fn name_key(&self, kind: Kind, at: &Place, name: &DeviceName, volumes: Vec<VolumeId>) -> Key {
        Key { device_name: Some(name.clone()), ..Key::new(kind, self.driver.node_of(at), volumes) }
    }
}

fn mounted_from(volume: &VolumeId, ObservedMount { mounted, .. }: &ObservedMount) -> String {
    match &mounted.device {
        Some(device) => format!("{volume} is mounted from {} at {}", device.name, mounted.path),
        None => format!("{volume} is mounted at {}", mounted.path),
    }
}
