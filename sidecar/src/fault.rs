//! The sidecar's own failures. None of them stops it: each is counted, shown and logged.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// A fault that repeats is logged this often.
const LOG_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Decode,
    UnreadMessage,
    Overload,
    LedgerFull,
    Panic,
    Socket,
    Upstream,
    ApiPort,
    AdminPort,
    StateFile,
    MountTable,
    NodeCheck,
}

impl Fault {
    const ALL: [Self; 12] = [
        Self::Decode,
        Self::UnreadMessage,
        Self::Overload,
        Self::LedgerFull,
        Self::Panic,
        Self::Socket,
        Self::Upstream,
        Self::ApiPort,
        Self::AdminPort,
        Self::StateFile,
        Self::MountTable,
        Self::NodeCheck,
    ];

    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::Decode => "decode",
            Self::UnreadMessage => "unread-message",
            Self::Overload => "overload",
            Self::LedgerFull => "ledger-full",
            Self::Panic => "panic",
            Self::Socket => "socket",
            Self::Upstream => "upstream",
            Self::ApiPort => "api-port",
            Self::AdminPort => "admin-port",
            Self::StateFile => "state-file",
            Self::MountTable => "mount-table",
            Self::NodeCheck => "node-check",
        }
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) count: u64,
    pub(crate) last_message: String,
    logged: Option<Instant>,
}

/// Every kind is present from the start, so that an alert sees a counter's first step.
pub(crate) struct Faults(BTreeMap<Fault, Tally>);

impl Default for Faults {
    fn default() -> Self {
        Self(Fault::ALL.into_iter().map(|fault| (fault, Tally::default())).collect())
    }
}

impl Faults {
    pub(crate) fn record(&mut self, fault: Fault, times: u64, message: String, now: Instant) {
        let tally = self.0.entry(fault).or_default();
        tally.count += times;
        if tally.logged.is_none_or(|at| now.saturating_duration_since(at) >= LOG_INTERVAL) {
            tally.logged = Some(now);
            tracing::warn!(kind = fault.id(), count = tally.count, cause = message, "fault");
        }
        tally.last_message = message;
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Fault, &Tally)> {
        self.0.iter().map(|(fault, tally)| (*fault, tally))
    }
}
