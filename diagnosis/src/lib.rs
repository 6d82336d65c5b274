//! Names the cause of a stuck pod, claim or workload.
//!
//! ```text
//! watches, lists or files ──> Index ──> clues ──> Diagnosis: causes, evidence and remedies
//! ```
//!
//! [`diagnose()`] answers for one object, and looks only at what that object leads to. A [`Report`]
//! answers for everything that is stuck. Nothing here reads a clock, a file or the network.
#![warn(clippy::disallowed_methods, clippy::print_stdout, clippy::print_stderr)]

mod cause;
mod claim;
mod clues;
mod conclusion;
mod diagnose;
mod driver;
mod driver_pod;
mod evidence;
mod facts;
mod findings;
mod fix;
mod history;
mod holder;
mod index;
mod matcher;
mod ownership;
mod paste;
mod pattern;
mod phase;
mod place;
mod pod;
mod proof;
pub mod provisioner;
mod report;
#[cfg(any(test, feature = "runbook"))]
pub mod runbook;
mod scrub;
mod sick_node;
pub mod sidecar;
mod story;
mod strength;
mod table;
#[cfg(test)]
mod tests;
mod timeline;
mod volume;
pub mod words;
mod workload;

pub use self::cause::{Advice, Cause, Variant, WaitingHelps};
pub use self::conclusion::{Conclusion, Confidence};
pub use self::diagnose::{Diagnosis, diagnose};
pub use self::evidence::Evidence;
pub use self::fix::Fix;
pub use self::index::Index;
pub use self::paste::Pastes;
pub use self::report::{NotFound, Report, Scope};
pub use self::table::causes;
pub use self::table::node::UNKNOWN;
pub use self::timeline::{Span, Stage, Timeline};
