//! Putting the sidecar in front of a CSI driver, and taking it out again.
//!
//! The driver moves to a private socket and the sidecar takes the original path, so no other
//! container changes. Patches are relative to a pod, or to a workload's template for one.

mod container;
mod endpoint;
mod pod;
mod profile;
#[cfg(test)]
mod tests;

use json_patch::Patch;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::container::Sidecar;
use self::endpoint::{Endpoint, PRIVATE_FOLDER};
use self::pod::Container;
pub use self::pod::DriverPod;
pub use self::profile::{Driver, Profile, Role};
use super::Mutation;
use super::object::{Named, Text};

/// The sidecar's container, and the volume for the driver's private socket.
pub const NAME: &str = "mountguard-sidecar";
/// On each pod that has the sidecar, with its [`Role`] as the value.
pub const LABEL: &str = "mountguard.io/sidecar";
const STATE_VOLUME: &str = "mountguard-state";
const METRICS_PORT: &str = "mountguard.io/metrics-port";
const UNDO: &str = "mountguard.io/sidecar-undo";

/// Why a pod is left alone.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it runs on Windows")]
    Windows,
    #[error("it sets resources for the whole pod, which another container could exceed")]
    PodResources,
    #[error("it has no container named {0:?}")]
    NoContainer(String),
    #[error("none of its containers has a CSI endpoint in a flag or variable that is known")]
    NoDriver,
    #[error("both {0:?} and {1:?} could be the driver, so its container must be named")]
    TwoDrivers(Text, Text),
    #[error("container {0:?} has no CSI endpoint in a flag or variable that is known")]
    NoEndpoint(Text),
    #[error("the endpoint {0:?} is not written out as the path of a unix socket")]
    OpaqueEndpoint(String),
    #[error("the socket {0:?} is not on a volume that the sidecar can safely share")]
    SocketVolume(String),
    #[error("the user that {0:?} runs as is unknown, and the sidecar must run as the same")]
    UnknownUser(Text),
    #[error("it already uses {0:?} for something else")]
    Taken(&'static str),
    #[error("its sidecar was added or changed by hand: the annotation {UNDO} does not describe it")]
    NoUndo,
}

/// What [`remove`] cannot work out from the pod.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Undo {
    endpoint: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shared_processes: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pull_secrets: Vec<String>,
}

/// The patch that adds the sidecar. It is empty for a pod that has it.
pub fn add(pod: &DriverPod, driver: &Driver, sidecar: &Sidecar) -> Result<Patch, Obstacle> {
    let (spec, mut edit) = (&pod.spec, Mutation::default());
    if pod.has_sidecar() {
        return Ok(edit.patch);
    }
    let (position, plugin) = driver.container_in(pod)?;
    pod.check_room(plugin)?;
    let endpoint = Endpoint::of(plugin, driver)?;
    let container = sidecar.container(pod, plugin, &endpoint, driver)?;

    let is_missing = |name: &&String| !has(spec.image_pull_secrets.as_deref(), name);
    let undo = Undo {
        endpoint: endpoint.value.into(),
        // Kubernetes refuses it beside hostPID, and an explicit `false` is its owner's to choose.
        shared_processes: driver.role == Role::Node
            && !spec.host_pid
            && spec.share_process_namespace.is_none(),
        pull_secrets: sidecar.image_pull_secrets.iter().filter(is_missing).cloned().collect(),
    };

    let position = position.to_string();
    endpoint.rewrite(&position, &endpoint.private(), &mut edit);
    let mount = json!({"name": NAME, "mountPath": PRIVATE_FOLDER});
    edit.set(&["spec", "containers", &position, "volumeMounts", "-"], mount);
    append(&mut edit, "initContainers", spec.init_containers.is_some(), [container]);
    let volumes = [NAME, STATE_VOLUME].map(|name| json!({"name": name, "emptyDir": {}}));
    append(&mut edit, "volumes", spec.volumes.is_some(), volumes);
    let secrets = undo.pull_secrets.iter().map(|name| json!({"name": name}));
    append(&mut edit, "imagePullSecrets", spec.image_pull_secrets.is_some(), secrets);
    if undo.shared_processes {
        edit.set(&["spec", "shareProcessNamespace"], true);
    }

    if pod.metadata.is_none() {
        edit.set(&["metadata"], json!({}));
    }
    let metadata = pod.metadata.clone().unwrap_or_default();
    insert(&mut edit, "labels", metadata.labels.is_some(), [(LABEL, driver.role.to_string())]);
    let notes = [(METRICS_PORT, driver.admin_port().to_string()), (UNDO, json!(undo).to_string())];
    insert(&mut edit, "annotations", metadata.annotations.is_some(), notes);
    Ok(edit.patch)
}

