//! Writes docs/causes.md from the table, and fails if the two differ.

use std::fmt::Write;

use mountguard_fixtures::recorded::assert_as_recorded;

use crate::cause::Advice;
use crate::facts::{Circumstance, Facts};
use crate::fix::Step;
use crate::table::{self, multi_attach};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/causes.md");
const INTRODUCTION: &str = "\
# Causes

<!-- Generated from diagnosis/src/table. Rewrite it with: UPDATE_RECORDED=1 cargo test -p mountguard-diagnosis runbook -->

Every answer that [`kubectl mountguard why`](plugin.md) can give. It fills in the words in capitals where it knows them,
and leaves out the steps that do not apply.

| Cause | Meaning |
|---|---|
";

pub(super) fn steps() -> impl Iterator<Item = &'static Step> {
    let variants = multi_attach::ALL.iter().map(|variant| &variant.advice);
    table::causes().map(|cause| &cause.advice).chain(variants).flat_map(|it| it.fix)
}

fn runbook() -> String {
    let mut page = INTRODUCTION.to_owned();
    for cause in table::causes() {
        writeln!(page, "| [`{0}`](#{0}) | {1} |", cause.id, cause.advice.summary).unwrap();
    }
    for cause in table::causes() {
        entry(&mut page, &format!("## {}", cause.id), &cause.advice);
        if *cause == table::attach::MULTI_ATTACH {
            for variant in multi_attach::ALL {
                entry(&mut page, &format!("### Variant {}", variant.id), &variant.advice);
            }
        }
    }
    page
}

fn entry(page: &mut String, heading: &str, advice: &Advice) {
    writeln!(page, "\n{heading}\n\n{} {}\n", advice.summary, advice.waiting.sentence()).unwrap();
    for step in advice.fix {
        let fix = step.fill(&Facts::default());
        let case = step.given.map(|given| format!("*{}:* ", case(given))).unwrap_or_default();
        let warning = fix.precondition.map(|it| format!("**Only if {it}.** ")).unwrap_or_default();
        writeln!(page, "- {case}{warning}{}", fix.text).unwrap();
        if let Some(command) = fix.command {
            writeln!(page, "  ```sh\n  {command}\n  ```").unwrap();
        }
    }
}

fn case(circumstance: Circumstance) -> &'static str {
    match circumstance {
        Circumstance::HasRootMismatch => "With OnRootMismatch",
        Circumstance::HasMountOption => "With MountOption",
        Circumstance::HasRecreate => "With Recreate",
        Circumstance::HasObjects => "With the cluster's objects",
        Circumstance::IsBarePod => "For a pod with no template to patch",
        Circumstance::IsUnscheduled => "Before scheduling",
        Circumstance::BypassedScheduler => "With nodeName",
        Circumstance::RolloutRejected => "If mountguard rejected a rollout",
        Circumstance::FromController => "For a create, an attach or a detach",
    }
}

#[test]
fn the_page_matches_the_table() {
    assert_as_recorded(PATH, &runbook());
}

#[test]
fn dangerous_steps_state_a_precondition_and_every_placeholder_is_known() {
    let placeholder = regex::Regex::new(r"\{[a-z_]+\}").unwrap();
    for step in steps() {
        let fix = step.fill(&Facts::default());
        let words = format!("{} {}", fix.text, fix.command.unwrap_or_default());
        let dangers = [
            "fsck",
            "by force",
            "out-of-service",
            "blocklist",
            "delete volumeattachment",
            "delete node",
            "drain",
        ];
        assert!(
            fix.precondition.is_some() || !dangers.iter().any(|it| words.contains(it)),
            "{words}"
        );
        assert!(!placeholder.is_match(&words), "{words}");
    }
}
