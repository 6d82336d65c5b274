//! Which volumes are guarded, and in which mode.

use std::slice;

use mountguard_model::Text;

use crate::consumer::Consumer;
use crate::facts::{ClaimFacts, FileSystem};
use crate::settings::{Rwo, Settings, chosen};
use crate::source::VolumeSource;
use crate::view::ClusterView;
use crate::warning::{Place, Warning};

/// One of a pod's volumes that only one node can use at a time, or that may turn out to be such.
pub(crate) struct GuardedVolume<'a> {
    pub source: &'a VolumeSource,
    pub mode: Rwo,
    /// Whether an annotation on its claim would count.
    pub heeds_annotations: bool,
    pub backing: Backing,
    /// Its driver, if that could be a network file system which nobody has listed.
    pub unlisted_driver: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backing {
    Disk,
    /// Declared ReadWriteOnce, but any node can mount it.
    NetworkFileSystem,
    /// The claim does not exist yet.
    Unknown,
}

/// Why a pod cannot be gated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum NoWait {
    #[strum(to_string = "a pod with a nodeName takes no scheduling gate")]
    NamesItsNode,
    #[strum(to_string = "a DaemonSet's pod can run on its own node alone")]
    OfDaemonSet,
    #[strum(to_string = "pods wait by claim, and this disk is used in another way too")]
    NotOneClaim,
}

impl<'a> GuardedVolume<'a> {
    /// Whether its mode keeps any pod from it.
    pub(crate) fn is_enforced(&self) -> bool {
        self.mode.is_for_one_pod()
            || self.mode.rejects() && self.backing != Backing::NetworkFileSystem
    }

    pub(crate) fn why_no_wait(&self, pod: &Consumer, cluster: &ClusterView) -> Option<NoWait> {
        let is_in_use = |route: &VolumeSource| match route {
            VolumeSource::Claim(_) => route != self.source,
            VolumeSource::Disk(_) => {
                route == self.source || !cluster.pods_on(slice::from_ref(route)).is_empty()
            }
        };
        if pod.node.is_some() {
            Some(NoWait::NamesItsNode)
        } else if pod.is_run_by("DaemonSet") {
            Some(NoWait::OfDaemonSet)
        } else {
            cluster.routes_to(self.source).iter().any(is_in_use).then_some(NoWait::NotOneClaim)
        }
    }

    pub(crate) fn all(
        pod: &'a Consumer,
        cluster: &ClusterView,
        settings: &Settings,
        warnings: &mut Vec<Warning>,
    ) -> Vec<Self> {
        pod.sources.iter().filter_map(|it| Self::of(it, pod, cluster, settings, warnings)).collect()
    }

    pub(crate) fn of(
        source: &'a VolumeSource,
        pod: &Consumer,
        cluster: &ClusterView,
        settings: &Settings,
        warnings: &mut Vec<Warning>,
    ) -> Option<Self> {
        let claim = match source {
            // An ephemeral claim that exists already is an earlier pod's, and this pod gets a new one.
            VolumeSource::Claim(name) if !pod.ephemeral.contains(source) => cluster.claim(name),
            _ => None,
        };
        let backing = match (source, claim) {
            (VolumeSource::Disk(_), _) => Backing::Disk,
            (VolumeSource::Claim(_), None) => Backing::Unknown,
            (VolumeSource::Claim(_), Some(_)) if cluster.is_shareable(source) => return None,
            (VolumeSource::Claim(_), Some(claim)) => backing(claim, cluster, settings),
        };
        let annotation =
            claim.and_then(|claim| claim.rwo.as_deref()).filter(|_| settings.claim_annotations);
        let annotation = match source {
            VolumeSource::Claim(claim) => {
                annotation.map(|it| (it, Place::Claim(claim.name.clone())))
            }
            VolumeSource::Disk(_) => None,
        };
        let namespace = cluster.namespace_labels(&pod.name.namespace);
        let mode = chosen(annotation, namespace, warnings).unwrap_or(settings.rwo);
        let unlisted_driver = claim
            .filter(|_| backing == Backing::Disk && !mode.is_for_one_pod())
            .and_then(|claim| possible_network_driver(claim, cluster));
        Some(Self {
            source,
            mode,
            heeds_annotations: settings.claim_annotations,
            backing,
            unlisted_driver,
        })
    }
}

fn file_system(claim: &ClaimFacts, cluster: &ClusterView) -> FileSystem {
    cluster.volume_of(claim).map(|volume| volume.file_system).unwrap_or_default()
}

fn backing(claim: &ClaimFacts, cluster: &ClusterView, settings: &Settings) -> Backing {
    let is_listed = |driver: &Text| settings.is_network_driver(driver, cluster.attaches(driver));
    if matches!(file_system(claim, cluster), FileSystem::BuiltIn | FileSystem::AzureFile)
        || cluster.driver_of(claim).is_some_and(is_listed)
    {
        Backing::NetworkFileSystem
    } else {
        Backing::Disk
    }
}

/// No attach step is no proof: iSCSI has none either, and would mount one disk on two nodes.
fn possible_network_driver(claim: &ClaimFacts, cluster: &ClusterView) -> Option<Text> {
    let driver = cluster.driver_of(claim)?;
    let is_possible = match (cluster.attaches(driver), file_system(claim, cluster)) {
        (Some(true), _) | (_, FileSystem::OnDisk) => false,
        (Some(false), _) => true,
        (None, file_system) => file_system == FileSystem::Other,
    };
    is_possible.then(|| driver.clone())
}

/// The drivers of the pod's volumes that count as network file systems by their name alone.
pub fn unconfirmed_network_drivers<'a>(
    pod: &'a Consumer,
    cluster: &'a ClusterView,
    settings: &'a Settings,
) -> impl Iterator<Item = &'a Text> {
    let claims =
        pod.claims().filter(|it| !cluster.is_shareable(&VolumeSource::Claim((*it).clone())));
    claims
        .filter_map(|claim| cluster.driver_of(cluster.claim(claim)?))
        .filter(|it| cluster.attaches(it).is_none() && settings.is_network_driver(it, None))
}
