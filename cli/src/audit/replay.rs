//! Puts every pod before the rules in the order of its creation, as if the webhook had been there.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{
    Kind, Object, ObjectMeta, ObjectRef, Pod, PodStatus, Reference, Volume, Workload,
};
use mountguard_policy::ownership::{self, Features};
use mountguard_policy::{ClusterView, Consumer, Mutation, Settings, Warning, sharing, workload};

use super::finding::{Finding, FindingKind};
use super::inventory::Inventory;

const MAX_MISSING_CLAIMS_NAMED: usize = 5;

struct Replay<'a> {
    cluster: &'a mut ClusterView,
    settings: &'a Settings,
    now: Timestamp,
    findings: &'a mut Vec<Finding>,
    /// The workloads, and the pods that have none, whose pods were judged.
    judged: HashSet<ObjectRef>,
    /// Those that already have a verdict, which their other pods would only repeat.
    reported: HashSet<ObjectRef>,
}

/// Returns how many workloads it looked at.
pub(super) fn judge(
    inventory: &mut Inventory,
    settings: &Settings,
    exempt_namespaces: &[String],
    now: Timestamp,
    findings: &mut Vec<Finding>,
) -> usize {
    let Inventory { cluster, pods, workloads, unread, .. } = inventory;
    let is_exempt = |id: &ObjectRef| exempt_namespaces.iter().any(|it| *it == id.namespace);
    // A CronJob speaks for its Jobs.
    let mut authored = workloads.iter().collect_vec();
    authored.retain(|(id, it)| !is_exempt(id) && !it.is_over() && it.metadata.owner().is_none());
    // What runs all the time has its volumes first.
    authored.sort_by_key(|(id, _)| id.kind >= Kind::Job);
    pods.sort_by_key(|pod| (!pod.has_sandbox(), pod.metadata.creation_timestamp));

    let (judged, reported) = (HashSet::new(), HashSet::new());
    let mut replay = Replay { cluster, settings, now, findings, judged, reported };
    let mut missing = BTreeSet::new();
    for (id, it) in &authored {
        replay.workload(id, it);
        let template = workload::template(it);
        let unknown = template.claims().filter(|claim| replay.cluster.claim_uid(claim).is_none());
        missing.extend(unknown.map(ToString::to_string));
    }
    for pod in pods.drain(..) {
        let id = pod.workload().unwrap_or_else(|| pod.id());
        // Only a template can show that a node was its author's choice and not the scheduler's.
        let is_pinned = |it: &Workload| it.template_spec().template.node().is_some();
        let was_placed = pod.metadata.owner().is_some()
            && id.kind != Kind::DaemonSet
            && !workloads.get(&id).is_some_and(is_pinned);
        if !is_exempt(&id) {
            replay.pod(&id, &if was_placed { unscheduled(&pod) } else { pod.clone() });
        }
        replay.cluster.apply(Object::Pod(Box::new(pod)));
    }
    for (id, it) in authored {
        // A CronJob's pod is not there most of the time, so it keeps nobody out.
        let pod = first_pod(it);
        if !replay.judged.contains(id) && replay.pod(id, &pod) && id.kind != Kind::CronJob {
            replay.cluster.apply(Object::Pod(Box::new(pod)));
        }
    }

    if !missing.is_empty() {
        let names = missing.iter().take(MAX_MISSING_CLAIMS_NAMED).join(", ");
        let more = if missing.len() > MAX_MISSING_CLAIMS_NAMED { " and more" } else { "" };
        unread.push(format!("could not judge claims that were not found: {names}{more}"));
    }
    replay.judged.len()
}

impl Replay<'_> {
    fn workload(&mut self, id: &ObjectRef, object: &Workload) {
        let mutation = workload::mutate(object, self.cluster, self.settings);
        if !mutation.patch.is_empty() {
            let changes = mutation.warnings.iter().join("\n");
            return self.findings.push(Finding::new(FindingKind::Changed, id, &changes));
        }
        let (collision, warnings) = workload::check(object, self.cluster, self.settings);
        let hang =
            collision.map(|it| Finding::new(FindingKind::WillHang, id, &it).with_fix(&it.fix));
        self.findings.extend(hang);
        self.warn(id, warnings.iter().chain(&mutation.warnings));
    }

    /// Whether the pod is admitted.
    fn pod(&mut self, id: &ObjectRef, pod: &Pod) -> bool {
        if self.judged.insert(id.clone()) {
            // Whether the cluster has that feature gate is for the webhook to find out.
            let features = Features { selinux_mount: true };
            let mutation = ownership::mutate(pod, self.cluster, self.settings, features);
            let changed = changes(&mutation).map(|it| Finding::new(FindingKind::Changed, id, &it));
            self.findings.extend(changed);
            self.warn(id, &mutation.warnings);
        }
        if self.reported.contains(id) {
            return true;
        }
        let verdict =
            sharing::judge(&Consumer::new(pod), self.cluster, &[], self.settings, self.now);
        if !verdict.conflicts.is_empty() || !verdict.warnings.is_empty() {
            self.reported.insert(id.clone());
        }
        for conflict in &verdict.conflicts {
            let kind = if conflict.rejects { FindingKind::Rejected } else { FindingKind::Warned };
            self.findings.push(Finding::new(kind, id, conflict).with_fix(&conflict.fix));
        }
        self.warn(id, &verdict.warnings);
        verdict.rejection().is_none()
    }

    fn warn<'w>(&mut self, id: &ObjectRef, warnings: impl IntoIterator<Item = &'w Warning>) {
        self.findings
            .extend(warnings.into_iter().map(|text| Finding::new(FindingKind::Warned, id, text)));
    }
}

/// As it was before the scheduler gave it a node.
fn unscheduled(pod: &Pod) -> Pod {
    let mut pod = Pod { status: PodStatus::default(), ..pod.clone() };
    pod.spec.node_name.clear();
    pod
}

/// A pod as the workload would make one.
fn first_pod(workload: &Workload) -> Pod {
    let (Workload { kind, metadata, .. }, mut pod) = (workload, workload.template());
    let suffix = if *kind == Kind::StatefulSet { "0".into() } else { format!("<{kind}>") };
    let name = format!("{}-{suffix}", metadata.name);
    for claim in &workload.template_spec().volume_claim_templates {
        let volume = &claim.metadata.name;
        pod.spec.volumes.push(Volume::for_claim(volume, &format!("{volume}-{name}")));
    }
    let kind = if *kind == Kind::CronJob { Kind::Job } else { *kind }.name().into();
    let owner =
        Reference { kind, name: metadata.name.clone(), controller: true, ..Reference::default() };
    pod.metadata = ObjectMeta { name: name.into(), owner_references: vec![owner], ..pod.metadata };
    pod
}

/// A pod's patch, in words.
fn changes(mutation: &Mutation) -> Option<String> {
    use json_patch::PatchOperation::{Add, Remove};
    let field =
        |path: &str| path.trim_start_matches("/spec/").trim_end_matches("/-").replace('/', ".");
    let describe = |operation: &_| match operation {
        Add(add) if add.value.is_object() || add.path.as_str().starts_with("/metadata") => None,
        Add(add) => Some(format!("its pods get {}: {}", field(add.path.as_str()), add.value)),
        Remove(remove) => Some(format!("its pods lose {}", field(remove.path.as_str()))),
        _ => None,
    };
    Some(mutation.patch.iter().filter_map(describe).join("\n")).filter(|it| !it.is_empty())
}
