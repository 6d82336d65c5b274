//! Whether a newcomer may join the holders of one volume.

use std::sync::Arc;

use jiff::Timestamp;

use super::holder::Holder;
use super::{Conflict, message};
use crate::kubernetes::consumer::Progress;
use crate::kubernetes::guard::{Guard, Nature};
use crate::kubernetes::placement::Placement;
use crate::kubernetes::settings::Rwo;
use crate::kubernetes::{Cluster, Consumer};

/// Why a second pod is admitted.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    SameNode,
    PodAffinity,
    HolderIsJob,
    Returning,
    NetworkFileSystem,
    NoClaimYet,
}

/// The newcomer against the holders of one volume.
pub(super) struct Contest<'a> {
    pub newcomer: &'a Consumer,
    pub cluster: &'a Cluster,
    pub guard: Guard<'a>,
    pub holders: Vec<Holder<'a>>,
    pub now: Timestamp,
}

impl<'a> Contest<'a> {
    /// Nothing if the volume is free. Else a holder and why the two may share, or the one in the way.
    pub(super) fn decide(&self) -> Option<Result<(Holder<'a>, Reason), Holder<'a>>> {
        let first = *self.holders.first()?;
        match (self.guard.nature, self.guard.mode) {
            (Nature::Unknown, _) => return Some(Ok((first, Reason::NoClaimYet))),
            (_, Rwo::Exclusive) => return Some(Err(first)),
            (Nature::NetworkFileSystem, _) => return Some(Ok((first, Reason::NetworkFileSystem))),
            (Nature::Disk, _) => {}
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
            return Some(Ok((holder, Reason::SameNode)));
        }
        let can_join = |holder: &Holder| holder.node.is_none_or(|node| !placement.excludes(node));
        // A pod with a node name bypasses the scheduler, and with it its own affinity.
        let follows = |holder: &Holder| {
            self.newcomer.node.is_none() && self.is_drawn_to(self.newcomer, holder.pod)
        };
        if let Some(holder) = holders().find(|holder| can_join(holder) && follows(holder)) {
            return Some(Ok((holder, Reason::PodAffinity)));
        }

        let yields = |holder: &Holder| {
            if holder.pod.is_job() && self.newcomer.controller.is_some() && !self.newcomer.is_job()
            {
                Some(Reason::HolderIsJob)
            } else if !can_join(holder) {
                None
            } else if self.is_drawn_to(holder.pod, self.newcomer)
                || self.has_term_in_common(holder.pod)
            {
                Some(Reason::PodAffinity)
            } else {
                self.returns_to(holder.pod).then_some(Reason::Returning)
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
            && self
                .newcomer
                .workload()
                .is_some_and(|workload| self.cluster.has_outlived(holder, &workload))
    }

    pub(super) fn conflict_with(&self, holder: Holder) -> Conflict {
        let others = self.holders.iter().filter(|other| !Arc::ptr_eq(other.pod, holder.pod));
        Conflict {
            source: self.guard.source.clone(),
            holders: [&holder].into_iter().chain(others).map(|holder| holder.pod.clone()).collect(),
            node: holder.node.map(Into::into),
            rejects: self.guard.mode.rejects(),
            message: message::conflict(self, holder),
        }
    }
}
