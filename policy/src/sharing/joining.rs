//! Whether a newcomer may join the holders of one volume.

use std::sync::Arc;

use jiff::Timestamp;

use super::advice;
use super::conflict::{Conflict, Harm};
use super::holder::Holder;
use super::remark::Remark;
use crate::consumer::{Consumer, Progress};
use crate::guarded::{Backing, GuardedVolume};
use crate::placement::Placement;
use crate::view::ClusterView;
use crate::warning::{HolderName, MayJoin};

/// The newcomer against the holders of one volume.
pub(super) struct SharedVolume<'a> {
    pub newcomer: &'a Consumer,
    pub cluster: &'a ClusterView,
    pub volume: GuardedVolume<'a>,
    pub holders: Vec<Holder<'a>>,
    pub now: Timestamp,
}

impl<'a> SharedVolume<'a> {
    /// Nothing if the volume is free. Else a holder and why the two may share, or the one in the way.
    pub(super) fn decide(&self) -> Option<Result<(Holder<'a>, MayJoin), Holder<'a>>> {
        let first = *self.holders.first()?;
        match (self.volume.backing, self.volume.mode) {
            (Backing::Unknown, _) => return Some(Ok((first, MayJoin::NoClaimYet))),
            (_, mode) if mode.is_for_one_pod() => return Some(Err(first)),
            (Backing::NetworkFileSystem, _) => {
                return Some(Ok((first, MayJoin::NetworkFileSystem)));
            }
            (Backing::Disk, _) => {}
        }

        // Once a pod has mounted the volume, holders elsewhere are stuck themselves. Joining them
        // is no use, and they must not keep anyone from joining the one that runs.
        let is_mounted = |holder: &Holder| holder.pod.progress == Progress::Mounted;
        let is_stuck = |holder: &Holder| {
            is_mounted(&first)
                && !is_mounted(holder)
                && holder.node.is_some()
                && holder.node != first.node
        };
        let holders = || self.holders.iter().copied().filter(|holder| !is_stuck(holder));

        let placement = Placement::of(self.newcomer, self.cluster);
        let only_node = placement.only_node();
        if let Some(holder) =
            holders().find(|holder| only_node.is_some() && holder.node == only_node)
        {
            return Some(Ok((holder, MayJoin::SameNode)));
        }
        let can_join = |holder: &Holder| holder.node.is_none_or(|node| !placement.excludes(node));
        // A pod with a node name bypasses the scheduler, and with it its own affinity.
        let follows = |holder: &Holder| {
            self.newcomer.node.is_none() && self.is_drawn_to(self.newcomer, holder.pod)
        };
        if let Some(holder) = holders().find(|holder| can_join(holder) && follows(holder)) {
            return Some(Ok((holder, MayJoin::PodAffinity)));
        }

        let yields = |holder: &Holder| {
            if holder.pod.is_job() && self.newcomer.controller.is_some() && !self.newcomer.is_job()
            {
                Some(MayJoin::HolderIsJob)
            } else if !can_join(holder) {
                None
            } else if self.is_drawn_to(holder.pod, self.newcomer)
                || self.has_term_in_common(holder.pod)
            {
                Some(MayJoin::PodAffinity)
            } else {
                self.returns_to(holder.pod).then_some(MayJoin::Returning)
            }
        };
        Some(match holders().find(|holder| yields(holder).is_none()) {
            Some(holder) => Err(holder),
            None => Ok((first, yields(&first)?)),
        })
    }

    /// Whether `pod` has a required affinity for the node of `other`.
    fn is_drawn_to(&self, pod: &Consumer, other: &Consumer) -> bool {
        let namespace =
            (other.name.namespace.as_str(), self.cluster.namespace_labels(&other.name.namespace));
        pod.beside().iter().any(|term| term.selects(&pod.name.namespace, &other.labels, namespace))
    }

    fn has_term_in_common(&self, holder: &Consumer) -> bool {
        holder.name.namespace == self.newcomer.name.namespace
            && holder.beside().iter().any(|term| self.newcomer.beside().contains(term))
    }

    /// Whether the newcomer replaces a pod that the holder ran beside. A companion that was pinned
    /// to an application's node must not lock the application out when it restarts.
    fn returns_to(&self, holder: &Consumer) -> bool {
        self.newcomer.name.namespace == holder.name.namespace
            && self.newcomer.workload().is_some_and(|it| self.cluster.has_outlived(holder, &it))
    }

    /// Nothing about a pod in another namespace is the newcomer's to know.
    pub(super) fn name_of(&self, holder: Holder) -> HolderName {
        let pod = holder.pod.name.name.clone();
        match holder.node {
            _ if self.is_foreign(holder) => HolderName::OtherNamespace,
            Some(node) => HolderName::OnNode { pod, node: node.into() },
            None => HolderName::Unscheduled { pod },
        }
    }

    fn is_foreign(&self, holder: Holder) -> bool {
        holder.pod.name.namespace != self.newcomer.name.namespace
    }

    pub(super) fn conflict_with(&self, holder: Holder) -> Conflict {
        let excludes = |node| Placement::of(self.newcomer, self.cluster).excludes(node);
        let harm = if self.volume.mode.is_for_one_pod() {
            Harm::Exclusive(self.volume.mode)
        } else if !self.is_foreign(holder) && holder.node.is_some_and(excludes) {
            Harm::PinnedElsewhere
        } else {
            Harm::MayLandElsewhere
        };
        let others = self.holders.iter().filter(|other| !Arc::ptr_eq(other.pod, holder.pod));
        let fix = advice::fix(self.newcomer, holder, &self.volume, harm, self.cluster);
        let no_wait = self.volume.why_no_wait(self.newcomer, self.cluster);
        let takes_turns = advice::takes_turns(self.newcomer, holder.pod, harm, &fix.change);
        Conflict {
            remark: Remark::of(&self.volume, no_wait, takes_turns),
            source: self.volume.source.clone(),
            holders: [&holder].into_iter().chain(others).map(|holder| holder.pod.clone()).collect(),
            node: holder.node.map(Into::into),
            rejects: self.volume.mode.rejects(),
            fix,
            holder: self.name_of(holder),
            reserved_for: holder.reserved_until.map(|expires| expires.duration_since(self.now)),
            harm,
        }
    }
}
