//! Objects are read into a [`Cluster`], and three sets of rules ask it questions:
//! [`sharing`] of a new pod's volumes, [`ownership`] of their files, and [`workload`]s that would
//! collide with themselves. [`inject`] puts the sidecar in a driver's pod.

mod cluster;
mod consumer;
mod fix;
#[cfg(test)]
mod fixture;
mod groups;
mod guard;
pub mod inject;
mod nodes;
pub mod object;
pub mod ownership;
mod patch;
mod placement;
mod selector;
pub mod settings;
pub mod sharing;
mod source;
pub mod workload;

pub use cluster::{Cluster, Store};
pub use consumer::Consumer;
pub use patch::Mutation;
pub use settings::Settings;
pub use source::Source;
