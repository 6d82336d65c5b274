//! Writes docs/causes.md from the table, and fails if the two differ.

use std::fmt::Write;

use itertools::Itertools;
use mountguard_fixtures::recorded::assert_as_recorded;
use mountguard_model::Harm;

use crate::cause::{Advice, Cause};
use crate::cure::Treatment;
use crate::facts::{Circumstance, Facts};
use crate::fix::{Effect, Step};
use crate::medium::Medium;
use crate::runbook::{VARIANTS, steps};
use crate::table;
use crate::table::common::CHANGE_SPEC;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/causes.md");
const INTRODUCTION: &str = "\
# Causes

<!-- Generated from diagnosis/src/table. Rewrite it with: UPDATE_RECORDED=1 cargo test -p mountguard-diagnosis runbook -->

Every answer that [`kubectl mountguard why`](plugin.md) can give. It fills in the words in capitals where it knows them,
and leaves out the steps that do not apply. A step that can lose data is given only [with its proof](plugin.md#steps-that-can-lose-data).

| Cause | Meaning |
|---|---|
";

fn runbook() -> String {
    let mut page = INTRODUCTION.to_owned();
    for cause in table::causes() {
        writeln!(page, "| [`{0}`](#{0}) | {1} |", cause.id, cause.advice.summary).unwrap();
    }
    for cause in table::causes() {
        entry(&mut page, &format!("## {}", cause.id), &cause.advice);
        offer(&mut page, Treatment::of(cause, None));
        variants(&mut page, Some(cause));
    }
    page.push_str("\n## Variants of several causes\n");
    variants(&mut page, None);
    page.push_str("\n## Where each driver keeps more\n");
    for driver in table::drivers::ALL {
        writeln!(page, "\n### {}\n", driver.title).unwrap();
        list(&mut page, driver.next, "");
    }
    page.push_str("\n## Changing a pod's spec\n\n");
    list(&mut page, CHANGE_SPEC, "");
    page
}

fn variants(page: &mut String, of: Option<&Cause>) {
    for (_, variant) in VARIANTS.iter().filter(|(cause, _)| *cause == of) {
        let heading = variant.id.map_or("With a sidecar".into(), |id| format!("Variant {id}"));
        entry(page, &format!("### {heading}"), &variant.advice);
        // With no node in sight there is none to free.
        let cause = of.filter(|_| variant.id != Some("unready-node"));
        offer(page, cause.and_then(|it| Treatment::of(it, Some(variant))));
    }
}

fn offer(page: &mut String, treatment: Option<Treatment>) {
    if let Some(it) = treatment {
        writeln!(page, "\n[`kubectl mountguard fix`](fix.md#{it}) can {}.", it.offer()).unwrap();
    }
}

fn entry(page: &mut String, heading: &str, advice: &Advice) {
    writeln!(page, "\n{heading}\n\n{} {}\n", advice.summary, advice.waiting.sentence()).unwrap();
    list(page, advice.fix, "");
}

fn list(page: &mut String, steps: &[Step], margin: &str) {
    for step in steps {
        let fix = step.word_in_full(&Facts::default());
        let proof =
            if let Effect::Destroys(harm, _) = step.effect { Some(proof(harm)) } else { None };
        let cases = step.given.iter().map(|it| case(*it)).chain(proof).join(", and ");
        let cases = if cases.is_empty() { cases } else { format!("*If {cases}:* ") };
        let warning = fix.precondition.map(|it| format!("**Only if {it}.** ")).unwrap_or_default();
        let link = match step {
            _ if step.then == CHANGE_SPEC => " See [how](#changing-a-pods-spec).",
            _ if step.is_by_driver => " See [where](#where-each-driver-keeps-more).",
            _ => "",
        };
        writeln!(page, "{margin}- {cases}{warning}{}{link}", fix.text).unwrap();
        if let Some(command) = fix.command {
            writeln!(page, "{margin}  ```sh\n{margin}  {command}\n{margin}  ```").unwrap();
        }
        if link.is_empty() {
            list(page, step.then, "  ");
        }
    }
}

fn proof(harm: Harm) -> &'static str {
    match harm {
        Harm::Drain => "the kubelet reports a fault of the node",
        Harm::TaintOutOfService | Harm::DeleteNode => "the node's kubelet is silent",
        Harm::ForceDeletePod | Harm::Detach => "the Node is deleted",
        Harm::Fence => "no live node is seen to have the volume",
        Harm::RepairFileSystem => "the file system reports damage",
        Harm::DeleteClaim => "the storage says outright that the disk is missing",
        Harm::ReleaseClaim => "the claim is seen Terminating, with those pods",
    }
}

