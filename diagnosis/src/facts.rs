//! The names that go into a fix.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use mountguard_model::{Kind, ObjectMeta, ObjectRef, Pod, shell_word};
use regex::{Captures, Regex, regex};

use crate::index::Index;
use crate::medium::{Medium, SHARES};
use crate::pattern::{Pattern, compile, pattern};
use crate::words::collapse;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Fact {
    Namespace,
    Pod,
    /// Or the pod itself, if it has none.
    Workload,
    Claim,
    Class,
    /// What to ask for when the claim is full.
    LargerSize,
    Volume,
    /// The storage system's name for the volume.
    Handle,
    Driver,
    Node,
    Attachment,
    /// The pod that has the volume.
    Holder,
    HolderNamespace,
    /// The pods that keep a claim from going, one a line. Each becomes a word of its own.
    Holders,
    /// Likewise, the pods that have a claim side by side.
    Sharers,
    /// The snapshot or claim to copy from, with its kind.
    Source,
    SourceNamespace,
    /// The node that has the volume.
    OldNode,
    /// The driver's pod on the pod's node.
    Plugin,
    PluginNamespace,
    /// The driver's pod on the node that has the volume.
    OldPlugin,
    OldPluginNamespace,
    /// A pod of the driver's controller.
    Controller,
    ControllerNamespace,
    ServiceAccount,
    /// The webhook's Deployment.
    Install,
    InstallNamespace,
    /// The pod's Job.
    Job,
    /// The controller whose pods were refused, with its kind.
    Refused,
    Container,
    /// A volume, by its name in the pod.
    Mount,
    MountPath,
    SubPath,
    /// The numbers that the container runs as.
    User,
    Group,
    Server,
    /// Of a hostPath or local volume.
    Path,
    Pool,
    Image,
    /// What applies the workload from its source. It is never part of a command.
    Manager,
    /// A line for a pod's spec. It is never part of a command.
    Pin,
    Secret,
    #[strum(serialize = "configmap")]
    ConfigMap,
}

static PLACEHOLDER: Pattern = pattern!(r"\{([a-z_]+)\}");

