//! An evicted pod, and what its successor will ask for.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use mountguard_model::{
    HOSTNAME, Kubelet, Name, Node, PersistentVolume, Pod, Sharing, Spread, Text, Volume, is_one_run,
};

use super::outcome::{Cause, NewNode, Outlook, Reach, Trouble};
use super::room::Need;
use super::scene::{PLACES, Scene, place};
use super::survey::{Resident, Survey};
use crate::consumer::Consumer;
use crate::guarded::{Backing, GuardedVolume};
use crate::settings::{Rwo, Settings};
use crate::source::VolumeSource;

/// What is in these belongs to each node, and is no pod's data.
const SYSTEM_FOLDERS: &str =
    "/dev /etc /lib /proc /run /sys /tmp /usr /var/lib/kubelet /var/log /var/run";

pub(super) struct Mover<'a> {
    pub pod: &'a Pod,
    pub spreads: &'a [Spread],
    /// With no node, no pin of ours, and none of the claims that will be made anew.
    pub successor: Pod,
    pub consumer: Consumer,
    /// The claims that the successor gets too, where their volumes are known.
    pub volumes: Vec<(Text, &'a PersistentVolume)>,
    pub drivers: BTreeSet<Text>,
    /// The volumes that one node has at a time.
    pub shares: Vec<Share>,
    pub need: Need,
    /// Whether its template sends the successor back to the drained node.
    pub returns: bool,
    /// Claims that are gone or going, each with whether another will take its place.
    deleted: Vec<(Text, bool)>,
}

pub(super) struct Share {
    pub source: VolumeSource,
    /// The same for all sources that lead to one disk.
    pub identity: VolumeSource,
    pub is_colocated: bool,
}

impl<'a> Mover<'a> {
    pub(super) fn of(resident: &'a Resident, scene: &Scene<'a>, settings: &Settings) -> Self {
        let (pod, survey, here) = (&*resident.pod, scene.survey, &scene.drained.metadata.name);
        let is_of_a_set = pod.metadata.controller().is_some_and(|it| it.kind == "StatefulSet");
        let named = pod.claims().filter(|(volume, _)| volume.ephemeral.is_none());
        let deleted = named.filter(|(_, it)| {
            let is_gone =
                survey.is_of_whole_cluster && survey.view.claim(&it.full_name()).is_none();
            is_gone || survey.deleted_claims.contains(&it.full_name())
        });
        let deleted = deleted.map(|(volume, claim)| {
            let is_its_own = claim.name == format!("{}-{}", volume.name, pod.metadata.name);
            (claim.name, is_of_a_set && is_its_own)
        });
        let deleted = deleted.collect_vec();

        let mut successor = pod.clone();
        successor.spec.node_name.clear();
        successor.spec.volumes.retain(|it| {
            let claim = it.claim_name(&pod.metadata.name);
            it.ephemeral.is_none() && deleted.iter().all(|(name, _)| Some(name) != claim.as_ref())
        });
        if has_our_pin(pod, survey) {
            let kept = pod.spec.node_selector.iter().filter(|(key, _)| *key != HOSTNAME);
            let kept: BTreeMap<_, _> =
                kept.map(|(key, value)| (key.into(), value.into())).collect();
            successor.spec.node_selector = kept.into();
        }
        let consumer = Consumer::new(&successor);
        let volumes =
            consumer.claims().filter_map(|it| Some((it.name.clone(), survey.volume_of(it)?)));

        let need = Need::of(resident, survey);
        let bound =
            pod.claims().filter_map(|(_, it)| survey.volume_of(&it.full_name())?.spec.csi.as_ref());
        let inline = pod.spec.volumes.iter().filter_map(|it| it.csi.as_deref());
        // A disk of a type from before CSI needs its driver only where that has taken over.
        let migrated = need.disks.iter().map(|it| &it.driver);
        let migrated = migrated.filter(|it| survey.has_driver(here, it) == Some(true));
        Self {
            pod,
            spreads: &resident.demands.topology_spread_constraints,
            volumes: volumes.collect(),
            drivers: bound.chain(inline).map(|it| &it.driver).chain(migrated).cloned().collect(),
            shares: shares(pod, &consumer, survey, settings),
            returns: survey.template_of(pod).is_some_and(|it| it.node.as_ref() == Some(here)),
            successor,
            consumer,
            need,
            deleted,
        }
    }

    pub(super) fn name(&self) -> Name {
        self.pod.metadata.full_name()
    }

    /// Whether a successor will look for a node.
    pub(super) fn is_replaced(&self) -> bool {
        self.pod.metadata.controller().is_some() && !self.returns
    }

