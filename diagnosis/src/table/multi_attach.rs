//! The cases of `multi-attach`. One message stands for all of them, and each has another fix.

use mountguard_model::Harm;

use super::common::{CHANGE_SPEC, DESCRIBE_CONTROLLER, READ_CONTROLLER, USE_RECREATE};
use crate::cause::{Advice, Variant, WaitingHelps};
use crate::facts::Circumstance::{HasRecreate, IsImmutable, IsManaged, OldNodeIsUnseen};
use crate::facts::Fact;
use crate::fix::{Step, step};

const COLOCATE: Step = step("Or, where mountguard's webhook and controller run, have each new pod of the claim pinned to its holder's node. Then create this pod again.")
    .run("kubectl -n {namespace} annotate pvc {claim} mountguard.io/rwo=colocate --overwrite")
    .only_if("the pods may write to the volume at the same time");

pub(crate) static ROLLOUT: Variant = Variant {
    id: Some("rollout"),
    advice: Advice {
        summary: "The rollout keeps the old pod until the new one is ready, and the new one needs the old one's volume.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Set the strategy's type to Recreate, with no rollingUpdate, in the source that {manager} applies. Run the next command before you apply that. A patch alone would make the next upgrade fail or undo it, and an upgrade alone cannot drop the stored rollingUpdate. Where mountguard's webhook runs, the annotation mountguard.io/rollout: recreate does instead of both.")
                .given(&[IsManaged])
                .unless(&[HasRecreate]),
            USE_RECREATE.unless(&[HasRecreate]),
            step("The strategy is Recreate already, so the old pod should have stopped. See what holds the rollout up.")
                .run("kubectl -n {namespace} describe {workload}")
                .given(&[HasRecreate]),
        ],
    },
};

pub(crate) static SECOND_WORKLOAD: Variant = Variant {
    id: Some("second-workload"),
    advice: Advice {
        summary: "Another workload uses the volume, and this pod cannot have it at the same time.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Give this pod a claim of its own, or run it beside the holder. For that, put this in its spec, in place of any other choice of node: {pin}")
                .then(CHANGE_SPEC),
            COLOCATE,
        ],
    },
};

pub(crate) static SECOND_REPLICA: Variant = Variant {
    id: Some("second-workload"),
    advice: Advice {
        summary: "Replicas of one workload share a volume that only one node can have.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Run one replica. For more, each needs a claim of its own, from a StatefulSet's volumeClaimTemplates or from an ephemeral volume.")
                .run("kubectl -n {namespace} edit {workload}")
                .unless(&[IsManaged, IsImmutable]),
            step("Run one replica, or give each a claim of its own, in the source that {manager} applies.")
                .given(&[IsManaged]),
            COLOCATE,
        ],
    },
};

pub(crate) static SINGLE_POD: Variant = Variant {
    id: Some("second-workload"),
    advice: Advice {
        summary: "The claim is ReadWriteOncePod, so no node takes a second pod on it.",
        waiting: WaitingHelps::No,
        fix: &[step("Give this pod a claim of its own, or stop the one that has it.")
            .run("kubectl -n {holder_namespace} describe pod {holder}")],
    },
};

pub(crate) static FINISHING_HOLDER: Variant = Variant {
    id: Some("second-workload"),
    advice: Advice {
        summary: "A Job or another run has the volume on another node, and lets go of it when it ends.",
        waiting: WaitingHelps::Yes,
        fix: &[
            step("Wait for it, and see how far it has come. This pod then starts by itself.")
                .run("kubectl -n {holder_namespace} logs {holder} --all-containers --tail=20"),
            step(
                "For runs that should not wait for each other, give each a claim of its own, or give all one label and a required podAffinity on kubernetes.io/hostname for that label.",
            ),
            step("Where mountguard's webhook and controller run, later runs can take turns instead, in order and with no Multi-Attach error.")
                .run("kubectl -n {namespace} annotate pvc {claim} mountguard.io/rwo=queue --overwrite"),
        ],
    },
};

pub(crate) static TERMINATING_HOLDER: Variant = Variant {
    id: Some("terminating-holder"),
    advice: Advice {
        summary: "The pod that has the volume is still shutting down.",
        waiting: WaitingHelps::Yes,
        fix: &[
            step("Wait for it. The volume moves once its containers have stopped.")
                .run("kubectl -n {holder_namespace} wait --for=delete pod/{holder} --timeout=10m"),
            step("If it outlasts its grace period, look for a finalizer or a failing unmount.")
                .run("kubectl -n {holder_namespace} describe pod {holder}"),
        ],
    },
};

