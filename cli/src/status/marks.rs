//! What a controller has written on nodes and pods. Each object is cut down to that as it is read,
//! since all of the cluster's are.

use std::collections::BTreeSet;

use itertools::Itertools;
use mountguard_model::{Condition, FAILED_OVER, Name, Node, Pod, SICK, STUCK, Text};
use serde::{Deserialize, Serialize};

use super::gates::GatedPod;

#[derive(Deserialize)]
#[serde(from = "Node")]
pub(super) struct NodeMark(pub Option<Box<MarkedNode>>, pub Option<Box<FailedOverNode>>);

/// One that has the taint of a failover.
#[derive(Clone, Serialize)]
pub(super) struct FailedOverNode {
    pub node: Text,
    pub ready: bool,
    /// Those that it lost, each as `DRIVER^HANDLE`.
    pub volumes: BTreeSet<Text>,
}

#[derive(Clone, Serialize)]
pub(super) struct MarkedNode {
    pub node: Text,
    /// None unless its condition is True.
    pub cause: Option<String>,
    pub tainted: bool,
    pub message: Text,
}

#[derive(Deserialize)]
#[serde(from = "Pod")]
pub(super) enum PodMark {
    None,
    Stuck(Box<StuckPod>),
    /// It has the same condition, but a wait in line is no trouble.
    Gated(Box<GatedPod>),
}

pub(super) struct StuckPod {
    pub pod: Name,
    cause: String,
}

#[derive(Serialize)]
pub(super) struct StuckPods {
    pub cause: String,
    pub namespace: Text,
    pub pods: Vec<Text>,
}

impl From<Node> for NodeMark {
    fn from(node: Node) -> Self {
        let (sick, tainted) = (node.condition(SICK), node.has_sick_taint());
        let holds = sick.filter(|it| it.is_true());
        let failed_over = node.has_taint(FAILED_OVER).then(|| {
            Box::new(FailedOverNode {
                node: node.metadata.name.clone(),
                ready: node.condition("Ready").is_some_and(Condition::is_true),
                volumes: node.quarantine().unwrap_or_default().volumes,
            })
        });
        let marked = (sick.is_some() || tainted).then(|| {
            Box::new(MarkedNode {
                node: node.metadata.name.clone(),
                cause: holds.map(|it| cause_id(&it.reason)),
                tainted,
                message: holds.map(|it| it.message.clone()).unwrap_or_default(),
            })
        });
        Self(marked, failed_over)
    }
}

impl From<Pod> for PodMark {
    fn from(pod: Pod) -> Self {
        match pod.condition(STUCK).filter(|it| it.is_true()).map(|it| cause_id(&it.reason)) {
            _ if pod.has_our_gate() => Self::Gated(Box::new(GatedPod::from(&pod))),
            Some(cause) => Self::Stuck(Box::new(StuckPod { pod: pod.metadata.full_name(), cause })),
            None => Self::None,
        }
    }
}

pub(super) fn by_cause(pods: &[StuckPod]) -> Vec<StuckPods> {
    let keyed = pods.iter().map(|it| ((&it.cause, &it.pod.namespace), it.pod.name.clone()));
    let groups = keyed.into_group_map().into_iter().sorted();
    groups
        .map(|((cause, namespace), pods)| StuckPods {
            cause: cause.clone(),
            namespace: namespace.clone(),
            pods,
        })
        .collect()
}

/// `MultiAttach` becomes `multi-attach`.
fn cause_id(reason: &str) -> String {
    let mut id = String::new();
    for letter in reason.chars() {
        if letter.is_ascii_uppercase() && !id.is_empty() {
            id.push('-');
        }
        id.push(letter.to_ascii_lowercase());
    }
    id
}
