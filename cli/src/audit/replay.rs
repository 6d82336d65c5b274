//! Puts every pod before the rules in the order of its creation, as if the webhook had been there.

use std::collections::{BTreeSet, HashSet};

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
    settings: Settings,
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
    settings: Settings,
    exempt_namespaces: &[String],
    now: Timestamp,
    findings: &mut Vec<Finding>,
) -> usize {
    let Inventory { cluster, pods, workloads, unread, .. } = inventory;
    let is_exempt = |id: &ObjectRef| exempt_namespaces.iter().any(|it| *it == id.namespace);
    // A CronJob speaks for its Jobs.
    let authored = workloads.iter().filter(|(id, object)| {
        !is_exempt(id) && !object.is_over() && object.metadata.owner().is_none()
    });
    let mut authored: Vec<_> = authored.collect();
    // What runs all the time has its volumes first.
    authored.sort_by_key(|(id, _)| id.kind >= Kind::Job);
    pods.sort_by_key(|pod| (!pod.has_mounted(), pod.metadata.creation_timestamp));

    let (judged, reported) = (HashSet::new(), HashSet::new());
    let mut replay = Replay { cluster, settings, now, findings, judged, reported };
    let mut missing = BTreeSet::new();
    for (id, object) in &authored {
        replay.workload(id, object);
        let template = workload::template(object);
        missing.extend(
            template
                .claims()
                .filter(|claim| replay.cluster.claim_uid(claim).is_none())
                .map(ToString::to_string),
        );
    }
    for pod in pods.drain(..) {
        let id = pod.workload().unwrap_or_else(|| pod.id());
        // Only a template can show that a node was its author's choice and not the scheduler's.
        let was_placed = pod.metadata.owner().is_some()
            && id.kind != Kind::DaemonSet
            && !workloads
                .get(&id)
                .is_some_and(|object| object.template_spec().template.node().is_some());
        if !is_exempt(&id) {
            replay.pod(&id, &if was_placed { unscheduled(&pod) } else { pod.clone() });
        }
        replay.cluster.apply(Object::Pod(Box::new(pod)));
    }
    for (id, object) in authored {
        // A CronJob's pod is not there most of the time, so it keeps nobody out.
        let pod = first_pod(object);
        if !replay.judged.contains(id) && replay.pod(id, &pod) && id.kind != Kind::CronJob {
            replay.cluster.apply(Object::Pod(Box::new(pod)));
        }
    }

    if !missing.is_empty() {
        let names: Vec<_> =
            missing.iter().take(MAX_MISSING_CLAIMS_NAMED).map(String::as_str).collect();
        let more = if missing.len() > names.len() { " and more" } else { "" };
        unread.push(format!(
            "could not judge claims that were not found: {}{more}",
            names.join(", ")
        ));
    }
    replay.judged.len()
}

impl Replay<'_> {
    fn workload(&mut self, id: &ObjectRef, object: &Workload) {
        let mutation = workload::mutate(object, self.cluster, &self.settings);
        if !mutation.patch.is_empty() {
            let changes = Vec::from_iter(mutation.warnings.iter().map(Warning::to_string));
            return self.findings.push(Finding::new(FindingKind::Changed, id, &changes.join("\n")));
        }
        let (collision, warnings) = workload::check(object, self.cluster, &self.settings);
        self.findings.extend(
            collision.map(|it| Finding::new(FindingKind::WillHang, id, &it).with_fix(&it.fix)),
        );
        self.warn(id, warnings.iter().chain(&mutation.warnings));
    }

    /// Whether the pod is admitted.
    fn pod(&mut self, id: &ObjectRef, pod: &Pod) -> bool {
        if self.judged.insert(id.clone()) {
            // Whether the cluster has that feature gate is for the webhook to find out.
            let mutation = ownership::mutate(
                pod,
                self.cluster,
                &self.settings,
                Features { selinux_mount: true },
            );
            self.findings.extend(
                changes(&mutation).map(|text| Finding::new(FindingKind::Changed, id, &text)),
            );
            self.warn(id, &mutation.warnings);
        }
        if self.reported.contains(id) {
            return true;
        }
        let verdict =
            sharing::judge(&Consumer::new(pod), self.cluster, &[], &self.settings, self.now);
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
    let changes: Vec<_> = mutation
        .patch
        .iter()
        .filter_map(|operation| match operation {
            Add(add) if add.value.is_object() => None,
            Add(add) => Some(format!("its pods get {}: {}", field(add.path.as_str()), add.value)),
            Remove(remove) => Some(format!("its pods lose {}", field(remove.path.as_str()))),
            _ => None,
        })
        .collect();
    (!changes.is_empty()).then(|| changes.join("\n"))
}
