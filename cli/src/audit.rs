//! `audit`: predicts the webhook's verdicts by its own rules, before it is installed. With
//! `--node` it predicts a drain instead.

mod catalogue;
mod custom;
mod devices;
mod drain;
mod environment;
mod finding;
mod gated;
mod inventory;
mod lines;
mod manifests;
mod origin;
mod overlay;
mod replay;
mod report;
mod required;
mod stand_in;
mod stray;
mod subject;
#[cfg(test)]
mod tests;
mod unjudged;

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use jiff::Timestamp;
use mountguard_model::{Kind, ObjectRef};
use mountguard_policy::Settings;

use self::inventory::{Inventory, Written};
use self::replay::Auditor;
use self::report::{Report, render};
use crate::connection::{Access, Connection};
use crate::output::Printer;
use crate::{input, leader};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Read manifests, a dump or a folder of them instead of a cluster. - is standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,

    /// Instead, name the pods of any namespace that a drain of this node would strand
    #[arg(long, value_name = "NODE", value_parser = drain::parse_node)]
    node: Option<String>,

    /// Exit with 1 if a finding is at least this severe
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    fail_on: Threshold,

    #[command(flatten)]
    webhook: Webhook,
}

/// The flags that the webhook would run with.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Webhook")]
struct Webhook {
    #[command(flatten)]
    settings: Settings,
    /// Namespaces that the webhook never sees
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "kube-system")]
    exempt_namespaces: Vec<String>,
}

/// In the order of [`finding::Severity`], and then above it.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Threshold {
    Info,
    Warning,
    Error,
    Never,
}

pub(crate) async fn run(
    args: &Args,
    access: &Access,
    printer: &mut Printer,
) -> anyhow::Result<ExitCode> {
    let report = match (&args.node, &*args.filename) {
        (None, []) => audit(live(&access.connect().await?).await?, &args.webhook)?,
        (None, files) => {
            audit(manifests::read(&input::read(files)?, access.namespace())?, &args.webhook)?
        }
        (Some(node), files) => {
            let mut gathered = match files {
                [] => drain::from_cluster(access.connect().await?).await?,
                _ => drain::from_files(&input::read(files)?)?,
            };
            let ignored = "ignored -n, since a drain takes the pods of every namespace";
            gathered.unread.extend(access.namespace().map(|_| ignored.into()));
            drain::audit(gathered, node, &args.webhook.settings)?
        }
    };
    let fails = report.findings.iter().any(|finding| finding.severity as u8 >= args.fail_on as u8);
    match printer.answer(&report, &report.unread, render) {
        // A reader that has gone must not turn a failure into a success.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS }),
    }
}

async fn live(cluster: &Connection) -> anyhow::Result<Inventory> {
    let mut inventory = Inventory::default();
    let mut add = |object| inventory.add(object, Written::default());
    let refusals = cluster.list_all(Inventory::takes, &mut add).await?;
    // A clean result from half of the facts would pass in CI.
    for kind in [Kind::Pod, Kind::PersistentVolumeClaim] {
        if let Some(reason) = refusals.get(&kind) {
            bail!("could not list {}: {reason}. Choose a namespace with -n", kind.plural());
        }
    }
    // Its labels choose the modes, and a namespace's own users may usually read it.
    if let Some((namespace, _)) = cluster.namespace.as_ref().zip(refusals.get(&Kind::Namespace)) {
        let own = cluster.client.get(&ObjectRef::new(Kind::Namespace, "", namespace)).await;
        own.into_iter().flatten().for_each(add);
    }
    if gated::pods(&inventory).next().is_some() {
        inventory.no_leader = leader::lack_in(cluster).await?;
    }
    inventory.unread = cluster.unread.take();
    Ok(inventory)
}

fn audit(inventory: Inventory, webhook: &Webhook) -> anyhow::Result<Report> {
    let mut findings = gated::stranded(&inventory);
    let Inventory { cluster, definitions, attachments, mut unread, unjudged, .. } = inventory;
    findings.extend(devices::conflicts(&attachments, &cluster));
    let mut auditor = Auditor {
        findings,
        cluster,
        settings: &webhook.settings,
        exempt_namespaces: &webhook.exempt_namespaces,
        now: Timestamp::now(),
        unjudged,
        checked: HashSet::new(),
    };
    for members in environment::sort(&definitions, &mut auditor.unjudged)?.sets {
        auditor.judge(&members);
    }
    let Auditor { mut findings, unjudged, checked, .. } = auditor;
    findings.sort();
    findings.dedup();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    unread.extend(unjudged.notes());
    Ok(Report { node: None, findings, checked: checked.len(), unread })
}
