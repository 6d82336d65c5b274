//! What one pod behind our gate waits for. The cost does not depend on the length of its line.

use mountguard_model::{Kind, Kubelet, Labels, ObjectRef, PersistentVolumeClaim, Pod, Sharing};

use super::line::{Keeper, holders};
use crate::age::Age;
use crate::cause::Variant;
use crate::clues::{Clues, STARTING_SECONDS};
use crate::index::Index;
use crate::table::queue as variants;

/// Of a pod's claims, the one that is last here decides its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Case {
    Unheld,
    Turn,
    LastingHolder,
    StuckHolder,
    Rollout,
    HoldersNode,
    HoldersNodeIsDown,
    UnschedulableHolder,
    MissingClaim,
    NoController,
    ForeignGate,
}

pub(super) struct Wait<'a> {
    pub case: Case,
    /// None if the pod names none, and so got our gate from someone else.
    pub claim: Option<ObjectRef>,
    /// The one that the case is about comes first.
    pub holders: Vec<&'a Pod>,
    /// Why it cannot join them.
    pub obstacle: Option<String>,
}

impl Case {
    pub(super) fn variant(self) -> Option<&'static Variant> {
        Some(match self {
            Self::Turn => return None,
            Self::Unheld => &variants::UNHELD,
            Self::LastingHolder => &variants::LASTING_HOLDER,
            Self::StuckHolder => &variants::STUCK_HOLDER,
            Self::Rollout => &variants::ROLLOUT,
            Self::HoldersNode => &variants::HOLDERS_NODE,
            Self::HoldersNodeIsDown => &variants::HOLDERS_NODE_IS_DOWN,
            Self::UnschedulableHolder => &variants::UNSCHEDULABLE_HOLDER,
            Self::MissingClaim => &variants::MISSING_CLAIM,
            Self::NoController => &variants::NO_CONTROLLER,
            Self::ForeignGate => &variants::FOREIGN_GATE,
        })
    }
}

impl<'a> Wait<'a> {
    pub(super) fn of(clues: &Clues<'a>, pod: &Pod) -> Self {
        let namespace = &pod.metadata.namespace;
        let each = pod.awaited_claims().into_iter().map(|(name, ticket)| {
            let claim = ObjectRef::new(Kind::PersistentVolumeClaim, namespace, &name);
            let sharing = annotated(clues.index, &claim).unwrap_or(ticket);
            (Self::on(clues, pod, claim, sharing), sharing)
        });
        let mut each: Vec<_> = each.collect();
        part_ways(&mut each);
        let worst = each.into_iter().map(|(wait, _)| wait).rev().max_by_key(|it| it.case);
        let mut wait = worst.unwrap_or(Self {
            case: Case::Unheld,
            claim: None,
            holders: Vec::new(),
            obstacle: None,
        });
        if pod.foreign_gates().next().is_some() {
            wait.case = Case::ForeignGate;
        } else if clues.index.no_leader.is_some() {
            wait.case = Case::NoController;
        }
        wait
    }

    fn on(clues: &Clues<'a>, pod: &Pod, claim: ObjectRef, sharing: Sharing) -> Self {
        let index = clues.index;
        let (mut holders, mut obstacle) = (holders(index, &claim), None);
        let is_missing = match index.claim(&claim) {
            Some(it) => it.metadata.is_terminating(),
            // A dump has only left it out, since no claim goes from under a pod.
            None if !index.is_live && holders.iter().any(|it| it.node().is_some()) => false,
            None => index.absence(Kind::PersistentVolumeClaim).is_some(),
        };
        let mut case = if holders.is_empty() { Case::Unheld } else { Case::Turn };
        for place in 0..holders.len() {
            let (its, why) = behind(clues, pod, holders[place], sharing);
            if its > case {
                (case, obstacle) = (its, why);
                holders[..=place].rotate_right(1);
            }
        }
        let case = if is_missing { Case::MissingClaim } else { case };
        Self { case, claim: Some(claim), holders, obstacle }
    }
}

/// The controller goes by the mode of now, which may have changed since the pod was gated.
fn annotated(index: &Index, claim: &ObjectRef) -> Option<Sharing> {
    let mode = index.claim(claim)?.metadata.annotations.get("mountguard.io/rwo")?.trim();
    [Sharing::Queue, Sharing::Colocate]
        .into_iter()
        .find(|it| mode.eq_ignore_ascii_case(&it.to_string()))
}

