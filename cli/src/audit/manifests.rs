//! Fills the inventory from files.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Context;
use itertools::Itertools;
use mountguard_model::{AccessMode, Kind, Object, ObjectRef, Reference};
use mountguard_policy::Controller;
use serde_json::{Value, json};

use super::inventory::{Custom, Inventory, Written};
use super::origin::Origin;
use super::subject::Subject;
use super::unjudged::Reason;
use super::{custom, gated, overlay, required, stray};
use crate::input::{self, Source};
use crate::manifest;

const UNNEEDED: &str = "containers initContainers hostPID imagePullSecrets privileged runAsGroup \
    runAsNonRoot runAsUser serviceAccount serviceAccountName shareProcessNamespace volumeMode \
    hostPath local.path dataSource dataSourceRef finalizers spec.resources storageCapacity \
    persistentVolumeReclaimPolicy";
/// What these stand for is not in them.
const INSTALLERS: [&str; 5] =
    ["Kustomization", "HelmRelease", "HelmChart", "Application", "ApplicationSet"];
const KEDA_MAX_REPLICAS: i64 = 100;

/// An object that may turn out to be a patch, or the base of one, once all files are read.
struct Draft {
    object: Value,
    written: Written,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Whole,
    Partial,
    /// The most replicas that an autoscaler gives its target, as a patch of that.
    Scale,
}

/// The whole definitions of one kind and name, each list sorted by origin.
struct Bases<'a> {
    all: Vec<&'a Draft>,
    by_namespace: HashMap<&'a str, Vec<&'a Draft>>,
}

struct Reader<'a> {
    inventory: Inventory,
    /// As with `kubectl apply`, the namespace of whatever names none.
    namespace: &'a str,
    /// By kind and name. A patch need not repeat its base's namespace.
    drafts: HashMap<(String, String), Vec<Draft>>,
    /// How often the current file has had each object.
    repeats: HashMap<Subject, usize>,
    file: Rc<PathBuf>,
    /// The manifests so far that belong to no namespace. All environments have these in common.
    global: HashSet<ObjectRef>,
}

pub(super) fn read(sources: &[Source], namespace: Option<&str>) -> anyhow::Result<Inventory> {
    let (inventory, drafts, repeats, file, global) = Default::default();
    let namespace = namespace.unwrap_or("default");
    let mut reader = Reader { inventory, namespace, drafts, repeats, file, global };
    reader.inventory.unread =
        input::manifests(sources, |source, line, object| reader.take(source, line, object))?;
    let drafts = std::mem::take(&mut reader.drafts).into_iter();
    for (_, namesakes) in drafts.sorted_by(|one, other| one.0.cmp(&other.0)) {
        reader.finish(namesakes)?;
    }
    gated::look_for_a_leader(&mut reader.inventory);
    Ok(reader.inventory)
}

