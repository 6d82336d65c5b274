//! Which volumes are guarded, and in which mode.

use super::settings::{Mode, Rwo};
use super::{Cluster, Consumer, Settings, Source};

/// One of a pod's volumes that only one node can use at a time, or that may turn out to be such.
pub(crate) struct Guard<'a> {
    pub source: &'a Source,
    pub mode: Rwo,
    pub nature: Nature,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nature {
    Disk,
    /// Declared ReadWriteOnce, but any node can mount it.
    NetworkFileSystem,
    /// The claim does not exist yet.
    Unknown,
}

impl<'a> Guard<'a> {
    pub(crate) fn all(
        pod: &'a Consumer,
        cluster: &Cluster,
        settings: &Settings,
        warnings: &mut Vec<String>,
    ) -> Vec<Self> {
        pod.sources
            .iter()
            .filter_map(|source| Self::of(source, pod, cluster, settings, warnings))
            .collect()
    }

    fn of(
        source: &'a Source,
        pod: &Consumer,
        cluster: &Cluster,
        settings: &Settings,
        warnings: &mut Vec<String>,
    ) -> Option<Self> {
        let claim = match source {
            // An ephemeral claim that exists already is an earlier pod's, and this pod gets a new one.
            Source::Claim(name) if !pod.ephemeral.contains(source) => cluster.claim(name),
            _ => None,
        };
        let nature = match (source, claim) {
            (Source::Disk(_), _) => Nature::Disk,
            (Source::Claim(_), None) => Nature::Unknown,
            (Source::Claim(_), Some(_)) if cluster.is_open_to_all(source) => return None,
            (Source::Claim(_), Some(claim)) => {
                let volume = cluster.volume_of(claim);
                let driver = match volume {
                    Some(volume) => volume.disk.as_ref().map(|disk| &disk.driver),
                    None => cluster.class_of(claim).map(|(_, class)| &class.provisioner),
                };
                let is_network = volume.is_some_and(|volume| volume.is_network_file_system)
                    || driver.is_some_and(|driver| settings.is_network_driver(driver));
                if is_network { Nature::NetworkFileSystem } else { Nature::Disk }
            }
        };
        let annotation =
            claim.and_then(|claim| claim.rwo.as_deref()).filter(|_| settings.claim_annotations);
        let place = annotation.map(|_| source.to_string());
        let namespace = cluster.namespace_labels(&pod.name.namespace);
        let mode = Rwo::chosen(annotation.zip(place.as_deref()), namespace, warnings)
            .unwrap_or(settings.rwo);
        Some(Self { source, mode, nature })
    }
}
