//! Asking the person.

use std::io::{self, IsTerminal, Write};

/// A "y" that comes down a pipe is not from anyone who has read the plan.
pub(super) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Anything but yes is no. It waits on another thread, so that idle connections are kept in order.
pub(super) async fn ask() -> bool {
    let ask = || {
        let mut answer = String::new();
        io::stderr().write_all(b"Apply this plan? [y/N] ")?;
        io::stdin().read_line(&mut answer)?;
        io::Result::Ok(["y", "yes"].iter().any(|it| answer.trim().eq_ignore_ascii_case(it)))
    };
    matches!(tokio::task::spawn_blocking(ask).await, Ok(Ok(true)))
}
