//! What becomes of a pod on a claim in the mode `queue` or `colocate`.

use std::collections::BTreeMap;

use mountguard_model::{GATE, Name, Named, Pod, Sharing, TICKET, Text, Ticket, WorkloadSpec};
use mountguard_policy::{ClusterView, Consumer, Settings, VolumeSource, gate, sharing};
use serde_json::json;

use super::finding::FindingKind;

pub(super) struct Prediction {
    pub kind: FindingKind,
    pub message: String,
    pub fix: Option<String>,
}

/// A pod that gets our gate, or has it.
pub(super) struct Gated {
    pub pod: Pod,
    pub claims: BTreeMap<Text, Sharing>,
}

impl Gated {
    /// One that has the gate keeps it, whatever these settings say.
    pub(super) fn of(pod: &Pod, cluster: &ClusterView, settings: &Settings) -> Option<Self> {
        let mut claims = gate::awaited(&Consumer::new(pod), cluster, settings);
        if claims.is_empty() {
            claims = pod.awaited_claims();
        }
        let mut pod = (!claims.is_empty()).then(|| pod.clone())?;
        let ticket = json!(Ticket::new(jiff::Timestamp::UNIX_EPOCH, claims.clone())).to_string();
        pod.metadata.annotations = serde_json::from_value(json!({TICKET: ticket})).ok()?;
        pod.spec.scheduling_gates.push(Named { name: GATE.into() });
        Some(Self { pod, claims })
    }

    pub(super) fn awaits(&self, source: &VolumeSource) -> bool {
        matches!(source, VolumeSource::Claim(it) if self.claims.contains_key(&it.name))
    }

    /// Also whether it has to wait, and so holds nothing. `spec` is that of its workload.
    pub(super) fn predict(
        &self,
        cluster: &ClusterView,
        spec: Option<&WorkloadSpec>,
    ) -> (Vec<Prediction>, bool) {
        let (own, mut has_to_wait) = (Consumer::new(&self.pod), false);
        let mut predictions = Vec::new();
        for (claim, &sharing) in &self.claims {
            let source = VolumeSource::Claim(Name::new(&self.pod.metadata.namespace, claim));
            let holders = cluster.pods_on(&cluster.routes_to(&source));
            has_to_wait |= sharing == Sharing::Queue && !holders.is_empty();
            let is_sibling =
                |it: &Consumer| own.workload().is_some() && it.workload() == own.workload();
            let other = holders.iter().filter(|it| !is_sibling(it)).max_by_key(|it| lasts(it));
            let runs_several = !holders.is_empty()
                || spec.is_some_and(|it| it.replicas.max(it.parallelism) > Some(1));
            let of = Line { claim, namespace: &self.pod.metadata.namespace, source: &source };
            predictions.extend(match (sharing, other) {
                (Sharing::Deny, _) => None,
                (Sharing::Queue, _) if is_tektons_assistant(&self.pod) => Some(of.assistant()),
                (Sharing::Queue, Some(holder)) => Some(of.behind(holder)),
                (Sharing::Colocate, Some(holder)) => Some(of.beside(holder)),
                // Replicas that never end are the workload's own finding.
                (Sharing::Queue, None) => (runs_several && !lasts(&own)).then(|| of.in_turns()),
                (Sharing::Colocate, None) => runs_several.then(|| of.together()),
            });
        }
        (predictions, has_to_wait)
    }
}

/// For a pod that gets no gate.
pub(super) fn ungated(pod: &Pod, cluster: &ClusterView, settings: &Settings) -> Option<Prediction> {
    let consumer = Consumer::new(pod);
    let claim = sharing::claims_with_lines(&consumer, cluster, settings).into_iter().next()?;
    let why = if consumer.workload().is_some_and(|it| it.is("DaemonSet")) {
        "it belongs to a DaemonSet"
    } else if pod.node().is_some() {
        "it has a nodeName"
    } else {
        "one of its disks is named inline, or through a second claim"
    };
    let message = format!(
        "Pods wait for {}, but this one cannot be gated, since {why}. While another pod has that claim, it can be rejected",
        VolumeSource::Claim(claim)
    );
    Some(Prediction { kind: FindingKind::CannotWait, message, fix: None })
}

fn lasts(pod: &Consumer) -> bool {
    pod.workload().is_some_and(|it| !it.is_one_run())
}

fn is_tektons_assistant(pod: &Pod) -> bool {
    pod.metadata.labels.get("app.kubernetes.io/component") == Some("affinity-assistant")
}

fn name_of(holder: &Consumer) -> String {
    match holder.workload() {
        Some(it) => format!("{}/{}", it.kind.to_lowercase(), it.name),
        None => format!("pod/{}", holder.name.name),
    }
}

struct Line<'a> {
    namespace: &'a str,
    claim: &'a str,
    source: &'a VolumeSource,
}

impl Line<'_> {
    fn behind(&self, holder: &Consumer) -> Prediction {
        let name = name_of(holder);
        if !lasts(holder) {
            return self
                .say(FindingKind::WillWait, &format!("queue, so it waits until {name} has ended"));
        }
        let fate = format!("queue, so it waits for as long as {name} runs, also through restarts");
        let fix = format!(
            "give it a claim of its own, or if both may write at once, run it beside that one: {}",
            self.colocate()
        );
        Prediction { fix: Some(fix), ..self.say(FindingKind::WillStarve, &fate) }
    }

    fn assistant(&self) -> Prediction {
        let fate = "queue, and Tekton's affinity assistant holds it for the whole run, so the run's tasks never get their turn";
        let fix = format!(
            "turn the assistant off, with coschedule: disabled in Tekton's feature-flags, or let the tasks join it: {}",
            self.colocate()
        );
        Prediction { fix: Some(fix), ..self.say(FindingKind::WillStarve, fate) }
    }

    fn beside(&self, holder: &Consumer) -> Prediction {
        let fate = format!("colocate, so it is pinned to the node of {}", name_of(holder));
        self.say(FindingKind::Colocated, &fate)
    }

    fn in_turns(&self) -> Prediction {
        self.say(FindingKind::WillWait, "queue, so its pods run one at a time")
    }

    fn together(&self) -> Prediction {
        self.say(FindingKind::Colocated, "colocate, so its pods all run on one node")
    }

    fn say(&self, kind: FindingKind, fate: &str) -> Prediction {
        Prediction { kind, message: format!("{} has the mode {fate}", self.source), fix: None }
    }

    fn colocate(&self) -> String {
        let [namespace, claim] = [self.namespace, self.claim].map(mountguard_model::shell_word);
        format!(
            "kubectl -n {namespace} annotate pvc {claim} mountguard.io/rwo=colocate --overwrite"
        )
    }
}
