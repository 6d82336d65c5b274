//! What the entries are written with, and what several of them share.

use mountguard_model::Action;

use crate::cause::{Strength, Wording};
use crate::facts::Fact;
use crate::fix::{Step, step};

/// Declares each entry as a static, and lists them in `ALL`.
macro_rules! causes {
    ($($name:ident = $id:literal {
        summary: $summary:expr, waiting: $waiting:ident, wordings: $wordings:expr, fix: $fix:expr $(,)?
    })+) => {
        use crate::cause::{Advice, Cause, WaitingHelps};

        $(#[allow(unreachable_pub, reason = "only some are exported")] pub static $name: Cause = Cause {
            id: $id,
            advice: Advice { summary: $summary, waiting: WaitingHelps::$waiting, fix: &$fix },
            wordings: &$wordings,
        };)+

        pub(super) static ALL: &[&Cause] = &[$(&$name),+];
    };
}
pub(super) use causes;

pub(crate) const SCHEDULE: &str =
    "failedscheduling|nodes are available|failed to fit in any node|unschedulable:";
pub(crate) const PROVISION: &str = "provisioningfailed|(failed|unable) to provision|provision '|createvolume
    |error syncing claim|(could not|failed to) create volume|provisioner|first consumer|failedbinding";
pub(crate) const ATTACH: &str = "attachvolume|failedattach|controller(un)?publish|detachvolume|multi-attach
    |(failed to|could not|error|cannot|unable to) (at|de)tach(ing)? (vol|disk|ebs|pd|gce|cinder|to node|the)
    |(at|de)tach (error|failed)|attach(ment of)? (volume|disk) <q>|error processing 'csi-|external-attacher|according to node status";
pub(crate) const MOUNT: &str =
    "mountvolume|mapvolume|failedmount|node(un)?stage|node(un)?publish|mount failed|mountdevice";

/// An error from the cloud's API that says nothing about the thing that was asked for.
pub(super) const CLOUD_UNREACHABLE: &str = r"(status( code)?|error|response|http)[:=]* (5\d\d|429|40[13])|authorizationfailed
    |deadline exceeded|context canceled|rate limit|throttl|i/o timeout|connection refused|no such host";

pub(super) const fn exact(pattern: &'static str) -> Wording {
    Wording::new(Strength::Exact, pattern)
}

pub(super) const fn likely(pattern: &'static str) -> Wording {
    Wording::new(Strength::Likely, pattern)
}

pub(super) const fn vague(pattern: &'static str) -> Wording {
    Wording::new(Strength::Vague, pattern)
}

pub(super) const fn faint(pattern: &'static str) -> Wording {
    Wording::new(Strength::Faint, pattern)
}

pub(super) const fn bare(pattern: &'static str) -> Wording {
    Wording::new(Strength::Bare, pattern)
}

// Steps that several causes share.
pub(super) const FIND_CONTROLLER: Step =
    step("Find the driver's controller pod, and read the logs of its containers.")
        .run("kubectl get pods -A -o wide | grep -Ei 'csi|provision'");
pub(super) const FIND_NODE_PLUGIN: Step =
    step("Find the driver's pod on the node, and read its log.")
        .run("kubectl get pods -A -o wide --field-selector spec.nodeName={node}");
pub(super) const LIST_ATTACHMENTS: Step = step("See where Kubernetes has the volume attached.")
    .run("kubectl get volumeattachments | grep -F {volume}");
pub(super) const READ_KERNEL_LOG: Step = step("Read the kernel's own reason on the node.")
    .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- dmesg");
pub(super) const MOVE_POD: Step =
    step("Move the pod to another node. A pod without a controller must be created again.")
        .run("kubectl cordon {node} && kubectl -n {namespace} delete pod {pod}");
pub(super) const USE_RECREATE: Step = step("Stop the old pod before the new one starts. Each rollout then has a short outage.")
    .apply(Action::UseRecreate, Fact::Workload, r#"kubectl -n {namespace} patch {workload} -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'"#);
