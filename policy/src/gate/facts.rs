//! All that a release rests on.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_model::{
    Kind, Labels, Node, Object, ObjectRef, PersistentVolume, PersistentVolumeClaim, Pod, Text,
    Workload,
};

use super::line::Waiter;
use super::user::{Stay, Tenant, User, keepers};
use crate::consumer::{Consumer, Controller};
use crate::turn::wants::{pod_for, shared_claims};
use crate::view::ClusterView;

/// Of one claim. No node runs this many pods.
pub const MAX_TENANTS: usize = 256;

/// The part of one namespace that bears on one waiting pod.
#[derive(Debug, Default)]
pub struct Facts {
    pub namespace_labels: Labels,
    pub claims: BTreeMap<Text, Claim>,
    /// Those that [`wanted`](Self::wanted) names, where they exist.
    pub nodes: Vec<Node>,
    pub workloads: Vec<Workload>,
}

#[derive(Debug, Default)]
pub struct Claim {
    pub object: Option<PersistentVolumeClaim>,
    pub volume: Option<PersistentVolume>,
    /// Whether its driver has an attach step. Nodes say only of such volumes that they use them.
    pub attaches: bool,
    /// The nodes that have it attached, or are getting or losing it.
    pub attached_to: Vec<Text>,
    /// Its tenants, and any other pod that has it or has just ended.
    pub users: Vec<User>,
    /// As its line says.
    pub next: Option<Arc<Waiter>>,
}

impl Facts {
    /// The nodes and workloads that a decision on these claims may ask for.
    pub fn wanted(&self, namespace: &str) -> Vec<ObjectRef> {
        let mut wanted = Vec::new();
        for claim in self.claims.values() {
            let nodes = claim.pods().filter_map(Pod::node);
            let nodes = nodes.chain(claim.attached_to.iter().map(Text::as_str));
            wanted.extend(nodes.map(|it| ObjectRef::new(Kind::Node, "", it)));
            let makers = keepers(&claim.users).filter_map(|it| it.tenant.workload.as_ref());
            let makers = makers.filter(|_| claim.pods().next().is_none());
            wanted.extend(
                makers.filter_map(|it| {
                    Some(ObjectRef::new(it.built_in_kind()?, namespace, &it.name))
                }),
            );
        }
        wanted.into_iter().sorted().dedup().collect()
    }

    pub(super) fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|it| it.metadata.name == name)
    }

    /// Whether this workload, as it stands, will make another pod on the claim.
    pub(super) fn is_wanted_by(&self, workload: &Controller, claim: &Text) -> bool {
        let is_it = |it: &&Workload| {
            Some(it.kind) == workload.built_in_kind() && it.metadata.name == workload.name
        };
        self.workloads.iter().find(is_it).is_some_and(|it| {
            let wants_pods = match (it.kind, &it.status) {
                (Kind::DaemonSet, Some(status)) => status.desired_number_scheduled > 0,
                _ => it.spec.replicas != Some(0),
            };
            let names_it = shared_claims(it).contains(claim) || pod_for(it, claim).is_some();
            wants_pods && names_it && !it.metadata.is_terminating()
        })
    }

    /// As admission would see them, but that a terminating pod still holds.
    pub(super) fn view(&self, namespace: &Text) -> ClusterView {
        let mut view = ClusterView::default();
        view.namespaces.insert(namespace.clone(), self.namespace_labels.clone());
        self.nodes.iter().for_each(|it| view.apply(Object::Node(it.clone().into())));
        for claim in self.claims.values() {
            claim.object.iter().for_each(|it| view.apply(Object::Claim(it.clone().into())));
            claim.volume.iter().for_each(|it| view.apply(Object::Volume(it.clone().into())));
            claim.pods().for_each(|it| view.put_pod(Arc::new(Consumer::new(it))));
        }
        view
    }
}

impl Claim {
    /// Those that are past the gate, and have not stopped.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.users.iter().filter_map(User::pod)
    }

    /// Where its holders are. If they are on two nodes, it is with the one that has mounted it.
    pub(super) fn node(&self) -> Option<&str> {
        self.pods().filter_map(|it| Some((!it.has_mounted(), it.node()?))).min().map(|it| it.1)
    }

    /// All that a later leader must know of, whether or not they were gated. The last to end come last.
    pub fn tenants(&self) -> Vec<Tenant> {
        let is_held = self.pods().next().is_some();
        let matters = |user: &&User| match user.stay {
            Stay::Reserved(_) => false,
            Stay::Gated | Stay::Live(_) => true,
            Stay::Vanished(_) if !is_held => !user.tenant.uid.is_empty(),
            _ => keepers(&self.users).any(|it| it.tenant == user.tenant),
        };
        let all = self.users.iter().filter(matters);
        all.sorted_by_key(|it| it.ended().unwrap_or(Timestamp::MAX))
            .map(|it| it.tenant.clone())
            .collect()
    }

    /// Its tenants once this pod is one. Those that have ended lose their workloads' right.
    pub fn tenants_with(&self, pod: &Tenant) -> Vec<Tenant> {
        let stays = |it: &&User| matches!(it.stay, Stay::Gated | Stay::Live(_));
        let others = self.users.iter().filter(stays).map(|it| &it.tenant);
        others.filter(|it| it.uid != pod.uid).chain([pod]).cloned().collect()
    }

    /// Whether the kubelet there may still have it mounted.
    pub(super) fn is_in_use_on(&self, node: &Node) -> bool {
        let csi = self.volume.as_ref().and_then(|it| it.spec.csi.as_ref());
        csi.is_some_and(|it| node.uses(it))
    }
}
