//! Putting the sidecar in front of a CSI driver, and taking it out again.
//!
//! The driver moves to a private socket and the sidecar takes the original path, so no other
//! container changes. Patches are relative to a pod, or to a workload's template for one.

mod container;
mod driver;
mod endpoint;
mod identity;
mod names;
mod obstacle;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use json_patch::Patch;
use mountguard_model::{DriverContainer, DriverPod, Text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::container::Sidecar;
pub use self::driver::{Driver, Profile, Role};
use self::endpoint::Endpoint;
pub use self::names::{LABEL, NAME};
use self::names::{METRICS_PORT, PRIVATE_FOLDER, STATE_VOLUME, UNDO};
pub use self::obstacle::Obstacle;
use crate::patch::Mutation;

/// What [`remove`] cannot work out from the pod.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Undo {
    endpoint: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shared_processes: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pull_secrets: Vec<Text>,
    /// The annotations in which the pod's owner had named the sidecar.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    skipped_by_owner: Vec<Text>,
}

/// The patch that adds the sidecar. The pod must have `metadata`. One that has the sidecar gets only
/// the annotations that an older release did not set, if any.
pub fn add(pod: &DriverPod, driver: &Driver, sidecar: &Sidecar) -> Result<Patch, Obstacle> {
    let (spec, mut edit) = (&pod.spec, Mutation::default());
    let (labels, annotations) = (&pod.metadata.labels, &pod.metadata.annotations);
    let mut notes = identity::withhold(pod).collect_vec();
    if has_sidecar(pod) {
        insert(&mut edit, "annotations", annotations.count() == 0, notes);
        return Ok(edit.patch);
    }
    let (position, plugin) = driver.container_in(pod)?;
    check_room(pod, plugin)?;
    let endpoint = driver.endpoint_of(plugin)?;
    let container = sidecar.container(pod, plugin, &endpoint, driver)?;

    let is_missing = |name: &&String| spec.image_pull_secrets.iter().all(|it| it.name != **name);
    let undo = Undo {
        endpoint: endpoint.value.into(),
        // Kubernetes refuses it beside hostPID, and an explicit `false` is its owner's to choose.
        shared_processes: driver.role == Role::Node
            && !spec.host_pid
            && spec.share_process_namespace.is_none(),
        pull_secrets: sidecar.image_pull_secrets.iter().filter(is_missing).map_into().collect(),
        skipped_by_owner: identity::withheld(pod).map_into().collect(),
    };

    let position = position.to_string();
    endpoint.rewrite(&position, &endpoint.private(), &mut edit);
    let mount = json!({"name": NAME, "mountPath": PRIVATE_FOLDER});
    edit.set(&["spec", "containers", &position, "volumeMounts", "-"], mount);
    append(&mut edit, "initContainers", spec.init_containers.is_empty(), vec![container]);
    let volumes = [NAME, STATE_VOLUME].map(|name| json!({"name": name, "emptyDir": {}}));
    append(&mut edit, "volumes", spec.volumes.is_empty(), volumes.into());
    let secrets = undo.pull_secrets.iter().map(|name| json!({"name": name}));
    append(&mut edit, "imagePullSecrets", spec.image_pull_secrets.is_empty(), secrets.collect());
    if undo.shared_processes {
        edit.set(&["spec", "shareProcessNamespace"], true);
    }

    insert(&mut edit, "labels", labels.iter().len() == 0, vec![(LABEL, driver.role.to_string())]);
    notes
        .extend([(METRICS_PORT, driver.admin_port().to_string()), (UNDO, json!(undo).to_string())]);
    insert(&mut edit, "annotations", annotations.count() == 0, notes);
    Ok(edit.patch)
}

