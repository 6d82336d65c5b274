//! The `mountguard-sidecar` program.

use std::{io, process::ExitCode};

use clap::Parser;
use mountguard_sidecar::Config;

fn main() -> ExitCode {
    let config = match Config::try_parse() {
        Ok(config) => config,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => return fail(&cause_of(&error), 2),
    };
    match mountguard_sidecar::run(config) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error.to_string(), 1),
    }
}

/// clap's first paragraph, without the usage that follows it.
fn cause_of(error: &clap::Error) -> String {
    let rendered = error.to_string();
    let cause = rendered.split("\n\n").next().unwrap_or_default();
    cause.trim_start_matches("error: ").to_owned()
}

fn fail(cause: &str, status: u8) -> ExitCode {
    use io::Write;
    let line = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    // Nobody is left to tell if stderr is closed.
    let _ = writeln!(io::stderr(), "mountguard-sidecar: {line}");
    ExitCode::from(status)
}
