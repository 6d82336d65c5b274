//! `kubectl mountguard`: gather evidence, diagnose, render. Only `fix` and `release` write.
//!
//! [`input`] reads files, and [`connection`] the API server and the sidecars. Everything is printed
//! through [`output`].

mod args;
mod audit;
mod calls;
mod complete;
mod connection;
mod devices;
mod fix;
mod inject;
mod input;
mod leader;
mod manifest;
mod output;
mod release;
mod sidecars;
mod status;
mod table;
mod why;
mod yaml;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::args::{Args, Command};
use crate::output::Printer;

/// Parsing a large dump is mostly allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// As for a mistake in the arguments. 1 is left to `audit` for its findings, to `release` for
/// a gate that stays, and to `fix` for trouble that does.
const COULD_NOT_RUN: u8 = 2;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match complete::asked_by_kubectl() {
        Some(words) => complete::answer(&words).map(|()| ExitCode::SUCCESS),
        None => run(Args::parse()).await,
    };
    outcome.unwrap_or_else(|error| {
        let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
        // `| head` has all that it wants.
        if kind == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::complain("error", &format!("{error:#}"));
        ExitCode::from(COULD_NOT_RUN)
    })
}

async fn run(Args { command, access, output }: Args) -> anyhow::Result<ExitCode> {
    let printer = &mut Printer::stdout(output);
    match command {
        Command::Why(args) => why::run(&args, &access, printer).await?,
        Command::Fix(args) => return fix::run(&args, &access, printer).await,
        Command::Audit(args) => return audit::run(&args, &access, printer).await,
        Command::Status => status::run(&access, printer).await?,
        Command::Release(args) => return release::run(&args, &access, printer).await,
        Command::Calls(args) => calls::run(&args, &access, printer).await?,
        Command::Devices(args) => devices::run(&args, &access, printer).await?,
        Command::Inject(args) => inject::run(&args, printer)?,
        Command::Completion { shell } => complete::script(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}
