//! All of mountguard's talk with the API server, through one [`Client`].
//!
//! ```text
//! lists and watches ──> Index<Store>, for admission
//!                   └─> Index<diagnosis::Index>, for causes
//! ```
//!
//! [`Leases`] hold reservations, [`Events`] go out at a bounded rate, and a `Sidecar` is reached
//! by port-forward. The controller wins an [`Election`], writes to a [`Target`] and leaves a [`Notice`].

mod client;
mod connect;
mod election;
mod error;
mod events;
mod eviction;
mod failover;
mod features;
mod gate;
mod gatekeeper;
mod home;
mod index;
mod list;
mod metrics;
mod node;
mod notice;
mod owner;
mod pool;
mod remedy;
mod replicas;
mod reservation;
mod rights;
#[cfg(feature = "sidecar")]
pub mod sidecar;
mod store;
mod switch;
mod tasks;
mod tenancy;
mod turn;
mod watch;
mod write;

pub use self::client::{Client, Tail};
pub use self::connect::{ConnectError, KubectlFlags};
pub use self::election::{Election, Term};
pub use self::error::Error;
pub use self::events::Events;
pub use self::failover::Footing;
pub use self::features::FeatureProbe;
pub use self::gatekeeper::Gatekeeper;
pub use self::home::Home;
pub use self::index::Index;
pub use self::index::state::MAX_LAG;
pub use self::list::Query;
pub use self::metrics::Resource;
pub use self::notice::Notice;
pub use self::owner::Owner;
pub use self::pool::Pool;
pub use self::replicas::Replicas;
pub use self::reservation::format::{Entry, LIFETIME, Reservations};
pub use self::reservation::{Leases, Swap};
pub use self::rights::Right;
#[cfg(feature = "sidecar")]
pub use self::sidecar::Sidecar;
pub use self::store::Store;
pub use self::tasks::Tasks;
pub use self::tenancy::Tenancy;
pub use self::write::{NewCondition, Target};
