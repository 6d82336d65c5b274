//! mountguard's rules, as pure functions of plain values.
//!
//! Objects are read into a [`ClusterView`], and three sets of rules ask it questions: [`sharing`] of
//! a new pod's volumes, [`ownership`] of their files, and [`workload`]s that would collide with
//! themselves. [`turn`] says which rejected workload is next on a claim, [`gate`] which waiting pod
//! is, [`failover`] which may be taken from a dead node, [`drain`] which would not come back after a
//! drain, and [`inject`] puts the sidecar in a driver's pod.
//!
//! Nothing here reads a clock, a file or the network, so the same facts give the same verdict.
#![warn(clippy::disallowed_methods, clippy::print_stdout, clippy::print_stderr)]

mod consumer;
pub mod drain;
mod facts;
pub mod failover;
mod fix;
pub mod gate;
mod groups;
mod guarded;
pub mod inject;
mod nodes;
pub mod ownership;
mod patch;
mod placement;
pub mod settings;
pub mod sharing;
mod source;
#[cfg(test)]
mod testing;
pub mod turn;
mod view;
mod warning;
pub mod workload;

pub use self::consumer::{Consumer, Controller};
pub use self::facts::{ClaimFacts, VolumeFacts};
pub use self::fix::{Fix, StuckJob};
pub use self::guarded::unconfirmed_network_drivers;
pub use self::patch::Mutation;
pub use self::settings::Settings;
pub use self::source::{Disk, VolumeSource};
pub use self::view::ClusterView;
pub use self::warning::Warning;