    /// What does not depend on the other nodes.
    pub(super) fn own_trouble(&self, scene: &Scene) -> Option<(Outlook, Cause)> {
        let Some(controller) = self.pod.metadata.controller() else {
            let outlook = if self.pod.has_storage() { Outlook::Stranded } else { Outlook::AtRisk };
            return Some((outlook, Cause::Bare));
        };
        let survey = scene.survey;
        let has_lost_its_volume = |claim: &&Name| {
            let is_bound = survey.view.claim(claim).is_some_and(|it| it.volume.is_some());
            survey.is_of_whole_cluster && is_bound && survey.volume_of(claim).is_none()
        };
        let must_end_first = controller.kind == "StatefulSet" || !self.shares.is_empty();
        if must_end_first && scene.drained.kubelet() == Kubelet::Silent {
            Some((Outlook::Stranded, Cause::Unreachable))
        } else if self.returns {
            Some((Outlook::Stranded, Cause::NodeName))
        } else if let Some(claim) = self.consumer.claims().find(has_lost_its_volume) {
            Some((Outlook::Stranded, Cause::VolumeDeleted(claim.name.clone())))
        } else if let Some((claim, _)) = self.deleted.iter().find(|(_, is_remade)| !is_remade) {
            Some((Outlook::Stranded, Cause::ClaimDeleted(claim.clone())))
        } else {
            let may_end = controller.kind != "Job" && is_one_run(&controller.kind);
            may_end.then(|| (Outlook::AtRisk, Cause::OneRun(controller.kind.clone())))
        }
    }

    /// The data that a successor on another node would start without.
    pub(super) fn losses(&self) -> impl Iterator<Item = Trouble> {
        let remade = self.deleted.iter().filter(|(_, is_remade)| *is_remade);
        let remade = remade.map(|(claim, _)| Cause::ClaimDeleted(claim.clone()));
        let unbound =
            self.volumes.iter().filter(|(_, it)| it.spec.node_affinity.required.is_none());
        let of_claims = unbound.filter_map(|(_, it)| it.spec.host_path.as_deref());
        let is_written = |volume: &&Volume| {
            let mut mounts = self.pod.spec.containers.iter().flat_map(|it| &it.volume_mounts);
            mounts.any(|it| it.name == volume.name && !it.read_only)
        };
        let inline = self.pod.spec.volumes.iter().filter(is_written);
        let inline = inline.filter_map(|it| it.host_path.as_deref()).filter(|it| {
            let is_under = |folder| std::path::Path::new(&it.path).starts_with(folder);
            it.path != "/" && !SYSTEM_FOLDERS.split(' ').any(is_under)
        });
        let folders = of_claims.chain(inline).map(|it| Cause::HostData(it.path.clone()));
        remade.chain(folders).map(|cause| Trouble {
            pod: self.name(),
            outlook: Outlook::AtRisk,
            cause,
            new_node: NewNode::CannotHelp,
        })
    }

    pub(super) fn share_of(&self, identity: &VolumeSource) -> Option<&Share> {
        self.shares.iter().find(|it| it.identity == *identity)
    }
}

/// Whether its hostname selector was added at its release. Without the template that is a guess.
pub(super) fn has_our_pin(pod: &Pod, survey: &Survey) -> bool {
    let ticket = pod.ticket().filter(|_| pod.spec.node_selector.get(HOSTNAME).is_some());
    ticket.is_some_and(|ticket| match survey.template_of(pod) {
        Some(template) => !template.has_hostname,
        None => ticket.claims.values().contains(&Sharing::Colocate),
    })
}

pub(super) fn identity(source: &VolumeSource, survey: &Survey) -> VolumeSource {
    survey.view.disk_of(source).cloned().map_or_else(|| source.clone(), VolumeSource::Disk)
}

fn shares(pod: &Pod, consumer: &Consumer, survey: &Survey, settings: &Settings) -> Vec<Share> {
    let guarded = GuardedVolume::all(consumer, &survey.view, settings, &mut Vec::new());
    let ticket = pod.ticket().map(|it| it.claims).unwrap_or_default();
    let share = |volume: &GuardedVolume| {
        // The ticket shows an installed default that the settings may not repeat.
        let was_colocated = matches!(volume.source, VolumeSource::Claim(it)
            if ticket.get(&it.name) == Some(&Sharing::Colocate));
        Share {
            source: volume.source.clone(),
            identity: identity(volume.source, survey),
            is_colocated: volume.mode == Rwo::Colocate
                || was_colocated && volume.mode == settings.rwo,
        }
    };
    guarded.iter().filter(|it| it.backing == Backing::Disk).map(share).collect()
}

/// By its node affinity, and by the labels that older volumes have instead.
pub(super) fn reaches(volume: &PersistentVolume, node: &Node) -> bool {
    let labels = &node.metadata.labels;
    let is_placed = PLACES.iter().any(|keys| place(labels, *keys).is_some());
    let agrees = |keys: &[&str; 2]| {
        let listed = place(&volume.metadata.labels, *keys).filter(|_| is_placed);
        listed.is_none_or(|all| all.split("__").any(|it| Some(it) == place(labels, *keys)))
    };
    volume.spec.node_affinity.required.iter().all(|it| it.accepts(&node.metadata.name, labels))
        && PLACES.iter().all(agrees)
}

/// A volume is local if a twin of its node could not have it.
pub(super) fn reach(volume: &PersistentVolume, scene: &Scene) -> Reach {
    let is_on_host = volume.spec.local.is_some() || volume.spec.host_path.is_some();
    if is_on_host || reaches(volume, scene.drained) && !reaches(volume, &scene.spare) {
        return Reach::Local;
    }
    let terms = volume.spec.node_affinity.required.iter().flat_map(|it| &it.node_selector_terms);
    let values = terms.flat_map(|it| &it.match_expressions).flat_map(|it| &it.values);
    let labelled = PLACES.iter().find_map(|keys| place(&volume.metadata.labels, *keys));
    let all = values.map(Text::as_str).chain(labelled.into_iter().flat_map(|it| it.split("__")));
    Reach::Zone(all.unique().map(Text::from).collect())
}
