//! Regular expressions that are part of the program.

use std::sync::LazyLock;

pub(crate) type Pattern = LazyLock<regex::Regex>;

/// A [`Pattern`], compiled when it is first used.
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {
        std::sync::LazyLock::new(|| $crate::pattern::compile(concat!($($part),+)))
    };
}
pub(crate) use pattern;

#[allow(clippy::expect_used, reason = "no pattern comes from outside, and the tests use each")]
pub(crate) fn compile(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a valid pattern")
}
