//! The pods that a fix is to bring up, and watching for them.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use itertools::Itertools;
use mountguard_cluster::{Client, Error, Query};
use mountguard_model::{Kind, Object, ObjectRef, Pod, PodPhase, Text};

use crate::output::in_namespace;

#[derive(Clone)]
pub(super) enum Goal {
    /// Of this workload.
    NewPod(ObjectRef),
    /// Whichever pod gets this claim next.
    Turn(ObjectRef),
    /// One that has this pod's claims, which may be the pod itself.
    Successor { pod: ObjectRef, workload: Option<ObjectRef>, claims: Vec<ObjectRef> },
}

impl Goal {
    pub(super) fn successor_of(pod: &Pod) -> Self {
        // The claim of an ephemeral volume goes with its pod.
        let lasting = pod.claims().filter(|(volume, _)| volume.ephemeral.is_none());
        let deployment = pod.workload().filter(|it| it.kind == Kind::Deployment);
        Self::Successor {
            pod: pod.id(),
            workload: deployment.or(pod.metadata.owner()),
            claims: lasting.map(|(_, claim)| claim).collect(),
        }
    }

    /// What to ask `why` about, while it is not met.
    pub(super) fn subject(&self) -> &ObjectRef {
        match self {
            Self::NewPod(id) | Self::Turn(id) => id,
            Self::Successor { pod, workload, claims } => {
                claims.first().or(workload.as_ref()).unwrap_or(pod)
            }
        }
    }

    fn fits(&self, pod: &Pod) -> bool {
        let has = |claim: &ObjectRef| pod.claims().any(|(_, it)| it == *claim);
        match self {
            Self::NewPod(workload) => is_of(pod, workload),
            Self::Turn(claim) => has(claim),
            Self::Successor { claims, workload, .. } if claims.is_empty() => {
                workload.as_ref().is_some_and(|it| is_of(pod, it))
            }
            Self::Successor { claims, .. } => claims.iter().all(has),
        }
    }

    /// Whether no pod is to come, given that none is on its way. A stranded pod may be of a
    /// workload that has since been scaled down, or has replaced it already.
    async fn has_lapsed(&self, client: &Client, pods: &[Pod]) -> Result<bool, Error> {
        let Self::Successor { workload: Some(id), .. } = self else {
            return Ok(matches!(self, Self::Turn(_)));
        };
        let Some(Object::Workload(workload)) = client.get(id).await? else { return Ok(true) };
        let living = pods.iter().filter(|it| is_of(it, id) && it.holds_its_volumes()).count();
        let wanted = workload.spec.replicas.and_then(|it| usize::try_from(it).ok());
        Ok(workload.is_over() || wanted.is_some_and(|it| living >= it))
    }
}

fn is_of(pod: &Pod, workload: &ObjectRef) -> bool {
    [pod.metadata.owner(), pod.workload()].iter().flatten().contains(workload)
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.subject();
        let tie = if id.kind.is_workload() {
            "of"
        } else if id.kind == Kind::Pod {
            "in place of"
        } else {
            "on"
        };
        write!(f, "a pod {tie} {}", in_namespace(&id.to_string(), &id.namespace))
    }
}

pub(super) struct Vigil {
    pub open: Vec<Goal>,
    pub running: Vec<ObjectRef>,
    /// The UIDs of the pods that were past their volumes before the fix, or have met a goal.
    spent: HashSet<Text>,
}

impl Vigil {
    /// Before the first write.
    pub(super) async fn begin(client: &Client, goals: &[Goal]) -> Result<Self, Error> {
        let pods = pods_near(client, goals).await?;
        let old = pods.values().flatten().filter(|it| it.has_mounted());
        let spent = old.map(|it| it.metadata.uid.clone()).collect();
        Ok(Self { open: goals.to_vec(), running: Vec::new(), spent })
    }

    /// Strikes off the goals that are met.
    pub(super) async fn look(&mut self, client: &Client) -> Result<(), Error> {
        let pods = pods_near(client, &self.open).await?;
        for place in (0..self.open.len()).rev() {
            let goal = &self.open[place];
            let near = pods.get(&goal.subject().namespace).map_or(&[][..], Vec::as_slice);
            let new =
                near.iter().filter(|it| !self.spent.contains(&it.metadata.uid) && goal.fits(it));
            let has_run = |it: &&Pod| {
                it.is_ready() && it.holds_its_volumes() || it.status.phase == PodPhase::Succeeded
            };
            if let Some(pod) = new.clone().find(has_run) {
                self.spent.insert(pod.metadata.uid.clone());
                self.running.push(pod.id());
            } else if new.clone().any(Pod::holds_its_volumes)
                || !goal.has_lapsed(client, near).await?
            {
                continue;
            }
            self.open.remove(place);
        }
        Ok(())
    }
}

async fn pods_near(client: &Client, goals: &[Goal]) -> Result<BTreeMap<Text, Vec<Pod>>, Error> {
    let mut pods = BTreeMap::new();
    for namespace in goals.iter().map(|it| &it.subject().namespace).unique() {
        pods.insert(namespace.clone(), client.list(Query::of(Kind::Pod, Some(namespace))).await?);
    }
    Ok(pods)
}
