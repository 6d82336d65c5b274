//! Whether a claim is free, and which rejected workload is next.
//!
//! A claim is free once its pods have stopped, and whoever had it wants no replacement. Admission
//! cannot tell that: between a database's two pods it admits anyone.
//!
//! ```text
//! workloads and pods ──> claimants ─┐
//! what is known of each claim ──────┴─> Line ──> for each rejected workload, its turn or an obstacle
//! ```

mod claim;
mod claimant;
mod line;
#[cfg(test)]
mod tests;
pub mod wants;
mod woken;

pub use self::claim::{
    Claim, OPERATOR_GRACE, SETTLING, User, is_recent_holder, is_twin, is_unguarded, operator_of,
};
pub use self::claimant::{Claimant, State, Wait};
pub use self::line::{Line, Obstacle};
pub use self::woken::{Try, Woken};
