//! Every cause, in the order in which a pod can meet them.
//!
//! To add one, write an entry in its stage's file and put sample reports in
//! `cli/tests/reports/ID.txt`. Then run the tests with `UPDATE_DOCS=1`, which rewrites docs/causes.md.

pub(crate) mod attach;
pub(crate) mod claim;
pub(crate) mod mount;
pub(crate) mod multi_attach;
pub(crate) mod node;
pub(crate) mod provision;
pub(crate) mod start;

use super::{Cause, Sign, Step, Strength};

/// Declares each entry as a static, and lists them in `ALL`.
macro_rules! causes {
    ($($name:ident = $id:literal {
        summary: $summary:expr, waiting: $waiting:ident, signs: $signs:expr, fix: $fix:expr $(,)?
    })+) => {
        use crate::cause::{Advice, Cause, Waiting};

        $(pub(crate) static $name: Cause = Cause {
            id: $id,
            advice: Advice { summary: $summary, waiting: Waiting::$waiting, fix: &$fix },
            signs: &$signs,
        };)+

        pub(super) static ALL: &[&Cause] = &[$(&$name),+];
    };
}
use causes;

pub(crate) fn all() -> impl Iterator<Item = &'static Cause> {
    [claim::ALL, provision::ALL, attach::ALL, mount::ALL, start::ALL, node::ALL]
        .into_iter()
        .flatten()
        .copied()
}

pub(super) const SCHEDULE: &str =
    "failedscheduling|nodes are available|failed to fit in any node|unschedulable:";
pub(super) const PROVISION: &str = "provisioningfailed|(failed|unable) to provision|provision '|createvolume
    |error syncing claim|(could not|failed to) create volume|provisioner|first consumer|failedbinding";
pub(super) const ATTACH: &str = "attachvolume|failedattach|controller(un)?publish|detachvolume|multi-attach
    |(failed to|could not|error|cannot|unable to) (at|de)tach(ing)? (vol|disk|ebs|pd|gce|cinder|to node|the)
    |(at|de)tach (error|failed)|attach(ment of)? (volume|disk) <q>|error processing 'csi-|external-attacher|according to node status";
pub(super) const MOUNT: &str =
    "mountvolume|mapvolume|failedmount|node(un)?stage|node(un)?publish|mount failed|mountdevice";

/// An error from the cloud's API that says nothing about the thing that was asked for.
const CLOUD_UNREACHABLE: &str = r"(status( code)?|error|response|http)[:=]* (5\d\d|429|40[13])|authorizationfailed
    |deadline exceeded|context canceled|rate limit|throttl|i/o timeout|connection refused|no such host";

const fn exact(pattern: &'static str) -> Sign {
    Sign::new(Strength::Exact, pattern)
}

const fn likely(pattern: &'static str) -> Sign {
    Sign::new(Strength::Likely, pattern)
}

const fn vague(pattern: &'static str) -> Sign {
    Sign::new(Strength::Vague, pattern)
}

const fn faint(pattern: &'static str) -> Sign {
    Sign::new(Strength::Faint, pattern)
}

const fn bare(pattern: &'static str) -> Sign {
    Sign::new(Strength::Bare, pattern)
}

const fn step(text: &'static str) -> Step {
    Step::new(text)
}

// Steps that several causes share.
const FIND_CONTROLLER: Step =
    step("Find the driver's controller pod, and read the logs of its containers.")
        .run("kubectl get pods -A -o wide | grep -Ei 'csi|provision'");
const FIND_NODE_PLUGIN: Step = step("Find the driver's pod on the node, and read its log.")
    .run("kubectl get pods -A -o wide --field-selector spec.nodeName={node}");
const LIST_ATTACHMENTS: Step = step("See where Kubernetes has the volume attached.")
    .run("kubectl get volumeattachments | grep -F {volume}");
const READ_KERNEL_LOG: Step = step("Read the kernel's own reason on the node.")
    .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- dmesg");
const MOVE_POD: Step =
    step("Move the pod to another node. A pod without a controller must be created again.")
        .run("kubectl cordon {node} && kubectl -n {namespace} delete pod {pod}");
const USE_RECREATE: Step = step("Stop the old pod before the new one starts. Each rollout then has a short outage.")
    .run(r#"kubectl -n {namespace} patch {workload} -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'"#);
