//! Under `queue` and `colocate`: pods that wait behind our gate, on real kubelets.

pub(crate) mod colocate;
pub(crate) mod drain;
pub(crate) mod leader;
pub(crate) mod one_writer;
pub(crate) mod rollout;
pub(crate) mod steps;
pub(crate) mod stranded;
pub(crate) mod turns;
