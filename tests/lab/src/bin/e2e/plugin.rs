//! The plugin, started by kubectl, on trouble that is provoked for real.

pub(crate) mod ask;
pub(crate) mod commands;
pub(crate) mod fix;
pub(crate) mod in_use;
pub(crate) mod incident;
pub(crate) mod runbook;
pub(crate) mod steps;
pub(crate) mod teardown;
pub(crate) mod unwritable;
pub(crate) mod why;
