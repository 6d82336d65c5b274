//! The answers for everything that a question is about.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{Kind, ObjectRef, Pod};

use crate::clues::Clues;
use crate::conclusion::{Conclusion, conclude};
use crate::diagnose::{Diagnosis, examine, may_trouble_pod};
use crate::facts::Fact;
use crate::index::Index;
use crate::sick_node::{self, Diagnoses};
use crate::story::Volumes;
use crate::table::attach::MULTI_ATTACH;
use crate::table::teardown::NODE_UNREACHABLE;
use crate::{queue, release, restore, upkeep};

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
    /// Claims and volumes that a node has mounted for no pod, with nothing to show for how long.
    pub undated: Vec<ObjectRef>,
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

    /// The objects to examine: those that were named, with their pods or their line, or else all that look stuck.
    pub fn subjects(&self, index: &Index) -> BTreeSet<ObjectRef> {
        let known = index.pods.keys().chain(index.claims.keys()).chain(index.workloads.keys());
        let known = known.chain(index.snapshots.keys()).chain(index.messages.keys());
        let known = known.filter(|id| self.covers(id) && index.volume(id).is_none());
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
                let mut awaited =
                    pod.filter(|it| it.is_waiting()).into_iter().flat_map(|it| it.claims());
                return self.names(id)
                    || above.any(|owner| self.names(&owner))
                    || awaited.any(|(_, claim)| self.names(&claim));
            }
            match (pod, claim, workload) {
                (Some(pod), ..) if index.pasted.contains(*id) => {
                    pod.is_stuck() || index.messages.contains_key(*id)
                }
                (Some(pod), ..) => may_trouble_pod(index, pod) || is_alone(index, pod),
                (_, Some(claim), _) => claim.is_stuck() || upkeep::may_trouble_claim(index, claim),
                (.., Some(workload)) => workload.lacks_pods(),
                _ if id.kind == Kind::VolumeSnapshot => restore::has_failed(index, id),
                _ => id.kind != Kind::Node || index.pasted.contains(*id),
            }
        };
        known.filter(is_wanted).cloned().chain(self.volumes_and_attachments(index)).collect()
    }

    fn volumes_and_attachments(&self, index: &Index) -> Vec<ObjectRef> {
        let claimed: HashSet<_> = index.claims.values().map(|it| &it.spec.volume_name).collect();
        // A volume is in the namespace of its claim, even when that has gone.
        let is_surveyed = |claim: Option<ObjectRef>| {
            self.targets.is_empty() && claim.map_or(self.namespace.is_none(), |it| self.covers(&it))
        };
        let volumes = index.volumes.values().filter(|it| {
            let is_claimed = claimed.contains(&it.metadata.name);
            self.names(&it.id())
                || is_surveyed(it.claim()) && upkeep::may_trouble_volume(index, it, is_claimed)
        });
        let attachments = index.attachments().filter_map(|it| {
            let (id, volume) =
                (it.metadata.id(Kind::VolumeAttachment), &it.spec.source.persistent_volume_name);
            let is_stray = !index.volumes.contains_key(volume) && !claimed.contains(volume);
            (self.names(&id) || is_surveyed(None) && is_stray && release::is_detaching(it))
                .then_some(id)
        });
        volumes.map(|it| it.id()).chain(attachments).collect()
    }
}

