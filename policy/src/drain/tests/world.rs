//! Clusters in which `n1` is drained. `n2` is in its zone, and `n3` in another.

use itertools::Itertools;
use mountguard_fixtures::objects::{Json, after_base, claim, node, pod, volume};
use serde_json::{Value, json};

use crate::Settings;
use crate::drain::{Forecast, NewNode, Outlook, Survey, foresee};

pub(super) const EBS: &str = "ebs.csi.aws.com";

/// With this among the objects, they are the whole cluster and not a dump.
pub(super) fn whole() -> Json {
    Json::new("Namespace", "", "whole")
}

pub(super) fn forecast(objects: &[Json]) -> Forecast {
    let is_of_whole_cluster = objects.iter().any(|it| it.0 == whole().0);
    let mut survey = Survey::default();
    survey.is_of_whole_cluster = is_of_whole_cluster;
    for object in after_base(objects) {
        match object.0["kind"].as_str() {
            Some("PodDisruptionBudget") => survey.add_budgets([object.parse()]),
            Some("Pod" | "Node") => survey.add(object.object(), object.parse()),
            _ => survey.add(object.object(), mountguard_model::Sizing::default()),
        }
    }
    foresee(&survey, "n1", &Settings::default()).unwrap()
}

/// Each as `POD OUTLOOK REASON`, and then what a new node could do.
pub(super) fn troubles(objects: &[Json]) -> String {
    let troubles = forecast(objects).troubles;
    let mut each = troubles.iter().map(|it| {
        let outlook = match it.outlook {
            Outlook::Stranded => "stranded",
            Outlook::Contested => "contested",
            Outlook::AtRisk => "at-risk",
        };
        let new_node = match &it.new_node {
            NewNode::CouldHelp(zone) => format!(" +{}", zone.as_deref().unwrap_or("node")),
            NewNode::NotAskedFor => " unasked".into(),
            NewNode::CannotHelp => String::new(),
        };
        format!("{} {outlook} {}{new_node}", it.pod.name, it.cause.reason())
    });
    each.join(", ")
}

/// A StatefulSet's ready pod on `n1`, with the claim `data`.
pub(super) fn db(name: &str) -> Json {
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    pod(name)
        .of("StatefulSet", name)
        .running_on("n1")
        .with(json!({"status": {"conditions": conditions}}))
}

pub(super) fn web(name: &str) -> Json {
    db(name).volumes(json!([]))
}

/// The pod, with a claim and a volume of its own name.
pub(super) fn with_disk(pod: Json) -> Vec<Json> {
    let name = pod.0["metadata"]["name"].as_str().unwrap().to_owned();
    vec![claim(&name), volume(&name), pod.claiming(&name)]
}

pub(super) fn slots(node: u8, count: u8) -> Json {
    let drivers = json!([{"name": EBS, "allocatable": {"count": count}}]);
    Json::new("CSINode", "", &format!("n{node}")).spec(json!({"drivers": drivers}))
}

pub(super) fn cpus(number: u8, zone: &str, cpus: u8) -> Json {
    node(number, zone).with(json!({"status": {"allocatable": {"cpu": cpus, "pods": "110"}}}))
}

pub(super) fn asking(pod: Json, cpu: impl Into<Value>) -> Json {
    pod.spec(json!({"containers": [{"resources": {"requests": {"cpu": cpu.into()}}}]}))
}
