//! The cluster as a drain leaves it.

use std::collections::BTreeMap;

use mountguard_model::{HOSTNAME, Kubelet, Labels, Node, Pod, Text};

use super::room::Room;
use super::survey::{Resident, Survey};
use crate::placement::is_about_one_node;

/// No node can have this name.
const SPARE: &str = "a new node";
const ZONE: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];
const REGION: [&str; 2] =
    ["topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];
/// Each under its name and its older one.
pub(super) const PLACES: [[&str; 2]; 2] = [ZONE, REGION];

pub(super) struct Scene<'a> {
    pub survey: &'a Survey,
    pub drained: &'a Node,
    /// Elsewhere, a node is known by its place in this list.
    pub others: Vec<&'a Node>,
    /// What an autoscaler would add: a node like the drained one, under another name.
    pub spare: Node,
    pub evicted: Vec<&'a Resident>,
    /// On any node, the drained one too.
    pub staying: Vec<&'a Pod>,
    /// Those of them that have a required anti-affinity.
    pub shunning: Vec<&'a Pod>,
    pub room: Room<'a>,
}

impl<'a> Scene<'a> {
    pub(super) fn of(survey: &'a Survey, name: &str) -> Option<Self> {
        let drained = &survey.nodes.get(name)?.node;
        let others: Vec<_> =
            survey.nodes.values().filter(|it| it.node.metadata.name != name).collect();
        let (mut evicted, staying): (Vec<_>, Vec<_>) =
            survey.pods.values().partition(|it| it.pod.node() == Some(name) && is_evicted(&it.pod));
        // Its successor has yet to be made, or to get its volume.
        let is_still_to_come = |pod: &Pod| {
            survey.place_in_set(pod).is_some()
                || drained.kubelet() == Kubelet::Silent && pod.has_storage()
        };
        let leaving = survey.leaving.values().filter(|it| it.pod.node() == Some(name));
        evicted.extend(leaving.filter(|it| is_evicted(&it.pod) && is_still_to_come(&it.pod)));
        let room = Room::of(survey, &others, &staying);
        let staying: Vec<_> = staying.iter().map(|it| &*it.pod).collect();
        let shuns = |it: &&Pod| !it.spec.affinity.pod_anti_affinity.required.is_empty();
        Some(Self {
            survey,
            drained,
            others: others.iter().map(|it| &it.node).collect(),
            spare: like(drained),
            evicted,
            shunning: staying.iter().copied().filter(shuns).collect(),
            staying,
            room,
        })
    }

    pub(super) fn is_on_drained(&self, pod: &Pod) -> bool {
        pod.spec.node_name == self.drained.metadata.name
    }

    /// The value that the pod's node has for this label.
    pub(super) fn domain_of(&self, pod: &Pod, key: &str) -> Option<&'a str> {
        self.survey.view.node_labels(pod.node()?)?.get(key)
    }

    pub(super) fn names(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<Text> {
        nodes.into_iter().map(|it| self.others[it].metadata.name.clone()).collect()
    }
}

pub(super) fn zone_of(node: &Node) -> Option<&str> {
    place(&node.metadata.labels, ZONE)
}

pub(super) fn place<'a>(labels: &'a Labels, keys: [&str; 2]) -> Option<&'a str> {
    keys.into_iter().find_map(|key| labels.get(key))
}

fn is_evicted(pod: &Pod) -> bool {
    !pod.is_mirror() && pod.metadata.controller().is_none_or(|it| it.kind != "DaemonSet")
}

fn like(node: &Node) -> Node {
    let (name, labels) = (&node.metadata.name, &node.metadata.labels);
    let renamed = labels.iter().map(|(key, value)| {
        let is_its_own =
            is_about_one_node(key) || value == name || Some(value) == labels.get(HOSTNAME);
        (key.into(), if is_its_own { SPARE } else { value }.into())
    });
    let mut spare = Node::default();
    spare.metadata.name = SPARE.into();
    spare.metadata.labels = renamed.collect::<BTreeMap<_, _>>().into();
    spare
}
