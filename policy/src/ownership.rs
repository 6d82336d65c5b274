//! Sparing a pod the walks over every file of its volumes.
//!
//! The kubelet changes the group of each file whenever a pod with `fsGroup` starts, and with SELinux
//! the runtime relabels each file too.

mod gid;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use mountguard_model::{Labels, Name, OWNERSHIP_CHANGED, OwnershipChange, Pod, Text, Volume};
use serde_json::json;

use crate::facts::{ClaimFacts, FileSystem};
use crate::patch::Mutation;
use crate::settings::{Mode, Ownership, Selinux, Settings, chosen};
use crate::view::ClusterView;
use crate::warning::{NeedsFsGroup, Place, Warning};

const OPENSHIFT_FS_GROUP: &str = "storage.openshift.io/fsgroup-change-policy";
const OPENSHIFT_SELINUX: &str = "storage.openshift.io/selinux-change-policy";
const OPENSHIFT_SCC: &str = "openshift.io/scc";

const AZURE_FILE: &str = "file.csi.azure.com";
/// These have `VOLUME_MOUNT_GROUP`, which no Kubernetes object shows. The kubelet walks none of their
/// files: it hands them `fsGroup`, and they mount with it.
const MOUNT_GROUP_DRIVERS: [&str; 5] = [
    "blob.csi.azure.com",
    AZURE_FILE,
    "gcsfuse.csi.storage.gke.io",
    "s3.csi.aws.com",
    "smb.csi.k8s.io",
];

/// What the API server accepts. Asking for more would make it refuse the pod.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub selinux_mount: bool,
}

/// What is worth asking the API server before patching a pod.
#[derive(Clone, Copy, Debug)]
pub struct Unknowns {
    /// The patch would change if a claim that looks unbound had just been bound.
    pub binding: bool,
    /// The patch depends on [`Features`].
    pub features: bool,
}

pub fn unknowns(pod: &Pod, cluster: &ClusterView, settings: &Settings) -> Unknowns {
    let (namespace, unheard) = (cluster.namespace_labels(&pod.metadata.namespace), &mut Vec::new());
    Unknowns {
        binding: ownership_mode(pod, namespace, settings, unheard) == Ownership::SupplementalGroups
            && pod.spec.volumes.iter().any(|volume| is_unbound_claim(pod, volume, cluster)),
        features: selinux_mode(pod, namespace, settings, unheard) == Selinux::MountOption,
    }
}

/// The patch for a pod that is being created.
pub fn mutate(
    pod: &Pod,
    cluster: &ClusterView,
    settings: &Settings,
    features: Features,
) -> Mutation {
    let mut mutation = Mutation::default();
    let changes = changes(pod, cluster, settings, features, &mut mutation.warnings);
    if !changes.is_empty() {
        make(&changes, pod, &mut mutation);
        mark(&changes, pod, &mut mutation);
    }
    mutation
}

/// Whether the pod would have the same access to its files without the patch of [`mutate`].
pub fn only_saves_time(
    pod: &Pod,
    cluster: &ClusterView,
    settings: &Settings,
    features: Features,
) -> bool {
    let changes = changes(pod, cluster, settings, features, &mut Vec::new());
    changes.iter().all(|it| *it == OwnershipChange::OnRootMismatch)
}

/// What a pod that is being created still needs.
fn changes(
    pod: &Pod,
    cluster: &ClusterView,
    settings: &Settings,
    features: Features,
    warnings: &mut Vec<Warning>,
) -> Vec<OwnershipChange> {
    let mut changes = Vec::new();
    if pod.is_for_windows() || pod.is_mirror() {
        return changes;
    }
    let namespace = cluster.namespace_labels(&pod.metadata.namespace);
    let context = pod.security_context();
    let is_walked = pod.spec.volumes.iter().any(Volume::is_writable);
    let mut groups = gid::requested(pod, cluster, settings, warnings);
    groups.retain(|it| Some(*it) != context.fs_group && !context.supplemental_groups.contains(it));

    if let Some(fs_group) = context.fs_group.filter(|_| is_walked) {
        match feasible_mode(pod, cluster, settings, warnings) {
            Ownership::OnRootMismatch if context.fs_group_change_policy.is_none() => {
                changes.push(OwnershipChange::OnRootMismatch);
            }
            Ownership::SupplementalGroups => changes.push(OwnershipChange::MovedFsGroup(fs_group)),
            Ownership::OnRootMismatch | Ownership::Off => {}
        }
    }
    changes.extend(groups.into_iter().map(OwnershipChange::AddedGroup));

    if is_walked
        && context.se_linux_change_policy.is_none()
        && selinux_mode(pod, namespace, settings, warnings) == Selinux::MountOption
    {
        if features.selinux_mount {
            changes.push(OwnershipChange::SelinuxMountOption);
        } else {
            warnings.push(Warning::NoSelinuxMount);
        }
    }
    changes
}

