//! What differs from one driver to the next.

use mountguard_model::{DriverContainer, DriverPod};
use serde::Deserialize;
use strum::Display;

use super::endpoint::{Endpoint, has_flag};
use super::obstacle::Obstacle;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Profile {
    Ebs,
    GcePd,
    AzureDisk,
    CephRbd,
    RookRbd,
    #[default]
    Generic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    #[default]
    Node,
    Controller,
}

/// How to treat one kind of driver pod. Each option overrides the profile.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Driver {
    pub profile: Profile,
    pub role: Role,
    pub container: Option<String>,
    pub endpoint_flag: Option<String>,
    pub endpoint_env: Option<String>,
    /// For a driver whose user is set only in its image.
    pub run_as_user: Option<i64>,
    /// The first of four: the API and admin ports of the node, then of the controller.
    pub first_port: Option<u16>,
}

impl Profile {
    /// Guesses from the names in a pod, for when nobody has said which driver it is.
    pub fn of(pod: &DriverPod) -> Self {
        let has = |name| pod.spec.containers.iter().any(|container| container.name == name);
        let known = [Self::Ebs, Self::GcePd, Self::AzureDisk, Self::CephRbd];
        match known.into_iter().find(|profile| profile.container().is_some_and(has)) {
            Some(Self::CephRbd) if pod.service_account().starts_with("rook-") => Self::RookRbd,
            found => found.unwrap_or(Self::Generic),
        }
    }

    /// By name and not by image, since other containers may run the driver's image.
    fn container(self) -> Option<&'static str> {
        match self {
            Self::Ebs => Some("ebs-plugin"),
            Self::GcePd => Some("gce-pd-driver"),
            Self::AzureDisk => Some("azuredisk"),
            Self::CephRbd | Self::RookRbd => Some("csi-rbdplugin"),
            Self::Generic => None,
        }
    }

    /// Several drivers on the host's network may meet on one node.
    fn first_port(self) -> u16 {
        match self {
            Self::Generic => 9811,
            Self::Ebs => 9821,
            Self::GcePd => 9831,
            Self::AzureDisk => 9841,
            Self::CephRbd => 9851,
            Self::RookRbd => 9861,
        }
    }
}

impl Role {
    /// Only a node pod registers itself with the kubelet.
    pub fn of(pod: &DriverPod) -> Self {
        let registers =
            |container: &DriverContainer| has_flag(container, "kubelet-registration-path");
        if pod.spec.containers.iter().any(registers) { Self::Node } else { Self::Controller }
    }
}

impl Driver {
    pub(super) fn api_port(&self) -> u16 {
        let first = self.first_port.unwrap_or(self.profile.first_port()).min(u16::MAX - 3);
        first + if self.role == Role::Node { 0 } else { 2 }
    }

    pub(super) fn admin_port(&self) -> u16 {
        self.api_port() + 1
    }

    pub(super) fn endpoint_of<'a>(
        &self,
        plugin: &'a DriverContainer,
    ) -> Result<Endpoint<'a>, Obstacle> {
        Endpoint::of(plugin, self.endpoint_flag.as_deref(), self.endpoint_env.as_deref())
    }

    pub(super) fn container_in<'a>(
        &self,
        pod: &'a DriverPod,
    ) -> Result<(usize, &'a DriverContainer), Obstacle> {
        let mut containers = pod.spec.containers.iter().enumerate();
        if let Some(name) = self.container.as_deref().or(self.profile.container()) {
            let found = containers.find(|(_, container)| container.name == name);
            return found.ok_or_else(|| Obstacle::NoContainer(name.into()));
        }
        // A CSI sidecar may have the same variable, but dials it.
        let is_named =
            self.endpoint_flag.as_deref().is_some_and(|flag| flag.ends_with("csi-address"));
        let mut listeners = containers.filter(|(_, container)| {
            self.endpoint_of(container).is_ok() && (is_named || !has_flag(container, "csi-address"))
        });
        match (listeners.next(), listeners.next()) {
            (Some(only), None) => Ok(only),
            (Some((_, a)), Some((_, b))) => {
                Err(Obstacle::TwoDrivers(a.name.clone(), b.name.clone()))
            }
            (None, _) => Err(Obstacle::NoDriver),
        }
    }
}
