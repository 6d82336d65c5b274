//! The status, for a terminal.

use std::io;

use anstyle::Style;
use jiff::SignedDuration;
use mountguard_diagnosis::words::{count, duration, shorten};
use mountguard_model::shell_word;

use super::controller::Controller;
use super::gates::Gates;
use super::report::{Install, Report};
use crate::output::{BAD, BOLD, CAUTION, COMMAND, GOOD, PLAIN, Printer};
use crate::table::{Table, or_dash};

/// `kubectl describe node` has the rest.
const MAX_MESSAGE_BYTES: usize = 160;

pub(super) fn report(printer: &mut Printer, report: &Report) -> io::Result<()> {
    match report.installed {
        Some(true) => report.installs.iter().try_for_each(|it| install(printer, it))?,
        Some(false) => printer.line(&[(PLAIN, "The webhook is not installed.")])?,
        None => {
            printer.line(&[(CAUTION, "No webhook can be seen. Name its namespace with -n.")])?;
        }
    }

    match report.controllers.as_deref() {
        Some([]) if report.installed == Some(true) => {
            printer.line(&[])?;
            printer.line(&[(PLAIN, "The controller is not installed.")])?;
        }
        all => all.into_iter().flatten().try_for_each(|it| controller(printer, it))?,
    }

    report.gates.iter().filter(|it| it.pods > 0).try_for_each(|it| gates(printer, it))?;

    let sick = report.sick_nodes.iter().map(|it| {
        let (cause, message) =
            (it.cause.as_deref().unwrap_or_default(), shorten(&it.message, MAX_MESSAGE_BYTES));
        (false, [&it.node, cause, yes_or_no(it.tainted), &message].map(or_dash).into())
    });
    table(printer, "Sick nodes", &["NODE", "CAUSE", "TAINTED", "MESSAGE"], sick)?;
    let failed_over = report.failed_over_nodes.iter().map(|it| {
        let lost = it.volumes.len().to_string();
        (false, [&it.node, yes_or_no(it.ready), &lost].map(or_dash).into())
    });
    let title = "Nodes with the taint mountguard.io/failed-over. Once one is back, `fix node/NAME` lifts it";
    table(printer, title, &["NODE", "READY", "VOLUMES LOST"], failed_over)?;
    let stuck = report.stuck_pods.iter().map(|it| {
        let (count, one) = (it.pods.len().to_string(), it.pods.first().map_or("", |it| it));
        (false, [&it.cause, &*it.namespace, &count, one].map(or_dash).into())
    });
    table(printer, "Stuck pods", &["CAUSE", "NAMESPACE", "PODS", "SUCH AS"], stuck)?;

    for (style, title, findings) in [
        (BAD, "Critical findings", &report.findings),
        (CAUTION, "Volumes in trouble", &report.volumes_in_trouble),
    ] {
        if findings.is_empty() {
            continue;
        }
        printer.line(&[])?;
        printer.line(&[(style, title), (PLAIN, ". `why -A` names the pods, and what to do.")])?;
        let rows = findings.iter().map(|it| {
            (
                style,
                [&it.node, &it.kind, &it.volume_ids.join(","), &it.summary]
                    .map(|it| or_dash(it))
                    .into(),
            )
        });
        Table::new(&["NODE", "KIND", "VOLUMES", "SUMMARY"]).print(printer, rows)?;
    }

    let overrides = report.overrides.iter().map(|it| {
        let remark = match it.mode {
            _ if it.valid => "",
            "failover" => " (not valid, so off)",
            _ => " (not valid, so ignored)",
        };
        (it.valid, vec![it.namespace.to_string(), it.mode.into(), format!("{}{remark}", it.value)])
    });
    table(printer, "Namespace labels", &["NAMESPACE", "MODE", "VALUE"], overrides)?;

    let sidecars = report.sidecars.iter().map(|it| {
        let ready = yes_or_no(it.ready);
        let cells: [&str; 6] = [&it.namespace, &it.pod, &it.node, &it.role, &it.version, ready];
        (it.ready, cells.map(or_dash).into())
    });
    let header = ["NAMESPACE", "POD", "NODE", "ROLE", "VERSION", "READY"];
    table(printer, "Sidecars", &header, sidecars)?;
    if report.sidecars.is_empty() && report.unread.is_empty() {
        printer.line(&[])?;
        printer.line(&[(PLAIN, "No driver pod has the sidecar.")])?;
    }

    let missing = report.missing_sidecars.iter().map(|it| {
        (false, [&*it.namespace, &it.pod, &it.node, &it.role, &it.reason].map(or_dash).into())
    });
    let header = ["NAMESPACE", "POD", "NODE", "ROLE", "REASON"];
    table(printer, "Driver pods with no sidecar", &header, missing)?;

    let leftovers = report.leftovers.iter();
    let rows =
        leftovers.map(|it| (false, [&*it.namespace, &it.object, it.effect].map(or_dash).into()));
    table(printer, "Left behind", &["NAMESPACE", "OBJECT", "EFFECT"], rows)
}