fn behind(clues: &Clues, pod: &Pod, holder: &Pod, sharing: Sharing) -> (Case, Option<String>) {
    let index = clues.index;
    let is_leaving = holder.metadata.is_terminating();
    let is_down = holder.node().is_some_and(|name| {
        index
            .node(name)
            .map_or(index.is_surely_listed(Kind::Node), |it| it.kubelet() == Kubelet::Silent)
    });
    let is_unschedulable = holder.node().is_none()
        && holder.unschedulable_since().is_some_and(|since| {
            // A new claim keeps its first pod unschedulable for a moment.
            let mut claims = holder.claims().filter_map(|(_, it)| index.claim(&it));
            !claims.any(PersistentVolumeClaim::is_stuck)
                || Age::of(clues, Some(since), STARTING_SECONDS) != Age::Young
        });
    let case = match sharing {
        _ if is_unschedulable => Case::UnschedulableHolder,
        Sharing::Colocate if is_down => Case::HoldersNodeIsDown,
        _ if is_down || is_leaving && Age::of_ending(clues, holder) == Age::Overdue => {
            Case::StuckHolder
        }
        _ if is_leaving => Case::Turn,
        Sharing::Colocate => match obstacle(index, pod, holder) {
            Some(why) => return (Case::HoldersNode, Some(why)),
            None => Case::Turn,
        },
        _ if is_kept_by_a_rollout(index, pod, holder) => Case::Rollout,
        _ if Keeper::of(index, holder).is_some() && !is_being_replaced(index, pod, holder) => {
            Case::LastingHolder
        }
        _ => Case::Turn,
    };
    (case, None)
}

/// Whether the two are of different versions of one Deployment.
fn is_being_replaced(index: &Index, pod: &Pod, holder: &Pod) -> bool {
    let own = index.workload_of(pod).filter(|it| it.kind == Kind::Deployment);
    own.is_some()
        && own == index.workload_of(holder)
        && pod.metadata.owner() != holder.metadata.owner()
}

/// Of several replicas only one runs, so their rollout never has a pod to spare.
fn is_kept_by_a_rollout(index: &Index, pod: &Pod, holder: &Pod) -> bool {
    let deployment = index.workload_of(pod).and_then(|it| index.workload(&it));
    is_being_replaced(index, pod, holder)
        && deployment.map(|it| &it.spec).is_none_or(|it| {
            it.strategy.keeps_single_replica()
                || it.replicas > Some(1) && !it.strategy.is_recreate()
        })
}

/// Why a pin to the holder's node would strand the pod.
fn obstacle(index: &Index, pod: &Pod, holder: &Pod) -> Option<String> {
    let (spec, name) = (&pod.spec, holder.node()?);
    if pod.shuns(holder, &Labels::default()) {
        return Some(format!("a required podAntiAffinity keeps it apart from {}", holder.id()));
    }
    let node = index.node(name)?;
    let is_out_of_reach = |claim: &ObjectRef| {
        let affinity =
            index.volume_of(claim).and_then(|it| it.spec.node_affinity.required.as_ref());
        affinity.is_some_and(|it| !it.accepts(name, &node.metadata.labels))
    };
    let (labels, required) = (&node.metadata.labels, &spec.affinity.node_affinity.required);
    let taint = node.spec.taints.iter().find(|it| it.repels(&spec.tolerations));
    let why = if node.spec.unschedulable {
        "is cordoned".into()
    } else if node.unready().is_some() {
        "is not ready".into()
    } else if !spec.node_selector.is_subset_of(labels) {
        "does not match the pod's nodeSelector".into()
    } else if required.as_ref().is_some_and(|it| !it.accepts(name, labels)) {
        "does not match the pod's node affinity".into()
    } else if let Some(claim) = pod.claims().map(|(_, it)| it).find(is_out_of_reach) {
        format!("cannot reach the volume of {claim}")
    } else {
        format!("has the taint {}, which the pod does not tolerate", taint?.key)
    };
    Some(format!("node/{name} {why}"))
}

/// A pod cannot join the holders of two claims on two nodes.
fn part_ways(each: &mut [(Wait, Sharing)]) {
    let mut first = None;
    for (wait, _) in each.iter_mut().filter(|(_, sharing)| *sharing == Sharing::Colocate) {
        let staying = wait.holders.iter().find(|it| !it.metadata.is_terminating());
        let Some((claim, node)) = wait.claim.clone().zip(staying.and_then(|it| it.node())) else {
            continue;
        };
        let (other, its_node) = first.get_or_insert((claim, node));
        if *its_node != node && wait.case == Case::Turn {
            wait.case = Case::HoldersNode;
            wait.obstacle =
                Some(format!("the pod also needs {other}, which is held on {its_node}"));
        }
    }
}
