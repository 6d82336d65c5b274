//! The fields of Kubernetes objects that mountguard reads, and the [`Remedy`] that it may propose.
//!
//! Every other field is skipped while parsing, and any may be missing or null, so an object from
//! any version fits. Nothing here is ever written back, so a newer field cannot be lost.
#![warn(clippy::disallowed_methods, clippy::print_stdout, clippy::print_stderr)]

mod container;
mod destructive;
mod event;
mod failover;
mod fields;
mod gate;
mod install;
mod kind;
mod lasting;
mod manager;
mod maps;
mod meta;
mod node;
mod object;
mod ownership;
mod pod;
mod quantity;
mod quote;
mod remedy;
mod scheduling;
mod selector;
mod storage;
mod workload;

pub use self::container::*;
pub use self::destructive::*;
pub use self::event::*;
pub use self::failover::*;
pub use self::fields::{Text, Time};
pub use self::gate::*;
pub use self::install::*;
pub use self::kind::*;
pub use self::lasting::*;
pub use self::manager::*;
pub use self::maps::*;
pub use self::meta::*;
pub use self::node::*;
pub use self::object::*;
pub use self::ownership::*;
pub use self::pod::*;
pub use self::quantity::*;
pub use self::quote::*;
pub use self::remedy::*;
pub use self::scheduling::*;
pub use self::selector::*;
pub use self::storage::*;
pub use self::workload::*;

#[cfg(test)]
mod tests;
