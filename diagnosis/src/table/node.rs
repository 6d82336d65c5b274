//! Trouble with the node as a whole, and what is left.

use mountguard_model::Action;

use super::common::{CLOUD_UNREACHABLE, bare, causes, exact, likely, vague};
use crate::facts::Circumstance::{HasObjects, IsUnscheduled};
use crate::facts::Fact;
use crate::fix::step;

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
                .unless("~csi/[^/]*/mount/|probe failed|kube-api-access|kubernetes.io~(projected|secret)|-token-|cgroup|keyring|createvolume|to provision|setting label|relabel|setxattr|applyfsgroup|mkfs|resize2fs"),
            likely(r"node (had|has) condition:? \[?diskpressure|low on resource:? \[?(ephemeral-storage|diskpressure|inodes|nodefs)|diskpressure true|kubelet has disk pressure|(mib|inodes) on [^:]* are in use"),
            vague("nodehasdiskpressure|freediskspacefailed"),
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
            likely("pleg is not healthy|container runtime is down"),
            vague("kubelet stopped posting node status|warning nodenotready|(^|:|nodenotready.*)node is not ready").unless("attachvolume"),
        ],
        fix: [
            step("Keep new pods off it, and look at its conditions and its kubelet's log.")
                .run("kubectl cordon {node} && kubectl describe node {node}"),
            step("Move its pods, then restart or replace it.")
                .apply(Action::Drain, Fact::Node, "kubectl drain {node} --ignore-daemonsets --delete-emptydir-data"),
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
            step("Ask the cluster, which has more than a message does. Or save the objects, and pass the file with -f.")
                .run("kubectl get pods,pvc,pv,volumeattachments,nodes,csinodes,storageclasses,events -n {namespace} -o yaml")
                .unless(&[HasObjects]),
            step("Read the kubelet's log, which has the errors that never become events, and pass it with -f.")
                .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- chroot /host journalctl -u kubelet -n 2000")
                .unless(&[IsUnscheduled]),
            step("The pod has no node. Read the scheduler's reasons.")
                .run("kubectl -n {namespace} describe pod {pod}")
                .given(IsUnscheduled),
        ],
    }
}
