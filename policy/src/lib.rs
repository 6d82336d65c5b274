//! mountguard's rules, as pure functions of plain values.
//!
//! Nothing here reads a clock, a file or the network, so every caller gets the same verdict from the
//! same facts.

mod kubernetes;

pub use kubernetes::*;
