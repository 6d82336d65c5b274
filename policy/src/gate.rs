//! Waiting instead of rejection: which pods get our gate, and which is let through next.
//!
//! ```text
//! new pod ──entry──> gate and ticket ──> Line of each claim ──next──> one pod
//!                                                                       │
//!            Facts: who uses its claims, and where they are ──decide──> Release or Wait
//! ```
//!
//! A decision looks at the front of a line alone, so its cost does not grow with the line.

mod entry;
mod facts;
mod line;
mod outcome;
mod rules;
pub(crate) mod seat;
#[cfg(test)]
mod tests;
mod user;

pub use self::entry::{awaited, close};
pub use self::facts::{Claim, Facts, MAX_TENANTS};
pub use self::line::{Line, Waiter};
pub use self::outcome::{Holding, Obstacle, Release, Unfit, Wait};
pub use self::rules::decide;
pub use self::user::{Stay, Tenant, User};