pub(crate) static STUCK_HOLDER: Variant = Variant {
    id: Some("terminating-holder"),
    advice: Advice {
        summary: "The pod that has the volume has outlasted its grace period, and is stuck in Terminating.",
        waiting: WaitingHelps::Maybe,
        fix: &[step("See what holds that pod. The volume moves once it has let go.")
            .run("kubectl mountguard why -n {holder_namespace} pod/{holder}")],
    },
};

pub(crate) static DEAD_NODE: Variant = Variant {
    id: Some("dead-node"),
    advice: Advice {
        summary: "The volume is on a node that is down, and cannot confirm that it has let go.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Bring the node back if you can. It then releases the volume by itself.").run("kubectl describe node {old_node}"),
            step("Declare the node out of service, which frees its volumes. Once it is repaired, lift the taint with the same command and a - at its end.")
                .destroy(Harm::TaintOutOfService, Fact::OldNode, "kubectl taint node {old_node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"),
        ],
    },
};

pub(crate) static DELETED_NODE: Variant = Variant {
    id: Some("dead-node"),
    advice: Advice {
        summary: "The volume is still attached to a node that has been deleted, so nothing can confirm that it has let go.",
        waiting: WaitingHelps::Maybe,
        fix: &[
            step("Kubernetes detaches it by force about 7 minutes after the deletion. If it has been longer, look for a detach error.")
                .run("kubectl describe volumeattachment {attachment}")
                .or_run("kubectl get volumeattachments"),
            step("Remove the old pod, whose end no kubelet will confirm.")
                .destroy(Harm::ForceDeletePod, Fact::OldNode, "kubectl -n {holder_namespace} delete pod {holder} --force --grace-period=0 --ignore-not-found"),
            step("Ask for the detach now. Leave its finalizer alone. The pod starts within about a minute of the detach.")
                .destroy(Harm::Detach, Fact::OldNode, "kubectl delete volumeattachment {attachment} --ignore-not-found"),
        ],
    },
};

pub(crate) static UNREADY_NODE: Variant = Variant {
    id: Some("unready-node"),
    advice: Advice {
        summary: "The volume is on a node that is not ready. Only its Node object tells whether it is down or still running pods.",
        waiting: WaitingHelps::Maybe,
        fix: &[step("Ask again as someone who may read nodes, or with the nodes in the input.")
            .run("kubectl mountguard why -n {namespace}")],
    },
};

pub(crate) static STALE_ATTACHMENT: Variant = Variant {
    id: Some("stale-attachment"),
    advice: Advice {
        summary: "No pod uses the volume on the other node, but it is still attached there.",
        waiting: WaitingHelps::Maybe,
        fix: &[
            step("Look for a detach error. Without one, the old node has not finished unmounting.")
                .run("kubectl describe volumeattachment {attachment}"),
            READ_CONTROLLER,
            DESCRIBE_CONTROLLER,
            step("Read the log of the driver's pod on the old node. Kubernetes detaches the volume by itself once that has unmounted it.")
                .run("kubectl -n {old_plugin_namespace} logs {old_plugin} --all-containers --prefix --tail=100")
                .or_run("kubectl get pods -A -o wide --field-selector spec.nodeName={old_node}"),
            step("See whether {old_node} is down or deleted. If so, ask again with the nodes in view, which gives another fix.")
                .run("kubectl get nodes")
                .given(&[OldNodeIsUnseen]),
        ],
    },
};

pub(crate) static TWO_NODES: Variant = Variant {
    id: Some("two-nodes"),
    advice: Advice {
        summary: "Pods on two nodes have one ReadWriteOnce disk mounted at the same time, which can corrupt it.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Stop one of the two now, through its workload so that it does not come back. See which is the newer.")
                .run("kubectl -n {namespace} get pod {pod} {holder} -o wide")
                .or_run("kubectl get pods -A -o wide"),
            step("Then take a snapshot and check the data, since each node has written without seeing the other's changes."),
            step("Give each pod a disk of its own, or run both on one node. If the storage is a network file system after all, make its PersistentVolume ReadWriteMany."),
        ],
    },
};
