//! Turns a copy of one connection's bytes into the beginnings and ends of calls.
//!
//! It does no I/O and reads no clock. Secrets go no further than this module.

mod body;
pub(crate) mod connection;
pub(crate) mod context;
mod csi;
mod frames;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod replay;
mod secrets;
mod status;
mod stream;

#[cfg(test)]
mod tests;
