//! Every cause, in the order in which a pod can meet them.
//!
//! To add one, write an entry in its stage's file and put sample reports in
//! `cli/tests/reports/ID.txt`. Then run the tests with `UPDATE_RECORDED=1`, which rewrites docs/causes.md.

pub(crate) mod attach;
pub(crate) mod claim;
pub(crate) mod common;
pub(crate) mod mount;
pub(crate) mod multi_attach;
pub(crate) mod node;
pub(crate) mod provision;
pub(crate) mod start;
pub(crate) mod wrong_device;

use crate::cause::Cause;

pub fn causes() -> impl Iterator<Item = &'static Cause> {
    let stages = [claim::ALL, provision::ALL, attach::ALL, mount::ALL, start::ALL, node::ALL];
    stages.into_iter().flatten().copied()
}
