//! What the rules have to say of an object that they admit. Each value prints as its sentence.

use mountguard_model::Text;
use strum::Display;

use crate::source::VolumeSource;

const MAX_QUOTED_CHARS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum Warning {
    #[strum(to_string = "ignored {key}={value:?} on {place}: {expected}")]
    IgnoredValue { key: &'static str, value: Text, place: Place, expected: Expected },
    #[strum(to_string = "shares {source} with {holder}: {reason}")]
    SharesVolume { source: VolumeSource, holder: HolderName, reason: MayJoin },
    #[strum(to_string = "kept fsGroup despite the mode supplemental-groups: {0}")]
    KeptFsGroup(NeedsFsGroup),
    #[strum(
        to_string = "left seLinuxChangePolicy unset: the API server's feature gate SELinuxMount is not known to be on"
    )]
    NoSelinuxMount,
    #[strum(to_string = "set the strategy to Recreate, since {0} is ReadWriteOnce")]
    SwitchedToRecreate(VolumeSource),
}

/// Where a label or an annotation is.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum Place {
    #[strum(to_string = "the namespace")]
    Namespace,
    #[strum(to_string = "the workload")]
    Workload,
    #[strum(to_string = "the pod")]
    Pod,
    #[strum(to_string = "claim {0:?}")]
    Claim(Text),
    #[strum(to_string = "PersistentVolume {0:?}")]
    Volume(Text),
    #[strum(to_string = "StorageClass {0:?}")]
    Class(Text),
}

/// What a mistyped value should have been.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Expected {
    #[error("valid values are {}", .0.join(", "))]
    OneOf(&'static [&'static str]),
    #[error("valid values are 1 to 2147483647")]
    Gid,
}

/// A holder, as far as a newcomer may know it.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum HolderName {
    #[strum(to_string = "a pod in another namespace")]
    OtherNamespace,
    #[strum(to_string = "pod {pod:?} on node {node:?}")]
    OnNode { pod: Text, node: Text },
    #[strum(to_string = "pod {pod:?}, which has no node yet")]
    Unscheduled { pod: Text },
}

/// Why a second pod is admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum MayJoin {
    #[strum(to_string = "both are bound to that node")]
    SameNode,
    #[strum(to_string = "pod affinity should keep them on one node")]
    PodAffinity,
    #[strum(to_string = "on another node this pod waits until that Job ends")]
    HolderIsJob,
    #[strum(to_string = "on another node this pod will hang, so tie the two with pod affinity")]
    Returning,
    #[strum(to_string = "it is a network file system")]
    NetworkFileSystem,
    #[strum(to_string = "it does not exist yet, and if it is ReadWriteOnce they need one node")]
    NoClaimYet,
    #[strum(
        to_string = "that pod has a scheduling gate. Nothing checks it when the gate is lifted, and on different nodes one of the two will hang"
    )]
    HolderIsGated,
    #[strum(
        to_string = "no node takes that pod now. If another node does later, one of the two will hang"
    )]
    HolderIsUnschedulable,
}

/// Why a pod would break if its `fsGroup` became a mere supplemental group.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
pub enum NeedsFsGroup {
    #[strum(to_string = "the pod asks for fsGroupChangePolicy Always")]
    AlwaysAsked,
    #[strum(
        to_string = "the claim of volume {0:?} is not bound yet, and a new volume belongs to root"
    )]
    UnboundClaim(Text),
    #[strum(to_string = "volume {0:?} has files that are not world-readable")]
    PrivateFiles(Text),
    #[strum(to_string = "the driver of volume {0:?} mounts with that group, and nothing is walked")]
    MountGroup(Text),
    #[strum(to_string = "an OpenShift security context constraint (SCC) may require it")]
    Scc,
}

/// Notes a mistyped value, once. It is cut, since it is anyone's text.
pub(crate) fn ignore(
    warnings: &mut Vec<Warning>,
    key: &'static str,
    (value, place): (&str, Place),
    expected: Expected,
) {
    let value = value.chars().take(MAX_QUOTED_CHARS).collect();
    let warning = Warning::IgnoredValue { key, value, place, expected };
    if !warnings.contains(&warning) {
        warnings.push(warning);
    }
}
