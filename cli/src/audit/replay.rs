//! Puts every pod before the rules in the order of its creation, as if the webhook had been there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{Kind, Object, Pod, PodPhase, Workload};
use mountguard_policy::ownership::{self, Features};
use mountguard_policy::sharing::{self, Verdict};
use mountguard_policy::{
    ClusterView, Consumer, Controller, Fix, Mutation, Settings, StuckJob,
    unconfirmed_network_drivers, workload,
};

use super::environment::Member;
use super::finding::{Finding, FindingKind};
use super::inventory::{Item, Maker};
use super::lines::{self, Gated, Prediction};
use super::stand_in::{first_pod, unscheduled};
use super::subject::Subject;
use super::unjudged::{Reason, Unjudged};

/// Each costs a look at all the others, and thousands may share one network file system.
const MAX_WARNED_PODS: usize = 16;

/// What lasts from one environment to the next.
pub(super) struct Auditor<'a> {
    pub cluster: ClusterView,
    pub settings: &'a Settings,
    pub exempt_namespaces: &'a [String],
    pub now: Timestamp,
    pub findings: Vec<Finding>,
    pub unjudged: Unjudged,
    /// The workloads, and the pods that have none, whose pods were judged.
    pub checked: HashSet<(Subject, Option<String>)>,
}

struct Replay<'a, 'b> {
    auditor: &'a mut Auditor<'b>,
    makers: BTreeMap<&'a Subject, &'a Maker>,
    sources: HashMap<&'a Subject, String>,
    progress: HashMap<Subject, Progress>,
}

/// A workload's other pods would only repeat a verdict.
#[derive(Clone, Copy, Default)]
struct Progress {
    warned_pods: usize,
    has_conflict: bool,
    is_predicted: bool,
}

/// What becomes of a pod.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Admitted,
    /// Behind our gate, where it holds nothing.
    Waits,
    Rejected,
}

impl Auditor<'_> {
    pub(super) fn judge(&mut self, members: &[Member]) {
        let (mut makers, mut pods) = (BTreeMap::new(), Vec::new());
        for Member { subject, definition, .. } in members {
            match &definition.item {
                Item::Claim(claim) => self.cluster.apply(Object::Claim(claim.clone())),
                Item::Maker(maker) => drop(makers.insert(*subject, maker)),
                Item::Pod(pod) => pods.push(&**pod),
            }
        }
        let sources = members.iter().filter_map(|it| Some((it.subject, it.source()?)));
        let (sources, progress) = (sources.collect(), HashMap::new());
        Replay { auditor: self, makers, sources, progress }.run(pods);
        self.cluster.forget_pods_and_claims();
    }

    fn is_guarded(&self, pod: &Consumer) -> bool {
        pod.sources().iter().any(|source| !self.cluster.is_shareable(source))
    }

    fn is_exempt(&mut self, pod: &Consumer) -> bool {
        let namespace = &pod.name.namespace;
        let is_exempt = self.exempt_namespaces.iter().any(|it| it == namespace);
        if is_exempt && self.is_guarded(pod) {
            self.unjudged.add(Reason::Exempt, namespace);
        }
        is_exempt
    }

    fn note_missing_facts(&mut self, pod: &Consumer) {
        for claim in pod.claims().filter(|claim| self.cluster.claim_uid(claim).is_none()) {
            self.unjudged.add(Reason::MissingClaim, claim);
        }
        for driver in unconfirmed_network_drivers(pod, &self.cluster, self.settings) {
            self.unjudged.add(Reason::AssumedNoAttach, driver);
        }
    }

    fn gated(&self, pod: &Pod) -> Option<Gated> {
        Gated::of(pod, &self.cluster, self.settings)
    }

    fn verdict(&self, pod: &Pod) -> Verdict {
        sharing::judge(&Consumer::new(pod), &self.cluster, &[], self.settings, self.now)
    }
}