fn make(changes: &[OwnershipChange], pod: &Pod, mutation: &mut Mutation) {
    if pod.spec.security_context.is_none() {
        mutation.set(&["spec", "securityContext"], json!({}));
    }
    let mut groups = Vec::new();
    for change in changes {
        match *change {
            OwnershipChange::OnRootMismatch => {
                mutation.set(&field("fsGroupChangePolicy"), "OnRootMismatch");
            }
            OwnershipChange::MovedFsGroup(group) => {
                mutation.remove(&field("fsGroup"));
                groups.push(group);
            }
            OwnershipChange::AddedGroup(group) => groups.push(group),
            OwnershipChange::SelinuxMountOption => {
                mutation.set(&field("seLinuxChangePolicy"), "MountOption");
            }
        }
    }
    let present = pod.security_context().supplemental_groups;
    groups.retain(|group| !present.contains(group));
    if present.is_empty() && !groups.is_empty() {
        mutation.set(&field("supplementalGroups"), groups);
    } else {
        for group in groups {
            mutation.set(&["spec", "securityContext", "supplementalGroups", "-"], group);
        }
    }
}

/// The API server calls again after another webhook's change, so earlier marks are kept.
fn mark(changes: &[OwnershipChange], pod: &Pod, mutation: &mut Mutation) {
    let earlier = pod.ownership_changes();
    let tokens = earlier.iter().chain(changes).sorted().dedup().join(",");
    mutation.annotate(pod, OWNERSHIP_CHANGED, tokens);
}

fn field(name: &str) -> [&str; 3] {
    ["spec", "securityContext", name]
}

/// The chosen mode, or the default where the chosen one would break the pod.
fn feasible_mode(
    pod: &Pod,
    cluster: &ClusterView,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> Ownership {
    let namespace = cluster.namespace_labels(&pod.metadata.namespace);
    let mode = ownership_mode(pod, namespace, settings, warnings);
    if mode == Ownership::SupplementalGroups
        && let Some(obstacle) = needs_fs_group(pod, cluster)
    {
        warnings.push(Warning::KeptFsGroup(obstacle));
        let wants_walk = namespace.get(OPENSHIFT_FS_GROUP) == Some("Always");
        return if wants_walk { Ownership::Off } else { Ownership::OnRootMismatch };
    }
    mode
}

/// OpenShift's label outranks the flag, and yields to mountguard's own label and annotation.
fn ownership_mode(
    pod: &Pod,
    namespace: &Labels,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> Ownership {
    let annotation = pod.metadata.annotations.get(Ownership::KEY).zip(Some(Place::Pod));
    chosen(annotation, namespace, warnings).unwrap_or(match namespace.get(OPENSHIFT_FS_GROUP) {
        Some("Always") => Ownership::Off,
        Some("OnRootMismatch") => Ownership::OnRootMismatch,
        _ => settings.ownership,
    })
}

fn selinux_mode(
    pod: &Pod,
    namespace: &Labels,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> Selinux {
    let annotation = pod.metadata.annotations.get(Selinux::KEY).zip(Some(Place::Pod));
    chosen(annotation, namespace, warnings).unwrap_or(match namespace.get(OPENSHIFT_SELINUX) {
        Some("Recursive") => Selinux::Off,
        _ => settings.selinux,
    })
}

fn needs_fs_group(pod: &Pod, cluster: &ClusterView) -> Option<NeedsFsGroup> {
    let policy = pod.spec.security_context.as_ref()?.fs_group_change_policy.as_deref();
    if policy == Some("Always") {
        return Some(NeedsFsGroup::AlwaysAsked);
    }
    if pod.metadata.annotations.get(OPENSHIFT_SCC).is_some()
        || cluster.is_under_scc(&pod.metadata.namespace)
    {
        return Some(NeedsFsGroup::Scc);
    }
    pod.spec.volumes.iter().find_map(|volume| {
        if driver(pod, volume, cluster).is_some_and(|it| MOUNT_GROUP_DRIVERS.contains(&it)) {
            Some(NeedsFsGroup::MountGroup(volume.name.clone()))
        } else if is_unbound_claim(pod, volume, cluster) {
            Some(NeedsFsGroup::UnboundClaim(volume.name.clone()))
        } else if volume.files.as_ref().is_some_and(|files| !files.are_world_readable()) {
            Some(NeedsFsGroup::PrivateFiles(volume.name.clone()))
        } else {
            None
        }
    })
}

fn is_unbound_claim(pod: &Pod, volume: &Volume, cluster: &ClusterView) -> bool {
    volume.ephemeral.is_some()
        || volume.persistent_volume_claim.is_some()
            && named_claim(pod, volume, cluster).is_none_or(|claim| claim.volume.is_none())
}

fn named_claim<'a>(pod: &Pod, volume: &Volume, cluster: &'a ClusterView) -> Option<&'a ClaimFacts> {
    let name = &volume.persistent_volume_claim.as_ref()?.claim_name;
    cluster.claim(&Name::new(&pod.metadata.namespace, name))
}

fn driver<'a>(pod: &Pod, volume: &'a Volume, cluster: &'a ClusterView) -> Option<&'a str> {
    let claim = named_claim(pod, volume, cluster);
    let bound = claim.and_then(|claim| cluster.volume_of(claim));
    if volume.azure_file.is_some()
        || bound.is_some_and(|it| it.file_system == FileSystem::AzureFile)
    {
        return Some(AZURE_FILE);
    }
    let inline = volume.csi.as_ref().map(|csi| &csi.driver);
    inline.or_else(|| cluster.driver_of(claim?)).map(Text::as_str)
}
