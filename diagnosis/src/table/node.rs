//! Trouble with the node as a whole, and what is left.

use mountguard_model::{Action, Harm};

use super::common::{CLOUD_UNREACHABLE, bare, causes, exact, likely, vague};
use crate::cause::Variant;
use crate::facts::Circumstance::{HasObjects, IsUnscheduled};
use crate::facts::Fact;
use crate::fix::{Step, step};

const ASK_THE_CLUSTER: Step =
    step("Ask the cluster, which has more than a message does. Or save the objects, and pass the file with -f.")
        .run("kubectl get pods,pvc,pv,volumeattachments,nodes,csinodes,storageclasses,events -n {namespace} -o yaml")
        .unless(&[HasObjects]);

/// Of any cause, when nothing else is known.
pub(crate) static HISTORY: Variant = Variant {
    id: Some("history"),
    advice: Advice {
        summary: "This error was reported, but it no longer stands.",
        waiting: WaitingHelps::Maybe,
        fix: &[
            step("Change nothing for it. If the pod is still stuck, the cause is another."),
            ASK_THE_CLUSTER,
        ],
    },
};

causes! {
    OUT_OF_FILES = "node-out-of-files" {
        summary: "The node has run out of file handles or of inotify instances.",
        waiting: No,
        wordings: [
            exact(r"too many open files|file-max limit \d+ reached|inotify[^.]*(no space left|limit)|file handles \(fs.file-max\) are in use|inotify instances are free")
                .unless("probe failed"),
            exact("no space left on device").within("inotify|fsnotify|watcher|directory watch"),
        ],
        fix: [
            step("See which limit it is before raising one. It is fs.inotify.max_user_instances more often than fs.file-max.")
                .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- sysctl fs.file-nr fs.inotify"),
        ],
    }

    DISK_FULL = "node-disk-full" {
        summary: "The node's own disk is out of space or inodes.",
        waiting: No,
        wordings: [
            exact("no space left on device")
                .within("/var/(lib/(kubelet|docker|container|rancher)|log|run)|/run/|/tmp/|kubelet|mountvolume|failedmount|sandbox|pull|image|layer|containerd|docker|overlay|snapshot")
                .unless("~csi/[^/]*/mount/|globalmount/|probe failed|kube-api-access|kubernetes.io~(projected|secret)|-token-|cgroup|keyring|createvolume|to provision|setting label|relabel|setxattr|applyfsgroup|mkfs|resize2fs"),
            likely(r"node (had|has) condition:? \[?diskpressure|low on resource:? \[?(ephemeral-storage|diskpressure|inodes|nodefs)|diskpressure true|kubelet has disk pressure|(mib|inodes) on [^:]* are in use").even_if_routine(),
            vague("nodehasdiskpressure|freediskspacefailed").even_if_routine(),
        ],
        fix: [
            step("See what is full. Remove unused images and logs, or grow the disk.")
                .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- sh -c 'df -h /host/var/lib; df -i /host/var/lib'"),
        ],
    }

    SICK_NODE = "sick-node" {
        summary: "The fault is in the node, not in its pods.",
        waiting: No,
        wordings: [
            likely("pleg is not healthy|container runtime is down").even_if_routine(),
            vague("kubelet stopped posting node status|warning nodenotready|(^|:|nodenotready.*)node is not ready").unless("attachvolume").even_if_routine(),
        ],
        fix: [
            step("Look at its conditions and its kubelet's log.").run("kubectl describe node {node}"),
            step("Keep new pods off it. A failing pod that is deleted then starts elsewhere. Uncordon it once it is repaired.")
                .apply(Action::Cordon, Fact::Node, "kubectl cordon {node}"),
            step("Move its pods, then restart or replace it. The drain stops at a pod that has no controller, which is yours to delete.")
                .destroy(Harm::Drain, Fact::Node, "kubectl drain {node} --ignore-daemonsets --delete-emptydir-data"),
            step("Its kubelet is silent, so a drain would hang. Declare it out of service, which moves its pods and frees their volumes.")
                .destroy(Harm::TaintOutOfService, Fact::Node, "kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"),
        ],
    }

    UNKNOWN = "unknown" {
        summary: "The evidence names no cause.",
        waiting: Maybe,
        wordings: [
            bare("no space left on device").within("kube-api-access|kubernetes.io~(projected|secret)|-token-")
                .note("that volume is a tmpfs, and nodes with free disk space have said this too"),
            bare("no space left on device").note("it may be the volume that is full, and not the node"),
            bare("volume not found").within(CLOUD_UNREACHABLE)
                .note("this wraps a failure of the cloud's API, so the disk may well exist"),
            bare("unbound (immediate )?persistentvolumeclaims|persistentvolumeclaim is not bound|didn't find available persistent volumes")
                .note("the reason is in the events of the claim"),
            bare("timeout expired waiting for volumes|unable to (attach or )?mount volumes|unmounted volumes=")
                .note("the kubelet says this whatever the cause"),
            bare("failedmount|failedattach|failedscheduling|failedmapvolume|failedcreate|(mount|attach|map)volume\\.\\w+ failed|rpc error"),
        ],
        fix: [
            ASK_THE_CLUSTER,
            step("Read the kubelet's log, which has the errors that never become events, and pass it with -f.")
                .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- chroot /host journalctl -u kubelet -n 2000")
                .unless(&[IsUnscheduled]),
            step("The pod has no node. Read the scheduler's reasons.")
                .run("kubectl -n {namespace} describe pod {pod}")
                .given(&[IsUnscheduled]),
        ],
    }
}
