//! Regular expressions that are too long for one line.

/// As `regex!`, with the pattern in pieces.
macro_rules! pattern {
    ($($piece:literal),+ $(,)?) => {{
        #[allow(clippy::unwrap_used, reason = "the pattern is part of the program")]
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new(concat!($($piece),+)).unwrap());
        &*REGEX
    }};
}
pub(crate) use pattern;
