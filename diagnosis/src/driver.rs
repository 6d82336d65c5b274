//! The pods of a volume's driver: which to read, and whether our own sidecar keeps one down.

use mountguard_model::Pod;

use crate::cause::Cause;
use crate::clues::Clues;
use crate::driver_pod::{broken_sidecar, runs};
use crate::facts::{Circumstance, Fact};
use crate::story::Story;
use crate::strength::Strength;
use crate::table::common::SIDECAR_DOWN;
use crate::words::excerpt;

/// What the chart's objects are called in the documented install.
const DEFAULT_INSTALL: &str = "mountguard";

pub(crate) fn note_facts(clues: &mut Clues, story: &Story, driver: &str, node: Option<&str>) {
    let pods = &clues.index.driver_pods;
    let facts = clues.facts_of(story);
    facts.offer(Fact::Driver, driver);
    if let Some(plugin) = node.and_then(|node| pods.find(driver, Some(node))) {
        facts.offer(Fact::Plugin, &plugin.metadata.name);
        facts.offer(Fact::PluginNamespace, &plugin.metadata.namespace);
        facts.note(Circumstance::PluginIsDown, !runs(plugin));
    }
    if let Some(controller) = pods.find(driver, None) {
        facts.offer(Fact::Controller, &controller.metadata.name);
        facts.offer(Fact::ControllerNamespace, &controller.metadata.namespace);
        facts.offer(Fact::ServiceAccount, controller.service_account());
        facts.note(Circumstance::ControllerIsDown, !runs(controller));
    }
}

/// Blames our sidecar for this cause, if it keeps the driver's pod on this node, or else its
/// controller, from running.
pub(crate) fn blame_sidecar(
    clues: &mut Clues,
    story: &Story,
    cause: &'static Cause,
    (driver, node): (&str, Option<&str>),
) -> bool {
    let index = clues.index;
    let Some(pod) = index.driver_pods.find(driver, node) else { return false };
    let Some(evidence) = describe_broken_sidecar(pod) else { return false };
    let clue = clues.add(story, cause, Strength::Exact, evidence);
    clue.variant = Some(&SIDECAR_DOWN);
    let install = index.installs.first();
    for (fact, name) in [
        (Fact::Plugin, &*pod.metadata.name),
        (Fact::PluginNamespace, &pod.metadata.namespace),
        (Fact::Install, install.map_or(DEFAULT_INSTALL, |it| &it.name)),
        (Fact::InstallNamespace, install.map_or(DEFAULT_INSTALL, |it| &it.namespace)),
    ] {
        clue.facts.offer(fact, name);
    }
    true
}

fn describe_broken_sidecar(pod: &Pod) -> Option<String> {
    let (sidecar, waiting) = broken_sidecar(pod)?;
    Some(format!(
        "mountguard's sidecar in the driver's pod {}, with the image {}, is in {}",
        pod.metadata.full_name(),
        sidecar.image,
        excerpt(&format!("{} {}", waiting.reason, waiting.message)),
    ))
}
