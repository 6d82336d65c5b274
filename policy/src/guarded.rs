//! Which volumes are guarded, and in which mode.

use crate::consumer::Consumer;
use crate::settings::{Rwo, Settings, chosen};
use crate::source::VolumeSource;
use crate::view::ClusterView;
use crate::warning::{Place, Warning};

/// One of a pod's volumes that only one node can use at a time, or that may turn out to be such.
pub(crate) struct GuardedVolume<'a> {
    pub source: &'a VolumeSource,
    pub mode: Rwo,
    pub backing: Backing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backing {
    Disk,
    /// Declared ReadWriteOnce, but any node can mount it.
    NetworkFileSystem,
    /// The claim does not exist yet.
    Unknown,
}

impl<'a> GuardedVolume<'a> {
    pub(crate) fn all(
        pod: &'a Consumer,
        cluster: &ClusterView,
        settings: &Settings,
        warnings: &mut Vec<Warning>,
    ) -> Vec<Self> {
        pod.sources.iter().filter_map(|it| Self::of(it, pod, cluster, settings, warnings)).collect()
    }

    fn of(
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
            (VolumeSource::Claim(_), Some(claim)) => {
                let volume = cluster.volume_of(claim);
                let driver = match volume {
                    Some(volume) => volume.disk.as_ref().map(|disk| &disk.driver),
                    None => cluster.class_of(claim).map(|(_, class)| &class.provisioner),
                };
                let is_network = volume.is_some_and(|volume| volume.is_network_file_system)
                    || driver.is_some_and(|driver| settings.is_network_driver(driver));
                if is_network { Backing::NetworkFileSystem } else { Backing::Disk }
            }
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
        Some(Self { source, mode, backing })
    }
}
