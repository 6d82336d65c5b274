//! Taking pods and their volumes from a real kubelet that has fallen silent, and when not to.

mod barrier;
pub(crate) mod leader;
pub(crate) mod refusals;
pub(crate) mod rescue;
mod site;
pub(crate) mod speed;
