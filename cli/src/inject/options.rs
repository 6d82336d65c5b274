//! The flags that stand in for the chart's `sidecar` values.

use anyhow::ensure;
use mountguard_model::DriverPod;
use mountguard_policy::inject::{Driver, Profile, Role, Sidecar};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use serde_json::Value;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sidecar")]
#[group(conflicts_with = "remove")]
pub(super) struct Options {
    /// The mountguard-sidecar image, where you pushed it
    #[arg(long, value_name = "IMAGE", required_unless_present = "remove", value_parser = image)]
    image: Option<String>,
    /// The sidecar's imagePullPolicy
    #[arg(long, value_name = "POLICY", value_parser = ["Always", "IfNotPresent", "Never"])]
    image_pull_policy: Option<String>,
    /// A Secret in the driver's namespace with which to pull it. Repeatable
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Vec<String>,
    /// One more argument for the sidecar, such as --hung-after=60s. Repeatable
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    extra_arg: Vec<String>,
    /// Also restart the sidecar when its probe fails. A busy port then stops mounts
    #[arg(long)]
    liveness_probe: bool,
    /// The sidecar's SELinux type. Beside a privileged driver that is usually `spc_t`
    #[arg(long, value_name = "TYPE")]
    selinux_type: Option<String>,
    /// Leave the sidecar's seccomp profile to OpenShift, where a driver's SCC may allow none
    #[arg(long)]
    openshift: bool,

    /// ebs, gce-pd, azure-disk, ceph-rbd, rook-rbd or generic [default: by the containers' names]
    #[arg(long, value_name = "NAME", value_parser = named::<Profile>, help_heading = "Driver")]
    profile: Option<Profile>,
    /// node or controller [default: node if the pod registers with the kubelet]
    #[arg(long, value_name = "ROLE", value_parser = named::<Role>, help_heading = "Driver")]
    role: Option<Role>,
    /// The driver's container
    #[arg(long, value_name = "NAME", help_heading = "Driver")]
    container: Option<String>,
    /// The flag that gives the driver its socket
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, help_heading = "Driver")]
    endpoint_flag: Option<String>,
    /// The variable that gives the driver its socket
    #[arg(long, value_name = "NAME", help_heading = "Driver")]
    endpoint_env: Option<String>,
    /// The driver's user, if only its image sets that
    #[arg(long, value_name = "UID", help_heading = "Driver")]
    run_as_user: Option<u32>,
    /// The first of four ports for the sidecars [default: the profile's]
    #[arg(long, value_name = "PORT", help_heading = "Driver")]
    #[arg(value_parser = clap::value_parser!(u16).range(1024..=65532))]
    first_port: Option<u16>,
}

/// An unset shell variable must not cost a driver its pods.
fn image(text: &str) -> Result<String, &'static str> {
    let is_name = |part: &str| {
        !part.is_empty()
            && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.[]".contains(it))
    };
    let is_valid = text.split(['/', ':', '@']).all(is_name);
    is_valid.then(|| text.into()).ok_or("give an image such as REGISTRY/mountguard-sidecar:TAG")
}

fn named<T: DeserializeOwned>(text: &str) -> Result<T, value::Error> {
    T::deserialize(text.into_deserializer())
}

impl Options {
    pub(super) fn sidecar(&self) -> Sidecar {
        let mut sidecar = Sidecar::new(self.image.clone().unwrap_or_default());
        sidecar.image_pull_policy.clone_from(&self.image_pull_policy);
        sidecar.image_pull_secrets.clone_from(&self.image_pull_secret);
        sidecar.extra_args.clone_from(&self.extra_arg);
        sidecar.liveness_probe = self.liveness_probe;
        sidecar.se_linux_type.clone_from(&self.selinux_type);
        sidecar.is_for_openshift = self.openshift;
        sidecar
    }

    /// What the flags leave open is guessed from the pod.
    pub(super) fn driver(&self, pod: &DriverPod, containers: &Value) -> anyhow::Result<Driver> {
        let profile = self.profile.unwrap_or_else(|| Profile::of(pod));
        // Programs that are not drivers take an `--endpoint` too.
        let is_guess = profile == Profile::Generic && self.profile.is_none();
        ensure!(
            !is_guess || containers.to_string().to_lowercase().contains("csi"),
            "its containers do not mention CSI. If it is a driver, pass --profile generic"
        );
        Ok(Driver {
            profile,
            role: self.role.unwrap_or_else(|| Role::of(pod)),
            container: self.container.clone(),
            endpoint_flag: self.endpoint_flag.clone(),
            endpoint_env: self.endpoint_env.clone(),
            run_as_user: self.run_as_user.map(i64::from),
            first_port: self.first_port,
        })
    }
}
