//! Which claims a workload's pods need, told from its spec.

use std::collections::BTreeSet;
use std::ops::Range;

use mountguard_model::{Kind, Text, Workload};

/// Of the pods that a StatefulSet would make at once.
const MAX_MISSING: usize = 256;
/// What Kubernetes keeps of a workload's name and a dash, before five random characters.
const MAX_STEM_BYTES: usize = 58;

/// Of the pod of some name. One that has finished is absent, since it is about to be replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    Unavailable,
    Available,
}

/// The claims that each of its pods names.
pub fn shared_claims(workload: &Workload) -> impl Iterator<Item = &Text> {
    let spec = &workload.spec;
    let is_templated = |name| spec.volume_claim_templates.iter().any(|it| it.metadata.name == name);
    let volumes = spec.template.spec.volumes.iter().filter(move |it| !is_templated(&*it.name));
    volumes.filter_map(|it| Some(&it.persistent_volume_claim.as_ref()?.claim_name))
}

/// The claims of the pods that it is trying to create, given that it lacks some.
pub fn next_claims(workload: &Workload, presence: impl Fn(&str) -> Presence) -> BTreeSet<Text> {
    let shared = shared_claims(workload).cloned();
    if workload.kind != Kind::StatefulSet {
        return shared.collect();
    }
    let is_in_order = workload.spec.pod_management_policy != "Parallel";
    let pods = ordinals(workload).map(|it| format!("{}-{it}", workload.metadata.name));
    let lacking = pods.map(|pod| (presence(&pod), pod)).filter(|it| it.0 != Presence::Available);
    let tried = lacking.take(if is_in_order { 1 } else { usize::MAX });
    let missing: Vec<_> = tried.filter(|it| it.0 == Presence::Absent).take(MAX_MISSING).collect();
    let templates = &workload.spec.volume_claim_templates;
    let own = itertools::iproduct!(templates, &missing)
        .map(|(template, (_, pod))| format!("{}-{pod}", template.metadata.name).into());
    own.chain(shared.filter(|_| !missing.is_empty())).collect()
}

/// The pod of a StatefulSet that this claim is made for, if it still wants that pod.
pub fn pod_for<'a>(workload: &Workload, claim: &'a str) -> Option<&'a str> {
    let templates = workload.spec.volume_claim_templates.iter();
    let mut pods =
        templates.filter_map(|it| claim.strip_prefix(&*it.metadata.name)?.strip_prefix('-'));
    pods.find(|pod| {
        ordinal_of(&workload.metadata.name, pod).is_some_and(|it| ordinals(workload).contains(&it))
    })
}

/// Whether a pod of this name is one of its own, also if that is long gone.
pub fn has_made(workload: &Workload, pod: &str) -> bool {
    if workload.kind == Kind::StatefulSet {
        return ordinal_of(&workload.metadata.name, pod).is_some();
    }
    let stem = workload.metadata.name.bytes().chain([b'-']).take(MAX_STEM_BYTES);
    pod.as_bytes().split_last_chunk::<5>().is_some_and(|(start, _)| stem.eq(start.iter().copied()))
}

pub(crate) fn ordinal_of(set: &str, pod: &str) -> Option<i64> {
    let digits = pod.strip_prefix(set)?.strip_prefix('-')?;
    digits.parse().ok().filter(|it: &i64| *it >= 0 && it.to_string() == digits)
}

pub(crate) fn ordinals(workload: &Workload) -> Range<i64> {
    let start = workload.spec.ordinals.start;
    start..start.saturating_add(workload.spec.replicas.unwrap_or(1))
}
