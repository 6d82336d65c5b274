//! Which pods may be taken from a node that has stopped answering, and in which steps.
//!
//! ```text
//! Scene ──> silence: what is known of the machine ──┐
//!   └─────> holdings: each pod's volumes and mode ──┴─> verdict, pod by pod ──> Plan
//! ```
//!
//! A plan leaves out the steps that the objects show to be done. So whoever decides next finishes
//! the job, and does nothing twice.

mod decision;
mod hindrance;
mod holding;
mod plan;
mod rules;
mod scene;
mod silence;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::decision::decide;
pub use self::hindrance::{Hindrance, Unfenced};
pub use self::plan::{Grounds, Plan, Step};
pub use self::rules::{FENCING_DRIVERS, Fencing, Mode, Rules};
pub use self::scene::{Backing, Census, Scene, Vitals, Watched};
