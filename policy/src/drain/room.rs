//! What pods need of a node, and what each node has left.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use mountguard_model::{Amounts, CsiNode, Text};

use super::outcome::Resource;
use super::survey::{Machine, Resident, Survey};
use crate::source::{Disk, VolumeSource};

/// Of one pod, or of several that go to one node.
#[derive(Clone, Default)]
pub(super) struct Need {
    amounts: BTreeMap<Resource, u64>,
    /// Each takes one slot on a node, however many pods use it.
    pub disks: BTreeSet<Disk>,
    /// It can push out the pods whose priority is below this.
    pub preempts_below: i64,
    pub priority: i64,
}

impl Need {
    pub(super) fn of(Resident { pod, demands }: &Resident, survey: &Survey) -> Self {
        let requests = demands.requests().into_iter().chain([("pods", 1000)]);
        let requests = requests.map(|(name, amount)| (Resource::Named(name.into()), amount));
        let ports = demands.containers.iter().flat_map(|it| &it.ports);
        let ports = ports.filter(|it| it.host_port > 0 && matches!(&*it.host_ip, "" | "0.0.0.0"));
        let ports = ports.map(|it| {
            let protocol = if it.protocol.is_empty() { "TCP" } else { &it.protocol };
            (Resource::Port(it.host_port, protocol.into()), 1)
        });
        let name = pod.metadata.full_name();
        let sources = pod.spec.volumes.iter().filter_map(|it| VolumeSource::of(&name, it));
        let may_preempt = pod.spec.preemption_policy != "Never";
        Self {
            amounts: requests.chain(ports).filter(|(_, amount)| *amount > 0).collect(),
            disks: sources.filter_map(|it| survey.view.disk_of(&it).cloned()).collect(),
            preempts_below: if may_preempt { demands.priority } else { i64::MIN },
            priority: demands.priority,
        }
    }

    pub(super) fn and(mut self, other: &Self) -> Self {
        for (resource, amount) in &other.amounts {
            let sum = self.amounts.entry(resource.clone()).or_default();
            *sum = sum.saturating_add(*amount);
        }
        self.disks.extend(other.disks.iter().cloned());
        self.preempts_below = self.preempts_below.min(other.preempts_below);
        self.priority = self.priority.max(other.priority);
        self
    }

    /// Each once, and slots first.
    pub(super) fn resources(&self) -> Vec<Resource> {
        let drivers: BTreeSet<_> = self.disks.iter().map(|it| &it.driver).collect();
        let slots = drivers.into_iter().map(|it| Resource::Slots(it.clone()));
        slots.chain(self.amounts.keys().cloned()).collect()
    }

    /// With a slot for just those disks that `counts`.
    pub(super) fn amount(&self, resource: &Resource, counts: impl Fn(&Disk) -> bool) -> u64 {
        match resource {
            Resource::Slots(driver) => {
                self.disks.iter().filter(|it| it.driver == *driver && counts(it)).count() as u64
            }
            _ => self.amounts.get(resource).copied().unwrap_or(0),
        }
    }
}

/// Of each node but the drained one.
pub(super) struct Room<'a>(Vec<Load<'a>>);

struct Load<'a> {
    allocatable: &'a Amounts,
    drivers: Option<&'a CsiNode>,
    by_priority: BTreeMap<i64, Need>,
    disks: BTreeSet<Disk>,
}

impl<'a> Room<'a> {
    pub(super) fn of(survey: &'a Survey, nodes: &[&'a Machine], pods: &[&Resident]) -> Self {
        let empty = nodes.iter().map(|it| Load {
            allocatable: &it.allocatable,
            drivers: survey.csi_nodes.get(&it.node.metadata.name).map(|it| &**it),
            by_priority: BTreeMap::new(),
            disks: BTreeSet::new(),
        });
        let mut loads: Vec<_> = empty.collect();
        let places: HashMap<&Text, _> =
            nodes.iter().map(|it| &it.node.metadata.name).zip(0..).collect();
        for resident in pods {
            let Some(&at) = places.get(&resident.pod.spec.node_name) else { continue };
            let (load, mut need): (&mut Load, _) = (&mut loads[at], Need::of(resident, survey));
            load.disks.extend(std::mem::take(&mut need.disks));
            let sum = load.by_priority.entry(need.priority).or_default();
            *sum = std::mem::take(sum).and(&need);
        }
        // A volume whose pod has gone keeps its slot until it is detached.
        for (node, volume) in &survey.attachments {
            if let Some((&at, disk)) = places.get(node).zip(survey.view.disk_behind(volume)) {
                loads[at].disks.insert(disk.clone());
            }
        }
        Self(loads)
    }

    /// None if there is no limit, or none is known. Preemption frees no slot in time.
    pub(super) fn free(
        &self,
        node: usize,
        resource: &Resource,
        preempts_below: i64,
    ) -> Option<u64> {
        let load = &self.0[node];
        let limit = match resource {
            Resource::Slots(driver) => {
                let entry = load.drivers?.spec.drivers.iter().find(|it| it.name == *driver)?;
                let used = load.disks.iter().filter(|it| it.driver == *driver).count();
                return Some(u64::from(entry.allocatable.count?).saturating_sub(used as u64));
            }
            Resource::Named(_) if load.allocatable.is_empty() => return None,
            Resource::Named(name) => load.allocatable.get(name).map_or(0, |it| it.0),
            Resource::Port(..) => 1,
        };
        let staying = load.by_priority.range(preempts_below..);
        Some(
            staying.fold(limit, |left, (_, it)| left.saturating_sub(it.amount(resource, |_| true))),
        )
    }

    pub(super) fn has(&self, node: usize, disk: &Disk) -> bool {
        self.0[node].disks.contains(disk)
    }

    /// What would be left of the resource once the need is met there, which may be less than nothing.
    pub(super) fn slack(&self, node: usize, resource: &Resource, need: &Need) -> Option<i128> {
        let amount = Some(need.amount(resource, |it| !self.has(node, it))).filter(|it| *it > 0)?;
        Some(i128::from(self.free(node, resource, need.preempts_below)?) - i128::from(amount))
    }

    pub(super) fn lack(&self, node: usize, need: &Need) -> Option<Resource> {
        need.resources().into_iter().find(|it| self.slack(node, it, need).is_some_and(|it| it < 0))
    }
}
