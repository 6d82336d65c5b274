//! The steps on the way to a running pod, and how messages show them.

/// The step that a message is about. Once that step has succeeded, its errors are history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// The provisioner's election of a leader.
    Elect,
    NodeReady,
    NodeDisk,
    /// Finding the claim's StorageClass.
    Class,
    Provision,
    Schedule,
    Attach,
    /// Waiting for the attached device to appear.
    Locate,
    Stage,
    Publish,
    /// All of the pod's volumes are mounted.
    Mount,
    Start,
}

pub(crate) const SCHEDULE: &str =
    "failedscheduling|nodes are available|failed to fit in any node|unschedulable:";
pub(crate) const PROVISION: &str = "provisioningfailed|(failed|unable) to provision|provision '|createvolume
    |error syncing claim|(could not|failed to) create volume|provisioner|first consumer|failedbinding";
pub(crate) const ATTACH: &str = "attachvolume|failedattach|controller(un)?publish|detachvolume|multi-attach|waiting for detach for volume
    |(failed to|could not|error|cannot|unable to) (at|de)tach(ing)? (vol|disk|ebs|pd|gce|cinder|to node|the)
    |(at|de)tach (error|failed)|attach(ment of)? (volume|disk) <q>|error processing 'csi-|external-attacher|according to node status";
pub(crate) const MOUNT: &str =
    "mountvolume|mapvolume|failedmount|node(un)?stage|node(un)?publish|mount failed|mountdevice";

/// The first that fits decides. Kubernetes' name for an operation comes before a driver's words.
pub(crate) const ABOUT: [(Phase, &str); 14] = [
    (Phase::Locate, r"(mount|map)volume\.waitforattach failed"),
    (Phase::Stage, r"(mountvolume\.mountdevice|mapvolume\.setupdevice) failed"),
    (Phase::Publish, r"(mountvolume\.setup|mapvolume\.map\w*device) failed"),
    (Phase::Attach, r"attachvolume\.attach failed"),
    (
        Phase::Elect,
        "leader election|acquire (leader )?lease|(resource|lease) lock|(update|release|renew) (lock|lease)|stopped leading|lock is held by",
    ),
    (Phase::Schedule, SCHEDULE),
    (Phase::Class, "storageclass.storage.k8s.io <q> not found|no storage class is set"),
    (Phase::Provision, PROVISION),
    (Phase::Attach, ATTACH),
    (Phase::Publish, MOUNT),
    (Phase::Mount, "createpodsandbox|volumepermissionchange|setting volume ownership"),
    (Phase::Start, "createcontainer|warning failed [^:]*error:"),
    (Phase::NodeDisk, "nodehasdiskpressure|freediskspacefailed|kubelet has disk pressure"),
    (
        Phase::NodeReady,
        "nodenotready|pleg is not healthy|container runtime is down|kubelet stopped posting",
    ),
];

/// What shows that a step has succeeded. The kubelet tries a step only after the one before.
pub(crate) const PASSED: [(Phase, &str); 12] = [
    (Phase::Start, "started container|container started"),
    (
        Phase::Mount,
        "pulling image|already present on machine|successfully pulled image|created container",
    ),
    (Phase::Publish, r"(mountvolume\.setup|mapvolume\.mappoddevice) succeeded"),
    (Phase::Stage, r"mountvolume\.(mountdevice succeeded|setup failed)|successfully staged volume"),
    (Phase::Locate, r"volume\.waitforattach succeeded|mountvolume\.mountdevice failed"),
    (
        Phase::Attach,
        r"attachvolume\.attach succeeded|controller attach succeeded|\] attached 'csi-",
    ),
    (Phase::Schedule, "successfully assigned"),
    (Phase::Provision, "successfully provisioned volume|provision <q> class <q>: succeeded"),
    (Phase::Class, "waiting for first consumer|is provisioning volume for claim"),
    (Phase::NodeDisk, "nodehasnodiskpressure"),
    (Phase::NodeReady, "nodeready|node became ready"),
    (Phase::Elect, "successfully acquired lease|became leader"),
];

impl Phase {
    /// Itself, and the steps that come before it for the same object.
    pub(crate) fn and_earlier(self) -> impl Iterator<Item = Self> {
        let first = match self {
            Self::Elect | Self::NodeReady | Self::NodeDisk => self,
            Self::Class | Self::Provision => Self::Class,
            _ => Self::Schedule,
        };
        PASSED.iter().map(|(phase, _)| *phase).filter(move |it| (first..=self).contains(it))
    }

    /// Whether each of a pod's volumes takes this step by itself.
    pub(crate) fn is_per_volume(self) -> bool {
        (Self::Attach..=Self::Publish).contains(&self)
    }

    pub(crate) fn is_mounting(self) -> bool {
        (Self::Locate..=Self::Publish).contains(&self)
    }

    /// Whether it does not matter to it which pod wants the volume, or where.
    pub(crate) fn is_before_the_pod(self) -> bool {
        matches!(self, Self::Elect | Self::Class | Self::Provision)
    }
}
