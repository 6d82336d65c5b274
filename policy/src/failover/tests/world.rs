//! A cluster as JSON, from which scenes are taken and to which steps are done.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use mountguard_fixtures::api_server::patched;
use mountguard_fixtures::lost::{EBS, RENEWED, ago, attachment, resident, silent};
use mountguard_fixtures::objects::{Json, NOW, claim, namespace, node, volume};
use mountguard_model::{
    CSI_IN_USE, FAILED_OVER, FAILOVER_REASON, Kind, Object, ObjectRef, POWERED_OFF, Versioned,
};
use serde_json::{Value, json};

use crate::failover::{Backing, Fencing, Mode, Plan, Rules, Scene, Step, Watched, decide};

pub(super) const CLAIMS: [&str; 4] = ["data", "logs", "spare", "extra"];

#[derive(Clone)]
pub(super) struct World {
    objects: BTreeMap<ObjectRef, Json>,
    pub renewed: Option<Timestamp>,
    pub watched: Watched,
    pub rules: Rules,
}

impl World {
    /// Of five nodes `n1` has been watched in silence for a minute. It has `db`, on the claim `data`.
    pub(super) fn under(mode: Mode) -> Self {
        let fencing = Fencing { after: SignedDuration::from_secs(30), drivers: vec![EBS.into()] };
        let world = Self {
            objects: BTreeMap::new(),
            renewed: Some(ago(RENEWED)),
            watched: Watched { silent_since: Some(ago(60)), shut_down: None },
            rules: Rules::for_a_controller(mode, fencing, true),
        };
        let storage = CLAIMS.into_iter().flat_map(|it| [claim(it), volume(it), attachment(it)]);
        let base = [silent(&CLAIMS), namespace(), resident("db", &["data"])];
        (2..=5).map(|it| node(it, "a")).chain(base).chain(storage).fold(world, Self::with)
    }

    pub(super) fn with(mut self, object: Json) -> Self {
        self.objects.insert(object.object().id(), object);
        self
    }

    pub(super) fn without(mut self, object: &Json) -> Self {
        self.objects.remove(&object.object().id());
        self
    }

    pub(super) fn and(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub(super) fn node(&self) -> Json {
        self.objects[&ObjectRef::new(Kind::Node, "", "n1")].clone()
    }

    pub(super) fn scene(&self) -> Scene {
        let mut scene = Scene { watched: self.watched, ..Scene::default() };
        (scene.vitals.name, scene.vitals.renewed) = ("n1".into(), self.renewed);
        for object in self.objects.values().map(Json::object) {
            match object {
                Object::Node(it) => {
                    scene.census.count(&it);
                    scene.vitals.node =
                        Some(*it).filter(|it| it.metadata.name == "n1").or(scene.vitals.node);
                }
                Object::Pod(it) if it.node() == Some("n1") => scene.residents.push(*it),
                Object::Pod(it) => scene.waiters.push(*it),
                Object::Workload(it) => drop(scene.templates.insert(it.id(), it.spec.template)),
                Object::Namespace(it) => drop(scene.namespaces.insert("shop".into(), it.metadata)),
                Object::Claim(claim) => {
                    let find = |like: Json| self.objects.get(&like.object().id());
                    let attachment = find(attachment(&claim.metadata.name)).map(Json::parse);
                    if let Some(volume) = find(volume(&claim.metadata.name)).map(Json::parse) {
                        scene
                            .backings
                            .insert(claim.id(), Backing { claim: *claim, volume, attachment });
                    }
                }
                _ => {}
            }
        }
        scene
    }

    pub(super) fn plan(&self) -> Plan {
        decide(&self.scene(), &self.rules, NOW)
    }

    pub(super) fn take(&mut self, step: &Step) {
        let node = ObjectRef::new(Kind::Node, "", "n1");
        let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value.to_string()}}});
        let (id, patch) = match step {
            Step::Vouch { life } => (node, annotate(POWERED_OFF, json!(Versioned::from(life)))),
            Step::Quarantine { record, .. } => {
                let mut taints = self.node().0["spec"]["taints"].as_array().unwrap().clone();
                taints.push(json!({"key": FAILED_OVER, "effect": "NoSchedule"}));
                let patch = Json(annotate(FAILED_OVER, json!(Versioned::from(record))));
                (node, patch.spec(json!({"taints": taints})).0)
            }
            Step::Free { volumes, .. } => {
                let stored: mountguard_model::Node = self.node().parse();
                let left = stored.volumes_in_use().filter(|it| !volumes.contains(*it));
                let left = left.map(|it| format!("{CSI_IN_USE}{it}")).collect_vec();
                (node, json!({"status": {"volumesInUse": left}}))
            }
            Step::Fail { pod, .. } => {
                let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": FAILOVER_REASON});
                (pod.id(Kind::Pod), json!({"status": {"phase": "Failed", "conditions": [mark]}}))
            }
            Step::Delete { pod } => return drop(self.objects.remove(&pod.id(Kind::Pod)).unwrap()),
            Step::Detach { attachment, .. } => (
                attachment.id(Kind::VolumeAttachment),
                json!({"metadata": {"deletionTimestamp": NOW}}),
            ),
            Step::Readmit {} => {
                (node, json!({"metadata": {"annotations": null}, "spec": {"taints": null}}))
            }
        };
        let object = self.objects.get_mut(&id).unwrap();
        object.0 = patched(object.0.take(), patch);
    }

    /// After the first so many steps of its plan.
    pub(super) fn after(mut self, count: usize) -> Self {
        self.plan().steps.iter().take(count).for_each(|it| self.take(it));
        self
    }
}

/// The steps, and then each pod that stays, with its reason.
pub(super) fn gist(plan: &Plan) -> String {
    let steps = plan.steps.iter().map(|step| match step {
        Step::Vouch { .. } => "vouch".into(),
        Step::Quarantine { .. } => "taint".into(),
        Step::Free { volumes, .. } => {
            format!("free {}", volumes.iter().filter_map(|it| it.rsplit('-').next()).join("+"))
        }
        Step::Fail { pod, .. } => format!("fail {}", pod.name),
        Step::Delete { pod } => format!("delete {}", pod.name),
        Step::Detach { volume, .. } => format!("detach {volume}"),
        Step::Readmit {} => "readmit".into(),
    });
    let withheld =
        plan.withheld.iter().map(|(id, it)| format!("{}: {}", id.name, <&str>::from(it)));
    steps.chain(withheld).join(", ")
}
