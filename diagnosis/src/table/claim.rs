//! Admission, and the claim itself.

use mountguard_model::Action;

use super::common::{CHANGE_SPEC, USE_RECREATE, causes, exact, faint, likely, vague};
use crate::cause::Variant;
use crate::facts::Circumstance::{
    BypassedScheduler, CannotRestart, ClaimIsAbsent, CouldHaveWaited, IsKeptByHand,
    RolloutRejected, WasNotGated,
};
use crate::facts::Fact;
use crate::fix::step;

pub(crate) static CLAIM_IS_FREE: Variant = Variant {
    id: Some("claim-free"),
    advice: Advice {
        summary: "mountguard refused the pod while another had its claim. The claim is free now, and the workload has not yet tried again.",
        waiting: WaitingHelps::Yes,
        fix: &[step("Wait. Where mountguard's controller runs, it has a Deployment, StatefulSet or DaemonSet try within seconds, unless the claim's last holder wants it back. Or have it try now, ahead of that one too. Any change to the object does that, and this one restarts no pod.")
            .run(r#"kubectl -n {namespace} annotate {refused} --overwrite mountguard.io/retry="$(date +%s)""#)],
    },
};

causes! {
    ADMISSION_DENIED = "admission-denied" {
        summary: "The API server refused to create the pod or its claim.",
        waiting: No,
        wordings: [
            exact("admission webhook <q> denied the request|validatingadmissionpolicy <q>.* denied request"),
            exact("secondpodrejected|readwriteonce (claim|disk) <q> is (in use by|reserved for)")
                .unless("secondpodadmitted|admitted pod|warning: readwriteonce"),
            exact("(pods|persistentvolumeclaims?) <q> is forbidden").unless("is forbidden: user|helper-pod"),
            exact("violates podsecurity|unable to validate against any (pod security policy|security context constraint)").unless("helper-pod"),
            likely("failed calling (admission )?webhook|error creating: pods? (<q> )?is (forbidden|invalid)"),
            likely("persistentvolume(claim)? <q> is invalid"),
        ],
        fix: [
            USE_RECREATE.given(&[RolloutRejected, IsKeptByHand]),
            step("Have the webhook stop the old pod before the new one starts. Each rollout then has a short outage. Unlike a patch of the strategy, this survives an upgrade by Helm or GitOps. Put it in the manifest too.")
                .apply(Action::AskForRecreate, Fact::Workload, "kubectl -n {namespace} annotate {workload} mountguard.io/rollout=recreate --overwrite")
                .given(&[RolloutRejected])
                .unless(&[IsKeptByHand]),
            step("Change what the message objects to. It names the webhook, policy or quota, and mountguard's own ends with the fix.")
                .unless(&[RolloutRejected]),
            step("Where mountguard's controller runs, a workload that waits for a claim is woken once that is free. Any other can take 17 minutes to try again. If it has not, restart it. That also replaces the pods that it has.")
                .apply(Action::RestartRollout, Fact::Workload, "kubectl -n {namespace} rollout restart {workload}")
                .unless(&[RolloutRejected, CannotRestart]),
            step("Its controller tries again by itself: within a minute for a Job, and within 17 for a ReplicaSet that mountguard's controller does not wake.")
                .given(&[CannotRestart]),
            step("Or give the claim that mode, and the pod is not rejected. Under queue it waits its turn, and under colocate it runs beside the holder, where both can write. Both need mountguard's controller.")
                .given(&[CouldHaveWaited]),
            step("The webhook gates a pod only while mountguard's controller has a leader. See whether it has one.")
                .run("kubectl mountguard status")
                .given(&[WasNotGated]),
        ],
    }

    CLAIM_NOT_FOUND = "claim-not-found" {
        summary: "The pod names a claim that does not exist, or is being deleted.",
        waiting: No,
        wordings: [
            exact("(persistentvolumeclaims?|pvc) <id> (not found|does not exist|is being deleted)"),
            exact("pvc is being deleted|persistentvolumeclaim is not found|(could not|cannot) find (v1.)?persistentvolumeclaim"),
            vague("waiting for ephemeral volume controller to create").even_if_routine(),
        ],
        fix: [
            step("Compare claimName with the claims in the pod's own namespace. Create the claim, or correct the name.")
                .run("kubectl -n {namespace} get pvc"),
            step("A claim that is Terminating stays until every pod that names it is gone. See which those are.")
                .run("kubectl -n {namespace} describe pvc {claim}")
                .unless(&[ClaimIsAbsent]),
        ],
    }

    DUPLICATE_CLAIM = "duplicate-claim-in-pod" {
        summary: "Two of the pod's volumes name the same claim, and the kubelet mounts only one of them.",
        waiting: No,
        wordings: [],
        fix: [
            step("List the claim once under volumes, and mount that one volume twice, with subPath if need be.")
                .then(CHANGE_SPEC),
        ],
    }

    NO_STORAGE_CLASS = "no-storage-class" {
        summary: "The claim has no StorageClass that could make its volume, and no existing volume fits.",
        waiting: No,
        wordings: [
            exact(r"no storage class is set|storageclass(es)?(\.storage\.k8s\.io)? <q> (not found|does not exist)").even_if_routine(),
            likely("no persistent volumes available for this claim|no default storage class").even_if_routine(),
        ],
        fix: [
            step("See which classes exist, and whether one is the default.").run("kubectl get storageclass"),
            step("If the claim names no class, make one the default. If it names a missing one, create that class, or create the claim anew.")
                .run("kubectl annotate storageclass CLASS storageclass.kubernetes.io/is-default-class=true --overwrite"),
        ],
    }

    WAIT_FOR_FIRST_CONSUMER = "wait-for-first-consumer" {
        summary: "The claim gets its volume only once the scheduler has placed a pod that uses it.",
        waiting: No,
        wordings: [
            faint("waiting for first consumer|normal waitforfirstconsumer|waitforpodscheduled|waiting for pods? [^:]* to be scheduled").even_if_routine(),
        ],
        fix: [
            step("The pod sets nodeName, so the scheduler never sees it. Replace that with a nodeSelector on kubernetes.io/hostname.")
                .then(CHANGE_SPEC)
                .given(&[BypassedScheduler]),
            step("Create a pod that uses the claim. If there is one, it must be schedulable and must not set nodeName.")
                .run("kubectl -n {namespace} describe pvc {claim}")
                .unless(&[BypassedScheduler]),
        ],
    }

    ACCESS_MODE_UNSUPPORTED = "access-mode-unsupported" {
        summary: "The storage cannot offer the access mode that the claim asks for.",
        waiting: No,
        wordings: [
            exact(r"(invalid|unsupported|incompatible) (volume )?access[_-]?modes?|only access_?modes? \[|only supports? (readwriteonce|rwo|single_node)"),
            exact(r"(access_?modes?|multi_node_\w*|readwritemany|readonlymany|rwx)[^.]* (not supported|unsupported|not allowed|only supported)"),
            exact(r"(does not|doesn't|do not) support [^.:]*(access mode|multi_node|readwritemany|readonlymany|rwx)"),
            exact("multi node access modes are only|specified multi writer with mount|(not supported|unsupported)[^.]*multi_node|only (readwriteonce|single_node_writer)"),
            exact(r"volume capabilit(y|ies)[^.:]* not supported|capability at index \d+ is not supported|unsupported volume capabilit"),
            likely("only supports? (readwriteonce|rwo)|multi-?node (writing|access)[^.]* (only|not) supported|no available storage for access modes|cannot specify the multi writer"),
            likely("volume capabilities (is invalid|cannot be satisfied)|invalid volume capabilit|mountvolume is not supported for access mode"),
        ],
        fix: [
            step("A disk goes to one node at a time. Make a new claim that is ReadWriteOnce, or use a class of file storage (NFS, EFS, Azure Files, CephFS) for ReadWriteMany.")
                .run("kubectl get storageclass"),
        ],
    }
}
