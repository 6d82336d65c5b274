//! The names that go into a fix.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::output::{collapse, shell_word};
use crate::pattern::{Pattern, compile, pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fact {
    Namespace,
    Pod,
    /// With its kind: `deployment/web`.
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
    ConfigMap,
}

const PLACEHOLDERS: [(&str, Fact); 14] = [
    ("namespace", Fact::Namespace),
    ("pod", Fact::Pod),
    ("workload", Fact::Workload),
    ("claim", Fact::Claim),
    ("class", Fact::Class),
    ("volume", Fact::Volume),
    ("driver", Fact::Driver),
    ("node", Fact::Node),
    ("attachment", Fact::Attachment),
    ("holder", Fact::Holder),
    ("holder_namespace", Fact::HolderNamespace),
    ("old_node", Fact::OldNode),
    ("secret", Fact::Secret),
    ("configmap", Fact::ConfigMap),
];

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
        (Fact::Workload, r"Recreate strategy: kubectl -n \S+ patch deployment @"),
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

    pub(crate) fn note(&mut self, circumstance: Circumstance, holds: bool) {
        self.circumstances.extend(holds.then_some(circumstance));
    }

    pub(crate) fn holds(&self, circumstance: Circumstance) -> bool {
        self.circumstances.contains(&circumstance)
    }

    pub(crate) fn offer_all(&mut self, other: &Self) {
        other.names.iter().for_each(|(fact, name)| self.offer(*fact, name));
        self.circumstances.extend(&other.circumstances);
    }

    /// Takes the names that a message mentions.
    pub(crate) fn glean(&mut self, message: &str) {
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
                self.offer(*fact, &format!("deployment/{name}"));
            } else {
                self.offer(*fact, &name);
            }
        }
        self.note(
            Circumstance::HasRootMismatch,
            message.contains("fsGroupChangePolicy: OnRootMismatch"),
        );
    }

    /// Puts in each name as one shell word, or a word in capitals where it is not known.
    pub(super) fn fill(&self, template: &str) -> String {
        static PLACEHOLDER: Pattern = pattern!(r"\{([a-z_]+)\}");
        let name = |found: &Captures| match PLACEHOLDERS.iter().find(|(key, _)| *key == &found[1]) {
            Some((key, fact)) => self.get(*fact).map_or_else(|| key.to_uppercase(), shell_word),
            None => found[0].to_owned(),
        };
        PLACEHOLDER.replace_all(template, name).into_owned()
    }
}
