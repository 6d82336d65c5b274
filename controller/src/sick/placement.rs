//! What a taint would strand, and whether a pod has anywhere else to go.

use mountguard_diagnosis::Index;
use mountguard_diagnosis::sick_node::Symptom;
use mountguard_model::{AccessMode, Node, NodeSelector, PersistentVolume, Pod, Taint, is_one_run};

use crate::known::Reach;

/// Why a sick node is not tainted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hindrance {
    Everywhere,
    Budget,
    NotReady,
    LocalVolumes,
    LastInZone,
    LastNode,
    DriverIntolerant,
    DriverUnread,
}

fn accepts(selector: &NodeSelector, node: &Node) -> bool {
    selector.accepts(&node.metadata.name, &node.metadata.labels)
}

/// `usable` are the nodes that are well and take new pods.
pub(super) fn stranding(node: &Node, usable: &[&Node], reaches: &[&Reach]) -> Option<Hindrance> {
    // One with a taint that this one lacks may turn away the pods that this one takes.
    let is_as_open = |other: &&&Node| {
        let is_shared = |taint| node.spec.taints.iter().any(|it| it.is_like(taint));
        other.spec.taints.iter().all(|it| !it.repels(&[]) || is_shared(it))
    };
    let others = || usable.iter().filter(is_as_open);
    let own: Vec<_> = reaches.iter().filter(|it| accepts(&it.nodes, node)).collect();
    let last_for: Vec<_> =
        own.iter().filter(|it| !others().any(|other| accepts(&it.nodes, other))).collect();
    // Drivers of local disks name the node with a key of their own.
    let names_a_zone = |reach: &Reach| {
        let mut all = reach.nodes.node_selector_terms.iter().flat_map(|it| &it.match_expressions);
        all.any(|it| it.key.ends_with("zone") || it.key.ends_with("region"))
    };
    if own.iter().any(|it| it.is_local) || last_for.iter().any(|it| !names_a_zone(it)) {
        Some(Hindrance::LocalVolumes)
    } else if !last_for.is_empty() {
        Some(Hindrance::LastInZone)
    } else {
        others().next().is_none().then_some(Hindrance::LastNode)
    }
}

pub(super) fn tolerates_our_taint(pod: &Pod) -> bool {
    !Taint::sick().repels(&pod.spec.tolerations)
}

/// Whether another would take its place, on another node, as far as the pod itself shows.
pub(super) fn may_leave(pod: &Pod) -> bool {
    let annotation = |key| pod.metadata.annotations.get(key);
    // To a Job or a workflow, an eviction is a failure.
    let is_replaced = |kind: &str| !matches!(kind, "DaemonSet" | "Node") && !is_one_run(kind);
    pod.metadata.controller().is_some_and(|it| is_replaced(&it.kind))
        && pod.holds_its_volumes()
        && !tolerates_our_taint(pod)
        && pod.spec.affinity.pod_affinity.required.iter().all(|it| !it.is_about_a_node())
        && annotation("cluster-autoscaler.kubernetes.io/safe-to-evict") != Some("false")
        && annotation("karpenter.sh/do-not-disrupt") != Some("true")
}

/// A database that runs and is not ready may be recovering, and would have to begin again.
pub(super) fn may_be_recovering(pod: &Pod, symptom: Symptom) -> bool {
    symptom == Symptom::Unready && pod.claims().next().is_some()
}

/// The index must have its dossier. Free resources are the scheduler's to judge.
pub(super) fn can_run_elsewhere(index: &Index, pod: &Pod, usable: &[&Node]) -> bool {
    let template = pod.metadata.owner().and_then(|it| index.workload(&it));
    if !may_leave(pod) || template.is_some_and(|it| it.spec.template.node().is_some()) {
        return false;
    }
    let volumes = pod.claims().map(|(_, claim)| {
        let volume = index.volume_of(&claim)?;
        // A pod that stays would keep it here.
        let is_held = AccessMode::is_single_node(&volume.spec.access_modes)
            && index.users_of(&claim).any(|it| it.metadata.name != pod.metadata.name);
        let is_local = volume.spec.local.is_some() || volume.spec.host_path.is_some();
        (!is_held && !is_local).then_some(volume)
    });
    let Some(volumes) = volumes.collect::<Option<Vec<_>>>() else { return false };
    usable.iter().any(|node| {
        let can_have = |volume: &&PersistentVolume| {
            let mut drivers = volume.spec.csi.iter().map(|it| &it.driver);
            volume.spec.node_affinity.required.iter().all(|it| accepts(it, node))
                && !drivers.any(|it| index.lacks_driver(&node.metadata.name, it))
        };
        pod.spec.node_selector.is_subset_of(&node.metadata.labels)
            && pod.spec.affinity.node_affinity.required.iter().all(|it| accepts(it, node))
            && !node.spec.taints.iter().any(|it| it.repels(&pod.spec.tolerations))
            && volumes.iter().all(can_have)
    })
}
