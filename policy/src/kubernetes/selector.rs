//! Selectors, with the meaning that the scheduler gives them.

use serde::{Deserialize, Serialize};

use super::nodes::{Names, Nodes};
use super::object::{Labels, List, Text};

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Requirement {
    key: Text,
    operator: Operator,
    #[serde(default)]
    values: List<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[serde(other)]
    Unknown,
}

impl Requirement {
    fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed =
            || value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers =
            || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            // What we cannot read rules nothing out, so it proves nothing.
            Operator::Unknown => true,
        }
    }

    fn all_accept(requirements: &[Self], labels: &Labels) -> bool {
        requirements.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key)))
    }
}

/// Terms, of which a node must satisfy one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeSelector {
    node_selector_terms: List<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTerm {
    match_expressions: List<Requirement>,
    /// The only field that may be named is `metadata.name`.
    match_fields: List<Requirement>,
}

impl NodeSelector {
    /// The one node that every term names, as in a DaemonSet's pod.
    pub(crate) fn only_name(&self) -> Option<&str> {
        let mut names = self.node_selector_terms.iter().map(|term| {
            term.match_fields.iter().find_map(|field| match (field.operator, &*field.values) {
                (Operator::In, [name]) => Some(name.as_str()),
                _ => None,
            })
        });
        let first = names.next()??;
        names.all(|name| name == Some(first)).then_some(first)
    }

    /// Nodes among which are all that it accepts, if each of its terms lists some.
    pub(crate) fn shortlist<'a>(&self, nodes: &'a Nodes) -> Option<Vec<Names<'a>>> {
        let mut groups = Vec::new();
        for term in self.node_selector_terms.iter() {
            let lists = |it: &&Requirement| it.operator == Operator::In;
            let by_name = (term.match_fields.iter().filter(lists))
                .map(|it| it.values.iter().map(|name| nodes.named(name)).collect());
            let by_label = (term.match_expressions.iter().filter(lists))
                .map(|it| it.values.iter().map(|value| nodes.labelled(&it.key, value)).collect());
            groups.extend(shortest(by_name.chain(by_label))?);
        }
        Some(groups)
    }

    pub(crate) fn accepts(&self, node: &str, labels: &Labels) -> bool {
        self.node_selector_terms.iter().any(|term| {
            // An empty term matches no node.
            !(term.match_expressions.is_empty() && term.match_fields.is_empty())
                && Requirement::all_accept(&term.match_expressions, labels)
                && term.match_fields.iter().all(|field| field.accepts(Some(node)))
        })
    }
}

pub(crate) fn shortest<'a>(lists: impl Iterator<Item = Vec<Names<'a>>>) -> Option<Vec<Names<'a>>> {
    lists.min_by_key(|groups| groups.iter().map(|names| names.len()).sum::<usize>())
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: Labels,
    match_expressions: List<Requirement>,
}

impl LabelSelector {
    fn accepts(&self, labels: &Labels) -> bool {
        self.match_labels.is_subset_of(labels)
            && Requirement::all_accept(&self.match_expressions, labels)
    }
}

/// One term of a pod affinity. The API server has already merged `matchLabelKeys` into the selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodTerm {
    topology_key: Text,
    label_selector: Option<LabelSelector>,
    namespaces: List<Text>,
    namespace_selector: Option<LabelSelector>,
}

impl PodTerm {
    /// Whether it asks for one node. A zone is not a node, and no selector selects nothing.
    pub(crate) fn is_about_a_node(&self) -> bool {
        self.topology_key == HOSTNAME && self.label_selector.is_some()
    }

    /// Whether this term, on a pod in `own_namespace`, selects a pod with `labels` in `namespace`.
    pub(crate) fn selects(
        &self,
        own_namespace: &str,
        labels: &Labels,
        namespace: (&str, &Labels),
    ) -> bool {
        let (namespace, namespace_labels) = namespace;
        let is_in_scope = match &self.namespace_selector {
            None if self.namespaces.is_empty() => namespace == own_namespace,
            selector => {
                self.namespaces.iter().any(|listed| listed == namespace)
                    || selector.as_ref().is_some_and(|selector| selector.accepts(namespace_labels))
            }
        };
        is_in_scope && self.label_selector.as_ref().is_some_and(|selector| selector.accepts(labels))
    }
}
