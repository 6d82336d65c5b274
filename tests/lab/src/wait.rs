//! Waiting on conditions.

use std::time::{Duration, Instant};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(150);
const MAX_PAUSE: Duration = Duration::from_millis(300);

#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, check)
}

#[track_caller]
pub fn eventually_within<T>(
    patience: Duration,
    what: &str,
    mut check: impl FnMut() -> Option<T>,
) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(began.elapsed() < patience, "gave up waiting for {what}");
        std::thread::sleep((began.elapsed() / 4).clamp(Duration::from_millis(20), MAX_PAUSE));
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    eventually(what, || check().then_some(()));
}

/// Repeats assertions for this long. Nothing announces that the controller has chosen to do nothing.
#[track_caller]
pub fn throughout(span: Duration, mut assert: impl FnMut()) {
    let began = Instant::now();
    until("the time to pass", || {
        let is_last = began.elapsed() > span;
        assert();
        is_last
    });
}