impl Reader<'_> {
    fn take(&mut self, source: &Source, line: usize, mut object: Value) -> anyhow::Result<()> {
        if self.file.as_os_str() != source.name.as_str() {
            (self.file, self.repeats) = (Rc::new(source.name.clone().into()), HashMap::new());
        }
        for claim in own_claims(&object) {
            self.take(source, line, claim.clone())?;
        }
        let kind = manifest::kind_of(&object);
        if let Some(metadata) = object["metadata"].as_object_mut()
            && let Some(prefix) = metadata.get("generateName").cloned()
        {
            metadata.entry("name").or_insert(prefix);
        }
        let is_from_cluster = object["metadata"]["uid"].is_string();
        let role = match kind {
            Some(kind) if !Inventory::takes(kind) => return Ok(()),
            Some(Kind::PersistentVolumeClaim) if !is_from_cluster => Some(role(kind, &object)),
            // One that has a controller is that one's to patch and to scale.
            Some(it) if it.is_workload() && object["metadata"]["ownerReferences"].is_null() => {
                Some(role(kind, &object))
            }
            Some(_) => None,
            None if text(&object["kind"]) == "CustomResourceDefinition" => return Ok(()),
            None => match scale_patch(&object) {
                Some(patch) => {
                    object = patch;
                    Some(Role::Scale)
                }
                None => object["spec"].is_object().then(|| role(kind, &object)),
            },
        };
        let repeats = self.repeats.entry(subject(&object, self.namespace)).or_default();
        let origin = Origin { file: self.file.clone(), repeat: *repeats };
        *repeats += 1;
        let written = Written { origin, line, is_patch: false };
        match role {
            Some(Role::Partial) if kind.is_some() && is_scrap(&object) => {
                self.inventory.unjudged.add(Reason::Nameless, written.place());
                Ok(())
            }
            Some(role) if role == Role::Scale || !is_from_cluster || has_template(&object) => {
                let key = (text(&object["kind"]).into(), text(&object["metadata"]["name"]).into());
                self.drafts.entry(key).or_default().push(Draft { object, written, role });
                Ok(())
            }
            _ => self.add(object, written),
        }
    }

    fn finish(&mut self, namesakes: Vec<Draft>) -> anyhow::Result<()> {
        let (whole, patches): (Vec<_>, Vec<_>) =
            namesakes.into_iter().partition(|draft| draft.role == Role::Whole);
        let (mut bases, diskless): (Vec<_>, Vec<_>) =
            whole.into_iter().partition(|draft| has_template(&draft.object));
        let (mut finished, mut independent) = (Vec::new(), Vec::new());
        let candidates = Bases::new(&bases);
        for draft in diskless {
            match candidates.nearest(&draft).filter(|base| draft.may_patch(base)) {
                Some(base) => {
                    self.inventory.unjudged.add(Reason::AssumedPatch, draft.written.place());
                    finished.push(patched(base, draft));
                }
                None => independent.push(draft),
            }
        }
        bases.extend(independent);
        let candidates = Bases::new(&bases);
        for patch in patches {
            match candidates.nearest(&patch) {
                Some(_) if patch.object["$patch"] == "delete" => {}
                Some(base) => finished.push(patched(base, patch)),
                None if patch.role == Role::Scale => {}
                None => {
                    if manifest::kind_of(&patch.object).is_some() && !has_template(&patch.object) {
                        let subject = subject(&patch.object, self.namespace);
                        self.inventory.unjudged.add(Reason::PatchWithoutBase, subject);
                    }
                    finished.push(patch);
                }
            }
        }
        for Draft { object, written, .. } in bases.into_iter().chain(finished) {
            let place = written.place();
            self.add(object, written).context(place)?;
        }
        Ok(())
    }

    /// A template whose actions are all quoted is valid YAML. It shows in the value that does not fit.
    fn add(&mut self, object: Value, written: Written) -> anyhow::Result<()> {
        let place = written.place();
        match self.add_rendered(object, written) {
            Err(error) if format!("{error:#}").contains("{{") => {
                self.inventory.unjudged.add(Reason::Template, place);
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn add_rendered(&mut self, mut object: Value, written: Written) -> anyhow::Result<()> {
        let kind = manifest::kind_of(&object);
        if let Some(metadata) = object["metadata"].as_object_mut()
            && kind.is_none_or(Kind::is_namespaced)
            && metadata.get("namespace").is_none_or(|it| it.is_null() || it == "")
        {
            metadata.insert("namespace".into(), self.namespace.into());
        }
        let Some(kind) = kind else { return self.add_custom(&object, written) };
        required::check(kind, &object)?;
        if stray::has_lost_volumes(kind, &object) {
            self.inventory.unjudged.add(Reason::LostVolumes, subject(&object, self.namespace));
        }
        let object = manifest::parse(kind, object, UNNEEDED)?;
        if let Object::Claim(claim) = &object
            && claim.spec.access_modes.contains(&AccessMode::Unknown)
        {
            self.inventory.unjudged.add(Reason::UnknownMode, written.place());
        }
        if !kind.is_namespaced() && object.metadata().uid.is_empty() {
            let id = object.metadata().id(kind);
            if !id.name.is_empty() && !self.global.insert(id.clone()) {
                self.inventory.unjudged.add(Reason::Redefined, id);
            }
        }
        self.inventory.add(object, written);
        Ok(())
    }

    fn add_custom(&mut self, object: &Value, written: Written) -> anyhow::Result<()> {
        let (found, subject) = (custom::templates(object), subject(object, self.namespace));
        let unjudged = &mut self.inventory.unjudged;
        if INSTALLERS.contains(&text(&object["kind"])) && found.workloads.is_empty() {
            unjudged.add(Reason::Unrendered, written.place());
        } else if found.has_hint && found.workloads.is_empty() {
            unjudged.add(Reason::NoTemplate, &subject);
        }
        let mut workloads = Vec::new();
        for (kind, manifest) in found.workloads {
            match manifest::parse(kind, manifest, UNNEEDED) {
                Ok(Object::Workload(workload)) => workloads.push(*workload),
                // A kind that we do not know may mean something else by a pod's field.
                Err(error) if !found.has_guess => return Err(error.context(subject)),
                _ => unjudged.add(Reason::OddTemplate, &subject),
            }
        }
        if !workloads.is_empty() {
            let id = reference(object, self.namespace);
            let custom = Custom { id, is_understood: !found.has_guess };
            self.inventory.add_custom(custom, workloads, written);
        }
        Ok(())
    }
}

impl Draft {
    fn namespace(&self) -> &str {
        text(&self.object["metadata"]["namespace"])
    }

    fn volume_names(&self) -> impl Iterator<Item = &str> {
        let lists = ["/spec/template/spec/volumes", "/spec/jobTemplate/spec/template/spec/volumes"];
        let volumes = lists.into_iter().filter_map(|at| self.object.pointer(at)?.as_array());
        volumes.flatten().map(|volume| text(&volume["name"]))
    }

    /// For one that looks whole, as a patch does that repeats the selector. It is not one if it
    /// has its own take on a volume, such as an `emptyDir`, or was rendered into the same stream.
    fn may_patch(&self, base: &Self) -> bool {
        let own: HashSet<_> = self.volume_names().collect();
        self.written.origin.file != base.written.origin.file
            && !base.volume_names().any(|name| own.contains(name))
    }
}

impl<'a> Bases<'a> {
    fn new(drafts: &'a [Draft]) -> Self {
        let all = drafts.iter().sorted_by_key(|it| &it.written.origin).collect_vec();
        Self { by_namespace: all.iter().copied().into_group_map_by(|it| it.namespace()), all }
    }

    fn nearest(&self, patch: &Draft) -> Option<&'a Draft> {
        let candidates = match patch.namespace() {
            "" => &self.all,
            named => self.by_namespace.get(named).or(self.by_namespace.get(""))?,
        };
        let from = &patch.written.origin;
        let near = from.neighbours(candidates, |it| &it.written.origin);
        near.iter().copied().max_by_key(|base| from.closeness(&base.written.origin))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn reference(object: &Value, namespace: &str) -> Reference {
    let named = Some(text(&object["metadata"]["namespace"])).filter(|it| !it.is_empty());
    Reference {
        api_version: text(&object["apiVersion"]).into(),
        kind: text(&object["kind"]).into(),
        name: text(&object["metadata"]["name"]).into(),
        namespace: named.unwrap_or(namespace).into(),
        controller: true,
        ..Reference::default()
    }
}

fn subject(object: &Value, namespace: &str) -> Subject {
    let id = reference(object, namespace);
    Subject::of(&id.namespace, &Controller::of(&id))
}

/// One with a volume that the rules guard.
fn has_template(object: &Value) -> bool {
    !custom::templates(object).workloads.is_empty()
}

/// An OpenShift Template brings the claims that its workloads use.
fn own_claims(object: &Value) -> impl Iterator<Item = &Value> {
    let objects = object["objects"].as_array().filter(|_| object["kind"] == "Template");
    objects.into_iter().flatten().filter(|it| it["kind"] == "PersistentVolumeClaim")
}

/// Values and a targeted patch have no name. Nor has a manifest that is cut after its head.
fn is_scrap(object: &Value) -> bool {
    let has_spec = object["spec"].as_object().is_some_and(|spec| !spec.is_empty());
    let is_head = object["apiVersion"].is_string() && !has_spec;
    object["metadata"]["name"].is_null() && !is_head && !has_template(object)
}

/// A patch leaves out fields that the API server insists on.
fn role(kind: Option<Kind>, object: &Value) -> Role {
    let has = |field| object.pointer(field).is_some_and(|it| !it.is_null());
    let is_whole = match kind {
        _ if has("/metadata/uid") => true,
        Some(Kind::PersistentVolumeClaim) => has("/spec/accessModes"),
        Some(Kind::Job) => has("/spec/template/spec/restartPolicy"),
        Some(Kind::CronJob) => has("/spec/jobTemplate/spec/template/spec/restartPolicy"),
        Some(_) => has("/spec/selector"),
        None => has("/spec/selector") || has_template(object),
    };
    if is_whole { Role::Whole } else { Role::Partial }
}

/// For an autoscaler: Kubernetes' own, or KEDA's.
fn scale_patch(object: &Value) -> Option<Value> {
    let (spec, target) = (&object["spec"], &object["spec"]["scaleTargetRef"]);
    let most = spec["maxReplicas"].as_i64().or(spec["maxReplicaCount"].as_i64());
    Some(json!({
        "kind": target["kind"].as_str().unwrap_or("Deployment"),
        "metadata": {"name": target["name"].as_str()?, "namespace": object["metadata"]["namespace"]},
        "spec": {"replicas": most.or((object["kind"] == "ScaledObject").then_some(KEDA_MAX_REPLICAS))?},
    }))
}

fn patched(base: &Draft, mut patch: Draft) -> Draft {
    // Its base's claims are in its base's namespace.
    if let Some(metadata) = patch.object["metadata"].as_object_mut() {
        metadata.remove("namespace");
    }
    let mut object = base.object.clone();
    overlay::apply(&mut object, &patch.object);
    Draft { object, written: Written { is_patch: true, ..patch.written }, role: Role::Whole }
}
