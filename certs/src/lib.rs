//! The webhook's certificates.
//!
//! [`Tls`] is what new connections are served with. Either [`Files`] or a [`Manager`] keeps it fresh.

mod bundle;
mod files;
mod generation;
mod manager;
mod schedule;
mod secret;
mod tls;

pub use files::Files;
pub use manager::{Manager, Options};
pub use tls::Tls;
