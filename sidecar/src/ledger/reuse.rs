//! Names that went to another volume soon after their release.
//!
//! Drivers do that all day, so it is only a fact. It becomes a suspect when the volume's next step
//! goes wrong, because the node may still have the old disk under that name.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;
use mountguard_device::DeviceName;

use super::names::{Hold, Place};
use crate::{
    call::{Call, EndedBy, Outcome},
    findings::MAX_ACTIVE_OF_A_KIND,
    method::Op,
    text::VolumeId,
};

#[derive(Clone)]
pub(super) struct Reuse {
    pub(super) place: Place,
    pub(super) name: DeviceName,
    pub(super) previous: Hold,
    pub(super) next: Hold,
    /// From the release to the reuse.
    pub(super) gap: Duration,
    /// The step that failed or hung.
    pub(super) failure: Option<String>,
    /// A pod has got the volume, so later trouble is not about the name.
    published: bool,
    last_activity: Timestamp,
}

pub(super) struct Reuses {
    window: Duration,
    recent: VecDeque<Reuse>,
}

impl Reuses {
    pub(super) fn new(window: Duration) -> Self {
        Self { window, recent: VecDeque::new() }
    }

    /// Returns the reuse if there is one and it is new.
    pub(super) fn notice(
        &mut self,
        place: &Place,
        name: &DeviceName,
        previous: &Hold,
        next: &Hold,
    ) -> Option<Reuse> {
        let gap = previous.until.map_or(Duration::ZERO, |until| between(until, next.since));
        let is_same_disk = next.diskseq.is_some() && next.diskseq == previous.diskseq;
        let is_known =
            |r: &Reuse| r.next.volume == next.volume && r.place == *place && r.name == *name;
        if gap > self.window || is_same_disk || self.recent.iter().any(is_known) {
            return None;
        }
        if self.recent.len() == MAX_ACTIVE_OF_A_KIND {
            let harmless = self.recent.iter().position(|reuse| reuse.failure.is_none());
            self.recent.remove(harmless.unwrap_or_default());
        }
        self.recent.push_back(Reuse {
            place: place.clone(),
            name: name.clone(),
            previous: previous.clone(),
            next: next.clone(),
            gap,
            failure: None,
            published: false,
            last_activity: next.since,
        });
        self.recent.back().cloned()
    }

    /// Returns the reuse that this call has put under suspicion, if any.
    pub(super) fn step_ended(&mut self, call: &Call) -> Option<Reuse> {
        let (volume, op, end) =
            (call.subject.volume.as_ref()?, call.method.op()?, call.end.as_ref()?);
        let place = Place::of(call);
        let is_about = |reuse: &Reuse| {
            reuse.next.volume == *volume && place.as_ref().is_none_or(|place| *place == reuse.place)
        };
        match op {
            Op::Create | Op::Alter => None,
            _ if end.by == EndedBy::LostTrack => None,
            _ if end.outcome() != Outcome::Succeeded => {
                let failure = format!("then {} ended with {end}", call.method.name());
                self.record_failure(call, failure, end.at.wall)
            }
            Op::Detach | Op::Unstage | Op::Delete => {
                self.recent.retain(|reuse| !is_about(reuse));
                None
            }
            Op::Attach | Op::Stage | Op::Publish | Op::Unpublish => {
                self.recent.retain(|reuse| !(is_about(reuse) && reuse.failure.is_some()));
                if op == Op::Publish {
                    self.mark_published(volume);
                }
                None
            }
        }
    }

    pub(super) fn mark_published(&mut self, volume: &VolumeId) {
        let about = self.recent.iter_mut().filter(|reuse| reuse.next.volume == *volume);
        about.for_each(|reuse| reuse.published = true);
    }

    pub(super) fn record_failure(
        &mut self,
        call: &Call,
        failure: String,
        now: Timestamp,
    ) -> Option<Reuse> {
        let (volume, place) = (call.subject.volume.as_ref()?, Place::of(call)?);
        let reuse = (self.recent.iter_mut()).rfind(|reuse| {
            reuse.next.volume == *volume && reuse.place == place && !reuse.published
        })?;
        reuse.failure.get_or_insert(failure);
        reuse.last_activity = now;
        Some(reuse.clone())
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        self.recent.retain(|reuse| between(reuse.last_activity, now) <= self.window);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Reuse> {
        self.recent.iter()
    }
}

/// Zero if the clock has stepped back.
fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
