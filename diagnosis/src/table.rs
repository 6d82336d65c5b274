//! Every cause, in the order in which a pod can meet them.
//!
//! To add one, write an entry in its stage's file and put sample reports in
//! `cli/tests/reports/ID.txt`. Then run the tests with `UPDATE_RECORDED=1`, which rewrites docs/causes.md.

pub(crate) mod attach;
pub(crate) mod claim;
pub(crate) mod common;
pub(crate) mod deletion;
pub(crate) mod drivers;
pub(crate) mod files;
pub(crate) mod in_use;
pub(crate) mod mount;
pub(crate) mod multi_attach;
pub(crate) mod node;
pub(crate) mod provision;
pub(crate) mod queue;
pub(crate) mod resize;
pub(crate) mod rest;
pub(crate) mod restore;
mod signs;
pub(crate) mod start;
pub(crate) mod storage;
pub(crate) mod teardown;
pub(crate) mod tools;
pub(crate) mod unmount;
pub(crate) mod unwritable;
pub(crate) mod waits;
pub(crate) mod warning;
pub(crate) mod wrong_device;

use crate::cause::Cause;

pub fn causes() -> impl Iterator<Item = &'static Cause> {
    let stages = [
        claim::ALL,
        queue::ALL,
        provision::ALL,
        attach::ALL,
        tools::ALL,
        mount::ALL,
        storage::ALL,
        start::ALL,
        in_use::ALL,
        teardown::ALL,
        node::ALL,
        rest::ALL,
    ];
    stages.into_iter().flatten().copied()
}
