//! A pod behind our scheduling gate, and the cases in which its line does not move.

use super::common::{CHANGE_SPEC, USE_RECREATE, causes, variant};
use crate::cause::Variant;
use crate::cause::WaitingHelps::{Maybe, No};
use crate::facts::Circumstance::{HasObjects, HasRecreate, IsManaged, OldNodeIsCordoned};
use crate::fix::{Step, step};

const ASK_ABOUT_THE_HOLDER: Step = step("See what holds that pod up, and mend it.")
    .run("kubectl mountguard why -n {namespace} pod/{holder}");
const SEE_THE_CONTROLLER: Step =
    step("See whether mountguard's controller is at work. Only its leader lifts the gate.")
        .run("kubectl mountguard status");
const ONE_WRITER: &str =
    "the pods may write to the volume at the same time. Two writers can corrupt a database";

causes! {
    QUEUED = "queued" {
        summary: "The pod waits behind mountguard's scheduling gate for its turn on a claim.",
        waiting: Yes,
        wordings: [],
        fix: [
            step("Wait. It starts by itself once the pods before it have stopped. See how far the holder has come.")
                .run("kubectl -n {namespace} get pod {holder} -o wide")
                .or_run("kubectl -n {namespace} get pods -o wide"),
            step("Ask the cluster, which shows the holder of this moment and whether the line moves.")
                .run("kubectl mountguard why -n {namespace} pod/{pod}")
                .or_run("kubectl mountguard why -A")
                .unless(&[HasObjects]),
        ],
    }
}

pub(crate) static LASTING_HOLDER: Variant = variant(
    "lasting-holder",
    "The pod waits for its turn on a claim, but the holder's workload does not end, and keeps the claim through restarts.",
    No,
    &[
        step("Have the claim's pods run on one node. This pod then joins the holder.")
            .run("kubectl -n {namespace} annotate pvc {claim} mountguard.io/rwo=colocate --overwrite")
            .only_if(ONE_WRITER),
        step("Otherwise give this pod a claim of its own, or scale the holder's workload down until this pod has had its turn. Deleting the holder is not enough, since its replacement goes first."),
    ],
);

pub(crate) static FOREIGN_GATE: Variant = variant(
    "foreign-gate",
    "The pod has another scheduling gate besides mountguard's, and is not in line for its claim until that is gone.",
    Maybe,
    &[step("Ask whoever owns that gate, such as a job queue or a quota controller. The pod then takes its place in line by its age.")
        .run("kubectl -n {namespace} get pod {pod} -o jsonpath='{.spec.schedulingGates}'")],
);

pub(crate) static MISSING_CLAIM: Variant = variant(
    "missing-claim",
    "The pod waits behind mountguard's gate for a claim that does not exist, or is being deleted.",
    No,
    &[
        step("Compare claimName with the claims in the pod's own namespace. Create the claim once no old one of that name is left, and the pod gets its turn.")
            .run("kubectl -n {namespace} get pvc"),
        step("Or else correct the name.").then(CHANGE_SPEC),
    ],
);

pub(crate) static NO_CONTROLLER: Variant = variant(
    "no-controller",
    "The pod waits behind mountguard's gate, and no controller is at work to lift it.",
    No,
    &[
        step("Start the controller, or install it with the chart's controller.enabled=true. The line then moves on in its order. See what state it is in.")
            .run("kubectl mountguard status"),
        step("Or lift the gates yourself. That starts all waiters in the namespace at once. Name a pod to release only that one.")
            .run("kubectl mountguard release -n {namespace}")
            .only_if(ONE_WRITER),
    ],
);

pub(crate) static UNHELD: Variant = variant(
    "unheld",
    "The pod waits behind mountguard's gate, although no pod holds its claim.",
    Maybe,
    &[
        step("Read the controller's reason in the pod's events. It waits for a detach for up to 60 s, keeps a claim for its last holder's replacement, and lets no pod overtake an older one.")
            .run("kubectl -n {namespace} describe pod {pod}"),
        SEE_THE_CONTROLLER,
        step("If no controller is at work, start it, or lift this pod's gate yourself.")
            .run("kubectl mountguard release -n {namespace} pod/{pod}")
            .only_if("no other pod still runs on the volume, as one can after a forced delete or on a node that is cut off"),
    ],
);

pub(crate) static UNSCHEDULABLE_HOLDER: Variant = variant(
    "unschedulable-holder",
    "The pod whose turn it is cannot be scheduled. It holds the claim all the same, since a gate cannot be put back.",
    No,
    &[
        ASK_ABOUT_THE_HOLDER,
        step("Or delete it, and the next pod gets the claim. If its workload replaces it with one that fits no node either, change or remove that workload.")
            .run("kubectl -n {namespace} delete pod {holder}")
            .disrupts(),
    ],
);

pub(crate) static STUCK_HOLDER: Variant = variant(
    "stuck-holder",
    "The pod waits for its turn on a claim, and nothing confirms that the holder has stopped.",
    Maybe,
    &[ASK_ABOUT_THE_HOLDER],
);

pub(crate) static ROLLOUT: Variant = variant(
    "rollout",
    "The rollout keeps the old pod until the new one is ready, and the new one waits until the old one has stopped.",
    No,
    &[
        step("Set the strategy's type to Recreate, with no rollingUpdate, in the source that {manager} applies, or remove the mountguard.io/rollout=off that keeps the webhook from doing so. Run the next command before you apply that.")
            .given(&[IsManaged]),
        USE_RECREATE.unless(&[HasRecreate]),
    ],
);

pub(crate) static HOLDERS_NODE: Variant = variant(
    "holders-node",
    "The pod must run beside the pods that have its claim, and cannot go to their node.",
    No,
    &[
        step("If the node is meant to take pods again, open it. This pod then joins the others, and the next step is not needed.")
            .run("kubectl uncordon {old_node}")
            .given(&[OldNodeIsCordoned]),
        step("To move them all, delete the pods that have the claim. Unlike a drain, this does not wait for a disruption budget. A pod with no controller does not come back.")
            .run("kubectl -n {namespace} delete pod {sharers}")
            .disrupts(),
    ],
);

pub(crate) static HOLDERS_NODE_IS_DOWN: Variant = variant(
    "holders-node",
    "The pod must run beside the pods that have its claim, and their node is down.",
    No,
    &[
        step("Bring the node back if you can. Otherwise see how to free the volume from it.")
            .run("kubectl mountguard why -n {namespace} pod/{holder}"),
        step("To move them all, delete the pods that have the claim. They hold it until their kubelet confirms that they have stopped, or the node is declared out of service.")
            .run("kubectl -n {namespace} delete pod {sharers} --wait=false")
            .disrupts(),
    ],
);