fn case(circumstance: Circumstance) -> &'static str {
    match circumstance {
        Circumstance::HasRootMismatch => "the pod has OnRootMismatch",
        Circumstance::HasRecreate => "the strategy is Recreate",
        Circumstance::WouldOverlap => "it is a Deployment on a ReadWriteOnce claim",
        Circumstance::On(Medium::Secrets) => "it is a ConfigMap or a Secret",
        Circumstance::IsImmutable => "it is a Job or a bare pod",
        Circumstance::IsCronJob => "it is a CronJob",
        Circumstance::NeedsItsManifest => "a patch would fail or not last",
        Circumstance::HasNoController => "the pod has no controller",
        Circumstance::KeepsOldPods => "it is a StatefulSet or a ReplicaSet",
        Circumstance::CannotRestart => "kubectl cannot restart its kind",
        Circumstance::IsManaged => "Helm, GitOps or an operator manages it",
        Circumstance::IsKeptByHand => "no tool manages it",
        Circumstance::CannotMove => "the pod is tied to its node",
        Circumstance::IgnoresCordon => "it is a DaemonSet",
        Circumstance::ClaimIsPasted => "the claim is known only from pasted text",
        Circumstance::DataIsKept => "no disk would go with the claim",
        Circumstance::MayGrow => "a driver provisioned it",
        Circumstance::ClassForbidsGrowth => "its class does not allow expansion",
        Circumstance::AwaitsGrowth => "the claim already asks for more",
        Circumstance::IsXfs => "it is XFS",
        Circumstance::PluginIsDown | Circumstance::ControllerIsDown => "it is down",
        Circumstance::OldNodeIsUnseen => "that node was not seen",
        Circumstance::OldNodeIsCordoned => "that node is cordoned",
        Circumstance::CouldHaveWaited => "mountguard's rejection names a mode that suits",
        Circumstance::WasNotGated => "the claim's mode did not make the pod wait",
        Circumstance::WriterIsUnseen => "the writer was not seen",
        Circumstance::IsUnscheduled => "the pod has no node",
        Circumstance::BypassedScheduler => "the pod sets nodeName",
        Circumstance::RolloutRejected => "mountguard rejected a rollout",
        Circumstance::FromController => "it is a create, an attach or a detach",
        Circumstance::On(Medium::Disk) => "it is a disk",
        Circumstance::On(Medium::HostPath) => "it is a path on the node",
        Circumstance::On(Medium::Nfs) => "it is NFS",
        Circumstance::On(Medium::Smb) => "it is SMB",
        Circumstance::On(Medium::OtherShare) => "it is CephFS or another share",
        Circumstance::On(Medium::Fuse) => "it is FUSE",
        Circumstance::HasNoDevice => "it is a share or a bucket",
        other => panic!("{other:?} only ever rules a step out"),
    }
}

#[test]
fn the_page_matches_the_table() {
    assert_as_recorded(PATH, &runbook());
}

#[test]
fn whatever_can_destroy_needs_proof_and_every_placeholder_is_known() {
    let placeholder = regex::regex!(r"\{[a-z_]+\}");
    let destroys = regex::regex!(
        "fsck|xfs_repair|--force|out-of-service|blocklist|kubectl drain|delete (volumeattachment|node|pv)"
    );
    let tells_to = regex::regex!(
        "(?i)(drain|detach|taint) (the|it)\\b|delete (this|the) claim|claim anew as|run (e2)?fsck"
    );
    for step in steps(&|_| true) {
        let fix = step.word_in_full(&Facts::default());
        let (text, command) = (fix.text, fix.command.unwrap_or_default());
        let needs_proof = matches!(step.effect, Effect::Destroys(..));
        let frees_a_disk = command.contains("delete pod HOLDERS")
            && !step.given.contains(&Circumstance::DataIsKept);
        assert_eq!(destroys.is_match(&command) || frees_a_disk, needs_proof, "{command}");
        assert!(
            if needs_proof { fix.precondition.is_some() } else { !tells_to.is_match(&text) },
            "{text}"
        );
        assert!(!command.contains("finalizers"), "{command}");
        assert!(!placeholder.is_match(&format!("{text} {command}")), "{text} {command}");
    }
}