/// Events outlive what they are about. A dump shows that only for the namespaces of which it has
/// others of that kind.
fn gone(index: &Index) -> HashSet<&ObjectRef> {
    let stored = || index.pods.keys().chain(index.claims.keys()).chain(index.workloads.keys());
    let dumped: HashSet<_> =
        stored().chain(index.snapshots.keys()).map(|id| (id.kind, &id.namespace)).collect();
    let is_gone = |id: &&ObjectRef| {
        let is_shown =
            index.is_live || !id.kind.is_namespaced() || dumped.contains(&(id.kind, &id.namespace));
        index.listed.contains(&id.kind) && is_shown && !index.has(id) && !index.pasted.contains(*id)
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

/// It is asked about, even if it runs.
fn is_alone(index: &Index, pod: &Pod) -> bool {
    index.has_only_one_pod() && pod.started().is_some()
}

/// The answer for a pod that waits for a dead node's volume names its holder, and has the same fix.
fn drop_stranded_holders(index: &Index, scope: &Scope, diagnoses: &mut Diagnoses) {
    let claims_of = |id: &ObjectRef| {
        let of_pod = index.pod(id).map(|pod| pod.claims().map(|(_, claim)| claim).collect_vec());
        of_pod.unwrap_or_else(|| vec![id.clone()])
    };
    let awaits_the_node = |it: &Conclusion| {
        *it.cause == MULTI_ATTACH && matches!(it.variant_id(), Some("dead-node" | "unready-node"))
    };
    let waiting = diagnoses.iter().filter(|(_, it)| it.causes.iter().any(awaits_the_node));
    let awaited: HashSet<_> =
        waiting.filter_map(|(id, _)| id.as_ref()).flat_map(claims_of).collect();
    diagnoses.retain(|id, diagnosis| {
        let is_stranded =
            matches!(&diagnosis.causes[..], [only] if *only.cause == NODE_UNREACHABLE);
        let unasked = id.as_ref().filter(|id| is_stranded && !scope.names(id));
        unasked.is_none_or(|id| !claims_of(id).iter().any(|it| awaited.contains(it)))
    });
}

/// One answer stands for all the pods that wait in a line for the same reason, however many they
/// are. Takes the others out of the subjects, and returns each group under its first pod.
fn fold_lines(
    clues: &Clues,
    scope: &Scope,
    subjects: &mut Vec<&ObjectRef>,
) -> HashMap<ObjectRef, Vec<ObjectRef>> {
    let unnamed = subjects.iter().filter(|id| !scope.names(id));
    let waiting = unnamed.filter_map(|id| clues.index.pod(id)).filter(|it| it.is_waiting());
    let mut groups = queue::groups(clues, waiting);
    groups.retain(|it| it.len() > 1);
    let followers: HashSet<_> = groups.iter().flat_map(|it| &it[1..]).collect();
    subjects.retain(|id| !followers.contains(id));
    groups.into_iter().map(|it| (it[0].clone(), it)).collect()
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

        // A stuck pod's answer covers its claims, as long as they wait for a volume. One that is
        // gated has not come to them yet.
        let waiting = subjects.iter().filter_map(|id| index.pods.get(id));
        let waiting = waiting.filter(|pod| pod.is_stuck() && !pod.has_our_gate());
        let is_waiting = |id: &ObjectRef| {
            index.claim(id).is_none_or(|it| it.is_stuck() && !it.metadata.is_terminating())
        };
        let covered: HashSet<_> = waiting
            .flat_map(|pod| pod.claims().map(|(_, claim)| claim))
            .filter(is_waiting)
            .collect();
        let mut subjects: Vec<_> =
            subjects.iter().filter(|id| !covered.contains(id) || scope.names(id)).collect();
        let mut lines = fold_lines(&Clues::new(index, now), scope, &mut subjects);

        // Text that names no object is about the only one that there is, or the only pod that waits,
        // unless it names a volume which that one does not have.
        let waiting = subjects.iter().filter(|id| index.pod(id).is_some_and(Pod::is_stuck));
        let only = subjects.iter().exactly_one().ok().or(waiting.exactly_one().ok()).copied();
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
            let loose = if only == Some(id) { &loose[..] } else { &[] };
            let mut found =
                examine(first_clues(&id.namespace), id, !scope.targets.is_empty(), loose);
            found.affected = lines.remove(id).unwrap_or_default();
            let entry = diagnoses.entry(Some(index.top_of(id))).or_default();
            if found.strength() >= entry.strength() {
                *entry = found;
            }
        }
        drop_stranded_holders(index, scope, &mut diagnoses);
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
        stuck.sort_by_key(|(_, it)| {
            Reverse((
                it.is_of_a_volume(),
                !it.is_in_order(),
                it.strength(),
                !it.affected.is_empty(),
            ))
        });
        let is_asked = |(id, diagnosis): &(ObjectRef, Diagnosis)| match id.kind {
            Kind::Pod => diagnosis.timeline.is_some() || scope.names(id),
            // A claim's line is its answer.
            _ if index.gated_on(id).any(Pod::is_waiting) => false,
            kind => !kind.is_workload() && scope.names(id),
        };
        let too_young = fine.iter().filter(|(_, it)| it.is_too_young);
        let too_young = too_young.map(|(_, it)| it.affected.len().max(1)).sum();
        let undated =
            fine.iter().filter(|(_, it)| it.is_undated).filter_map(|(id, _)| id.clone()).collect();
        let fine = fine.into_iter().filter_map(|(id, diagnosis)| Some((id?, diagnosis)));
        let is_about_files = !index.is_live && scope.targets.is_empty();
        let left_out = if is_about_files { left_out(index, scope) } else { Vec::new() };
        Ok(Self { stuck, healthy: fine.filter(is_asked).collect(), too_young, undated, left_out })
    }
}
