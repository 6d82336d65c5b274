//! The `mountguard-sidecar` program.

use std::process::ExitCode;

use clap::Parser;
use mountguard_log::Log;
use mountguard_sidecar::Config;

/// glibc's cannot be asked, from safe code, to give back what a burst of connections has used.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let log = match Log::to_stderr() {
        Ok(log) => log,
        Err(error) => {
            eprintln!("mountguard-sidecar: cannot start a thread: {error}");
            return ExitCode::FAILURE;
        }
    };
    let _flush = log.flush_on_drop();
    let config = match Config::try_parse() {
        Ok(config) => config,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(error) => return fail(&log, &cause_of(&error), 2),
    };
    match mountguard_sidecar::run(config, log.clone()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&log, &error.to_string(), 1),
    }
}

/// clap's first paragraph, without the usage that follows it.
fn cause_of(error: &clap::Error) -> String {
    let rendered = error.to_string();
    let cause = rendered.split("\n\n").next().unwrap_or_default();
    cause.trim_start_matches("error: ").to_owned()
}

fn fail(log: &Log, cause: &str, status: u8) -> ExitCode {
    let line = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    log.push(format!("mountguard-sidecar: {line}\n").as_bytes());
    ExitCode::from(status)
}