impl<'a> Replay<'a, '_> {
    fn run(mut self, mut pods: Vec<&Pod>) {
        let mut authored = self.authored();
        // What runs all the time has its volumes first.
        authored.sort_by_key(|(.., workload)| workload.kind >= Kind::Job);
        pods.sort_by_key(|pod| (!pod.has_sandbox(), pod.metadata.creation_timestamp));
        // A stand-in would collide with the very pods that it stands for.
        let children = authored.iter().map(|(.., workload)| &workload.metadata);
        let children = children.chain(pods.iter().map(|pod| &pod.metadata));
        let mut has_pods: HashSet<_> = children.filter_map(Subject::controller_of).collect();

        for pod in pods {
            let subject = Subject::behind(pod);
            if self.existing_pod(&subject, pod) != Fate::Waits {
                self.auditor.cluster.apply(Object::Pod(Box::new(pod.clone())));
            }
            has_pods.insert(subject);
        }
        // After the pods, which show whether a Deployment is being moved.
        for (subject, maker, workload) in &authored {
            self.workload(subject, maker, workload);
        }
        let stuck_jobs = self.stuck_jobs();
        for (subject, maker, workload) in authored.into_iter().filter(|it| !has_pods.contains(it.0))
        {
            let pod = first_pod(maker, workload);
            let fate = self.pod(subject, &pod, |job| match workload.kind {
                Kind::CronJob => {
                    Some(StuckJob::OfCronJob(stuck_jobs.get(subject).map(|it| it.id())))
                }
                _ => Some(job),
            });
            // A CronJob's pod is not there most of the time, so it keeps nobody out.
            if fate == Fate::Admitted && workload.kind != Kind::CronJob {
                self.auditor.cluster.apply(Object::Pod(Box::new(pod)));
            }
        }
    }

    /// The templates that will make pods, and that no other speaks for, as a CronJob does for its Jobs.
    fn authored(&mut self) -> Vec<(&'a Subject, &'a Maker, &'a Workload)> {
        let mut authored = Vec::new();
        for (&subject, &maker) in &self.makers {
            for workload in &maker.workloads {
                let Workload { kind, metadata, spec, .. } = workload;
                let parent = Subject::controller_of(metadata);
                let is_version = *kind == Kind::ReplicaSet
                    && parent.as_ref().is_some_and(|parent| self.makers.contains_key(parent));
                let template = workload::template(workload);
                let is_run =
                    metadata.owner().is_some_and(|it| self.makers.contains_key(&Subject::from(it)));
                if is_version || is_run || self.auditor.is_exempt(&template) {
                    continue;
                }
                let is_idle = spec.suspend || spec.replicas == Some(0);
                if is_idle && parent.is_none() && self.auditor.is_guarded(&template) {
                    self.auditor.unjudged.add(Reason::Idle, subject);
                }
                authored.extend((!workload.is_over()).then_some((subject, maker, workload)));
            }
        }
        authored
    }

    /// For each CronJob, a Job of its own that waits for a pod.
    fn stuck_jobs(&self) -> HashMap<Subject, &'a Workload> {
        let all = self.makers.values().flat_map(|maker| &maker.workloads);
        let stuck = all.filter(|it| it.kind == Kind::Job && it.lacks_pods());
        stuck.filter_map(|job| Some((Subject::controller_of(&job.metadata)?, job))).collect()
    }

    fn workload(&mut self, subject: &Subject, maker: &Maker, object: &Workload) {
        let template = workload::template(object);
        self.auditor.note_missing_facts(&template);
        let Auditor { cluster, settings, .. } = &*self.auditor;
        // The webhook is not called for a custom resource, and so cannot switch its strategy.
        let mutation = match maker.custom {
            None => workload::mutate(object, cluster, settings),
            Some(_) => Mutation::default(),
        };
        if !mutation.patch.is_empty() {
            return self.report(
                FindingKind::Changed,
                subject,
                &mutation.warnings.iter().join("\n"),
                None,
            );
        }
        let (collision, warnings) = workload::check(object, cluster, settings);
        match collision {
            Some(it) => self.report(FindingKind::WillHang, subject, &it, Some(it.fix.clone())),
            None if maker.custom.as_ref().is_some_and(|custom| !custom.is_understood)
                && self.auditor.is_guarded(&template) =>
            {
                self.auditor.unjudged.add(Reason::UnknownKind, subject);
            }
            None => {}
        }
        for warning in warnings.iter().chain(&mutation.warnings) {
            self.report(FindingKind::Warned, subject, warning, None);
        }
    }

    fn existing_pod(&mut self, subject: &Subject, pod: &Pod) -> Fate {
        let consumer = Consumer::new(pod);
        if self.auditor.is_exempt(&consumer) {
            return Fate::Admitted;
        }
        self.auditor.note_missing_facts(&consumer);
        let (maker, made_by) = (self.makers.get(subject), consumer.workload());
        // These replace a pod only once it has gone, so their pods tell all.
        let is_plain = |it: &Controller| {
            it.is("StatefulSet") || it.is("DaemonSet") || it.is_one_run() && !it.is("CronJob")
        };
        if maker.is_none()
            && made_by.as_ref().is_some_and(|it| !is_plain(it))
            && self.auditor.is_guarded(&consumer)
        {
            self.auditor.unjudged.add(Reason::OnlyPods, subject);
        }

        // Only a template can show that a node was its author's choice and not the scheduler's.
        let is_pinned = |it: &Workload| it.template_spec().template.node().is_some();
        let is_bare = made_by.is_none() && pod.metadata.owner().is_none();
        let was_stored = pod.status.phase != PodPhase::Unknown;
        // Where pods wait, the scheduler has most likely placed it, as with each of Jenkins' agents.
        let may_have_waited = || was_stored && self.auditor.gated(&unscheduled(pod)).is_some();
        let keeps_node = is_bare && !may_have_waited()
            || made_by.is_some_and(|it| it.is("DaemonSet") || it.is("Node"))
            || maker.is_some_and(|maker| maker.workloads.iter().any(is_pinned));
        let as_created = if keeps_node { pod.clone() } else { unscheduled(pod) };
        // A Job that got its pod to run is not stuck.
        let fate = self.pod(subject, &as_created, |job| (!pod.has_sandbox()).then_some(job));

        if is_bare
            && keeps_node
            && was_stored
            && fate == Fate::Admitted
            && self.progress[subject].warned_pods > 0
            && self.auditor.verdict(&unscheduled(pod)).rejection().is_some()
        {
            self.auditor.unjudged.add(Reason::AssumedPinned, subject);
        }
        fate
    }

    /// `real_job` corrects the Job that a fix says to delete.
    fn pod(
        &mut self,
        subject: &Subject,
        pod: &Pod,
        real_job: impl Fn(StuckJob) -> Option<StuckJob>,
    ) -> Fate {
        let mut progress = self.progress.get(subject).copied().unwrap_or_else(|| {
            self.ownership(subject, pod);
            Progress::default()
        });
        if progress.has_conflict || progress.warned_pods >= MAX_WARNED_PODS {
            return Fate::Admitted;
        }
        let gated = self.auditor.gated(pod);
        let mut verdict = self.auditor.verdict(gated.as_ref().map_or(pod, |it| &it.pod));
        let Auditor { cluster, settings, .. } = &*self.auditor;
        let (predictions, has_to_wait) = match &gated {
            Some(gated) => {
                verdict.conflicts.retain(|it| !gated.awaits(&it.source));
                let workload = self.makers.get(subject).and_then(|it| it.workloads.first());
                gated.predict(cluster, workload.map(Workload::template_spec))
            }
            // A rejection says so itself.
            None if verdict.conflicts.is_empty() => {
                (lines::ungated(pod, cluster, settings).into_iter().collect(), false)
            }
            None => (Vec::new(), false),
        };
        let was_predicted = progress.is_predicted;
        for Prediction { kind, message, fix } in predictions.into_iter().filter(|_| !was_predicted)
        {
            let (source, finding) =
                (self.source(subject), Finding::new(kind, subject.clone(), &message));
            self.auditor.findings.push(Finding { source, fix, ..finding });
            progress.is_predicted = true;
        }
        for conflict in &verdict.conflicts {
            let kind = if conflict.rejects { FindingKind::Rejected } else { FindingKind::Warned };
            let mut fix = conflict.fix.clone();
            fix.stuck_job = fix.stuck_job.and_then(&real_job);
            self.report(kind, subject, conflict, Some(fix));
        }
        for warning in verdict.warnings.iter().filter(|_| progress.warned_pods == 0) {
            self.report(FindingKind::Warned, subject, warning, None);
        }
        progress.has_conflict = !verdict.conflicts.is_empty();
        progress.warned_pods += usize::from(!verdict.warnings.is_empty());
        self.progress.insert(subject.clone(), progress);
        match verdict.rejection() {
            Some(_) => Fate::Rejected,
            None if has_to_wait => Fate::Waits,
            None => Fate::Admitted,
        }
    }

    fn ownership(&mut self, subject: &Subject, pod: &Pod) {
        self.auditor.checked.insert((subject.clone(), self.source(subject)));
        // Whether the cluster has that feature gate is for the webhook to find out.
        let features = Features { selinux_mount: true };
        let mutation =
            ownership::mutate(pod, &self.auditor.cluster, self.auditor.settings, features);
        if let Some(changes) = changes(&mutation) {
            self.report(FindingKind::Changed, subject, &changes, None);
        }
        for warning in &mutation.warnings {
            self.report(FindingKind::Warned, subject, warning, None);
        }
    }

    fn source(&self, subject: &Subject) -> Option<String> {
        self.sources.get(subject).cloned()
    }

    fn report(
        &mut self,
        kind: FindingKind,
        subject: &Subject,
        message: &impl Display,
        fix: Option<Fix>,
    ) {
        let maker = self.makers.get(subject);
        let fitted = |fix: Fix| match maker.map(|maker| (&maker.custom, maker.metadata())) {
            Some((Some(_), _)) => fix.for_custom_resource(),
            Some((None, Some(metadata))) => fix.for_workload(metadata),
            _ => fix,
        };
        let (source, fix) = (self.source(subject), fix.map(|fix| fitted(fix).to_string()));
        let finding = Finding { source, fix, ..Finding::new(kind, subject.clone(), message) };
        self.auditor.findings.push(finding);
    }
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
