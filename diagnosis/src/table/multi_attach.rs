//! The cases of `multi-attach`. One message stands for all of them, and each has another fix.

use mountguard_model::Action;

use super::common::{FIND_CONTROLLER, FIND_NODE_PLUGIN, USE_RECREATE};
use crate::cause::{Advice, Variant, WaitingHelps};
use crate::facts::Circumstance::HasRecreate;
use crate::facts::Fact;
use crate::fix::step;

pub(crate) static ROLLOUT: Variant = Variant {
    id: "rollout",
    advice: Advice {
        summary: "The rollout keeps the old pod until the new one is ready, and the new one needs the old one's volume.",
        waiting: WaitingHelps::No,
        fix: &[
            USE_RECREATE.unless(&[HasRecreate]),
            step("The strategy is Recreate already, so the old pod should have stopped. See what holds the rollout up.")
                .run("kubectl -n {namespace} describe {workload}")
                .given(HasRecreate),
        ],
    },
};

pub(crate) static SECOND_WORKLOAD: Variant = Variant {
    id: "second-workload",
    advice: Advice {
        summary: "Another workload uses the volume, and this pod cannot have it at the same time.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Give this pod a claim of its own, or keep it beside the holder: add a required podAffinity on kubernetes.io/hostname for the holder's labels.")
                .run("kubectl -n {holder_namespace} get pod {holder} --show-labels"),
        ],
    },
};

pub(crate) static SECOND_REPLICA: Variant = Variant {
    id: "second-workload",
    advice: Advice {
        summary: "Replicas of one workload share a volume that only one node can have.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Give each replica its own claim, with a StatefulSet's volumeClaimTemplates, or run one replica.")
                .run("kubectl -n {namespace} edit {workload}"),
        ],
    },
};

pub(crate) static SINGLE_POD: Variant = Variant {
    id: "second-workload",
    advice: Advice {
        summary: "The claim is ReadWriteOncePod, so no node takes a second pod on it.",
        waiting: WaitingHelps::No,
        fix: &[step("Give this pod a claim of its own, or stop the one that has it.")
            .run("kubectl -n {holder_namespace} describe pod {holder}")],
    },
};

pub(crate) static TERMINATING_HOLDER: Variant = Variant {
    id: "terminating-holder",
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

pub(crate) static DEAD_NODE: Variant = Variant {
    id: "dead-node",
    advice: Advice {
        summary: "The volume is on a node that is down, and cannot confirm that it has let go.",
        waiting: WaitingHelps::No,
        fix: &[
            step("Bring the node back if you can. It then releases the volume by itself.").run("kubectl describe node {old_node}"),
            step("Declare the node out of service, which frees its volumes. Remove the taint once it is repaired.")
                .apply(Action::TaintOutOfService, Fact::OldNode, "kubectl taint node {old_node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"),
        ],
    },
};

pub(crate) static STALE_ATTACHMENT: Variant = Variant {
    id: "stale-attachment",
    advice: Advice {
        summary: "No pod uses the volume on the other node, but it is still attached there.",
        waiting: WaitingHelps::Maybe,
        fix: &[
            step("Look for a detach error. Without one, the old node has not finished unmounting.")
                .run("kubectl describe volumeattachment {attachment}"),
            FIND_CONTROLLER,
            FIND_NODE_PLUGIN
                .run("kubectl get pods -A -o wide --field-selector spec.nodeName={old_node}"),
            step("Ask for the detach yourself.").apply(
                Action::DeleteAttachment,
                Fact::Attachment,
                "kubectl delete volumeattachment {attachment}",
            ),
        ],
    },
};

#[cfg(test)]
pub(crate) static ALL: [&Variant; 7] = [
    &ROLLOUT,
    &SECOND_WORKLOAD,
    &SECOND_REPLICA,
    &SINGLE_POD,
    &TERMINATING_HOLDER,
    &DEAD_NODE,
    &STALE_ATTACHMENT,
];
