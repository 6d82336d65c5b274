//! mountguard's rules, as pure functions of plain values.
//!
//! Nothing here reads a clock, a file or the network, so every caller gets the same verdict from the
//! same facts.

pub mod device;
#[cfg(feature = "kubernetes")]
mod kubernetes;

#[cfg(feature = "kubernetes")]
pub use kubernetes::*;
