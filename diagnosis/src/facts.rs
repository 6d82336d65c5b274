//! The names that go into a fix.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use mountguard_model::{Kind, ObjectRef, shell_word};
use regex::{Captures, Regex, regex};

use crate::pattern::compile;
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
    Volume,
    Driver,
    Node,
    Attachment,
    /// The pod that has the volume.
    Holder,
    HolderNamespace,
    /// The node that has the volume.
    OldNode,
    Secret,
    #[strum(serialize = "configmap")]
    ConfigMap,
}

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
    /// The pod has no workload whose template could be patched.
    IsBarePod,
    IsUnscheduled,
    /// The evidence is more than pasted text.
    HasObjects,
    /// The pod has a node although its claim still waits for the scheduler to pick one.
    BypassedScheduler,
    /// mountguard's webhook rejected the new pod of a rollout.
    RolloutRejected,
    /// The error is from a create, an attach or a detach, which the driver's controller makes.
    FromController,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    names: BTreeMap<Fact, String>,
    pub workload: Option<ObjectRef>,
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

    pub(crate) fn offer_workload(&mut self, workload: ObjectRef) {
        self.workload.get_or_insert(workload);
    }

    pub(crate) fn note(&mut self, circumstance: Circumstance, holds: bool) {
        self.circumstances.extend(holds.then_some(circumstance));
    }

    pub(crate) fn holds(&self, circumstance: Circumstance) -> bool {
        self.circumstances.contains(&circumstance)
    }

    pub(crate) fn offer_all(&mut self, other: &Self) {
        other.names.iter().for_each(|(fact, name)| self.offer(*fact, name));
        self.circumstances.extend(&other.circumstances);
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
                self.offer_workload(ObjectRef::new(Kind::Deployment, "", &name));
            } else {
                self.offer(*fact, &name);
            }
        }
        let has_policy = message.contains("fsGroupChangePolicy: OnRootMismatch");
        self.note(Circumstance::HasRootMismatch, has_policy);
    }

    /// Puts in each name as one shell word, or a word in capitals where it is not known.
    pub(crate) fn fill(&self, template: &str) -> String {
        let name = |found: &Captures| {
            let name = match found[1].parse() {
                Ok(Fact::Workload) => self.workload.as_ref().map(ToString::to_string),
                Ok(fact) => self.names.get(&fact).cloned(),
                Err(_) => return found[0].to_owned(),
            };
            name.map_or_else(|| found[1].to_uppercase(), |name| shell_word(&name))
        };
        regex!(r"\{([a-z_]+)\}").replace_all(template, name).into_owned()
    }
}
