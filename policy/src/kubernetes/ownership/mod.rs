//! Sparing a pod the walks over every file of its volumes.
//!
//! The kubelet changes the group of each file whenever a pod with `fsGroup` starts, and with SELinux
//! the runtime relabels each file too.

mod gid;
#[cfg(test)]
mod tests;

use serde_json::json;

use super::object::{Labels, Name, Pod, PodSpec, PodVolume};
use super::settings::{Mode, Ownership, Selinux};
use super::{Cluster, Mutation, Settings};

const OPENSHIFT_FS_GROUP: &str = "storage.openshift.io/fsgroup-change-policy";
const OPENSHIFT_SELINUX: &str = "storage.openshift.io/selinux-change-policy";
const NO_SELINUX_MOUNT: &str = "left seLinuxChangePolicy unset: the API server's feature gate SELinuxMount is not known to be on";

/// What the API server accepts. Asking for more would make it refuse the pod.
#[derive(Clone, Copy, Debug)]
pub struct Features {
    pub selinux_mount: bool,
}

/// What is worth asking the API server before patching a pod.
#[derive(Clone, Copy, Debug)]
pub struct Doubts {
    /// The patch would change if a claim that looks unbound had just been bound.
    pub binding: bool,
    /// The patch depends on [`Features`].
    pub features: bool,
}

pub fn doubts(pod: &Pod, cluster: &Cluster, settings: &Settings) -> Doubts {
    let (namespace, unheard) = (cluster.namespace_labels(&pod.metadata.namespace), &mut Vec::new());
    Doubts {
        binding: ownership_mode(pod, namespace, settings, unheard) == Ownership::SupplementalGroups
            && pod.spec.volumes.iter().any(|volume| is_fresh(pod, volume, cluster)),
        features: selinux_mode(pod, namespace, settings, unheard) == Selinux::MountOption,
    }
}

/// The patch for a pod that is being created.
pub fn mutate(pod: &Pod, cluster: &Cluster, settings: &Settings, features: Features) -> Mutation {
    let mut mutation = Mutation::default();
    if is_windows(&pod.spec) || pod.is_mirror() {
        return mutation;
    }
    let namespace = cluster.namespace_labels(&pod.metadata.namespace);
    let context = pod.spec.security_context.clone().unwrap_or_default();
    let is_walked = pod.spec.volumes.iter().any(is_writable);
    let mut groups = gid::requested(pod, cluster, settings, &mut mutation.warnings);
    groups.retain(|group| Some(*group) != context.fs_group);

    if let Some(fs_group) = context.fs_group.filter(|_| is_walked) {
        match feasible_mode(pod, cluster, settings, &mut mutation.warnings) {
            Ownership::OnRootMismatch if context.fs_group_change_policy.is_none() => {
                mutation.set(&field("fsGroupChangePolicy"), "OnRootMismatch");
            }
            Ownership::SupplementalGroups => {
                mutation.remove(&field("fsGroup"));
                groups.insert(0, fs_group);
            }
            Ownership::OnRootMismatch | Ownership::Off => {}
        }
    }

    if is_walked
        && context.se_linux_change_policy.is_none()
        && selinux_mode(pod, namespace, settings, &mut mutation.warnings) == Selinux::MountOption
    {
        if features.selinux_mount {
            mutation.set(&field("seLinuxChangePolicy"), "MountOption");
        } else {
            mutation.warnings.push(NO_SELINUX_MOUNT.into());
        }
    }

    groups.retain(|group| !context.supplemental_groups.contains(group));
    if context.supplemental_groups.is_empty() && !groups.is_empty() {
        mutation.set(&field("supplementalGroups"), groups);
    } else {
        for group in groups {
            mutation.set(&["spec", "securityContext", "supplementalGroups", "-"], group);
        }
    }

    if pod.spec.security_context.is_none() && !mutation.patch.is_empty() {
        // The parent of all those fields has to come first.
        mutation.set(&["spec", "securityContext"], json!({}));
        mutation.patch.0.rotate_right(1);
    }
    mutation
}

fn field(name: &str) -> [&str; 3] {
    ["spec", "securityContext", name]
}

/// The chosen mode, or the default where the chosen one would break the pod.
fn feasible_mode(
    pod: &Pod,
    cluster: &Cluster,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Ownership {
    let namespace = cluster.namespace_labels(&pod.metadata.namespace);
    let mode = ownership_mode(pod, namespace, settings, warnings);
    if mode == Ownership::SupplementalGroups
        && let Some(obstacle) = needs_fs_group(pod, cluster)
    {
        warnings.push(format!("kept fsGroup despite the mode supplemental-groups: {obstacle}"));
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
    warnings: &mut Vec<String>,
) -> Ownership {
    let annotation = pod.metadata.annotations.ownership.as_deref().zip(Some("the pod"));
    Ownership::chosen(annotation, namespace, warnings).unwrap_or(
        match namespace.get(OPENSHIFT_FS_GROUP) {
            Some("Always") => Ownership::Off,
            Some("OnRootMismatch") => Ownership::OnRootMismatch,
            _ => settings.ownership,
        },
    )
}

fn selinux_mode(
    pod: &Pod,
    namespace: &Labels,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Selinux {
    let annotation = pod.metadata.annotations.selinux.as_deref().zip(Some("the pod"));
    Selinux::chosen(annotation, namespace, warnings).unwrap_or(
        match namespace.get(OPENSHIFT_SELINUX) {
            Some("Recursive") => Selinux::Off,
            _ => settings.selinux,
        },
    )
}

/// Why the pod would break if its `fsGroup` became a mere supplemental group.
fn needs_fs_group(pod: &Pod, cluster: &Cluster) -> Option<String> {
    let policy = pod.spec.security_context.as_ref()?.fs_group_change_policy.as_deref();
    if policy == Some("Always") {
        return Some("the pod asks for fsGroupChangePolicy Always".into());
    }
    pod.spec.volumes.iter().find_map(|volume| {
        if is_fresh(pod, volume, cluster) {
            Some(format!(
                "the claim of volume {:?} is not bound yet, and a new volume belongs to root",
                volume.name
            ))
        } else if volume.files.as_ref().is_some_and(|files| !files.are_world_readable()) {
            Some(format!("volume {:?} has files that are not world-readable", volume.name))
        } else {
            None
        }
    })
}

fn is_fresh(pod: &Pod, volume: &PodVolume, cluster: &Cluster) -> bool {
    let is_unbound = |name: &str| {
        cluster
            .claim(&Name::new(&pod.metadata.namespace, name))
            .is_none_or(|claim| claim.volume.is_none())
    };
    volume.ephemeral.is_some()
        || volume
            .persistent_volume_claim
            .as_ref()
            .is_some_and(|claim| is_unbound(&claim.claim_name))
}

fn is_writable(volume: &PodVolume) -> bool {
    volume.persistent_volume_claim.as_ref().is_some_and(|claim| !claim.read_only)
        || volume.ephemeral.is_some()
        || volume.disk.is_writable()
}

/// Validation forbids every field that we set on a pod that says it runs Windows.
fn is_windows(spec: &PodSpec) -> bool {
    spec.os.as_ref().map(|os| os.name.as_str()).or(spec.node_selector.get("kubernetes.io/os"))
        == Some("windows")
}
