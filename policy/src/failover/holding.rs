//! A pod's volumes, as a failover sees them.

use mountguard_model::{
    AccessMode, CsiSource, HOSTNAME, NodeSelector, Operator, PersistentVolumeSpec, Pod,
    Requirement, Text, Volume, VolumeAttachment,
};

use super::hindrance::{Hindrance, Unfenced};
use super::scene::{Backing, Scene};

/// One volume that outlasts its pod, or the node's own files.
pub(super) struct Holding<'a> {
    source: &'a Volume,
    pub backing: Option<&'a Backing>,
}

impl Scene {
    pub(super) fn holdings<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = Holding<'a>> {
        // A kind of volume that the model does not know may well be a disk.
        let holds_no_data = |it: &Volume| {
            let is_projected = it.files.is_some() || it.csi.as_ref().is_some_and(|it| it.read_only);
            is_projected || it.empty_dir.is_some() || it.fetched.is_some()
        };
        pod.spec.volumes.iter().filter(move |it| !holds_no_data(it)).map(|source| {
            let backing = pod.claim_behind(source).and_then(|it| self.backings.get(&it));
            Holding { source, backing }
        })
    }

    /// Whether the selector names one node. Drivers of local disks do so with a key of their own.
    pub(super) fn is_only_choice(&self, selector: &NodeSelector) -> bool {
        let hostname = self.vitals.node.as_ref().and_then(|it| it.metadata.labels.get(HOSTNAME));
        let names_it = |it: &Requirement| match (it.operator, &*it.values) {
            (Operator::In, [value]) => {
                it.key == HOSTNAME || *value == self.vitals.name || Some(&**value) == hostname
            }
            _ => false,
        };
        let mut terms = selector.node_selector_terms.iter();
        terms.all(|it| it.match_expressions.iter().chain(&it.match_fields).any(names_it))
    }
}

impl<'a> Holding<'a> {
    fn spec(&self) -> Option<&'a PersistentVolumeSpec> {
        self.backing.map(|it| &it.volume.spec)
    }

    fn csi(&self) -> Option<&'a CsiSource> {
        self.spec()?.csi.as_ref()
    }

    /// The same for two PersistentVolumes of one disk. For a CSI volume it is its name on a node.
    pub(super) fn key(&self) -> Option<Text> {
        let on_node = self.csi().map(|it| format!("{}^{}", it.driver, it.volume_handle).into());
        on_node.or_else(|| Some(self.backing?.volume.metadata.name.clone()))
    }

    pub(super) fn is_single_node(&self) -> bool {
        self.spec().is_some_and(|it| AccessMode::is_single_node(&it.access_modes))
    }

    pub(super) fn attachment(&self) -> Option<&'a VolumeAttachment> {
        self.backing?.attachment.as_ref()
    }

    /// Whether it can follow its pod to another node.
    pub(super) fn check_mobility(&self, scene: &Scene) -> Result<(), Hindrance> {
        let (source, spec) = (self.source, self.spec());
        let is_local = |it: &PersistentVolumeSpec| {
            let is_tied = it.node_affinity.required.iter().any(|it| scene.is_only_choice(it));
            it.local.is_some() || it.host_path.is_some() || is_tied
        };
        let is_known = |it: &PersistentVolumeSpec| {
            it.csi.is_some()
                || it.nfs.is_some()
                || it.azure_file.is_some()
                || it.other_share.is_some()
        };
        let is_inline = source.csi.is_some() || source.nfs.is_some() || source.azure_file.is_some();
        if source.host_path.is_some() || spec.is_some_and(is_local) {
            Err(Hindrance::LocalVolume(source.name.clone()))
        } else if is_inline || spec.is_some_and(is_known) {
            Ok(())
        } else {
            Err(Hindrance::UnknownVolume(source.name.clone()))
        }
    }

    /// Whether the old node has lost it by the time that another gets it.
    pub(super) fn check_fence(&self, drivers: &[Text], is_here: bool) -> Result<(), Hindrance> {
        let flaw = match self.csi() {
            Some(csi) if !drivers.contains(&csi.driver) => Unfenced::Driver(csi.driver.clone()),
            Some(_) if !self.is_single_node() => Unfenced::ManyNodes,
            Some(_) if !is_here || self.attachment().is_some_and(|it| it.status.attached) => {
                return Ok(());
            }
            _ => Unfenced::NotAttached,
        };
        Err(Hindrance::NotFenced(self.source.name.clone(), flaw))
    }
}