/// Where messages give names away. `@` is the name, quoted or not.
static MENTIONS: LazyLock<Vec<(Fact, Regex)>> = LazyLock::new(|| {
    let name = r#"(?:"([a-z0-9][a-z0-9. -]*)"|([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?))"#;
    let mentions = [
        (Fact::Namespace, r#"(?:assigned |pod="|provision "|for claim ")@/"#),
        (Fact::Pod, r#"(?:assigned |pod=")[a-z0-9-]+/@"#),
        (Fact::Claim, r#"(?:provision "|for claim ")[a-z0-9-]+/@"#),
        (Fact::Claim, r"(?:persistentvolumeclaims?|ReadWriteOnce claim) @ (?:not|is|bound)"),
        (Fact::Class, r"(?:StorageClass|storageclass.storage.k8s.io) @(?::| not)"),
        (Fact::Volume, r"for volume @ (?:[:(]|Volume)"),
        (
            Fact::Driver,
            r"(?:driver name|contain driver|external-attacher of|external provisioner) '?@",
        ),
        (Fact::Node, r"(?:assigned \S+ to|kubelet,|\{kubelet|CSINode) @"),
        (Fact::OldNode, r"on node @ This volume is not safe"),
        (Fact::Holder, r"(?:used by pod\(s\)|in use by pod) @"),
        (Fact::Server, r"(?:while mounting|-t nfs4?(?: -o \S+)?) @:/"),
        (Fact::Mount, r"for volumeMount @ of container"),
        (Fact::Container, r"for volumeMount \S+ of container @"),
        (Fact::Path, r"hostPath type check failed: (/\S+) is not"),
        (Fact::Server, r#"(?:mount "|-t cifs(?: -o \S+)? )//@/"#),
        (Fact::Handle, r#"(?:attach volume|volume with ID) "(vol-[0-9a-f]+)""#),
        (Fact::Pool, r"rbd:? image @/"),
        (Fact::Image, r"rbd:? image [^ /]+/@"),
        (Fact::Secret, r"secrets? @ not found"),
        (Fact::ConfigMap, r"configmaps? @ not found"),
        (Fact::Workload, r"Recreate strategy[^:]*: kubectl -n \S+ (?:patch|annotate) deployment @"),
    ];
    mentions.map(|(fact, pattern)| (fact, compile(&pattern.replace('@', name)))).into()
});

/// What makes a step apply, or pointless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Circumstance {
    HasRootMismatch,
    HasMountOption,
    HasRecreate,
    /// A rollout's new pod could go to another node than the one that has its volume.
    WouldOverlap,
    /// The workload is a pod or a Job, whose spec cannot be changed.
    IsImmutable,
    IsCronJob,
    /// A patch of its pod template would fail, or would not last.
    NeedsItsManifest,
    HasNoController,
    /// Its controller does not replace a stuck pod when the template changes.
    KeepsOldPods,
    /// `kubectl rollout restart` does not take its kind.
    CannotRestart,
    /// Helm, GitOps or an operator writes the workload.
    IsManaged,
    /// The workload was seen, and has no mark of that.
    IsKeptByHand,
    /// A new pod would come back to the same node, or find none.
    CannotMove,
    /// It is a DaemonSet, whose pods come to a cordoned node too.
    IgnoresCordon,
    ClaimIsAbsent,
    /// All that is known of the claim is a description, which may be old.
    ClaimIsPasted,
    /// Deleting the claim would delete no disk.
    DataIsKept,
    /// The claim is of a class, and its volume of a kind that a driver might expand.
    MayGrow,
    /// That class was seen, and has no allowVolumeExpansion.
    ClassForbidsGrowth,
    /// The claim already asks for more than it has.
    AwaitsGrowth,
    IsXfs,
    PluginIsDown,
    ControllerIsDown,
    OldNodeIsUnseen,
    OldNodeIsCordoned,
    WriterIsUnseen,
    IsUnscheduled,
    /// The evidence is more than pasted text.
    HasObjects,
    /// The pod has a node although its claim still waits for the scheduler to pick one.
    BypassedScheduler,
    /// mountguard's webhook rejected the new pod of a rollout.
    RolloutRejected,
    /// Its rejection names a mode in which the pod would have been gated instead.
    CouldHaveWaited,
    /// The claim has such a mode, and the pod was rejected all the same.
    WasNotGated,
    /// The error is from a create, an attach or a detach, which the driver's controller makes.
    FromController,
    On(Medium),
    /// The volume is known to be a share or a bucket.
    HasNoDevice,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    names: BTreeMap<Fact, String>,
    pub workload: Option<ObjectRef>,
    pub medium: Option<Medium>,
    circumstances: BTreeSet<Circumstance>,
}

impl Facts {
    pub(crate) fn get(&self, fact: Fact) -> Option<&str> {
        self.names.get(&fact).map(String::as_str)
    }

    /// The first name that is offered for a fact stands.
    pub(crate) fn offer(&mut self, fact: Fact, name: &str) {
        if !name.is_empty() {
            self.names.entry(fact).or_insert_with(|| name.into());
        }
    }

    pub(crate) fn offer_workload(&mut self, index: &Index, id: ObjectRef) {
        if self.workload.is_some() {
            return;
        }
        if let Some(workload) = index.workloads.get(&id) {
            self.note(Circumstance::HasRecreate, workload.spec.strategy.is_recreate());
            self.note(Circumstance::IsKeptByHand, workload.metadata.manager().is_none());
            self.note_manager(&workload.metadata);
        }
        self.circumstances.extend(limits_of(id.kind));
        self.workload = Some(id);
    }

    /// Or the pod itself, if it has none that we know how to change.
    pub(crate) fn offer_workload_of(&mut self, index: &Index, pod: &Pod) {
        let workload = index.workload_of(pod).unwrap_or_else(|| pod.id());
        if !index.workloads.contains_key(&workload) {
            self.note_manager(&pod.metadata);
            // We know how to change neither a ReplicationController nor what is above a ReplicaSet
            // that has another hash than a Deployment's.
            let has_other_hash =
                pod.metadata.labels.iter().any(|(key, _)| key.ends_with("-pod-template-hash"));
            let is_replicated =
                pod.metadata.owner_references.iter().any(|it| it.kind == "ReplicationController");
            if has_other_hash || is_replicated {
                self.managed_by("its controller");
            }
            self.note(Circumstance::KeepsOldPods, is_replicated);
        }
        if let Some(job) = pod.metadata.owner().filter(|it| it.kind == Kind::Job) {
            self.offer(Fact::Job, &job.name);
        }
        self.note(Circumstance::HasNoController, pod.metadata.owner_references.is_empty());
        self.offer_workload(index, workload);
    }

    fn note_manager(&mut self, metadata: &ObjectMeta) {
        if let Some(manager) = metadata.manager() {
            self.managed_by(&manager.to_string());
        }
    }

    fn managed_by(&mut self, manager: &str) {
        self.circumstances.extend([Circumstance::IsManaged, Circumstance::NeedsItsManifest]);
        self.offer(Fact::Manager, manager);
    }

    pub(crate) fn note(&mut self, circumstance: Circumstance, holds: bool) {
        self.circumstances.extend(holds.then_some(circumstance));
    }

    pub(crate) fn holds(&self, circumstance: Circumstance) -> bool {
        match circumstance {
            Circumstance::On(medium) => self.medium == Some(medium),
            Circumstance::HasNoDevice => self.medium.is_some_and(|it| SHARES.contains(&it)),
            _ => self.circumstances.contains(&circumstance),
        }
    }

    pub(crate) fn offer_all(&mut self, other: &Self) {
        other.names.iter().for_each(|(fact, name)| self.offer(*fact, name));
        self.circumstances.extend(&other.circumstances);
        self.medium = self.medium.or(other.medium);
        self.workload = self.workload.take().or_else(|| other.workload.clone());
    }

    /// Takes the names that a message mentions.
    pub(crate) fn take_names_from(&mut self, message: &str) {
        let message = collapse(message).replace('\\', "");
        for (fact, pattern) in MENTIONS.iter() {
            let Some(name) = pattern.captures(&message).and_then(|it| it.get(1).or(it.get(2)))
            else {
                continue;
            };
            // A space inside quotes is where the line was wrapped.
            let name = name.as_str().replace(' ', "");
            if *fact == Fact::Workload {
                self.note(Circumstance::RolloutRejected, true);
                self.workload.get_or_insert(ObjectRef::new(Kind::Deployment, "", &name));
            } else if name != "127.0.0.1" {
                // That is the near end of a tunnel, as for EFS, and not the server.
                self.offer(*fact, &name);
            }
        }
        let has_policy = message.contains("fsGroupChangePolicy: OnRootMismatch");
        self.note(Circumstance::HasRootMismatch, has_policy);
        let could_wait = regex!("The mode [a-z]+ would have it").is_match(&message);
        self.note(Circumstance::CouldHaveWaited, could_wait);
        self.note(Circumstance::WasNotGated, message.contains("did not make it wait"));
        self.note(Circumstance::IsXfs, regex!(r"(?i)\bxfs").is_match(&message));
        self.note(Circumstance::CannotRestart, message.contains("job-controller"));
        self.note(
            Circumstance::ClaimIsAbsent,
            regex!(r#"claims? "[^"]*" not found"#).is_match(&message),
        );
    }

    /// Puts in each name as one shell word, or a word in capitals where it is not known.
    pub(crate) fn fill(&self, template: &str) -> String {
        let name = |found: &Captures| {
            let Ok(fact) = found[1].parse() else { return found[0].to_owned() };
            match self.spell(fact) {
                Some(words) if matches!(fact, Fact::Manager | Fact::Pin) => words,
                Some(names) if matches!(fact, Fact::Holders | Fact::Sharers) => {
                    names.lines().map(shell_word).join(" ")
                }
                Some(name) => shell_word(&name),
                None => found[1].to_uppercase(),
            }
        };
        PLACEHOLDER.replace_all(template, name).into_owned()
    }

    pub(crate) fn can_fill(&self, template: &str) -> bool {
        let mut facts = PLACEHOLDER.captures_iter(template).filter_map(|it| it[1].parse().ok());
        facts.all(|fact| self.spell(fact).is_some())
    }

    fn spell(&self, fact: Fact) -> Option<String> {
        match fact {
            Fact::Workload => self.workload.as_ref().map(ToString::to_string),
            _ => self.names.get(&fact).cloned(),
        }
    }
}

/// What cannot be done to a workload of this kind.
fn limits_of(kind: Kind) -> &'static [Circumstance] {
    use Circumstance::{
        CannotMove, CannotRestart, IsCronJob, IsImmutable, KeepsOldPods, NeedsItsManifest,
    };
    match kind {
        Kind::Deployment => &[],
        Kind::StatefulSet => &[KeepsOldPods],
        Kind::DaemonSet => &[CannotMove, Circumstance::IgnoresCordon],
        Kind::ReplicaSet => &[KeepsOldPods, CannotRestart],
        Kind::CronJob => &[IsCronJob, CannotRestart, NeedsItsManifest],
        _ => &[IsImmutable, CannotRestart, NeedsItsManifest],
    }
}
