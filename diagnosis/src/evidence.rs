//! What a conclusion rests on.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use mountguard_model::{Node, Pod, Text};

use crate::words::excerpt;

/// An event, a status message, or an entry of a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Message {
    /// Where a reader can find it again.
    pub origin: String,
    pub text: String,
    pub reason: Text,
    /// Of the object that it is about, since a StatefulSet's pods reuse their names.
    pub uid: Text,
    /// The name of the Event that it is from.
    pub event: Text,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    /// In pasted text, when it was last seen.
    pub pasted_time: Option<Moment>,
    /// The node whose kubelet sent it.
    pub host: Text,
    /// It is pasted and names no object, so its neighbours may be about others.
    pub is_loose: bool,
}

/// A time that can be compared only with another on the same clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    pub clock: Clock,
    pub time: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Clock {
    /// Since 1970.
    Cluster,
    /// Since kubectl printed it, and so negative.
    Age,
    /// Since New Year, as most logs have no year.
    Log,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The words of Kubernetes, a driver or a sidecar. Of a long message, both ends.
    Quote { origin: String, text: String },
    /// What the objects show.
    State(String),
    /// What a reader could get wrong.
    Note(String),
    /// The controller's word on why it leaves a pod on a lost node.
    NoFailover(String),
}

impl Message {
    pub(crate) fn new(origin: impl Into<String>, text: impl Into<String>) -> Self {
        Self { origin: origin.into(), text: text.into(), ..Self::default() }
    }

    /// Its place among an object's Events, whatever order they came in. Their names end in a number
    /// that grows with time.
    pub(crate) fn rank(&self) -> impl Ord {
        (self.last, self.first, self.event.len(), &self.event)
    }

    pub(crate) fn moment(&self) -> Option<Moment> {
        let last = self.last.map(|it| Moment { clock: Clock::Cluster, time: it.as_duration() });
        last.or(self.pasted_time)
    }

    pub(crate) fn quote(&self) -> Evidence {
        Evidence::Quote { origin: self.origin.clone(), text: excerpt(&self.text) }
    }
}

impl Evidence {
    pub fn is_quote(&self) -> bool {
        matches!(self, Self::Quote { .. })
    }

    /// Without their origin.
    pub fn words(&self) -> &str {
        let (Self::Quote { text, .. }
        | Self::State(text)
        | Self::Note(text)
        | Self::NoFailover(text)) = self;
        text
    }

    pub(crate) fn note(note: impl Into<String>) -> Self {
        Self::Note(note.into())
    }

    pub(crate) fn of_withheld_failover(pod: &Pod) -> Option<Self> {
        Some(Self::NoFailover(excerpt(&pod.withheld_failover()?.message)))
    }

    pub(crate) fn of_unready(node: &Node) -> Option<Self> {
        let reason = excerpt(&node.unready()?.message);
        Some(Self::State(format!("node/{} is not ready: {reason}", node.metadata.name)))
    }
}

impl From<String> for Evidence {
    fn from(state: String) -> Self {
        Self::State(state)
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quote { origin, text } => write!(f, "{origin}: {text}"),
            Self::State(state) | Self::NoFailover(state) => f.write_str(state),
            Self::Note(note) => write!(f, "note: {note}"),
        }
    }
}
