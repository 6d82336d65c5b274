//! Reading what a failover rests on, and taking its steps. The controller and `fix` do both alike.

mod scene;
mod steps;

pub use self::steps::Footing;
