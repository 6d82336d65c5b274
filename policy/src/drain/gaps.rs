//! What the survey lacks that could change the forecast.

use std::collections::BTreeSet;

use itertools::Itertools;
use mountguard_model::Kind;

use super::budget::budgets_of;
use super::mover::{Mover, has_our_pin};
use super::outcome::Gap;
use super::scene::Scene;
use crate::source::VolumeSource;

pub(super) fn find(scene: &Scene, movers: &[Mover]) -> BTreeSet<Gap> {
    let survey = scene.survey;
    let mut gaps: BTreeSet<_> = movers.iter().flat_map(|it| of_pod(it, scene)).collect();
    if !survey.is_of_whole_cluster {
        let pods = || survey.pods.values().map(|it| &*it.pod);
        let unknown =
            pods().map(|it| &it.spec.node_name).filter(|it| !survey.nodes.contains_key(*it));
        gaps.extend(unknown.cloned().map(Gap::Node));
        let is_alone = !scene.others.is_empty() && pods().all(|it| scene.is_on_drained(it));
        gaps.extend(is_alone.then_some(Gap::PodsElsewhere));
        let namespace = pods().map(|it| &it.metadata.namespace).all_equal_value();
        gaps.extend(namespace.ok().cloned().map(Gap::OtherNamespaces));
    }
    if movers.is_empty() {
        return gaps;
    }
    let needs_drivers = movers.iter().any(|it| !it.drivers.is_empty() || !it.need.disks.is_empty());
    for name in scene.others.iter().map(|it| &it.metadata.name) {
        if needs_drivers && !survey.csi_nodes.contains_key(name) {
            gaps.insert(Gap::CsiNode(name.clone()));
        }
        if survey.nodes.get(name).is_some_and(|it| it.allocatable.is_empty()) {
            gaps.insert(Gap::Allocatable(name.clone()));
        }
    }
    let has_shares =
        movers.iter().flat_map(|it| &it.shares).map(|it| &it.identity).duplicates().next();
    let selects_namespaces = movers.iter().any(|it| {
        let affinity = &it.pod.spec.affinity;
        let mut terms =
            affinity.pod_affinity.required.iter().chain(&affinity.pod_anti_affinity.required);
        terms.any(|it| it.namespace_selector.is_some())
    });
    let needs_namespaces = has_shares.is_some() || selects_namespaces;
    gaps.extend(
        (needs_namespaces && !survey.has_listed(Kind::Namespace)).then_some(Gap::Namespaces),
    );
    gaps.extend(
        (needs_drivers && !survey.has_listed(Kind::VolumeAttachment)).then_some(Gap::Attachments),
    );
    gaps.extend(survey.budgets.is_none().then_some(Gap::Budgets));
    gaps
}

fn of_pod(mover: &Mover, scene: &Scene) -> Vec<Gap> {
    let (pod, survey) = (mover.pod, scene.survey);
    let uncounted =
        budgets_of(pod, survey).into_iter().filter(|it| it.status.observed_generation.is_none());
    let mut gaps = uncounted.map(|it| Gap::BudgetStatus(it.metadata.full_name())).collect_vec();
    if pod.metadata.controller().is_none() {
        return gaps;
    }
    gaps.extend(mover.consumer.sources().iter().filter_map(|source| match source {
        VolumeSource::Disk(_) => Some(Gap::Zone(mover.name())),
        VolumeSource::Claim(it) if survey.view.claim(it).is_none() => Some(Gap::Claim(it.clone())),
        VolumeSource::Claim(it) => survey.volume_of(it).is_none().then(|| Gap::Volume(it.clone())),
    }));
    if survey.template_of(pod).is_none() {
        gaps.push(if has_our_pin(pod, survey) { Gap::AssumedOurPin } else { Gap::Template }(
            mover.name(),
        ));
    }
    gaps
}
