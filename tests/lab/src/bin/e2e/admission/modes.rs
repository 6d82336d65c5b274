//! The four modes, from a claim, a namespace and a flag.

use mountguard_lab::objects::{claim, unplaced};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::webhook::Webhook;
use serde_json::json;

use crate::shared::{WEBHOOK, held};

crate::harness::tests! {
    Lab: each_mode_comes_from_the_flag_the_namespace_or_the_claim,
    Api: a_mistyped_mode_warns_and_the_default_applies,
    Lab: claim_annotations_can_be_switched_off,
    Api: the_mode_warn_leaves_an_event,
}

const KEY: &str = "mountguard.io/rwo";
const MODES: [&str; 4] = ["deny", "exclusive", "warn", "off"];

/// The mode, as two pods experience it.
fn felt(space: &Space) -> &'static str {
    let second = unplaced("second", "data");
    let (loose, pinned) = (space.dry_run(&second), space.dry_run(&second.on("paper-1")));
    match (loose.is_ok(), pinned.is_ok()) {
        (false, true) => "deny",
        (false, false) if pinned.rejection().contains("exclusive") => "exclusive",
        (true, true) if loose.warns("would hang on Multi-Attach") && loose.warns("Fix: ") => "warn",
        (true, true) if loose.warnings.is_empty() && pinned.warnings.is_empty() => "off",
        _ => "in between",
    }
}

fn annotate(space: &Space, mode: &str) {
    space.patch(
        "PersistentVolumeClaim",
        "data",
        &json!({"metadata": {"annotations": {KEY: mode}}}),
    );
}

fn each_mode_comes_from_the_flag_the_namespace_or_the_claim() {
    for (number, flag) in MODES.into_iter().enumerate() {
        let (label, annotation) = (MODES[(number + 1) % 4], MODES[(number + 2) % 4]);
        let webhook = Webhook::with_values(&[&format!("rwo={flag}")]);
        let space = held(webhook.space());
        until(&format!("the flag {flag}"), || felt(&space) == flag);
        space.label(KEY, label);
        until(&format!("the label {label}"), || felt(&space) == label);
        annotate(&space, &format!(" {} ", annotation.to_uppercase()));
        until(&format!("the annotation {annotation}"), || felt(&space) == annotation);
    }
}

fn a_mistyped_mode_warns_and_the_default_applies() {
    let space = WEBHOOK.space();
    space.create(&claim("data").annotation(KEY, "of"));
    let first = space.create(&unplaced("db", "data"));
    assert!(
        first.warns(
            "\"of\" on claim \"data\": valid values are deny, exclusive, queue, colocate, warn, off"
        ),
        "{first:?}"
    );
    space.try_create(&unplaced("second", "data")).rejection();
}

fn claim_annotations_can_be_switched_off() {
    let webhook = Webhook::with_values(&["claimAnnotations=false"]);
    let space = webhook.space();
    space.create(&claim("data").annotation(KEY, "off"));
    space.create(&unplaced("db", "data"));
    space.try_create(&unplaced("second", "data")).rejection();
}

fn the_mode_warn_leaves_an_event() {
    let webhook = Webhook::with_values(&["rwo=warn"]);
    let space = held(webhook.space());
    until("the index to have the holder", || felt(&space) == "warn");
    space.create(&unplaced("second", "data"));
    space.event("SecondPodAdmitted", "Admitted pod \"second\"");
    assert_eq!(webhook.reserved(&space), [""; 0]);
}
