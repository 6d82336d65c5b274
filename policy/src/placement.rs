//! Where a pod can run.

use mountguard_model::{HOSTNAME, Labels, NodeSelector, Operator, Requirement};

use crate::consumer::Consumer;
use crate::nodes::{Names, Nodes, shortest};
use crate::source::VolumeSource;
use crate::view::ClusterView;

/// The nodes that a pod's own rules and its volumes leave open. Taints and free resources change
/// too easily to prove anything, so they are not looked at.
pub(crate) struct Placement<'a> {
    pod: &'a Consumer,
    nodes: &'a Nodes,
    selectors: Vec<&'a NodeSelector>,
}

impl<'a> Placement<'a> {
    pub(crate) fn of(pod: &'a Consumer, cluster: &'a ClusterView) -> Self {
        let of_volumes = pod.sources.iter().filter_map(|source| match source {
            VolumeSource::Claim(claim) => {
                cluster.volume_of(cluster.claim(claim)?)?.node_affinity.as_ref()
            }
            VolumeSource::Disk(_) => None,
        });
        let own =
            pod.constraints.as_ref().and_then(|constraints| constraints.node_affinity.as_ref());
        Self { pod, nodes: cluster.nodes(), selectors: of_volumes.chain(own).collect() }
    }

    /// The node that it is on, or else the one node that it can go to.
    pub(crate) fn only_node(&self) -> Option<&'a str> {
        self.pod.node().or_else(|| match self.shortlist() {
            Some(groups) => {
                let names = groups.into_iter().flatten();
                self.only_among(names.filter_map(|node| Some((&**node, self.nodes.get(node)?))))
            }
            None => self.only_among(self.nodes.iter()),
        })
    }

    /// Whether it will have just one node, also after the cluster has grown. A zone, a pool or a
    /// machine type that has one node today is no such pin.
    pub(crate) fn is_pinned(&self) -> bool {
        self.names_its_node() || self.nodes.is_one_machine()
    }

    /// Whether a rule of its own or of a volume is about one node.
    pub(crate) fn names_its_node(&self) -> bool {
        let only_node = self.only_node();
        let hostname = only_node.and_then(|node| self.nodes.get(node)?.get(HOSTNAME));
        let names_a_node = |key: &str, value: &str| {
            is_about_one_node(key) || [only_node, hostname].contains(&Some(value))
        };
        let pins = |it: &Requirement| match (it.operator, &*it.values) {
            (Operator::In, [value]) => names_a_node(&it.key, value),
            _ => false,
        };
        let is_pin = |selector: &&NodeSelector| {
            let terms = selector.node_selector_terms.iter();
            let mut named = terms.map(|term| {
                term.match_fields.iter().chain(&term.match_expressions).find(|it| pins(it))
            });
            let first = named.next().flatten();
            first.is_some() && named.all(|other| other == first)
        };
        let mut labels = self.pod.constraints.iter().flat_map(|it| it.node_selector.iter());
        self.pod.node.is_some()
            || labels.any(|(key, value)| names_a_node(key, value))
            || self.selectors.iter().any(is_pin)
    }

    fn only_among(&self, nodes: impl Iterator<Item = (&'a str, &'a Labels)>) -> Option<&'a str> {
        let mut open = nodes.filter(|(node, labels)| self.accepts(node, labels));
        let (first, _) = open.next()?;
        open.all(|(node, _)| node == first).then_some(first)
    }

    /// The fewest nodes that one of its rules names, so that a pinned pod costs no look at the rest.
    fn shortlist(&self) -> Option<Vec<Names<'a>>> {
        let labels = self.pod.constraints.iter().flat_map(|it| it.node_selector.iter());
        let by_label = labels.map(|(key, value)| vec![self.nodes.labelled(key, value)]);
        let by_affinity = self.selectors.iter().filter_map(|it| self.nodes.shortlist(it));
        shortest(by_label.chain(by_affinity))
    }

    /// Whether it certainly cannot run there.
    pub(crate) fn excludes(&self, node: &str) -> bool {
        match self.pod.node() {
            Some(own) => own != node,
            None => self.nodes.get(node).is_some_and(|labels| !self.accepts(node, labels)),
        }
    }

    pub(crate) fn accepts(&self, node: &str, labels: &Labels) -> bool {
        self.pod.constraints.as_ref().is_none_or(|it| it.node_selector.is_subset_of(labels))
            && self.selectors.iter().all(|selector| selector.accepts(node, labels))
    }
}

/// Drivers of local volumes have keys of their own, such as `topology.topolvm.io/node`.
pub(crate) fn is_about_one_node(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    ["metadata.name", "hostname", "nodename", "nodeid"].contains(&&*name) || key.ends_with("/node")
}

#[cfg(test)]
mod tests {
    use mountguard_fixtures::objects::{HOST, ZONE, pod};
    use mountguard_fixtures::seeded;
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{cluster, consumer};

    fn term() -> impl Strategy<Value = Value> {
        let requirement = |keys: &'static [&str], values: &'static [&str]| {
            let parts =
                (select(keys), select(&["In", "NotIn", "Exists"][..]), subsequence(values, 0..3));
            let one = parts.prop_map(|(key, operator, values)| json!({"key": key, "operator": operator, "values": values}));
            prop::collection::vec(one, 0..3)
        };
        let labels = requirement(&[HOST, ZONE], &["host-1", "host-2", "a", "b"]);
        let fields = requirement(&["metadata.name"], &["n1", "n3", "gone"]);
        (labels, fields)
            .prop_map(|(labels, fields)| json!({"matchExpressions": labels, "matchFields": fields}))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_shortlist_changes_no_answer(
            terms in prop::collection::vec(term(), 1..3),
            zone in prop::option::of(select(&["a", "b"][..])),
        ) {
            let pod = zone.into_iter().fold(pod("new"), |pod, zone| pod.selecting(ZONE, zone));
            let (pod, cluster) = (consumer(&pod.node_terms(terms)), cluster(&[]));
            let placement = Placement::of(&pod, &cluster);
            prop_assert_eq!(placement.only_node(), placement.only_among(cluster.nodes().iter()));
        }
    }
}
