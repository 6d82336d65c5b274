//! The sidecar's container.

use std::collections::BTreeMap;
use std::path::Path;

use mountguard_model::{DriverContainer, DriverPod};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::driver::{Driver, Profile};
use super::endpoint::Endpoint;
use super::names::{NAME, PRIVATE_FOLDER, PRIVATE_SOCKET, STATE_VOLUME};
use super::obstacle::Obstacle;

const STATE_FOLDER: &str = "/var/lib/mountguard";
/// Kubernetes gives a container the pod's token unless something is mounted here already.
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// What the administrator chose for every sidecar. Nothing in it comes from a pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Sidecar {
    pub image: String,
    pub image_pull_policy: Option<String>,
    pub image_pull_secrets: Vec<String>,
    pub extra_args: Vec<String>,
    /// Off by default, because a busy port would then stop every mount on the node.
    pub liveness_probe: bool,
    /// With SELinux enforcing, only a type such as `spc_t` may use a privileged driver's socket.
    pub se_linux_type: Option<String>,
    /// For a manifest that is meant for OpenShift. A pod that is being admitted shows that itself.
    #[serde(skip)]
    pub is_for_openshift: bool,
    pub(super) resources: Resources,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Resources {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    requests: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    limits: BTreeMap<String, String>,
}

impl Default for Resources {
    fn default() -> Self {
        let requests = [("cpu".into(), "5m".into()), ("memory".into(), "16Mi".into())];
        Self { requests: requests.into(), limits: BTreeMap::new() }
    }
}

impl Sidecar {
    pub fn new(image: String) -> Self {
        Self { image, ..Self::default() }
    }

    /// It declares no port. On the host's network that would be a `hostPort`, and a clash would
    /// keep the driver from being scheduled.
    pub(super) fn container(
        &self,
        pod: &DriverPod,
        plugin: &DriverContainer,
        endpoint: &Endpoint,
        driver: &Driver,
    ) -> Result<Value, Obstacle> {
        let socket = endpoint.path()?;
        let mut args = vec![
            format!("--listen=unix://{socket}"),
            format!("--upstream=unix://{PRIVATE_SOCKET}"),
            format!("--api-listen=127.0.0.1:{}", driver.api_port()),
            format!("--admin-listen=[::]:{}", driver.admin_port()),
            format!("--state-dir={STATE_FOLDER}"),
        ];
        args.extend(self.extra_args.iter().cloned());
        let probe = |failures: u32| json!({"grpc": {"port": driver.admin_port()}, "timeoutSeconds": 5, "failureThreshold": failures});
        let mut container = json!({
            "name": NAME,
            "image": self.image,
            // A native sidecar outlives the driver, whose preStop hook may wait for more calls.
            "restartPolicy": "Always",
            "args": args,
            "readinessProbe": probe(3),
            "resources": self.resources,
            "securityContext": self.security_context(pod, plugin, driver)?,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "volumeMounts": [
                socket_mount(plugin, &socket).ok_or(Obstacle::SocketVolume(socket))?,
                {"name": NAME, "mountPath": PRIVATE_FOLDER},
                {"name": STATE_VOLUME, "mountPath": STATE_FOLDER},
                {"name": STATE_VOLUME, "mountPath": TOKEN_FOLDER, "readOnly": true},
            ],
        });
        if let Some(policy) = &self.image_pull_policy {
            container["imagePullPolicy"] = json!(policy);
        }
        if self.liveness_probe {
            container["livenessProbe"] = probe(6);
        }
        Ok(container)
    }

    /// Without capabilities, even root cannot use a socket that another user owns.
    fn security_context(
        &self,
        pod: &DriverPod,
        plugin: &DriverContainer,
        driver: &Driver,
    ) -> Result<Value, Obstacle> {
        let (own, shared) = (&plugin.security_context, pod.security_context());
        let is_non_root = own.run_as_non_root.or(shared.run_as_non_root) == Some(true);
        let is_root = !is_non_root && (own.privileged || driver.profile != Profile::Generic);
        let user =
            own.run_as_user.or(shared.run_as_user).or(driver.run_as_user).or(is_root.then_some(0));
        let user = user.ok_or_else(|| Obstacle::UnknownUser(plugin.name.clone()))?;
        let mut context = json!({
            "runAsUser": user,
            "runAsGroup": own.run_as_group.or(shared.run_as_group).unwrap_or(0),
            "runAsNonRoot": user != 0,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        });
        // An SCC that lists no profile, as Ceph's, would refuse the pod. One that does sets it.
        if !self.is_for_openshift && pod.metadata.annotations.get("openshift.io/scc").is_none() {
            context["seccompProfile"] = json!({"type": "RuntimeDefault"});
        }
        if let Some(kind) = &self.se_linux_type {
            context["seLinuxOptions"] = json!({"type": kind});
        }
        Ok(context)
    }
}

/// The socket's folder and no more. Its volume may be the kubelet's whole folder, and holding the
/// mounts in that would keep the driver from unmounting them.
fn socket_mount(plugin: &DriverContainer, socket: &str) -> Option<Value> {
    let folder = Path::new(socket).parent()?;
    let mount = (plugin.volume_mounts.iter())
        .filter(|mount| folder.starts_with(&mount.mount_path))
        .max_by_key(|mount| mount.mount_path.len())?;
    let below = folder.strip_prefix(&mount.mount_path).ok()?;
    let has_mounts = mount.mount_propagation.as_deref().is_some_and(|mode| mode != "None");
    if mount.sub_path_expr.is_some() || (has_mounts && below == "") {
        return None;
    }
    let sub_path = Path::new(&mount.sub_path).join(below);
    let mut shared = json!({"name": mount.name, "mountPath": folder.to_str()?});
    if sub_path != Path::new("") {
        // The plugin also runs on Windows, where paths are joined with a backslash.
        let sub_path = sub_path.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
        shared["subPath"] = json!(sub_path.trim_end_matches('/'));
    }
    Some(shared)
}
