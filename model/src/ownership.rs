//! What the webhook did to a pod's security context.

use std::collections::BTreeSet;

use crate::container::SecurityContext;
use crate::install::OWNERSHIP_CHANGED;
use crate::pod::Pod;

/// It prints as its token in the annotation [`OWNERSHIP_CHANGED`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum OwnershipChange {
    #[strum(to_string = "fsGroupChangePolicy=OnRootMismatch")]
    OnRootMismatch,
    #[strum(to_string = "fsGroup={0}->supplementalGroups")]
    MovedFsGroup(i64),
    #[strum(to_string = "supplementalGroups+={0}")]
    AddedGroup(i64),
    #[strum(to_string = "seLinuxChangePolicy=MountOption")]
    SelinuxMountOption,
}

impl OwnershipChange {
    /// Each one that would have left this security context.
    fn possible_in(context: &SecurityContext) -> impl Iterator<Item = Self> {
        let policy = context.fs_group_change_policy.as_deref() == Some("OnRootMismatch");
        let selinux = context.se_linux_change_policy.as_deref() == Some("MountOption");
        let groups = context.supplemental_groups.iter().copied();
        (policy.then_some(Self::OnRootMismatch).into_iter())
            .chain(groups.clone().filter(|_| context.fs_group.is_none()).map(Self::MovedFsGroup))
            .chain(groups.map(Self::AddedGroup))
            .chain(selinux.then_some(Self::SelinuxMountOption))
    }
}

impl Pod {
    /// Those that its annotation lists and its spec bears out. A copy of a pod keeps the annotation,
    /// whatever was edited in it.
    pub fn ownership_changes(&self) -> Vec<OwnershipChange> {
        let Some(listed) = self.metadata.annotations.get(OWNERSHIP_CHANGED) else {
            return Vec::new();
        };
        let listed: BTreeSet<_> = listed.split(',').map(str::trim).collect();
        OwnershipChange::possible_in(&self.security_context())
            .filter(|change| listed.contains(change.to_string().as_str()))
            .collect()
    }
}
