//! Modes, and how a flag, a namespace label and an annotation combine to choose one.

use std::str::FromStr;

use mountguard_model::{Labels, Sharing};
use strum::{Display, EnumString, VariantNames};

use crate::warning::{Expected, Place, Warning, ignore};

/// The annotation that names a group for a volume's pods.
pub(crate) const GID: &str = "mountguard.io/gid";

/// What the administrator chose with flags.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "flags", derive(clap::Args), command(about = None, long_about = None))]
pub struct Settings {
    /// For a second pod on a ReadWriteOnce claim: deny, exclusive, queue, colocate, warn or off
    #[cfg_attr(feature = "flags", arg(long, value_name = "MODE", default_value_t, value_parser = Rwo::parse))]
    pub rwo: Rwo,
    /// For a pod with fsGroup: on-root-mismatch, supplemental-groups or off
    #[cfg_attr(feature = "flags", arg(long, value_name = "MODE", default_value_t, value_parser = Ownership::parse))]
    pub ownership: Ownership,
    /// For SELinux relabelling: mount-option or off
    #[cfg_attr(feature = "flags", arg(long, value_name = "MODE", default_value_t, value_parser = Selinux::parse))]
    pub selinux: Selinux,
    /// For a Deployment that would hang in a rollout: recreate or off
    #[cfg_attr(feature = "flags", arg(long, value_name = "MODE", default_value_t, value_parser = Rollout::parse))]
    pub rollout: Rollout,
    /// Whether mountguard.io annotations on claims count
    #[cfg_attr(feature = "flags", arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true))]
    pub claim_annotations: bool,
    /// CSI drivers whose volumes any node can mount, separated by commas
    #[cfg_attr(feature = "flags", arg(long, value_name = "NAMES", value_delimiter = ',', default_values = NETWORK_DRIVERS))]
    pub network_drivers: Vec<String>,
}

const NETWORK_DRIVERS: [&str; 11] = [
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
            rwo: Rwo::default(),
            ownership: Ownership::default(),
            selinux: Selinux::default(),
            rollout: Rollout::default(),
            claim_annotations: true,
            network_drivers: NETWORK_DRIVERS.map(String::from).into(),
        }
    }
}

impl Settings {
    /// Kubernetes keeps a ReadWriteOnce volume on one node whenever its driver `attaches`.
    ///
    /// Rook puts its namespace before a driver's name, and turns the attach step on unless told not
    /// to. So a name with a prefix counts only where the step is known to be off.
    pub(crate) fn is_network_driver(&self, driver: &str, attaches: Option<bool>) -> bool {
        let listed = self.network_drivers.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
        listed.filter_map(|listed| driver.strip_suffix(listed)).any(|prefix| match attaches {
            Some(true) => false,
            Some(false) => prefix.is_empty() || prefix.ends_with('.'),
            None => prefix.is_empty(),
        })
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
    ($($(#[$doc:meta])* $mode:ident = $key:literal $variants:tt)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
        #[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
        pub enum $mode $variants

        impl Mode for $mode {
            const KEY: &str = $key;
        }
    )+};
}

modes! {
    /// What happens to a second pod on a ReadWriteOnce volume.
    Rwo = "mountguard.io/rwo" { #[default] Deny, Exclusive, Queue, Colocate, Warn, Off }
    /// How a pod with `fsGroup` is spared the walk over its files.
    Ownership = "mountguard.io/ownership" { #[default] OnRootMismatch, SupplementalGroups, Off }
    /// Whether a pod is spared the relabelling of its files.
    Selinux = "mountguard.io/selinux" { MountOption, #[default] Off }
    /// Whether a Deployment that would hang in its next rollout is switched to Recreate.
    Rollout = "mountguard.io/rollout" { Recreate, #[default] Off }
}

impl Rwo {
    pub(crate) fn rejects(self) -> bool {
        self.sharing().is_some()
    }

    /// Whether a pod waits where it can, and is rejected only where it cannot.
    pub(crate) fn gates(self) -> bool {
        matches!(self, Self::Queue | Self::Colocate)
    }

    /// Whether the volume is for one pod, and not just one node.
    pub(crate) fn is_for_one_pod(self) -> bool {
        self.sharing() == Some(Sharing::Queue)
    }

    /// For a pod that waits.
    pub(crate) fn sharing(self) -> Option<Sharing> {
        match self {
            Self::Deny => Some(Sharing::Deny),
            Self::Exclusive | Self::Queue => Some(Sharing::Queue),
            Self::Colocate => Some(Sharing::Colocate),
            Self::Warn | Self::Off => None,
        }
    }
}
