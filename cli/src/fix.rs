//! `fix`: applies a cure with the caller's own rights, and needs nothing of ours to run.
//!
//! ```text
//! survey ──> plan ──> rights ──> consent ──> survey again: the same plan? ──> writes ──> goals
//! ```

mod consent;
mod course;
mod failover;
mod goal;
mod halt;
mod holder;
mod plan;
mod render;
mod report;
mod rollout;
mod survey;
mod wake;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use itertools::Itertools;
use mountguard_model::{Kind, ObjectRef, is_object_name};

use self::course::Course;
use self::halt::Halt;
use self::render::Log;
use self::report::{Outcome, Report};
use self::survey::Question;
use crate::connection::{Access, Connection, time};
use crate::output::Printer;
use crate::why;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// pod/NAME, pvc/NAME, deployment/NAME or another workload, or node/NAME for all of a node's pods
    #[arg(value_name = "TYPE/NAME")]
    object: String,

    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Do not ask. Without this and without a terminal, nothing is changed
    #[arg(short, long)]
    yes: bool,

    /// Your word that the unreachable node's machine is off. If it is not, its volumes can be corrupted
    #[arg(long)]
    powered_off: bool,

    /// How long to wait for the pod. 0 does not wait
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = time)]
    timeout: Duration,
}

pub(crate) async fn run(
    args: &Args,
    access: &Access,
    printer: &mut Printer,
) -> anyhow::Result<ExitCode> {
    let named = object(&args.object)?;
    let cluster = access.connect().await?;
    let question = Question { object: placed(named, &cluster)?, says_off: args.powered_off };
    let log = Log::new(printer, Report::new(&question.object));
    let mut course = Course { cluster: &cluster, question: &question, log };
    let ending = course.run(args.dry_run, args.yes, args.timeout).await;

    let Course { mut log, .. } = course;
    let report = &mut log.report;
    (report.outcome, report.reason) = match ending {
        Ok(outcome) => (outcome, None),
        Err(Halt::Error(error)) if !log.has_begun => return Err(error),
        Err(halt) => (halt.outcome(), Some(halt.to_string())),
    };
    report.unread = cluster.unread.take().into_iter().unique().collect();
    let is_well = matches!(
        report.outcome,
        Outcome::Healthy | Outcome::Planned | Outcome::Applied | Outcome::Fixed
    );
    let shown = log.end();
    // A reader that has gone must not turn a failure into a success.
    Ok(if is_well { shown.map(|()| ExitCode::SUCCESS)? } else { ExitCode::FAILURE })
}

fn object(word: &str) -> anyhow::Result<ObjectRef> {
    match word.split_once('/') {
        Some((kind, name)) if Kind::parse(kind) == Some(Kind::Node) => {
            ensure!(is_object_name(name), "{name:?} is not the name of a node");
            Ok(ObjectRef::new(Kind::Node, "", name))
        }
        _ => why::target(word, Kind::Pod),
    }
}

fn placed(
    ObjectRef { kind, name, .. }: ObjectRef,
    cluster: &Connection,
) -> anyhow::Result<ObjectRef> {
    let namespace = cluster.namespace.as_deref().or((!kind.is_namespaced()).then_some(""));
    Ok(ObjectRef::new(kind, namespace.context("that name needs -n, and not -A")?, &name))
}
