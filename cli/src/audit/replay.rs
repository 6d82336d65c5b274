//! Puts every pod before the rules in the order of its creation, as if the webhook had been there.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use mountguard_policy::object::{Object, Pod};
use mountguard_policy::ownership::{self, Features};
use mountguard_policy::{Cluster, Consumer, Mutation, Settings, sharing, workload};

use super::inventory::{Inventory, Maker};
use super::{Finding, FindingKind, Webhook};
use crate::object::{Id, Kind};

const MAX_MISSING_CLAIMS_NAMED: usize = 5;

struct Trial<'a> {
    cluster: &'a mut Cluster,
    settings: Settings,
    now: Timestamp,
    findings: &'a mut Vec<Finding>,
    /// The workloads, and the pods that have none, whose pods were judged.
    judged: HashSet<Id>,
    /// Those that already have a verdict, which their other pods would only repeat.
    reported: HashSet<Id>,
}

/// Returns how many workloads it looked at.
pub(super) fn judge(
    inventory: &mut Inventory,
    webhook: &Webhook,
    now: Timestamp,
    findings: &mut Vec<Finding>,
) -> usize {
    let Inventory { cluster, pods, workloads, unread, .. } = inventory;
    let is_exempt = |id: &Id| webhook.exempt_namespaces.contains(&id.namespace);
    // A CronJob speaks for its Jobs.
    let makers = workloads.iter().filter(|(id, maker)| {
        !is_exempt(id) && !maker.facts.is_over() && maker.facts.metadata.owner().is_none()
    });
    let mut makers: Vec<_> = makers.collect();
    // What runs all the time has its volumes first.
    makers.sort_by_key(|(id, _)| id.kind >= Kind::Job);
    pods.sort_by_key(|pod| (!pod.facts.has_mounted(), pod.facts.metadata.creation_timestamp));

    let (judged, reported) = (HashSet::new(), HashSet::new());
    let mut trial =
        Trial { cluster, settings: webhook.settings(), now, findings, judged, reported };
    let mut missing = BTreeSet::new();
    for (id, maker) in &makers {
        trial.workload(id, maker);
        let template = workload::template(&maker.workload);
        missing.extend(
            template
                .claims()
                .filter(|claim| trial.cluster.claim_uid(claim).is_none())
                .map(ToString::to_string),
        );
    }
    for pod in &*pods {
        let id = pod.facts.workload().unwrap_or_else(|| pod.facts.id());
        // Only a template can show that a node was its author's choice and not the scheduler's.
        let was_placed = pod.facts.metadata.owner().is_some()
            && id.kind != Kind::DaemonSet
            && !workloads.get(&id).is_some_and(|maker| maker.sets_node_name);
        if !is_exempt(&id) {
            trial.pod(&id, if was_placed { &pod.unplaced } else { &pod.stored });
        }
        trial.cluster.apply(Object::Pod(pod.stored.clone()));
    }
    for (id, maker) in makers {
        // A CronJob's pod is not there most of the time, so it keeps nobody out.
        if !trial.judged.contains(id) && trial.pod(id, &maker.pod) && id.kind != Kind::CronJob {
            trial.cluster.apply(Object::Pod(maker.pod.clone()));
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
    trial.judged.len()
}

impl Trial<'_> {
    fn workload(&mut self, id: &Id, maker: &Maker) {
        let mutation = workload::mutate(&maker.workload, self.cluster, &self.settings);
        if !mutation.patch.is_empty() {
            self.findings.push(Finding::new(
                FindingKind::Changed,
                id,
                &mutation.warnings.join("\n"),
            ));
            return;
        }
        let mut warnings = workload::check(&maker.workload, self.cluster, &self.settings);
        // The last two lines are the problem and its fix, if there is one.
        if warnings.last().is_some_and(|last| last.starts_with("Fix: ")) {
            let problem = warnings.split_off(warnings.len().saturating_sub(2));
            self.findings.push(Finding::new(FindingKind::WillHang, id, &problem.join("\n")));
        }
        self.warn(id, warnings.iter().chain(&mutation.warnings));
    }

    /// Whether the pod is admitted.
    fn pod(&mut self, id: &Id, pod: &Pod) -> bool {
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
        let mut verdict =
            sharing::judge(&Consumer::new(pod), self.cluster, &[], &self.settings, self.now);
        if !verdict.conflicts.is_empty() || !verdict.warnings.is_empty() {
            self.reported.insert(id.clone());
        }
        for conflict in &verdict.conflicts {
            let kind = if conflict.rejects { FindingKind::Rejected } else { FindingKind::Warned };
            self.findings.push(Finding::new(kind, id, &conflict.message));
            verdict.warnings.retain(|warning| !conflict.message.contains(warning));
        }
        self.warn(id, &verdict.warnings);
        verdict.rejection().is_none()
    }

    fn warn<'w>(&mut self, id: &Id, warnings: impl IntoIterator<Item = &'w String>) {
        self.findings
            .extend(warnings.into_iter().map(|text| Finding::new(FindingKind::Warned, id, text)));
    }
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
