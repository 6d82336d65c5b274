//! What the kernel says: the driver's mounts, the devices behind them, and the node's resources.
//! Reading blocks, so it happens on threads of its own.

pub(crate) mod identity;
pub(crate) mod mount;
mod mountinfo;
pub(crate) mod resources;
pub(crate) mod scan;
pub(crate) mod sysfs;

#[cfg(test)]
mod tests;
