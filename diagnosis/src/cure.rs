//! What `kubectl mountguard fix` may do about a cause. It reads all again, and may still refuse.

use itertools::Itertools;
use mountguard_model::{Action, Kind, ObjectRef, Pod, Remedy, Text};

use crate::cause::{Cause, Variant};
use crate::clues::Clues;
use crate::facts::{Fact, Facts};
use crate::fix::Fix;
use crate::holder::MAX_RIVALS;
use crate::index::{Hold, Index};
use crate::proof::deleted_node;
use crate::queue;
use crate::table::attach::MULTI_ATTACH;
use crate::table::claim::{ADMISSION_DENIED, CLAIM_IS_FREE};
use crate::table::teardown::NODE_UNREACHABLE;
use crate::table::{multi_attach, queue as queued};

/// Each rests on objects that were seen, and never on pasted text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cure {
    Recreate(Remedy),
    Wake(Remedy),
    DeleteHolder {
        remedy: Remedy,
        claim: ObjectRef,
    },
    FailOver {
        node: Text,
        /// The pods there that have the volumes. They may be gone already.
        stranded: Vec<ObjectRef>,
        /// The pod that waits for them elsewhere.
        waiter: Option<ObjectRef>,
    },
}

/// The kinds of cure. Their names are public, and are also the headings of their page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Treatment {
    FailOver,
    Recreate,
    Wake,
    DeleteHolder,
}

impl Treatment {
    /// The one that some cases of this cause have.
    pub(crate) fn of(cause: &Cause, variant: Option<&Variant>) -> Option<Self> {
        let is = |any: &[&Variant]| variant.is_some_and(|it| any.contains(&it));
        let dead_nodes = [&multi_attach::DEAD_NODE, &multi_attach::DELETED_NODE];
        let dead_holders = [&queued::STUCK_HOLDER, &queued::HOLDERS_NODE_IS_DOWN];
        if is(&[&multi_attach::ROLLOUT, &queued::ROLLOUT])
            || *cause == ADMISSION_DENIED && variant.is_none()
        {
            Some(Self::Recreate)
        } else if is(&[&CLAIM_IS_FREE]) {
            Some(Self::Wake)
        } else if is(&[&queued::UNSCHEDULABLE_HOLDER]) {
            Some(Self::DeleteHolder)
        } else {
            (*cause == NODE_UNREACHABLE || is(&dead_nodes) || is(&dead_holders))
                .then_some(Self::FailOver)
        }
    }

    /// It goes on from "`fix` can".
    pub fn offer(self) -> &'static str {
        match self {
            Self::FailOver => "free the volumes of a node that is down, once the machine is off",
            Self::Recreate => "switch a stuck rollout to Recreate",
            Self::Wake => "end the workload's back-off, unless another wants the claim back",
            Self::DeleteHolder => "delete the holder that cannot be scheduled",
        }
    }
}

impl Cure {
    pub fn treatment(&self) -> Treatment {
        match self {
            Self::Recreate(_) => Treatment::Recreate,
            Self::Wake(_) => Treatment::Wake,
            Self::DeleteHolder { .. } => Treatment::DeleteHolder,
            Self::FailOver { .. } => Treatment::FailOver,
        }
    }

    pub(crate) fn find(
        clues: &Clues,
        (cause, variant): (&Cause, Option<&Variant>),
        facts: &Facts,
        steps: &[Fix],
    ) -> Option<Self> {
        let index = clues.index;
        let subject = clues.subject.as_ref().filter(|it| !index.pasted.contains(it))?;
        let named = |kind, fact| Some(ObjectRef::new(kind, &subject.namespace, facts.get(fact)?));
        match Treatment::of(cause, variant) {
            Some(Treatment::Recreate) => recreate(index, steps),
            // A Job tries again within a minute by itself.
            Some(Treatment::Wake) if subject.kind == Kind::Job => None,
            Some(Treatment::Wake) => remedy(index, Action::TryAgain, subject).map(Self::Wake),
            Some(Treatment::DeleteHolder) => delete_holder(
                index,
                index.pod(&named(Kind::Pod, Fact::Holder)?)?,
                named(Kind::PersistentVolumeClaim, Fact::Claim)?,
            ),
            Some(Treatment::FailOver) => {
                let pod = index.pod(subject)?;
                let is_elsewhere = *cause == MULTI_ATTACH || *cause == queued::QUEUED;
                fail_over(
                    index,
                    pod,
                    if is_elsewhere { facts.get(Fact::OldNode)? } else { pod.node()? },
                )
            }
            // The holder's own cause is whatever the scheduler says.
            None => {
                let holder = index.pod(subject)?;
                delete_holder(index, holder, queue::line_stopped_by(clues, holder)?)
            }
        }
    }
}

fn remedy(index: &Index, action: Action, target: &ObjectRef) -> Option<Remedy> {
    Some(Remedy { action, target: target.clone(), uid: Some(index.uid_of(target)?) })
}

/// The way that the steps give, which depends on who manages the Deployment.
fn recreate(index: &Index, steps: &[Fix]) -> Option<Cure> {
    let mut remedies = steps.iter().filter_map(|it| it.remedy.as_ref());
    let remedy =
        remedies.find(|it| matches!(it.action, Action::UseRecreate | Action::AskForRecreate))?;
    let deployment = index.workload(&remedy.target).filter(|it| it.kind == Kind::Deployment)?;
    let is_rolling = !deployment.spec.strategy.is_recreate()
        && !deployment.spec.paused
        && !deployment.metadata.is_terminating();
    (is_rolling && remedy.uid.is_some()).then(|| Cure::Recreate(remedy.clone()))
}

fn delete_holder(index: &Index, holder: &Pod, claim: ObjectRef) -> Option<Cure> {
    // A claim that lacks its volume would stop the next pod too.
    let is_unbound = index.claim(&claim).is_some_and(|it| {
        let class = it.class().and_then(|class| index.classes.get(class));
        it.is_stuck() && class.is_some_and(|it| it.volume_binding_mode != "WaitForFirstConsumer")
    });
    let is_in_the_way = holder.node().is_none() && holder.holds_its_volumes() && !is_unbound;
    let remedy =
        remedy(index, Action::DeleteUnscheduled, &holder.id()).filter(|_| is_in_the_way)?;
    Some(Cure::DeleteHolder { remedy, claim })
}

fn fail_over(index: &Index, pod: &Pod, node: &str) -> Option<Cure> {
    if index.silent_node(node).is_none() && deleted_node(index, node, "").is_none() {
        return None;
    }
    let sharers = pod.claims().flat_map(|(_, it)| index.pods_on(&it, Hold::Names).take(MAX_RIVALS));
    let there = sharers.chain([pod]).filter(|it| it.node() == Some(node));
    Some(Cure::FailOver {
        node: node.into(),
        stranded: there.map(Pod::id).sorted().dedup().collect(),
        waiter: (pod.node() != Some(node)).then(|| pod.id()),
    })
}
