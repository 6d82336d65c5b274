//! Selectors, with the meaning that the scheduler gives them.
//!
//! Reservations store these as JSON, so fields may be added to them but never changed.

use serde::{Deserialize, Serialize};

use crate::fields::{Text, fields};
use crate::maps::Labels;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

fields! {
    #[derive(Eq, Hash, Serialize)]
    Requirement { key: Text, operator: Operator, values: Vec<Text> }

    /// Terms, of which a node must satisfy one.
    #[derive(Eq, Hash, Serialize)]
    NodeSelector { node_selector_terms: Vec<NodeSelectorTerm> }
    /// The only field that may be matched is `metadata.name`.
    #[derive(Eq, Hash, Serialize)]
    NodeSelectorTerm { match_expressions: Vec<Requirement>, match_fields: Vec<Requirement> }

    #[derive(Eq, Serialize)]
    LabelSelector { match_labels: Labels, match_expressions: Vec<Requirement> }

    /// The API server has already merged `matchLabelKeys` into the selector.
    #[derive(Eq, Serialize)]
    PodAffinityTerm {
        topology_key: Text,
        label_selector: Option<LabelSelector>,
        namespaces: Vec<Text>,
        namespace_selector: Option<LabelSelector>,
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[default]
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

impl NodeSelector {
    /// The one node that every term names, as in a DaemonSet's pod.
    pub fn only_name(&self) -> Option<&str> {
        let mut names = self.node_selector_terms.iter().map(|term| {
            term.match_fields.iter().find_map(|field| match (field.operator, &*field.values) {
                (Operator::In, [name]) => Some(name.as_str()),
                _ => None,
            })
        });
        let first = names.next()??;
        names.all(|name| name == Some(first)).then_some(first)
    }

    pub fn accepts(&self, node: &str, labels: &Labels) -> bool {
        self.node_selector_terms.iter().any(|term| {
            // An empty term matches no node.
            !(term.match_expressions.is_empty() && term.match_fields.is_empty())
                && Requirement::all_accept(&term.match_expressions, labels)
                && term.match_fields.iter().all(|field| field.accepts(Some(node)))
        })
    }
}

impl LabelSelector {
    pub fn accepts(&self, labels: &Labels) -> bool {
        self.match_labels.is_subset_of(labels)
            && Requirement::all_accept(&self.match_expressions, labels)
    }
}

impl PodAffinityTerm {
    /// Whether it asks for one node. A zone is not a node, and no selector selects nothing.
    pub fn is_about_a_node(&self) -> bool {
        self.topology_key == HOSTNAME && self.label_selector.is_some()
    }

    /// Whether this term, on a pod in `home`, selects a pod with `labels` in `namespace`.
    pub fn selects(&self, home: &str, labels: &Labels, namespace: (&str, &Labels)) -> bool {
        let (namespace, namespace_labels) = namespace;
        let is_in_scope = match &self.namespace_selector {
            None if self.namespaces.is_empty() => namespace == home,
            selector => {
                self.namespaces.iter().any(|listed| listed == namespace)
                    || selector.as_ref().is_some_and(|selector| selector.accepts(namespace_labels))
            }
        };
        is_in_scope && self.label_selector.as_ref().is_some_and(|selector| selector.accepts(labels))
    }
}
