//! Modes, and how a flag, a namespace label and an annotation combine to choose one.

use std::str::FromStr;

use mountguard_model::Labels;
use strum::{Display, EnumString, VariantNames};

use crate::warning::{Expected, Place, Warning, ignore};

/// The annotation that names a group for a volume's pods.
pub(crate) const GID: &str = "mountguard.io/gid";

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

pub trait Mode: FromStr + VariantNames {
    /// Its key, as an annotation and as a namespace label.
    const KEY: &str;

    /// Letter case and stray spaces do not matter.
    fn parse(text: &str) -> Result<Self, Expected> {
        text.trim().parse().map_err(|_| Expected::OneOf(Self::VARIANTS))
    }
}

/// The mode that an object's annotation names, else its namespace's label. A mistyped value is
/// passed over with a warning.
pub(crate) fn chosen<M: Mode>(
    annotation: Option<(&str, Place)>,
    namespace: &Labels,
    warnings: &mut Vec<Warning>,
) -> Option<M> {
    let label = namespace.get(M::KEY).map(|value| (value, Place::Namespace));
    annotation.into_iter().chain(label).find_map(|found| {
        M::parse(found.0).map_err(|expected| ignore(warnings, M::KEY, found, expected)).ok()
    })
}

macro_rules! modes {
    ($($(#[$doc:meta])* $mode:ident = $key:literal { $($variant:ident),+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
        #[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
        pub enum $mode {
            $($variant),+
        }

        impl Mode for $mode {
            const KEY: &str = $key;
        }
    )+};
}

modes! {
    /// What happens to a second pod on a ReadWriteOnce volume.
    Rwo = "mountguard.io/rwo" { Deny, Exclusive, Warn, Off }
    /// How a pod with `fsGroup` is spared the walk over its files.
    Ownership = "mountguard.io/ownership" { OnRootMismatch, SupplementalGroups, Off }
    /// Whether a pod is spared the relabelling of its files.
    Selinux = "mountguard.io/selinux" { MountOption, Off }
    /// Whether a Deployment that would hang in its next rollout is switched to Recreate.
    Rollout = "mountguard.io/rollout" { Recreate, Off }
}

impl Rwo {
    pub(crate) fn rejects(self) -> bool {
        matches!(self, Self::Deny | Self::Exclusive)
    }
}