/// The patch that undoes [`add`], whatever else has changed since. It is empty if there is no sidecar.
pub fn remove(pod: &DriverPod) -> Result<Patch, Obstacle> {
    let (spec, mut edit) = (&pod.spec, Mutation::default());
    if !has_sidecar(pod) {
        return Ok(edit.patch);
    }
    let (labels, annotations) = (&pod.metadata.labels, &pod.metadata.annotations);
    let undo = annotations.get(UNDO);
    let undo: Undo =
        undo.and_then(|json| serde_json::from_str(json).ok()).ok_or(Obstacle::NoUndo)?;
    let has_socket = |it: &&DriverContainer| it.volume_mounts.iter().any(|it| it.name == NAME);
    let found = spec.containers.iter().find_position(has_socket);
    let (position, plugin) = found.ok_or(Obstacle::NoUndo)?;

    let position = position.to_string();
    Endpoint::moved(plugin).ok_or(Obstacle::NoUndo)?.rewrite(&position, &undo.endpoint, &mut edit);
    let mounts = plugin.volume_mounts.iter().map(|mount| mount.name == NAME);
    drop_items(&mut edit, &["spec", "containers", &position, "volumeMounts"], mounts);
    let containers = spec.init_containers.iter().map(|it| it.name == NAME);
    drop_items(&mut edit, &["spec", "initContainers"], containers);
    let volumes = spec.volumes.iter().map(|it| it.name == NAME || it.name == STATE_VOLUME);
    drop_items(&mut edit, &["spec", "volumes"], volumes);
    let secrets = spec.image_pull_secrets.iter().map(|it| undo.pull_secrets.contains(&it.name));
    drop_items(&mut edit, &["spec", "imagePullSecrets"], secrets);
    if undo.shared_processes && spec.share_process_namespace.is_some() {
        edit.remove(&["spec", "shareProcessNamespace"]);
    }
    let ours = [LABEL].into_iter().filter(|key| labels.get(key).is_some());
    drop_keys(&mut edit, "labels", labels.iter().len(), &ours.collect_vec());
    let ours = [METRICS_PORT, UNDO].into_iter().filter(|key| annotations.get(key).is_some());
    let mut ours = ours.collect_vec();
    let is_ours = |(key, _): &(&str, _)| undo.skipped_by_owner.iter().all(|it| it != key);
    for (key, others) in identity::restore(pod).filter(is_ours) {
        match others {
            Some(others) => edit.set(&["metadata", "annotations", key], others),
            None => ours.push(key),
        }
    }
    drop_keys(&mut edit, "annotations", annotations.count(), &ours);
    Ok(edit.patch)
}

fn has_sidecar(pod: &DriverPod) -> bool {
    pod.spec.init_containers.iter().any(|container| container.name == NAME)
}

/// Fails if the API server or the kubelet could refuse the pod with the sidecar in it.
fn check_room(pod: &DriverPod, plugin: &DriverContainer) -> Result<(), Obstacle> {
    let spec = &pod.spec;
    if pod.is_for_windows() {
        return Err(Obstacle::Windows);
    }
    if spec.resources.is_some() {
        return Err(Obstacle::PodResources);
    }
    let is_taken = |name: &&str| {
        spec.volumes.iter().any(|volume| volume.name == name)
            || spec.containers.iter().any(|container| container.name == name)
            || plugin.volume_mounts.iter().any(|it| it.mount_path.trim_end_matches('/') == *name)
    };
    let taken = [NAME, STATE_VOLUME, PRIVATE_FOLDER].into_iter().find(is_taken);
    taken.map_or(Ok(()), |name| Err(Obstacle::Taken(name)))
}

fn append(edit: &mut Mutation, field: &str, is_empty: bool, items: Vec<Value>) {
    if is_empty && !items.is_empty() {
        return edit.set(&["spec", field], items);
    }
    for item in items {
        edit.set(&["spec", field, "-"], item);
    }
}

fn insert(edit: &mut Mutation, map: &str, is_empty: bool, new: Vec<(&str, String)>) {
    if is_empty {
        return edit.set(&["metadata", map], Value::from_iter(new));
    }
    for (key, value) in new {
        edit.set(&["metadata", map, key], value);
    }
}

/// Removes our keys from a map of this size, or the map if it has no others.
fn drop_keys(edit: &mut Mutation, map: &str, size: usize, ours: &[&str]) {
    if size > 0 && size == ours.len() {
        return edit.remove(&["metadata", map]);
    }
    for key in ours {
        edit.remove(&["metadata", map, key]);
    }
}

/// Removes the items of a list that are ours, or the list if they all are.
fn drop_items(edit: &mut Mutation, list: &[&str], is_ours: impl Iterator<Item = bool>) {
    let is_ours: Vec<_> = is_ours.collect();
    if !is_ours.is_empty() && !is_ours.contains(&false) {
        return edit.remove(list);
    }
    for position in is_ours.iter().positions(|it| *it).rev() {
        edit.remove(&[list, &[&position.to_string()]].concat());
    }
}
