//! What is remembered of calls: the recent ones, their statistics, each volume's timeline, and
//! the operations that go unanswered.

pub(crate) mod log;
pub(crate) mod stalls;
pub(crate) mod stats;
pub(crate) mod timeline;
