//! Modes, and how a flag, a namespace label and an annotation combine to choose one.

use std::fmt;
use std::str::FromStr;

use super::object::Labels;

/// What the administrator chose with flags.
#[derive(Clone, Debug)]
pub struct Settings {
    pub rwo: Rwo,
    pub ownership: Ownership,
    pub selinux: Selinux,
    pub rollout: Rollout,
    /// Whether annotations on claims count.
    pub claim_annotations: bool,
    /// Drivers whose volumes any number of nodes can mount, whatever their access mode says.
    pub network_drivers: Vec<String>,
}

pub const NETWORK_DRIVERS: [&str; 11] = [
    "blob.csi.azure.com",
    "cephfs.csi.ceph.com",
    "efs.csi.aws.com",
    "file.csi.azure.com",
    "filestore.csi.storage.gke.io",
    "fsx.csi.aws.com",
    "fsx.openzfs.csi.aws.com",
    "gcsfuse.csi.storage.gke.io",
    "nfs.csi.k8s.io",
    "s3.csi.aws.com",
    "smb.csi.k8s.io",
];

impl Default for Settings {
    fn default() -> Self {
        Self {
            rwo: Rwo::Deny,
            ownership: Ownership::OnRootMismatch,
            selinux: Selinux::Off,
            rollout: Rollout::Off,
            claim_annotations: true,
            network_drivers: NETWORK_DRIVERS.map(String::from).into(),
        }
    }
}

impl Settings {
    /// A listed name also matches with a prefix, since Rook puts its namespace in front.
    pub(crate) fn is_network_driver(&self, driver: &str) -> bool {
        let mut prefixes =
            self.network_drivers.iter().filter_map(|listed| driver.strip_suffix(listed.as_str()));
        prefixes.any(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    }
}

/// A value that is none of a mode's names.
#[derive(Debug, thiserror::Error)]
#[error("valid values are {}", .0.join(", "))]
pub struct UnknownMode(&'static [&'static str]);

pub(crate) trait Mode: FromStr<Err = UnknownMode> {
    /// Its key, as an annotation and as a namespace label.
    const KEY: &str;

    /// The mode that an object's annotation names, else its namespace's label. A mistyped value is
    /// passed over with a warning.
    fn chosen(
        annotation: Option<(&str, &str)>,
        namespace: &Labels,
        warnings: &mut Vec<String>,
    ) -> Option<Self> {
        let label = namespace.get(Self::KEY).map(|value| (value, "the namespace"));
        annotation.into_iter().chain(label).find_map(|(value, place)| {
            value
                .parse()
                .map_err(|valid| warn(warnings, ignored(Self::KEY, value, place, &valid)))
                .ok()
        })
    }
}

/// The warning about a mistyped value. The value is escaped and cut, since it is anyone's text.
pub(crate) fn ignored(key: &str, value: &str, place: &str, valid: &dyn fmt::Display) -> String {
    let value: String = value.chars().take(32).collect();
    format!("ignored {key}={value:?} on {place}: {valid}")
}

pub(crate) fn warn(warnings: &mut Vec<String>, warning: String) {
    if !warnings.contains(&warning) {
        warnings.push(warning);
    }
}

macro_rules! mode {
    ($(#[$doc:meta])* $mode:ident, $key:literal, { $($variant:ident = $name:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $mode {
            $($variant),+
        }

        impl Mode for $mode {
            const KEY: &str = $key;
        }

        impl FromStr for $mode {
            type Err = UnknownMode;

            fn from_str(text: &str) -> Result<Self, UnknownMode> {
                match text.trim() {
                    $(text if text.eq_ignore_ascii_case($name) => Ok(Self::$variant),)+
                    _ => Err(UnknownMode(&[$($name),+])),
                }
            }
        }

        impl fmt::Display for $mode {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $name),+
                })
            }
        }
    };
}

mode! {
    /// What happens to a second pod on a ReadWriteOnce volume.
    Rwo, "mountguard.io/rwo", { Deny = "deny", Exclusive = "exclusive", Warn = "warn", Off = "off" }
}

mode! {
    /// How a pod with `fsGroup` is spared the walk over its files.
    Ownership, "mountguard.io/ownership",
    { OnRootMismatch = "on-root-mismatch", SupplementalGroups = "supplemental-groups", Off = "off" }
}

mode! {
    /// Whether a pod is spared the relabelling of its files.
    Selinux, "mountguard.io/selinux", { MountOption = "mount-option", Off = "off" }
}

mode! {
    /// Whether a Deployment that would hang in its next rollout is switched to Recreate.
    Rollout, "mountguard.io/rollout", { Recreate = "recreate", Off = "off" }
}

impl Rwo {
    pub(crate) fn rejects(self) -> bool {
        matches!(self, Self::Deny | Self::Exclusive)
    }
}
