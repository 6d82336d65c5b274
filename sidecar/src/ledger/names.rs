//! Each device name on each node, its holders and its earlier holders.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use mountguard_device::DeviceName;
use serde::{Deserialize, Serialize};

use crate::{
    call::Call,
    text::{Text, VolumeId},
};

const MAX_SLOTS: usize = 4096;
const MAX_HOLDERS: usize = 4;
const MAX_EARLIER: usize = 4;
/// A controller cannot check a conflict, and the likeliest cause is a detach that went through
/// another replica. After this long it believes the later attach.
const UNCHECKED_CONFLICT: SignedDuration = SignedDuration::from_hours(1);

/// The node that a name is on, and how we know of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Place {
    /// The sidecar's own node, from stage and unstage.
    Node,
    /// The node with this ID, from attach and detach.
    Controller(Text),
}

impl Place {
    /// `None` stands for every node of a controller, as in a detach that names none.
    pub(super) fn of(call: &Call) -> Option<Self> {
        if call.method.is_on_node() {
            Some(Self::Node)
        } else {
            call.subject.node.clone().map(Self::Controller)
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub(crate) volume: VolumeId,
    pub(crate) since: Timestamp,
    pub(crate) until: Option<Timestamp>,
    /// Its release was asked for, and may have happened.
    pub(crate) releasing: bool,
    /// For a kernel name.
    pub(crate) diskseq: Option<u64>,
}

impl Hold {
    pub(super) fn new(volume: &VolumeId, since: Timestamp) -> Self {
        Self { volume: volume.clone(), since, until: None, releasing: false, diskseq: None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Slot {
    /// Oldest first. More than one is a conflict.
    pub(crate) holders: Vec<Hold>,
    /// Newest first.
    pub(crate) earlier: Vec<Hold>,
}

impl Slot {
    pub(crate) fn is_held_by(&self, volume: &VolumeId) -> bool {
        self.holders.iter().any(|hold| hold.volume == *volume)
    }

    /// The other volume that has just left this name, or is leaving it, if `volume` gets it now.
    pub(super) fn predecessor_of(&self, volume: &VolumeId) -> Option<&Hold> {
        let previous = match self.holders.last() {
            Some(holder) => Some(holder).filter(|holder| holder.releasing),
            None => self.earlier.first(),
        };
        previous.filter(|previous| previous.volume != *volume && !self.is_held_by(volume))
    }

    fn retire(&mut self, now: Timestamp, leaves: impl Fn(&Hold) -> bool) {
        for hold in self.holders.extract_if(.., |hold| leaves(hold)) {
            self.earlier.truncate(MAX_EARLIER - 1);
            self.earlier.insert(0, Hold { until: Some(now), ..hold });
        }
    }

    fn last_change(&self) -> Option<Timestamp> {
        self.holders.last().map(|hold| hold.since).or_else(|| self.earlier.first()?.until)
    }
}

#[derive(Default)]
pub(crate) struct Names(BTreeMap<(Place, DeviceName), Slot>);

impl Names {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Place, &DeviceName, &Slot)> {
        self.0.iter().map(|((place, name), slot)| (place, name, slot))
    }

    pub(super) fn get(&self, place: &Place, name: &DeviceName) -> Option<&Slot> {
        self.0.get(&(place.clone(), name.clone()))
    }

    /// Returns how many held names had to be forgotten.
    pub(super) fn grant(
        &mut self,
        place: &Place,
        name: &DeviceName,
        hold: Hold,
        is_mounted: impl Fn(&VolumeId) -> bool,
    ) -> u64 {
        let now = hold.since;
        if self.get(place, name).is_some_and(|slot| slot.is_held_by(&hold.volume)) {
            self.set_releasing(Some(place), &hold.volume, false);
            return 0;
        }
        // A volume has one name on a node, so it has lost any other without our seeing it.
        self.release(Some(place), &hold.volume, now);

        let evicted = self.make_room();
        let slot = self.0.entry((place.clone(), name.clone())).or_default();
        slot.retire(now, |holder| holder.releasing && !is_mounted(&holder.volume));
        // A detach through another replica is one conflict, and not one for each later attach.
        if *place != Place::Node {
            let overtaken = slot.earlier.iter().map(|earlier| earlier.since).max();
            slot.retire(now, |holder| Some(holder.since) < overtaken);
        }
        if slot.holders.len() == MAX_HOLDERS {
            slot.holders.remove(0);
        }
        slot.holders.reserve_exact(1);
        slot.holders.push(hold);
        evicted
    }

    pub(super) fn release(&mut self, place: Option<&Place>, volume: &VolumeId, now: Timestamp) {
        self.at(place).for_each(|slot| slot.retire(now, |hold| hold.volume == *volume));
    }

    pub(super) fn set_releasing(&mut self, place: Option<&Place>, volume: &VolumeId, to: bool) {
        let holds = self.at(place).flat_map(|slot| &mut slot.holders);
        holds.filter(|hold| hold.volume == *volume).for_each(|hold| hold.releasing = to);
    }

    pub(super) fn expire_conflicts(&mut self, now: Timestamp) {
        for slot in self.at(None).filter(|slot| slot.holders.len() > 1) {
            let Some(latest) = slot.holders.last().cloned() else { continue };
            if now.duration_since(latest.since) >= UNCHECKED_CONFLICT {
                slot.retire(latest.since, |hold| hold.volume != latest.volume);
            }
        }
    }

    /// From the state file, which is held to the same bounds.
    pub(super) fn restore(&mut self, place: Place, name: DeviceName, mut slot: Slot) {
        slot.holders.truncate(MAX_HOLDERS);
        slot.earlier.truncate(MAX_EARLIER);
        self.make_room();
        self.0.insert((place, name), slot);
    }

    /// `None` stands for all of the controller's nodes.
    fn at(&mut self, place: Option<&Place>) -> impl Iterator<Item = &mut Slot> {
        let first = place.cloned().unwrap_or_else(|| Place::Controller(Text::default()));
        (self.0.range_mut((first, DeviceName::Path(String::new()))..))
            .take_while(move |((at, _), _)| place.is_none_or(|place| at == place))
            .map(|(_, slot)| slot)
    }

    /// Forgets an eighth at a time, free names and then the longest unchanged first.
    fn make_room(&mut self) -> u64 {
        if self.0.len() < MAX_SLOTS {
            return 0;
        }
        let mut by_worth: Vec<_> = (self.0.iter())
            .map(|(key, slot)| (!slot.holders.is_empty(), slot.last_change(), key.clone()))
            .collect();
        let (least, ..) = by_worth.select_nth_unstable(MAX_SLOTS / 8);
        let removed = least.iter().filter_map(|(.., key)| self.0.remove(key));
        removed.map(|slot| slot.holders.len() as u64).sum()
    }
}
