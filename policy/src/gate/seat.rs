//! Whether a waiting pod can run on a given node.

use mountguard_model::{Node, Pod, Taint};

use super::outcome::Unfit;
use crate::consumer::Consumer;
use crate::placement::Placement;
use crate::view::ClusterView;

pub(crate) const CORDON: &str = "node.kubernetes.io/unschedulable";

pub(crate) struct Seat<'a> {
    pub pod: &'a Pod,
    pub consumer: &'a Consumer,
    pub view: &'a ClusterView,
}

impl Seat<'_> {
    /// Room is not looked at: the scheduler can make it, by preemption.
    pub(crate) fn on<'n>(&self, node: Option<&'n Node>) -> Result<&'n Node, Unfit> {
        let node = node.filter(|it| it.unready().is_none()).ok_or(Unfit::Unready)?;
        let repels = |it: &Taint| it.repels(&self.pod.spec.tolerations);
        if node.spec.unschedulable || node.spec.taints.iter().any(|it| it.key == CORDON) {
            // Also for a pod that tolerates it, or a drain would never empty the node.
            Err(Unfit::Cordoned)
        } else if node.spec.taints.iter().any(repels) {
            Err(Unfit::Tainted)
        } else if Placement::of(self.consumer, self.view).excludes(&node.metadata.name) {
            Err(Unfit::RuledOut)
        } else {
            Ok(node)
        }
    }

    /// Whether either must stay away from the other.
    pub(super) fn shuns(&self, other: &Pod) -> bool {
        self.pod.shuns(other, self.view.namespace_labels(&self.pod.metadata.namespace))
    }

    /// Whether the scheduler might well choose this node by itself. Among the nodes that we have
    /// read there may be no other, so only a pod's own pin shows that it has no choice.
    pub(super) fn is_as_good_as_any(&self, was_evicted: bool) -> bool {
        let spec = &self.pod.spec;
        // The scheduler never drops the nomination of a pod that may not preempt, and no autoscaler
        // adds a node for one that has it.
        let is_choosy =
            !spec.affinity.node_affinity.preferred.is_empty() || spec.preemption_policy == "Never";
        !(is_choosy || was_evicted) || Placement::of(self.consumer, self.view).names_its_node()
    }
}
