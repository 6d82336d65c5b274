//! The answers for everything that a question is about.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{Kind, ObjectRef, Pod, PodPhase};

use crate::clues::Clues;
use crate::conclusion::conclude;
use crate::diagnose::{Diagnosis, examine};
use crate::facts::Fact;
use crate::index::Index;
use crate::sick_node::{self, Diagnoses};
use crate::story::Volumes;
use crate::{findings, ownership};

/// What the question is about.
#[derive(Debug, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    /// Without their namespaces. Empty for whatever is stuck.
    pub targets: Vec<ObjectRef>,
}

#[derive(Debug)]
pub struct Report {
    /// The surest first. Text that names no object has no subject.
    pub stuck: Vec<(Option<ObjectRef>, Diagnosis)>,
    /// Objects that were asked for, and have nothing wrong with their volumes.
    pub healthy: Vec<(ObjectRef, Diagnosis)>,
    /// How many pods and claims wait, but are too young to be called stuck.
    pub too_young: usize,
    /// How many pods with a claim are terminating, or in no known phase. They are not examined.
    pub leaving: usize,
    /// What files have errors about, but do not contain. It was taken to be gone.
    pub left_out: Vec<ObjectRef>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0} was not found")]
pub struct NotFound(ObjectRef);

impl Scope {
    /// Pasted text may not say which namespace it is from.
    fn covers(&self, id: &ObjectRef) -> bool {
        id.namespace.is_empty() || self.namespace.as_ref().is_none_or(|only| *only == id.namespace)
    }

    fn names(&self, id: &ObjectRef) -> bool {
        self.covers(id) && self.targets.iter().any(|it| it.kind == id.kind && it.name == id.name)
    }

    /// The objects to examine: those that were named, with their pods, or else all that look stuck.
    pub fn subjects(&self, index: &Index) -> BTreeSet<ObjectRef> {
        let known = index.pods.keys().chain(index.claims.keys()).chain(index.workloads.keys());
        let known = known.chain(index.messages.keys()).filter(|id| self.covers(id));
        let gone = gone(index);
        let is_wanted = |id: &&ObjectRef| {
            let (pod, claim, workload) =
                (index.pods.get(*id), index.claims.get(*id), index.workloads.get(*id));
            if gone.contains(id) {
                return false;
            }
            if !self.targets.is_empty() {
                let owners = pod.map(|pod| [pod.metadata.owner(), index.workload_of(pod)]);
                let mut above = owners.into_iter().flatten().flatten().chain([index.top_of(id)]);
                return self.names(id) || above.any(|owner| self.names(&owner));
            }
            match (pod, claim, workload) {
                (Some(pod), ..) if index.pasted.contains(*id) => {
                    pod.is_stuck() || index.messages.contains_key(*id)
                }
                (Some(pod), ..) => {
                    pod.is_stuck()
                        || findings::on_volumes(index, pod).next().is_some()
                        || !pod.has_finished() && ownership::may_be_our_doing(index, pod)
                        || is_alone(index, pod)
                }
                (_, Some(claim), _) => claim.is_stuck(),
                (.., Some(workload)) => workload.lacks_pods(),
                _ => id.kind != Kind::Node || index.pasted.contains(*id),
            }
        };
        known.filter(is_wanted).cloned().collect()
    }
}

/// Events outlive what they are about. A dump shows that only for the namespaces of which it has
/// others of that kind.
fn gone(index: &Index) -> HashSet<&ObjectRef> {
    let stored = || index.pods.keys().chain(index.claims.keys()).chain(index.workloads.keys());
    let dumped: HashSet<_> = stored().map(|id| (id.kind, &id.namespace)).collect();
    let is_gone = |id: &&ObjectRef| {
        let is_shown =
            index.is_live || !id.kind.is_namespaced() || dumped.contains(&(id.kind, &id.namespace));
        let is_there = index.pods.contains_key(*id)
            || index.claims.contains_key(*id)
            || index.workloads.contains_key(*id);
        index.listed.contains(&id.kind) && is_shown && !is_there && !index.pasted.contains(*id)
    };
    index.messages.keys().filter(is_gone).collect()
}

/// Those that a dump has errors about, and may just have left out.
fn left_out(index: &Index, scope: &Scope) -> Vec<ObjectRef> {
    let has_an_error = |id: &&ObjectRef| {
        let mut clues = Clues::new(index, None);
        clues.read(None, &index.messages_on(id, ""));
        !clues.current.is_empty()
    };
    let absent = gone(index).into_iter().filter(|id| id.kind.is_namespaced() && scope.covers(id));
    absent.filter(has_an_error).cloned().sorted().collect()
}

