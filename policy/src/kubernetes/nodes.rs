//! Where a pod can run.

use std::collections::HashMap;

use super::object::{Labels, Text};
use super::selector::NodeSelector;
use super::{Cluster, Consumer, Source};

pub(crate) type Nodes = HashMap<Text, Labels>;

/// The nodes that a pod's own rules and its volumes leave open. Taints and free resources change
/// too easily to prove anything, so they are not looked at.
pub(crate) struct Placement<'a> {
    pod: &'a Consumer,
    nodes: &'a Nodes,
    selectors: Vec<&'a NodeSelector>,
}

impl<'a> Placement<'a> {
    pub(crate) fn of(pod: &'a Consumer, cluster: &'a Cluster) -> Self {
        let of_volumes = pod.sources.iter().filter_map(|source| match source {
            Source::Claim(claim) => {
                cluster.volume_of(cluster.claim(claim)?)?.node_affinity.as_ref()
            }
            Source::Disk(_) => None,
        });
        let own =
            pod.constraints.as_ref().and_then(|constraints| constraints.node_affinity.as_ref());
        Self { pod, nodes: cluster.nodes(), selectors: of_volumes.chain(own).collect() }
    }

    /// The node that it is on, or else the one node that it can go to.
    pub(crate) fn only_node(&self) -> Option<&'a str> {
        self.pod.node().or_else(|| {
            let mut open = self.nodes.iter().filter(|(node, labels)| self.accepts(node, labels));
            open.next().filter(|_| open.next().is_none()).map(|(node, _)| node.as_str())
        })
    }

    /// Whether it certainly cannot run there.
    pub(crate) fn excludes(&self, node: &str) -> bool {
        match self.pod.node() {
            Some(own) => own != node,
            None => self.nodes.get(node).is_some_and(|labels| !self.accepts(node, labels)),
        }
    }

    fn accepts(&self, node: &str, labels: &Labels) -> bool {
        self.pod
            .constraints
            .as_ref()
            .is_none_or(|constraints| constraints.node_selector.is_subset_of(labels))
            && self.selectors.iter().all(|selector| selector.accepts(node, labels))
    }
}
