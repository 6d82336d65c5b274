//! What is foreseen for a drain.

use std::collections::BTreeSet;

use mountguard_model::{Name, Text};

use crate::source::VolumeSource;

#[derive(Debug)]
pub struct Forecast {
    /// How many pods the drain would evict.
    pub evicted: usize,
    /// By pod. One may have several: with its place, with its eviction and with its data.
    pub troubles: Vec<Trouble>,
    pub gaps: BTreeSet<Gap>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub pod: Name,
    pub outlook: Outlook,
    pub cause: Cause,
    pub new_node: NewNode,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// All may come back, or it comes back without something.
    AtRisk,
    /// It is one of several that cannot all come back. The order decides which do.
    Contested,
    Stranded,
}

/// Whether an autoscaler could help, with another node like the drained one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NewNode {
    /// In the same zone, if the node has one.
    CouldHelp(Option<Text>),
    /// The scheduler finds it a node, so no autoscaler sees a need.
    NotAskedFor,
    CannotHelp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Nothing makes a successor.
    Bare,
    /// Its controller, of this kind, may not make one.
    OneRun(Text),
    /// Its template sends the successor back, past the scheduler.
    NodeName,
    /// Its successor waits for its end, which no kubelet will confirm.
    Unreachable,
    /// The claim is gone, or goes as soon as the pod has.
    ClaimDeleted(Text),
    /// That of this claim.
    VolumeDeleted(Text),
    /// Its StatefulSet waits for this pod first.
    Behind(Name),
    /// It has to run near one of these, and each may go where it cannot follow.
    Trails(Vec<Name>),
    /// It keeps files in this folder of the node.
    HostData(Text),
    /// Why each other node refuses it, with those that it came nearest to last.
    Nowhere {
        refusals: Vec<(Misfit, Vec<Text>)>,
        tolerates_cordon: bool,
    },
    /// Other nodes would do, but the scheduler may choose one of these.
    Driverless {
        driver: Text,
        nodes: Vec<Text>,
    },
    /// A pod that stays keeps its volume on the node.
    Held {
        volume: VolumeSource,
        by: Name,
    },
    /// It shares a volume with a pod that is stranded.
    SharesWithStranded {
        volume: VolumeSource,
        with: Name,
        is_colocated: bool,
    },
    /// It has to run beside these, and not every node that they may get can take them all.
    Party(Vec<Name>),
    /// It shares a volume with these, and nothing sends their successors to one node.
    Split {
        volume: VolumeSource,
        with: Vec<Name>,
    },
    /// So many of the evicted pods want what only these nodes have for it.
    Contest {
        resource: Resource,
        nodes: Vec<Text>,
        pods: usize,
    },
    Budget {
        name: Text,
        blockage: Blockage,
    },
}

/// Why a disruption budget refuses an eviction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blockage {
    /// Kubernetes evicts no pod that has this budget too.
    Second(Text),
    Spent {
        healthy: usize,
        desired: usize,
    },
    /// None of the pods on a volume starts again until all have gone, and they are more than may go.
    Group {
        volume: VolumeSource,
        pods: usize,
        allowed: usize,
    },
    /// Pods that do not come back use it up.
    UsedUp {
        lost: usize,
        allowed: usize,
    },
}

/// Why a node does not take a pod, in the order in which that is looked at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    OutOfReach {
        claim: Text,
        reach: Reach,
    },
    /// The pod's own rules name nodes.
    Pinned,
    Selector,
    /// It lacks the labels that this driver would have given it.
    Unlabelled(Text),
    Unready,
    Cordoned,
    Tainted(Text),
    /// This pod is there, or near, and one of the two must stay away from the other.
    Shuns(Name),
    /// By this label.
    Spread(Text),
    Lacks(Resource),
    /// No pod that it has to be near would be there. These are the ones on the drained node.
    Affinity(Vec<Name>),
    /// The scheduler does not look at this.
    NoDriver(Text),
}