fn install(printer: &mut Printer, install: &Install) -> io::Result<()> {
    let Install { name, namespace, version, replicas, ready_replicas, .. } = install;
    let (style, state) = match (install.switched_off, install.webhooks.as_deref()) {
        (Some(true), _) => (BAD, "switched off"),
        (_, Some([])) => (BAD, "not in force, since no webhook entry calls it"),
        _ if *ready_replicas == 0 => (BAD, "not in force, since no replica is ready"),
        (Some(false), Some(_)) => (GOOD, "in force"),
        _ => (CAUTION, "running. Whether it is in force could not be read"),
    };
    let title = format!("{name} {version} in {namespace}");
    printer.line(&[(BOLD, &title), (PLAIN, ": "), (style, state)])?;

    let mut field = |name: &str, style, value: &str| field(printer, name, style, value);
    if let Some(switch) = &install.switch {
        let (namespace, switch) = (shell_word(namespace), shell_word(switch));
        let command = format!("kubectl -n {namespace} delete rolebinding {switch}");
        field("to switch it on", PLAIN, &command)?;
    }
    let remark = if install.rolling_out { ", and some still have earlier settings" } else { "" };
    let style = if ready_replicas < replicas { CAUTION } else { PLAIN };
    field("replicas", style, &format!("{ready_replicas} of {replicas} ready{remark}"))?;
    if let Some(node) = &install.only_node {
        let risk = format!("all on {node}, so they fail together. Delete one to spread them");
        field("", CAUTION, &risk)?;
    }
    install.modes.iter().try_for_each(|(mode, value)| field(mode, PLAIN, value))?;

    let entries = install.webhooks.iter().flatten().map(|it| {
        (true, [&*it.name, &it.failure_policy, &it.namespace_selector].map(or_dash).into())
    });
    table(printer, "Webhook entries", &["NAME", "ON FAILURE", "NAMESPACES"], entries)
}

fn controller(printer: &mut Printer, controller: &Controller) -> io::Result<()> {
    let Controller { name, namespace, version, replicas, ready_replicas, .. } = controller;
    let (style, state) = match (controller.switched_off, controller.has_leader) {
        (Some(true), _) => (BAD, "switched off"),
        _ if *ready_replicas == 0 => (BAD, "not at work, since no replica is ready"),
        (_, Some(false)) => (BAD, "not at work, since no replica leads"),
        (Some(false), Some(true)) => (GOOD, "at work"),
        _ => (CAUTION, "running. Whether it is at work could not be read"),
    };
    printer.line(&[])?;
    let title = format!("{name} {version} in {namespace}");
    printer.line(&[(BOLD, &title), (PLAIN, ": "), (style, state)])?;

    let style = if ready_replicas < replicas { CAUTION } else { PLAIN };
    field(printer, "replicas", style, &format!("{ready_replicas} of {replicas} ready"))?;
    if let Some((pod, age)) = controller.leader.as_ref().zip(controller.lease_age_seconds) {
        let (name, style) = if controller.has_leader == Some(true) {
            ("leader", PLAIN)
        } else {
            ("last leader", CAUTION)
        };
        let age = duration(SignedDuration::from_secs(age));
        field(printer, name, style, &format!("{pod}, which renewed its Lease {age} ago"))?;
    }
    controller.modes.iter().try_for_each(|(mode, value)| field(printer, mode, PLAIN, value))
}

fn gates(printer: &mut Printer, gates: &Gates) -> io::Result<()> {
    let title = format!("{} behind mountguard's gate", count(gates.pods, "pod"));
    printer.line(&[])?;
    if let Some(why) = &gates.stranded {
        printer.line(&[(BOLD, &title), (PLAIN, ": "), (BAD, &format!("stranded, since {why}"))])?;
        let way_out =
            "  Start the controller. Or lift the gates, which starts all waiters at once: ";
        printer.line(&[(PLAIN, way_out), (COMMAND, "kubectl mountguard release -A")])?;
    } else {
        printer.line(&[(BOLD, &title), (PLAIN, ". `why -A` names the holders.")])?;
    }
    let lines = gates.longest_lines.iter().map(|it| {
        let (pods, since) = (it.pods.to_string(), it.since.to_string());
        let cells = [&*it.namespace, &it.claim, &pods, &it.oldest, &since];
        (gates.stranded.is_none(), cells.map(or_dash).into())
    });
    table(printer, "Longest lines", &["NAMESPACE", "CLAIM", "PODS", "OLDEST", "SINCE"], lines)
}

fn field(printer: &mut Printer, name: &str, style: Style, value: &str) -> io::Result<()> {
    printer.line(&[(PLAIN, &format!("  {name:<19}")), (style, value)])
}

fn yes_or_no(is_so: bool) -> &'static str {
    if is_so { "yes" } else { "no" }
}

/// Each row says whether all is well with it. An empty table is left out.
fn table(
    printer: &mut Printer,
    title: &str,
    header: &[&str],
    rows: impl Iterator<Item = (bool, Vec<String>)>,
) -> io::Result<()> {
    let styled = |(is_well, cells)| (if is_well { PLAIN } else { CAUTION }, cells);
    let mut rows = rows.map(styled).peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    printer.line(&[])?;
    printer.line(&[(BOLD, title)])?;
    Table::new(header).print(printer, rows)
}
