//! `release`: lifts our gates with the caller's own rights, and needs nothing of ours to run.

mod lift;
mod render;
mod report;

use std::cell::RefCell;
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use mountguard_model::{Kind, Object, ObjectRef, Pod, is_object_name};

use self::lift::Outcome;
use self::report::Report;
use crate::connection::{Access, Connection};
use crate::output::Printer;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only this pod. Without one, every pod that waits in the namespace, or with -A in all
    #[arg(value_name = "pod/NAME", value_parser = pod_name)]
    pod: Option<String>,

    /// Show what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn pod_name(word: &str) -> Result<String, &'static str> {
    let (kind, name) = word.split_once('/').unwrap_or(("pod", word));
    let is_pod = Kind::parse(kind) == Some(Kind::Pod) && is_object_name(name);
    is_pod.then(|| name.into()).ok_or("name one pod, as pod/NAME. For a namespace, use -n")
}

pub(crate) async fn run(
    args: &Args,
    access: &Access,
    printer: &mut Printer,
) -> anyhow::Result<ExitCode> {
    let cluster = access.connect().await?;
    let (mut gated, others) = match &args.pod {
        Some(name) => named(&cluster, name).await?,
        None => match users(&cluster).await {
            Ok(all) => all.into_iter().partition(Pod::has_our_gate),
            Err(error) => bail!(
                "could not list pods: {}. Choose a namespace with -n, or name a pod",
                cluster.refusal(error)?
            ),
        },
    };
    gated.sort_by_cached_key(|pod| (pod.metadata.namespace.clone(), pod.seniority()));
    let outcomes = if args.dry_run {
        gated.iter().map(|_| Outcome::Lifted).collect()
    } else {
        lift::all(&cluster, &gated).await
    };
    let report =
        Report::new(gated.iter().zip(outcomes), &others, args.dry_run, cluster.unread.take());
    let shown = printer.answer(&report, &report.unread, render::report);
    // A reader that has gone must not turn a failure into a success.
    if !report.failed.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(shown.map(|()| ExitCode::SUCCESS)?)
}

/// That pod if it has our gate, and the pods that it may meet.
async fn named(cluster: &Connection, name: &str) -> anyhow::Result<(Vec<Pod>, Vec<Pod>)> {
    let namespace = cluster.namespace.as_deref().context("a pod's name needs -n, and not -A")?;
    let id = ObjectRef::new(Kind::Pod, namespace, name);
    let found = cluster.client.get(&id).await;
    let found = found.map_err(|it| anyhow!("could not read {id}: {}", cluster.describe(it)))?;
    let Some(Object::Pod(pod)) = found else {
        bail!("{id} was not found in {namespace}. Is it in another namespace?")
    };
    if !pod.has_our_gate() {
        cluster.note(format!("{id} is not behind mountguard's gate"));
        return Ok(Default::default());
    }
    let others = cluster.if_allowed("look for the pods that it meets", users(cluster).await)?;
    Ok((vec![*pod], others.into_iter().flatten().filter(|it| !it.has_our_gate()).collect()))
}

/// The pods that wait behind our gate, or hold a claim.
async fn users(cluster: &Connection) -> Result<Vec<Pod>, mountguard_cluster::Error> {
    let found = RefCell::new(Vec::new());
    let keep = |object| {
        if let Object::Pod(pod) = object
            && (pod.has_our_gate() || !pod.has_stopped() && pod.claims().next().is_some())
        {
            found.borrow_mut().push(*pod);
        }
    };
    cluster.client.list_each(Kind::Pod, cluster.namespace.as_deref(), keep).await?;
    Ok(found.into_inner())
}