/// Where a volume can be had.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// On certain machines.
    Local,
    /// In a part of the cluster, with the values of the labels that mark it.
    Zone(Vec<Text>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// Such as `cpu` or `pods`.
    Named(Text),
    Port(u16, Text),
    /// For the volumes of this driver.
    Slots(Text),
}

/// What could not be checked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    Claim(Name),
    /// Of this claim.
    Volume(Name),
    /// Of this pod's inline disk.
    Zone(Name),
    /// Of this pod's controller.
    Template(Name),
    /// The pod's hostname selector was taken for the one that `colocate` adds.
    AssumedOurPin(Name),
    CsiNode(Text),
    Allocatable(Text),
    /// Pods run on it.
    Node(Text),
    Attachments,
    Budgets,
    BudgetStatus(Name),
    Namespaces,
    PodsElsewhere,
    /// All pods are of this one.
    OtherNamespaces(Text),
}

impl Cause {
    /// Its id, which stays from one release to the next.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Bare | Self::OneRun(_) => "not-replaced",
            Self::NodeName => "pinned",
            Self::Unreachable => "node-unreachable",
            Self::ClaimDeleted(_) | Self::VolumeDeleted(_) => "claim-deleted",
            Self::HostData(_) => "host-data",
            Self::Nowhere { refusals, .. } => {
                refusals.last().map_or("no-other-node", |(nearest, _)| nearest.reason())
            }
            Self::Driverless { .. } => "no-driver",
            Self::Held { .. }
            | Self::SharesWithStranded { .. }
            | Self::Behind(_)
            | Self::Trails(_)
            | Self::Party(_)
            | Self::Split { .. } => "companion",
            Self::Contest { resource, .. } => resource.reason(),
            Self::Budget { .. } => "disruption-budget",
        }
    }
}

impl Misfit {
    fn reason(&self) -> &'static str {
        match self {
            Self::OutOfReach { reach: Reach::Local, .. } => "local-volume",
            Self::OutOfReach { .. } => "volume-zone",
            Self::Pinned => "pinned",
            Self::Selector => "node-selector",
            Self::Unready | Self::Cordoned | Self::Tainted(_) => "no-usable-node",
            Self::Shuns(_) => "anti-affinity",
            Self::Spread(_) => "topology-spread",
            Self::Lacks(resource) => resource.reason(),
            Self::Affinity(_) => "companion",
            Self::Unlabelled(_) | Self::NoDriver(_) => "no-driver",
        }
    }
}

impl Resource {
    fn reason(&self) -> &'static str {
        if matches!(self, Self::Slots(_)) { "no-attach-slot" } else { "no-room" }
    }
}

/// The worst that has been found so far of each evicted pod's next place.
pub(super) struct Fates(Vec<Option<(Outlook, Cause, NewNode)>>);

impl Fates {
    pub(super) fn new(pods: usize) -> Self {
        Self(vec![None; pods])
    }

    /// Of two that are as bad, the first stays.
    pub(super) fn worsen(&mut self, at: usize, outlook: Outlook, cause: Cause, new_node: NewNode) {
        if self.outlook(at) < Some(outlook) {
            self.0[at] = Some((outlook, cause, new_node));
        }
    }

    fn outlook(&self, at: usize) -> Option<Outlook> {
        self.0[at].as_ref().map(|it| it.0)
    }

    pub(super) fn is_stranded(&self, at: usize) -> bool {
        self.outlook(at) == Some(Outlook::Stranded)
    }

    pub(super) fn new_node(&self, at: usize) -> NewNode {
        self.0[at].as_ref().map_or(NewNode::CannotHelp, |it| it.2.clone())
    }

    pub(super) fn into_troubles(
        self,
        pods: impl Iterator<Item = Name>,
    ) -> impl Iterator<Item = Trouble> {
        self.0.into_iter().zip(pods).filter_map(|(fate, pod)| {
            fate.map(|(outlook, cause, new_node)| Trouble { pod, outlook, cause, new_node })
        })
    }
}
