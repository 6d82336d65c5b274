//! `audit`: the webhook's verdicts, from the webhook's code, before it is installed.

mod devices;
mod finding;
mod inventory;
mod replay;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::ArgAction;
use jiff::Timestamp;
use mountguard_diagnosis::words::count;
use mountguard_model::{Kind, ObjectRef};
use mountguard_policy::Settings;
use mountguard_policy::settings::{Mode, NETWORK_DRIVERS, Ownership, Rollout, Rwo, Selinux};
use serde::Serialize;

use self::finding::{Finding, Severity};
use self::inventory::Inventory;
use crate::connection::{Access, Connection};
use crate::input::{self, Piece, Source};
use crate::manifest;
use crate::output::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Printer, in_namespace};

const KINDS: [Kind; 12] = [
    Kind::Pod,
    Kind::PersistentVolumeClaim,
    Kind::Deployment,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::CronJob,
    Kind::Namespace,
    Kind::Node,
    Kind::PersistentVolume,
    Kind::StorageClass,
    Kind::VolumeAttachment,
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Read manifests, a dump or a folder of them instead of a cluster. - is standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,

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
    /// deny, exclusive, warn or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().rwo, value_parser = Rwo::parse)]
    rwo: Rwo,
    /// on-root-mismatch, supplemental-groups or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().ownership, value_parser = Ownership::parse)]
    ownership: Ownership,
    /// mount-option or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().selinux, value_parser = Selinux::parse)]
    selinux: Selinux,
    /// recreate or off
    #[arg(long, value_name = "MODE", default_value_t = Settings::default().rollout, value_parser = Rollout::parse)]
    rollout: Rollout,
    /// Whether mountguard.io annotations on claims count
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = true)]
    claim_annotations: bool,
    /// CSI drivers whose volumes any node can mount [default: the webhook's list]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_values = NETWORK_DRIVERS, hide_default_value = true)]
    network_drivers: Vec<String>,
    /// Namespaces that the webhook never sees
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "kube-system")]
    exempt_namespaces: Vec<String>,
}

impl Webhook {
    fn settings(&self) -> Settings {
        let Self { rwo, ownership, selinux, rollout, claim_annotations, .. } = *self;
        Settings {
            rwo,
            ownership,
            selinux,
            rollout,
            claim_annotations,
            network_drivers: self.network_drivers.clone(),
        }
    }
}

/// In the order of [`Severity`], and then above it.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Threshold {
    Info,
    Warning,
    Error,
    Never,
}

#[derive(Serialize)]
struct Report {
    /// The most severe first.
    findings: Vec<Finding>,
    /// How many workloads and lone pods were judged.
    checked: usize,
    unread: Vec<String>,
}

pub(crate) async fn run(
    args: &Args,
    access: &Access,
    printer: &mut Printer,
) -> anyhow::Result<ExitCode> {
    let inventory = if args.filename.is_empty() {
        live(&access.connect().await?).await?
    } else {
        offline(&input::read(&args.filename)?, access.namespace())?
    };
    let report = audit(inventory, &args.webhook);
    printer.answer(&report, &report.unread, render)?;
    let fails = report.findings.iter().any(|finding| finding.severity as u8 >= args.fail_on as u8);
    Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn live(cluster: &Connection) -> anyhow::Result<Inventory> {
    let mut inventory = Inventory::default();
    let refusals = cluster.list_all(&KINDS, |object| inventory.add(object)).await?;
    // A clean result from half of the facts would pass in CI.
    for kind in [Kind::Pod, Kind::PersistentVolumeClaim] {
        if let Some(reason) = refusals.of(kind) {
            bail!("could not list {}: {reason}. Choose a namespace with -n", kind.plural());
        }
    }
    // Its labels choose the modes, and a namespace's own users may usually read it.
    if let Some(namespace) =
        cluster.namespace.as_ref().filter(|_| refusals.of(Kind::Namespace).is_some())
        && let Ok(Some(object)) =
            cluster.client.get(&ObjectRef::new(Kind::Namespace, "", namespace)).await
    {
        inventory.add(object);
    }
    inventory.unread = refusals.notes();
    Ok(inventory)
}

/// As with `kubectl apply`, `-n` is the namespace of whatever names none.
fn offline(sources: &[Source], namespace: Option<&str>) -> anyhow::Result<Inventory> {
    let (mut inventory, mut has_objects) = (Inventory::default(), false);
    let mut prose = Vec::new();
    for source in sources {
        source.pieces(|piece| match piece {
            Piece::Object(mut object) => {
                has_objects = true;
                let Some(kind) = manifest::kind_of(&object).filter(|it| KINDS.contains(it)) else {
                    return Ok(());
                };
                if let Some(metadata) =
                    object["metadata"].as_object_mut().filter(|_| kind.is_namespaced())
                    && metadata
                        .get("namespace")
                        .and_then(|it| it.as_str())
                        .is_none_or(str::is_empty)
                {
                    metadata.insert("namespace".into(), namespace.unwrap_or("default").into());
                }
                manifest::parse(kind, object).map(|object| inventory.add(object))
            }
            Piece::Text(text, line) => {
                let start = text.lines().position(|line| {
                    !line.trim().is_empty() && !line.trim_start().starts_with('#')
                });
                prose.extend(start.map(|start| {
                    format!("{}:{}: this is not a Kubernetes object", source.name, line + start)
                }));
                Ok(())
            }
        })?;
    }
    ensure!(
        has_objects,
        "{}",
        prose.first().map_or("the input has no Kubernetes objects", String::as_str)
    );
    inventory.unread = prose;
    Ok(inventory)
}

fn audit(mut inventory: Inventory, webhook: &Webhook) -> Report {
    let mut findings = devices::conflicts(&inventory.attachments);
    let (settings, exempt) = (webhook.settings(), &webhook.exempt_namespaces);
    let checked = replay::judge(&mut inventory, settings, exempt, Timestamp::now(), &mut findings);
    findings.sort();
    findings.dedup();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    Report { findings, checked, unread: inventory.unread }
}

fn render(printer: &mut Printer, report: &Report) -> io::Result<()> {
    for finding in &report.findings {
        let style = match finding.severity {
            Severity::Error => BAD,
            Severity::Warning => CAUTION,
            Severity::Info => DIM,
        };
        printer.line(&[
            (BOLD, &in_namespace(&finding.object, &finding.namespace)),
            (PLAIN, ": "),
            (style, finding.kind.into()),
        ])?;
        let fix = finding.fix.as_ref().map(|fix| format!("Fix: {fix}"));
        for line in finding.message.lines().chain(fix.as_deref()) {
            printer.line(&[(PLAIN, "  "), (PLAIN, line)])?;
        }
        printer.line(&[])?;
    }
    let tally = |severity, noun| {
        count(report.findings.iter().filter(|it| it.severity == severity).count(), noun)
    };
    let totals = [
        tally(Severity::Error, "error"),
        tally(Severity::Warning, "warning"),
        tally(Severity::Info, "change"),
    ];
    let style = if report.findings.is_empty() { GOOD } else { PLAIN };
    printer.line(&[(
        style,
        &format!("Checked {}: {}.", count(report.checked, "workload"), totals.join(", ")),
    )])
}