/// A dump of a single pod is a question about that pod, even if it runs.
fn is_alone(index: &Index, pod: &Pod) -> bool {
    !index.is_live && index.pods.len() == 1 && pod.started().is_some()
}

impl Report {
    pub fn new(index: &Index, scope: &Scope, now: Option<Timestamp>) -> Result<Self, NotFound> {
        let subjects = scope.subjects(index);
        let is_named = |target: &ObjectRef| {
            subjects.iter().any(|id| id.kind == target.kind && id.name == target.name)
        };
        let is_only_text = index.listed.is_empty() && index.pasted.is_empty();
        let owns_a_pod = |target: &ObjectRef| {
            target.kind.is_workload()
                && !index.listed.contains(&target.kind)
                && !subjects.is_empty()
        };
        if let Some(target) =
            scope.targets.iter().find(|it| !is_named(it) && !is_only_text && !owns_a_pod(it))
        {
            return Err(NotFound(target.clone()));
        }

        // A stuck pod's answer covers its claims.
        let waiting =
            subjects.iter().filter_map(|id| index.pods.get(id)).filter(|pod| pod.is_stuck());
        let covered: HashSet<_> =
            waiting.flat_map(|pod| pod.claims().map(|(_, claim)| claim)).collect();
        let subjects: Vec<_> =
            subjects.iter().filter(|id| !covered.contains(id) || scope.names(id)).collect();

        // Text that names no object is about the only one that there is, unless it names a volume
        // which that one does not have.
        let only = subjects.iter().exactly_one().ok();
        let volumes = only
            .and_then(|id| index.pod(id))
            .map(|pod| Volumes::of_pod(index, pod))
            .unwrap_or_default();
        let (loose, foreign): (Vec<_>, Vec<_>) =
            index.unattributed.iter().partition(|it| only.is_some() && !volumes.lack_that_of(it));
        let first_clues = |namespace: &str| {
            let mut clues = Clues::new(index, now);
            clues.facts.offer(Fact::Namespace, namespace);
            clues.facts.offer(Fact::Namespace, scope.namespace.as_deref().unwrap_or_default());
            clues
        };
        let mut diagnoses = Diagnoses::new();
        for id in subjects {
            let found = examine(first_clues(&id.namespace), id, !scope.targets.is_empty(), &loose);
            let entry = diagnoses.entry(Some(index.top_of(id))).or_default();
            if found.strength() >= entry.strength() {
                *entry = found;
            }
        }
        if scope.targets.is_empty() {
            sick_node::gather(index, now, |pod| scope.covers(pod), &mut diagnoses);
        }
        let has_answer = diagnoses.values().any(|diagnosis| !diagnosis.causes.is_empty());
        let has_no_objects =
            index.listed.is_empty() && (index.pods.is_empty() || !index.messages.is_empty());
        let must_answer = has_no_objects && !has_answer;
        let mut clues = first_clues("");
        clues.read(None, &if must_answer { index.unattributed.iter().collect() } else { foreign });
        if must_answer || !clues.is_empty() {
            let about = scope.targets.first().cloned().filter(|_| is_only_text);
            diagnoses.insert(about, Diagnosis { causes: conclude(clues), ..Diagnosis::default() });
        }

        let (mut stuck, fine): (Vec<_>, Vec<_>) =
            diagnoses.into_iter().partition(|(_, it)| !it.causes.is_empty());
        stuck.sort_by_key(|(_, it)| Reverse((it.strength(), !it.affected.is_empty())));
        let is_asked = |(id, diagnosis): &(ObjectRef, Diagnosis)| match id.kind {
            Kind::Pod => diagnosis.timeline.is_some() || scope.names(id),
            kind => kind == Kind::PersistentVolumeClaim && scope.names(id),
        };
        let too_young = fine.iter().filter(|(_, it)| it.is_too_young).count();
        let fine = fine.into_iter().filter_map(|(id, diagnosis)| Some((id?, diagnosis)));
        let is_leaving = |pod: &&Pod| {
            let is_unknown = pod.status.phase == PodPhase::Unknown && pod.node().is_some();
            (pod.metadata.is_terminating() || is_unknown)
                && pod.claims().next().is_some()
                && scope.covers(&pod.id())
        };
        let leaving = index.pods().filter(|_| scope.targets.is_empty()).filter(is_leaving).count();
        let is_about_files = !index.is_live && scope.targets.is_empty();
        let left_out = if is_about_files { left_out(index, scope) } else { Vec::new() };
        Ok(Self { stuck, healthy: fine.filter(is_asked).collect(), too_young, leaving, left_out })
    }
}
