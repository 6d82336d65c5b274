//! Volumes made from the API, and what comes after the mount.

use mountguard_model::Action;

use super::common::{CHANGE_SPEC, REPLACE_POD, causes, exact, likely, vague};
use crate::facts::Circumstance::{HasMountOption, HasRootMismatch, NeedsItsManifest};
use crate::facts::Fact;
use crate::fix::step;

/// Volumes of a few small files, for which old kubelets warn all the same.
const TINY_VOLUME: &str = "kubernetes.io~(secret|configmap|projected|downward-api|empty-dir)";

causes! {
    KEY_NOT_FOUND = "key-not-found" {
        summary: "The pod asks for a key that its ConfigMap or Secret does not have.",
        waiting: No,
        wordings: [exact("references non-existent (config|secret) key|couldn't find key [^:]* in (secret|configmap)")],
        fix: [
            step("Compare the keys that the pod asks for with those that exist. Add the key, correct its name, or mark the source optional.")
                .run("kubectl -n {namespace} describe configmaps,secrets"),
        ],
    }

    SECRET_NOT_FOUND = "secret-not-found" {
        summary: "The pod needs a Secret that does not exist.",
        waiting: No,
        wordings: [
            exact("secrets? <id> not found").unless("pull secret|provisioningfailed|to provision volume"),
            vague("(couldn't|could not) get secret").unless("forbidden|timeout|timed out|refused|dial tcp|to provision volume"),
        ],
        fix: [
            step("Create {secret} in the pod's own namespace, or correct the name. If an operator such as cert-manager should make it, look there. The pod then starts by itself.")
                .run("kubectl -n {namespace} get secrets"),
        ],
    }

    CONFIGMAP_NOT_FOUND = "configmap-not-found" {
        summary: "The pod needs a ConfigMap that does not exist.",
        waiting: No,
        wordings: [exact("configmaps? <id> not found").unless("provisioningfailed|to provision volume")],
        fix: [
            step("Create {configmap} in the pod's own namespace, or correct the name. The pod then starts by itself.")
                .run("kubectl -n {namespace} get configmaps"),
        ],
    }

    FSGROUP_SLOW = "fsgroup-chown-slow" {
        summary: "For fsGroup, the kubelet changes the group of every file on the volume before the pod starts.",
        waiting: Yes,
        wordings: [
            exact(r"volumepermissionchangeinprogress|consider using onrootmismatch|setting volume ownership for [^:]*(taking longer|processed \d+ files)").even_if_routine(),
            likely("setting volume ownership (for|could be slow)").unless(TINY_VOLUME).even_if_routine(),
        ],
        fix: [
            step("Let a walk that is under way finish: an interrupted one starts from the beginning."),
            step("Then skip the walk on later starts. This restarts the workload's pods.")
                .apply(Action::SkipOwnershipWalk, Fact::Workload, r#"kubectl -n {namespace} patch {workload} -p '{"spec":{"template":{"spec":{"securityContext":{"fsGroupChangePolicy":"OnRootMismatch"}}}}}'"#)
                .unless(&[HasRootMismatch, NeedsItsManifest]),
            step("Then skip the walk on later starts: set fsGroupChangePolicy: OnRootMismatch in the pod's securityContext, in its manifest or chart.")
                .given(&[NeedsItsManifest])
                .unless(&[HasRootMismatch]),
            step("The pod already skips the walk when the volume's root is right, so this is its first mount, or the root has changed. If it happens at each start, the application resets the root's mode: keep its data in a subdirectory.")
                .given(&[HasRootMismatch]),
        ],
    }

    SELINUX_SLOW = "selinux-relabel-slow" {
        summary: "The container runtime gives every file on the volume a new SELinux label before the container starts.",
        waiting: Maybe,
        wordings: [
            exact("at stage container volume configuration"),
            likely("relabel(l?ing)?[^.]*(slow|too long|timeout|timed out|deadline|taking)|(slow|timeout|deadline)[^.]*relabel"),
        ],
        fix: [
            step("Have the volume mounted with its label instead: set seLinuxChangePolicy: MountOption and a fixed seLinuxOptions.level. That needs the feature gate SELinuxMount, or a ReadWriteOncePod claim.")
                .unless(&[HasMountOption]),
            step("Check that the driver can do that. On CRI-O, the annotation io.kubernetes.cri-o.TrySkipVolumeSELinuxLabel is another way.")
                .run("kubectl get csidriver {driver} -o jsonpath='{.spec.seLinuxMount}'")
                .or_run("kubectl get csidrivers -o custom-columns=NAME:.metadata.name,SELINUX_MOUNT:.spec.seLinuxMount"),
        ],
    }

    CONTAINER_CREATE_TIMEOUT = "container-create-timeout" {
        summary: "The volumes are mounted, but the runtime runs out of time creating the container.",
        waiting: Maybe,
        wordings: [
            likely("kubelet may be retrying requests that are timing out|error reserving ctr name|failed to reserve container name"),
            likely("deadline exceeded|deadlineexceeded|operation timeout")
                .within("createcontainer|create container|warning failed [^:]*error: (context|rpc error: code = deadline)|^(failed:)?error: context deadline")
                .unless("sandbox|pull|mount|attach|provision"),
            vague("name is reserved").unless("sandbox|pod name"),
        ],
        fix: [
            step("On an SELinux node, the usual reason is the relabelling of a volume with very many files. Else the node's disk is overloaded. The runtime's log tells which.")
                .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- chroot /host journalctl -u crio -u containerd -n 200"),
        ],
    }

    OWNERSHIP_SKIPPED = "ownership-changed" {
        summary: "The pod crashes, and mountguard kept the kubelet from setting the group or label of every file. A file that was restored or copied in may be closed to it.",
        waiting: No,
        wordings: [],
        fix: [
            step("See whether it was refused a file on its volume. If not, mountguard is not the cause.")
                .run("kubectl -n {namespace} logs {pod} -c {container} --tail=20")
                .or_run("kubectl -n {namespace} logs {pod} --tail=20"),
            step("If so, let the kubelet go through every file again. This restarts the workload's pods, and the next start can be slow. Afterwards the annotations can go.")
                .apply(Action::RestoreOwnershipWalk, Fact::Workload, r#"kubectl -n {namespace} patch {workload} -p '{"spec":{"template":{"metadata":{"annotations":{"mountguard.io/ownership":"off","mountguard.io/selinux":"off"}}}}}'"#)
                .unless(&[NeedsItsManifest])
                .then(&[REPLACE_POD]),
            step("If so, let the kubelet go through every file again: give the pod the annotations mountguard.io/ownership and mountguard.io/selinux, each with the value \"off\".")
                .given(&[NeedsItsManifest])
                .then(CHANGE_SPEC),
        ],
    }
}
