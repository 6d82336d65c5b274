//! The two sides of `wrong-device`, where a sidecar has told them apart.

use mountguard_model::Action;

use crate::cause::{Advice, Variant, WaitingHelps};
use crate::facts::Circumstance::WriterIsUnseen;
use crate::facts::Fact;
use crate::fix::{Step, step};

pub(super) const SNAPSHOT: Step =
    step("See which volumes are involved, and snapshot them before any repair.")
        .run("kubectl mountguard devices --node {node}");
pub(super) const UNMOUNT: Step =
    step("While two volumes are mounted from one device, the kubelet unmounts neither. Unmount both staging paths on the node by hand.")
        .only_if("both pods have stopped, and you have the snapshots");
pub(super) const REBUILD_LINKS: Step =
    step("Have udev rebuild its links on the node, or replace the node. Then upgrade the driver, and uncordon the node.")
        .run("kubectl debug node/{node} -it --profile=sysadmin --image=busybox -- chroot /host udevadm trigger --subsystem-match=block");

const FIX: &[Step] = &[
    step("Stop the writer now, and keep its replacement off the node.")
        .run("kubectl cordon {node} && kubectl -n {holder_namespace} delete pod {holder}")
        .disrupts()
        .unless(&[WriterIsUnseen]),
    step("Keep new pods off the node.")
        .apply(Action::Cordon, Fact::Node, "kubectl cordon {node}")
        .given(&[WriterIsUnseen]),
    step(
        "Find the pod that uses the other claim, and stop it now. Its own answer has the command.",
    )
    .run("kubectl mountguard why -n {holder_namespace}")
    .or_run("kubectl mountguard why -A")
    .given(&[WriterIsUnseen]),
    SNAPSHOT,
    UNMOUNT,
    REBUILD_LINKS,
];

pub(crate) static INTRUDER: Variant = Variant {
    id: None,
    advice: Advice {
        summary: "This pod got another volume's disk, and may be writing to it.",
        waiting: WaitingHelps::No,
        fix: FIX,
    },
};

pub(crate) static OWNER: Variant = Variant {
    id: None,
    advice: Advice {
        summary: "Another pod got this pod's disk, and may be writing to it.",
        waiting: WaitingHelps::No,
        fix: FIX,
    },
};
