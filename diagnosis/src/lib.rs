//! Names the cause of a stuck pod, claim or workload.
//!
//! ```text
//! watches, lists or files ──> Index ──> clues ──> Diagnosis: causes, evidence and remedies
//! ```
//!
//! [`diagnose()`] answers for one object, and looks only at what that object leads to. A [`Report`]
//! answers for everything that is stuck. Nothing here reads a clock, a file or the network.
#![warn(clippy::disallowed_methods, clippy::print_stdout, clippy::print_stderr)]

mod age;
mod calls;
mod capacity;
mod cause;
mod claim;
mod clues;
mod complaint;
mod conclusion;
mod crash;
mod cure;
mod deletion;
mod described;
mod diagnose;
mod driver;
mod driver_pod;
mod echo;
mod evidence;
mod facts;
mod findings;
mod fix;
mod fs_group;
mod history;
mod holder;
mod in_use;
mod index;
mod lead;
mod log;
mod matcher;
mod medium;
mod mounts;
mod ownership;
mod paste;
mod pattern;
mod phase;
mod place;
mod pod;
mod proof;
pub mod provisioner;
mod queue;
mod release;
mod remount;
mod report;
mod resize;
mod restore;
mod room;
#[cfg(any(test, feature = "runbook"))]
pub mod runbook;
mod scrub;
pub mod sick_node;
pub mod sidecar;
mod source;
mod standing;
mod story;
mod strength;
mod subpath;
mod suspicion;
mod table;
mod terminating;
#[cfg(test)]
mod tests;
mod timeline;
mod trouble;
mod two_nodes;
mod unreachable;
mod unwritable;
mod upkeep;
mod volume;
mod waits;
mod warnings;
pub mod words;
mod workload;

pub use self::cause::{Advice, Cause, Variant, WaitingHelps};
pub use self::complaint::is_complaint;
pub use self::conclusion::{Conclusion, Confidence};
pub use self::crash::Crash;
pub use self::cure::{Cure, Treatment};
pub use self::diagnose::{Diagnosis, diagnose};
pub use self::evidence::Evidence;
pub use self::fix::Fix;
pub use self::index::Index;
pub use self::lead::{Lead, essentials};
pub use self::log::{Log, MAX_LOG_LINES};
pub use self::paste::Pastes;
pub use self::report::{NotFound, Report, Scope};
pub use self::standing::Standing;
pub use self::suspicion::{is_suspect, raises_suspicion};
pub use self::table::causes;
pub use self::table::queue::QUEUED;
pub use self::table::rest::{NOT_A_VOLUME, UNKNOWN};
pub use self::timeline::{Span, Stage, Timeline};
pub use self::two_nodes::Mounter;
pub use self::workload::{Holding, Refusal};
