//! The words of a verdict.

use super::contest::{Contest, Reason};
use super::holder::Holder;
use crate::kubernetes::Source;
use crate::kubernetes::fix::{self, Fix};
use crate::kubernetes::placement::Placement;
use crate::kubernetes::selector::HOSTNAME;
use crate::kubernetes::settings::Rwo;

pub(super) fn shared(contest: &Contest, holder: Holder, reason: Reason) -> String {
    let why = match reason {
        Reason::SameNode => "both are bound to that node",
        Reason::PodAffinity => "pod affinity should keep them on one node",
        Reason::HolderIsJob => "on another node this pod waits until that Job ends",
        Reason::Returning => "on another node this pod will hang, so tie the two with pod affinity",
        Reason::NetworkFileSystem => "it is a network file system",
        Reason::NoClaimYet => {
            "it does not exist yet, and if it is ReadWriteOnce they need one node"
        }
    };
    format!("shares {} with {}: {why}", contest.guard.source, describe(contest, holder))
}

pub(super) fn conflict(contest: &Contest, holder: Holder) -> String {
    let (source, who) = (contest.guard.source, describe(contest, holder));
    let harm = if contest.guard.mode == Rwo::Exclusive {
        "Its mode is exclusive, so no second pod may use it"
    } else if is_pinned_elsewhere(contest, holder) {
        "This pod cannot run on that node, so it would hang on Multi-Attach"
    } else {
        "On any other node this pod would hang on Multi-Attach"
    };
    let fix = fix_for(contest, holder);
    match holder.reserved_until {
        None => format!("ReadWriteOnce {source} is in use by {who}. {harm}.\nFix: {fix}"),
        Some(expires) => {
            let seconds = expires.duration_since(contest.now).as_secs() + 1;
            // A controller retries under a new name, so this is most likely its own last attempt.
            let fix = if contest.newcomer.has_controller_of(holder.pod) {
                "wait. Both pods have the same controller, which will try again."
            } else {
                &fix
            };
            format!(
                "ReadWriteOnce {source} is reserved for {who}. {harm}.\n\
                 That pod was admitted but has not been stored. If a quota or another webhook refused it, \
                 the reservation expires in {seconds} s.\nFix: {fix}"
            )
        }
    }
}

/// Nothing about a pod in another namespace is the newcomer's to know.
fn describe(contest: &Contest, holder: Holder) -> String {
    let name = &holder.pod.name;
    match holder.node {
        _ if name.namespace != contest.newcomer.name.namespace => {
            "a pod in another namespace".into()
        }
        Some(node) => format!("pod {:?} on node {node:?}", name.name),
        None => format!("pod {:?}, which has no node yet", name.name),
    }
}

fn is_pinned_elsewhere(contest: &Contest, holder: Holder) -> bool {
    holder.pod.name.namespace == contest.newcomer.name.namespace
        && holder
            .node
            .is_some_and(|node| Placement::of(contest.newcomer, contest.cluster).excludes(node))
}

fn fix_for(contest: &Contest, holder: Holder) -> String {
    let newcomer = contest.newcomer;
    if holder.pod.name.namespace != newcomer.name.namespace {
        return match contest.guard.source {
            Source::Claim(_) => "its PersistentVolume names a disk that is in use. Give this claim a disk of its own.",
            Source::Disk(_) => "give this pod a disk of its own.",
        }
        .into();
    }
    if let Some(workload) =
        newcomer.workload().filter(|own| holder.pod.workload().as_ref() == Some(own))
    {
        let fix = match (workload.kind.as_str(), newcomer.has_controller_of(holder.pod)) {
            ("Deployment", false) => Fix::Recreate,
            ("CronJob", false) => Fix::ForbidOverlap,
            ("Job" | "CronJob", _) => Fix::OneAtATime,
            ("StatefulSet", _) => Fix::ClaimTemplates,
            ("DaemonSet", _) => Fix::EphemeralVolume,
            _ => Fix::BecomeStatefulSet,
        };
        return fix.spelled_for(&newcomer.name.namespace, &workload.kind, &workload.name);
    }
    if contest.guard.mode == Rwo::Exclusive {
        return "stop that pod first, or give this one a claim of its own.".into();
    }
    let hostname = holder.node.and_then(|node| contest.cluster.nodes().get(node)?.get(HOSTNAME));
    let block =
        fix::affinity_for(&holder.pod.labels).or_else(|| hostname.map(fix::node_selector_for));
    match block {
        Some(block) if is_pinned_elsewhere(contest, holder) || newcomer.node.is_some() => {
            format!("run it beside that pod. In its spec, replace the choice of node with: {block}")
        }
        Some(block) => format!("run it beside that pod. Add to its spec: {block}"),
        None => "try again once that pod has a node, or give this one a claim of its own.".into(),
    }
}
