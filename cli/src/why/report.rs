//! Chooses the objects to look at, and turns their clues into the answer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::bail;
use serde::Serialize;

use super::case::{Case, Clue};
use super::snapshot::{Message, Snapshot};
use super::timeline::Timeline;
use super::{Scope, claim, pod, sick_node};
use crate::cause::{Circumstance, Fact, Fix, Strength, Waiting};
use crate::object::{Claim, Id, Kind, Pod};

/// In a cluster, something younger than this with no error is starting, not stuck.
pub(super) const STARTING_SECONDS: i64 = 30;

#[derive(Serialize)]
pub(super) struct Report {
    /// The surest first. Those of one object are together.
    pub diagnoses: Vec<Diagnosis>,
    /// Objects that were asked for by name, and have nothing wrong with their volumes.
    pub healthy: Vec<Healthy>,
    pub unread: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Diagnosis {
    /// `pod/NAME`, or `input` for text that names no object.
    pub object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub cause: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<&'static str>,
    pub confidence: Confidence,
    pub summary: &'static str,
    pub waiting_helps: Waiting,
    pub evidence: Vec<String>,
    pub fix: Vec<Fix>,
    /// The pods of a sick node, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affected: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

#[derive(Serialize)]
pub(super) struct Healthy {
    pub object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeline: Option<Timeline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Confidence {
    Low,
    Medium,
    High,
}

/// What was found out about one object.
#[derive(Default)]
pub(super) struct Outcome {
    /// The best first. Empty if nothing is wrong.
    pub clues: Vec<Clue>,
    pub timeline: Option<Timeline>,
    pub affected: Vec<Id>,
}

/// Text that names no object has no key.
pub(super) type Outcomes = BTreeMap<Option<Id>, Outcome>;

impl Outcome {
    pub(super) fn strength(&self) -> Option<Strength> {
        self.clues.first().map(|clue| clue.strength)
    }
}

/// The objects to examine: those that were named, with their pods, or else all that look stuck.
pub(super) fn subjects(snapshot: &Snapshot, scope: &Scope) -> BTreeSet<Id> {
    let known = snapshot.pods.keys().chain(snapshot.claims.keys()).chain(snapshot.workloads.keys());
    let known = known.chain(snapshot.messages.keys()).filter(|id| scope.covers(id));
    // Events outlive what they are about.
    let is_gone = |id: &Id| snapshot.listed.contains(&id.kind) && !snapshot.sketches.contains(id);
    let is_wanted = |id: &&Id| {
        let (pod, claim, workload) =
            (snapshot.pods.get(*id), snapshot.claims.get(*id), snapshot.workloads.get(*id));
        if pod.is_none() && claim.is_none() && workload.is_none() && is_gone(id) {
            return false;
        }
        if !scope.targets.is_empty() {
            let owners = pod
                .into_iter()
                .flat_map(|pod| [pod.metadata.owner(), snapshot.workload_of(pod)])
                .flatten();
            return scope.names(id) || scope.names(&snapshot.top_of(id)) || { owners }
                .any(|owner| scope.names(&owner));
        }
        match (pod, claim, workload) {
            (Some(pod), ..) if snapshot.sketches.contains(*id) => {
                pod.is_stuck() || snapshot.messages.contains_key(*id)
            }
            (Some(pod), ..) => {
                pod.is_stuck()
                    || pod::findings(snapshot, pod).next().is_some()
                    || is_alone(snapshot, pod)
            }
            (_, Some(claim), _) => claim.is_stuck(),
            (.., Some(workload)) => workload.lacks_pods(id.kind),
            _ => id.kind != Kind::Node || snapshot.sketches.contains(*id),
        }
    };
    known.filter(is_wanted).cloned().collect()
}

/// A dump of a single pod is a question about that pod, even if it runs.
fn is_alone(snapshot: &Snapshot, pod: &Pod) -> bool {
    !snapshot.is_live && snapshot.pods.len() == 1 && pod.started().is_some()
}

impl Report {
    pub(super) fn new(snapshot: &Snapshot, scope: &Scope) -> anyhow::Result<Self> {
        let subjects = subjects(snapshot, scope);
        let is_named = |target: &Id| {
            subjects.iter().any(|id| id.kind == target.kind && id.name == target.name)
        };
        let is_only_text = snapshot.listed.is_empty() && snapshot.sketches.is_empty();
        let owns_a_pod = |target: &Id| {
            target.kind.is_workload()
                && !snapshot.listed.contains(&target.kind)
                && !subjects.is_empty()
        };
        if let Some(target) =
            scope.targets.iter().find(|it| !is_named(it) && !is_only_text && !owns_a_pod(it))
        {
            bail!(
                "{target} was not found{}",
                if snapshot.is_live { ". Is it in another namespace?" } else { " in the input" }
            );
        }

        // A stuck pod's answer covers its claims.
        let waiting =
            subjects.iter().filter_map(|id| snapshot.pods.get(id)).filter(|pod| pod.is_stuck());
        let covered: HashSet<_> =
            waiting.flat_map(|pod| pod.claims().map(|(_, claim)| claim)).collect();
        let subjects: Vec<_> =
            subjects.iter().filter(|id| !covered.contains(id) || scope.names(id)).collect();

        let loose: Vec<_> = snapshot.loose.iter().collect();
        let only = if let [only] = subjects[..] { Some(only) } else { None };
        let mut outcomes = Outcomes::new();
        for id in subjects {
            let outcome = examine(snapshot, scope, id, if only.is_some() { &loose } else { &[] });
            let entry = outcomes.entry(Some(snapshot.top_of(id))).or_default();
            if outcome.strength() >= entry.strength() {
                *entry = outcome;
            }
        }
        if scope.targets.is_empty() {
            sick_node::gather(snapshot, scope, &mut outcomes);
        }
        let has_answer = outcomes.values().any(|outcome| !outcome.clues.is_empty());
        let has_no_objects = snapshot.listed.is_empty()
            && (snapshot.pods.is_empty() || !snapshot.messages.is_empty());
        if !loose.is_empty() && only.is_none() || has_no_objects && !has_answer {
            let mut case = Case::new(snapshot);
            case.facts.offer(Fact::Namespace, scope.namespace.as_deref().unwrap_or_default());
            case.hear(&loose, |_, _| false);
            if !case.is_empty() || has_no_objects && !has_answer {
                let about = scope.targets.first().cloned().filter(|_| is_only_text);
                outcomes.insert(about, Outcome { clues: case.verdict(), ..Outcome::default() });
            }
        }
        Ok(Self::from_outcomes(snapshot, scope, outcomes))
    }

    fn from_outcomes(snapshot: &Snapshot, scope: &Scope, outcomes: Outcomes) -> Self {
        let mut outcomes: Vec<_> = outcomes.into_iter().collect();
        outcomes.sort_by_key(|(_, it)| Reverse((it.strength(), !it.affected.is_empty())));
        let mut report =
            Self { diagnoses: Vec::new(), healthy: Vec::new(), unread: snapshot.unread.clone() };
        for (id, Outcome { clues, mut timeline, mut affected }) in outcomes {
            let object = id.as_ref().map_or_else(|| "input".into(), ToString::to_string);
            let namespace = id.as_ref().map(|id| id.namespace.clone()).unwrap_or_default();
            if clues.is_empty() {
                let is_asked = id.is_some_and(|id| {
                    id.kind == Kind::Pod && (timeline.is_some() || scope.names(&id))
                        || id.kind == Kind::PersistentVolumeClaim && scope.names(&id)
                });
                report.healthy.extend(is_asked.then_some(Healthy { object, namespace, timeline }));
                continue;
            }
            for clue in clues {
                let advice = clue.variant.map_or(&clue.cause.advice, |variant| &variant.advice);
                report.diagnoses.push(Diagnosis {
                    object: object.clone(),
                    namespace: namespace.clone(),
                    cause: clue.cause.id,
                    variant: clue.variant.map(|variant| variant.id),
                    confidence: match clue.strength {
                        Strength::Exact => Confidence::High,
                        Strength::Likely | Strength::Vague => Confidence::Medium,
                        Strength::Faint | Strength::Bare => Confidence::Low,
                    },
                    summary: advice.summary,
                    waiting_helps: advice.waiting,
                    fix: advice.fix_for(&clue.facts),
                    evidence: clue.evidence,
                    affected: affected
                        .drain(..)
                        .map(|pod| format!("{}/{}", pod.namespace, pod.name))
                        .collect(),
                    timeline: timeline.take(),
                });
            }
        }
        report
    }
}

fn examine(snapshot: &Snapshot, scope: &Scope, id: &Id, loose: &[&Message]) -> Outcome {
    let mut case = Case::new(snapshot);
    case.facts.offer(Fact::Namespace, &id.namespace);
    case.facts.offer(Fact::Namespace, scope.namespace.as_deref().unwrap_or_default());
    case.hear(loose, |_, _| false);
    let is_sketch = snapshot.sketches.contains(id);
    let mut timeline = None;
    let (is_stuck, created) = if let Some(pod) = snapshot.pods.get(id) {
        timeline = Timeline::of(snapshot, pod);
        pod::examine(&mut case, pod, timeline.as_ref());
        (pod.is_stuck(), pod.metadata.creation_timestamp)
    } else if id.kind == Kind::PersistentVolumeClaim {
        claim::examine(&mut case, id);
        let claim = snapshot.claims.get(id);
        (claim.is_some_and(Claim::is_stuck), claim.and_then(|it| it.metadata.creation_timestamp))
    } else {
        other(&mut case, id);
        (false, None)
    };

    let is_starting = snapshot.is_live
        && scope.targets.is_empty()
        && !snapshot.has_lasted(created, STARTING_SECONDS);
    let has_no_error = case.is_empty();
    let clues = case.verdict();
    let strength = clues.first().map_or(Strength::Bare, |clue| clue.strength);
    let is_fine = match (is_stuck, snapshot.pods.contains_key(id)) {
        (true, _) => is_starting && strength < Strength::Likely,
        (false, true) if !is_sketch => strength == Strength::Bare,
        (false, _) => has_no_error,
    };
    if is_fine {
        return Outcome { timeline: timeline.filter(|_| !is_stuck), ..Outcome::default() };
    }
    Outcome { clues, timeline, affected: Vec::new() }
}

/// A workload that cannot make its pods, or anything that is known only by its messages.
fn other(case: &mut Case, id: &Id) {
    let snapshot = case.snapshot;
    let workload = snapshot.workloads.get(id);
    case.facts.note(Circumstance::HasObjects, workload.is_some());
    match id.kind {
        Kind::Pod => case.facts.offer(Fact::Pod, &id.name),
        Kind::Node => case.facts.offer(Fact::Node, &id.name),
        Kind::ReplicaSet if workload.is_none() => {}
        _ => case.facts.offer(Fact::Workload, &snapshot.top_of(id).to_string()),
    }
    let mut messages = snapshot.messages_on(id, workload.map_or("", |it| &it.metadata.uid));
    let mut failures = Vec::new();
    if let Some(workload) = workload {
        messages.retain(|message| message.reason == "FailedCreate" && workload.lacks_pods(id.kind));
        // It lasts, where an event expires after an hour.
        let conditions = workload.status.iter().flat_map(|status| &status.conditions);
        failures.extend(conditions.filter(|it| it.r#type == "ReplicaFailure" && it.holds()).map(
            |failure| {
                Message::new(format!("status of {id}"), format!("FailedCreate {}", failure.message))
            },
        ));
        // Each retry differs only in the name that the pod would have had.
        messages.drain(..messages.len().saturating_sub(1));
    }
    messages.extend(failures.iter().filter(|_| messages.is_empty()).collect::<Vec<_>>());
    case.hear(&messages, |_, _| false);
}
