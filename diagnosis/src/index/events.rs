//! The index's Events, kept as messages on the objects that they are about.

use jiff::Timestamp;
use mountguard_model::{Cache, Event, Kind, Name, ObjectRef, Pod};

use super::tables::{Index, shrink};
use crate::evidence::Message;

impl Index {
    pub(super) fn add_event(&mut self, event: Event) {
        let Event { metadata, involved_object: about, .. } = &event;
        // Events that were written by hand have no UID, and their names need not differ.
        if !metadata.uid.is_empty() {
            self.remove(&metadata.id(Kind::Event));
        }
        let Some(id) = event.subject() else { return };
        let (first, last) = (event.first_seen(), event.last_seen());
        self.latest = self.latest.max(last);
        // The controller's are answers, and no evidence for another.
        if event.is_the_controllers() {
            return;
        }

        let text = format!("{} {} {}", event.r#type, event.reason, event.message);
        let (uid, name) = (about.uid.clone(), metadata.name.clone());
        let message = Message::new(format!("event on {id}"), text);
        self.event_subjects.insert(metadata.full_name(), id.clone());
        let (reason, host) = (event.reason, event.source.host);
        let message = Message { reason, uid, event: name, first, last, host, ..message };
        let messages = self.messages.entry(id).or_default();
        let place = messages.partition_point(|earlier| earlier.rank() <= message.rank());
        // Most objects have one or two, where a list would make room for four.
        messages.reserve_exact(usize::from(messages.len() < 4));
        messages.insert(place, message);
    }

    /// The oldest Events of an object go, until it has no more than this many.
    pub fn trim_events(&mut self, id: &ObjectRef, most: usize) {
        let Some(messages) = self.messages.get_mut(id) else { return };
        for message in messages.drain(..messages.len().saturating_sub(most)) {
            self.event_subjects.remove(&Name::new(id.home_of_events(), &message.event));
        }
        shrink(&mut self.messages, id, |messages| messages.len());
    }

    pub fn event_count(&self) -> usize {
        self.event_subjects.len()
    }

    /// Each object that has Events, and the time of its latest.
    pub fn event_subjects(&self) -> impl Iterator<Item = (&ObjectRef, Option<Timestamp>)> {
        self.messages.iter().map(|(id, all)| (id, all.last().and_then(|it| it.last)))
    }

    /// What this Event is about.
    pub fn subject_of(&self, event: &ObjectRef) -> Option<&ObjectRef> {
        self.event_subjects.get(&event.full_name())
    }

    pub fn has_events_on(&self, id: &ObjectRef) -> bool {
        self.messages.contains_key(id)
    }

    /// Whether a pod is stuck, and there is no event or other message at all to say why.
    pub fn lacks_messages(&self) -> bool {
        let needs_one = |pod: &Pod| pod.is_stuck() && !pod.has_our_gate();
        self.messages.is_empty() && self.unattributed.is_empty() && self.pods().any(needs_one)
    }

    /// Leaves out those about an earlier object of the same name.
    pub(crate) fn messages_on(&self, id: &ObjectRef, uid: &str) -> Vec<&Message> {
        let is_own = |it: &&Message| uid.is_empty() || it.uid.is_empty() || it.uid == uid;
        self.messages.get(id).into_iter().flatten().filter(is_own).collect()
    }

    /// Where Events have no UID, only their times tell a pod's from those of an earlier one.
    pub(crate) fn events_in_life_of(&self, pod: &Pod) -> Vec<&Message> {
        let mut events = self.messages_on(&pod.id(), &pod.metadata.uid);
        events.retain(|it| {
            !it.uid.is_empty() || it.last.is_none() || it.last >= pod.metadata.created()
        });
        events
    }

    /// Whether the kubelet has begun to pull an image for the pod, and has not finished.
    pub(crate) fn is_pulling(&self, pod: &Pod) -> bool {
        let events = self.events_in_life_of(pod);
        let count = |words| events.iter().filter(|it| it.text.contains(words)).count();
        count("Pulling image") > count("Successfully pulled image")
    }
}
