//! mountguard's rules, as pure functions of plain values.

pub mod device;
