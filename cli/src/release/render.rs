//! A release, for a terminal.

use std::io;

use mountguard_diagnosis::words::{count, list};
use mountguard_model::Text;

use super::report::{Report, SharedClaim};
use crate::output::{BAD, BOLD, CAUTION, PLAIN, Printer, in_namespace};

pub(super) fn report(printer: &mut Printer, report: &Report) -> io::Result<()> {
    let Report { dry_run, released, failed, shared_claims, .. } = report;
    if released.is_empty() && failed.is_empty() {
        return printer.line(&[(PLAIN, "There is nothing to release.")]);
    }
    let name = |pod: &str, namespace: &str| in_namespace(&format!("pod/{pod}"), namespace);
    let done = if *dry_run { ": would be released" } else { ": released" };
    for it in released {
        let rest = match &it.other_gates[..] {
            [] => String::new(),
            gates => format!(", but still waits behind {}", list(gates)),
        };
        printer.line(&[(BOLD, &name(&it.pod, &it.namespace)), (PLAIN, done), (CAUTION, &rest)])?;
    }
    for it in failed {
        let (name, error) = (name(&it.pod, &it.namespace), format!(": {}", it.error));
        printer.line(&[(BOLD, &name), (PLAIN, ": "), (BAD, "not released"), (PLAIN, &error)])?;
    }

    printer.line(&[])?;
    if !released.is_empty() {
        let (done, starts) =
            if *dry_run { ("Would release", "would start") } else { ("Released", "starts") };
        let (who, their) =
            if released.len() == 1 { ("it", "its") } else { ("all waiters", "their") };
        let effect = format!("That {starts} {who} at once, whoever has {their} claims.");
        let total = format!("{done} {}. ", count(released.len(), "pod"));
        printer.line(&[(PLAIN, &total), (CAUTION, &effect)])?;
    }
    if !shared_claims.is_empty() {
        let risk = "Pods meet on these claims. On one node they all write at once, and on two the later ones hang on Multi-Attach:";
        printer.line(&[(CAUTION, risk)])?;
    }
    for SharedClaim { namespace, claim, released, holders } in shared_claims {
        let pods =
            |all: &[Text]| list(&all.iter().map(|it| format!("pod/{it}")).collect::<Vec<_>>());
        let held = match &holders[..] {
            [] => String::new(),
            all => format!(", while it is held by {}", pods(all)),
        };
        let claim = in_namespace(&format!("pvc/{claim}"), namespace);
        printer.line(&[(PLAIN, &format!("  {claim}: {}{held}", pods(released)))])?;
    }
    if !failed.is_empty() {
        let total = format!("Could not release {}.", count(failed.len(), "pod"));
        printer.line(&[(BAD, &total)])?;
    }
    Ok(())
}