/// The patch that undoes [`add`], whatever else has changed since. It is empty if there is no sidecar.
pub fn remove(pod: &DriverPod) -> Result<Patch, Obstacle> {
    let (spec, mut edit) = (&pod.spec, Mutation::default());
    if !pod.has_sidecar() {
        return Ok(edit.patch);
    }
    let metadata = pod.metadata.clone().unwrap_or_default();
    let undo = metadata.annotations.as_ref().and_then(|annotations| annotations.get(UNDO));
    let undo: Undo =
        undo.and_then(|json| serde_json::from_str(json).ok()).ok_or(Obstacle::NoUndo)?;
    let mounts_socket = |plugin: &Container| plugin.volume_mounts.iter().any(|it| it.name == NAME);
    let (position, plugin) = spec
        .containers
        .iter()
        .enumerate()
        .find(|it| mounts_socket(it.1))
        .ok_or(Obstacle::NoUndo)?;

    let position = position.to_string();
    Endpoint::moved(plugin).ok_or(Obstacle::NoUndo)?.rewrite(&position, &undo.endpoint, &mut edit);
    let mounts = plugin.volume_mounts.iter().map(|mount| mount.name == NAME);
    drop_items(&mut edit, &["spec", "containers", &position, "volumeMounts"], mounts);
    for (field, list, ours) in [
        ("initContainers", &spec.init_containers, vec![NAME]),
        ("volumes", &spec.volumes, vec![NAME, STATE_VOLUME]),
        (
            "imagePullSecrets",
            &spec.image_pull_secrets,
            undo.pull_secrets.iter().map(String::as_str).collect(),
        ),
    ] {
        let items = list.iter().flatten().map(|item| ours.contains(&item.name.as_str()));
        drop_items(&mut edit, &["spec", field], items);
    }
    if undo.shared_processes && spec.share_process_namespace.is_some() {
        edit.remove(&["spec", "shareProcessNamespace"]);
    }
    for (field, map, ours) in [
        ("labels", metadata.labels, &[LABEL][..]),
        ("annotations", metadata.annotations, &[METRICS_PORT, UNDO]),
    ] {
        let Some(map) = map else { continue };
        if map.keys().all(|key| ours.contains(&key.as_str())) {
            edit.remove(&["metadata", field]);
        } else {
            for key in ours.iter().filter(|key| map.contains_key(**key)) {
                edit.remove(&["metadata", field, key]);
            }
        }
    }
    Ok(edit.patch)
}

fn has(list: Option<&[Named]>, name: &str) -> bool {
    list.into_iter().flatten().any(|item| item.name == name)
}

fn append(edit: &mut Mutation, field: &str, exists: bool, items: impl IntoIterator<Item = Value>) {
    let items: Vec<_> = items.into_iter().collect();
    if exists {
        for item in items {
            edit.set(&["spec", field, "-"], item);
        }
    } else if !items.is_empty() {
        edit.set(&["spec", field], items);
    }
}

fn insert<const N: usize>(
    edit: &mut Mutation,
    field: &str,
    exists: bool,
    pairs: [(&str, String); N],
) {
    if exists {
        for (key, value) in pairs {
            edit.set(&["metadata", field, key], value);
        }
    } else {
        edit.set(&["metadata", field], Value::from_iter(pairs));
    }
}

/// Removes the items of a list that are ours, or the list if they all are.
fn drop_items(edit: &mut Mutation, list: &[&str], is_ours: impl Iterator<Item = bool>) {
    let is_ours: Vec<_> = is_ours.collect();
    if !is_ours.is_empty() && !is_ours.contains(&false) {
        return edit.remove(list);
    }
    for position in (0..is_ours.len()).rev().filter(|position| is_ours[*position]) {
        edit.remove(&[list, &[&position.to_string()]].concat());
    }
}
