//! A node that is down, or is back. The decision and its steps are the controller's.

use std::collections::{BTreeSet, HashSet};
use std::mem::{Discriminant, discriminant};

use anyhow::anyhow;
use itertools::Itertools;
use jiff::Timestamp;
use mountguard_cluster::{Client, Error, Footing, Query, Right};
use mountguard_diagnosis::Treatment;
use mountguard_model::{
    FAILED_OVER, Kind, Kubelet, Object, ObjectRef, Pod, Text, VolumeAttachment, shell_word,
};
use mountguard_policy::failover::{self, Hindrance, Rules, Scene, Step, Vitals, decide};

use super::goal::Goal;
use super::halt::{Halt, MAX_ATTEMPTS, refuse};
use super::plan::Plan;
use super::render::Log;
use super::report::{LeftAlone, Prospect};

#[derive(Clone)]
pub(super) struct Request {
    pub node: Text,
    /// With none, all of the node's pods.
    pub only: Option<BTreeSet<ObjectRef>>,
    pub waiters: Vec<ObjectRef>,
    pub says_off: bool,
}

pub(super) struct Failover {
    request: Request,
    scene: Scene,
    decision: failover::Plan,
}

impl Request {
    /// For all that is on a node, and all who wait for a volume that is attached to it.
    pub(super) async fn for_node(
        client: &Client,
        node: &str,
        says_off: bool,
    ) -> Result<Self, Halt> {
        let mut request = Self { node: node.into(), only: None, waiters: Vec::new(), says_off };
        let vitals = client.vitals(node).await?;
        if vitals.answers() {
            return Ok(request);
        }
        let mut attachments: Vec<VolumeAttachment> =
            client.list(Query::of(Kind::VolumeAttachment, None)).await?;
        attachments.retain(|it| it.spec.node_name == node);
        let mut claims = BTreeSet::new();
        for it in &attachments {
            let id =
                ObjectRef::new(Kind::PersistentVolume, "", &it.spec.source.persistent_volume_name);
            if let Some(Object::Volume(volume)) = client.get(&id).await? {
                claims.extend(volume.claim());
            }
        }
        for namespace in claims.iter().map(|it| &*it.namespace).dedup() {
            let pods: Vec<Pod> = client.list(Query::of(Kind::Pod, Some(namespace))).await?;
            let waits = |pod: &&Pod| {
                pod.is_stuck()
                    && pod.node() != Some(node)
                    && pod.claims().any(|it| claims.contains(&it.1))
            };
            request.waiters.extend(pods.iter().filter(waits).map(Pod::id));
        }
        Ok(request)
    }

    pub(super) async fn decide(self, client: &Client) -> Result<Failover, Error> {
        let scene = client.scene(&self.node, &self.waiters).await?;
        let rules = Rules::for_a_person(self.says_off, self.only.clone());
        let decision = decide(&scene, &rules, Timestamp::now());
        Ok(Failover { request: self, scene, decision })
    }
}

impl Failover {
    fn id(&self) -> ObjectRef {
        ObjectRef::new(Kind::Node, "", &self.request.node)
    }

    /// A pod with no volume is Kubernetes' to move.
    fn withheld(&self) -> impl Iterator<Item = (&ObjectRef, &Hindrance)> {
        self.decision.withheld.iter().filter(|(_, it)| **it != Hindrance::NoVolume)
    }

    pub(super) fn left_alone(&self) -> Vec<LeftAlone> {
        let all = self.withheld().filter(|_| !self.scene.vitals.answers());
        all.map(|(id, it)| LeftAlone { subject: id.into(), reason: it.to_string() }).collect()
    }

    /// None if there is nothing to do.
    pub(super) fn plan(&self) -> Result<Option<Plan>, Halt> {
        let (node, Scene { vitals, residents, waiters, .. }) = (self.id(), &self.scene);
        if vitals.answers() {
            return self.plan_return();
        }
        if self.decision.rescued.is_empty() {
            let lacks_proof = |it| matches!(it, &Hindrance::NoProof | &Hindrance::SpentProof);
            return match self.withheld().max_by_key(|(_, it)| lacks_proof(it)) {
                Some((_, it)) if lacks_proof(it) => refuse(format!(
                    "{it}. If you have made sure that {node} is off, and not just cut off, add --powered-off"
                )),
                Some((pod, it)) => refuse(format!("{pod} must stay, since {it}")),
                None if self.request.only.is_some() => {
                    refuse(format!("{node} has no volume of it that a failover could free"))
                }
                None if vitals.node.is_none() && residents.is_empty() && waiters.is_empty() => Err(
                    Halt::Error(anyhow!("{node} was not found, and no pod waits for its volumes")),
                ),
                None => Ok(None),
            };
        }
        let mut plan = self.with_steps(Prospect {
            treatment: Some(Treatment::FailOver),
            cautions: self.cautions(),
            left_alone: self.left_alone(),
            ..Prospect::default()
        });
        plan.prospect.afterwards.extend(vitals.node.is_some().then(|| format!(
            "{node} keeps the taint {FAILED_OVER}, and takes no new pod. Once it is back, mountguard's controller lifts that, if one runs with failover on. Otherwise run: kubectl mountguard fix {}",
            shell_word(&node.to_string())
        )));
        let is_rescued = |it: &&Pod| self.decision.rescued.contains_key(&it.id());
        let moved = residents.iter().filter(is_rescued).collect_vec();
        let is_a_successor = |it: &&Pod| {
            let mut claims = moved.iter().flat_map(|it| it.claims());
            claims.any(|(_, claim)| it.claims().any(|(_, its)| its == claim))
        };
        let others = waiters.iter().filter(is_rescued).filter(|it| !is_a_successor(it));
        let others = others.unique_by(|it| it.claims().next().map(|(_, claim)| claim));
        plan.goals = moved.iter().copied().chain(others).map(Goal::successor_of).collect();
        Ok(Some(plan))
    }

    fn plan_return(&self) -> Result<Option<Plan>, Halt> {
        let (node, Request { says_off, only, .. }) = (self.id(), &self.request);
        let is_well =
            self.scene.vitals.node.as_ref().is_some_and(|it| it.kubelet() == Kubelet::Well);
        match self.decision.withheld.get(&node) {
            Some(hindrance) if !says_off && only.is_none() => {
                refuse(format!("{node} must keep its taint, since {hindrance}"))
            }
            _ if *says_off || only.is_some() || !is_well => {
                refuse(format!("the kubelet of {node} answers, so its pods may still be writing"))
            }
            _ if self.decision.steps.is_empty() => Ok(None),
            _ => Ok(Some(self.with_steps(Prospect::default()))),
        }
    }

    fn with_steps(&self, prospect: Prospect) -> Plan {
        let steps = &self.decision.steps;
        let right = |step: &Step| {
            let target = step.target(&self.request.node);
            match step {
                Step::Vouch { .. } | Step::Quarantine { .. } | Step::Readmit { .. } => {
                    Right::Patch(target)
                }
                Step::Free { .. } | Step::Fail { .. } => Right::PatchStatus(target),
                Step::Delete { .. } | Step::Detach { .. } => Right::Delete(target),
            }
        };
        let shown = steps.iter().map(|it| self.words(it).into()).collect();
        Plan {
            prospect: Prospect { steps: shown, ..prospect },
            rights: steps.iter().map(right).collect(),
            goals: Vec::new(),
        }
    }

    fn words(&self, step: &Step) -> String {
        format!("{}: {step}", self.id())
    }

    fn cautions(&self) -> Vec<String> {
        let node = self.id();
        let grounds = self.decision.rescued.values().sorted().dedup().join(", and ");
        let mut all = vec![
            format!(
                "The grounds are that {grounds}. If {node} is only cut off, two nodes may write to a volume, and corrupt it."
            ),
            "Writes that had not been flushed to the volume are lost, as in a power cut.".into(),
        ];
        if self.decision.steps.iter().any(|it| matches!(it, Step::Vouch { .. })) {
            all.push(format!(
                "--powered-off is also stored on {node}, until its next sign of life. A controller with failover on acts on it, for the node's other pods too."
            ));
        }
        all
    }

    /// Whether the node is still as it was when this was decided.
    pub(super) async fn check_life(&self, client: &Client) -> Result<(), Halt> {
        self.check_vitals(&client.vitals(&self.request.node).await?)
    }

    fn check_vitals(&self, now: &Vitals) -> Result<(), Halt> {
        let (node, shown) = (self.id(), &self.scene.vitals);
        let change = if now.node.is_none() && shown.node.is_some() {
            "been deleted"
        } else if now.life().uid != shown.life().uid {
            "been registered anew"
        } else if shown.answers() && !now.answers() {
            "fallen silent"
        } else if now.life() != shown.life() || now.answers() != shown.answers() {
            "given a sign of life"
        } else {
            return Ok(());
        };
        refuse(format!("{node} has {change} since the plan was made"))
    }

    /// It may do less than was shown, since a controller may be at the same work, but nothing else.
    pub(super) fn check_against(&self, shown: &Self) -> Result<(), Halt> {
        shown.check_vitals(&self.scene.vitals)?;
        let was_rescued = |id| shown.decision.rescued.contains_key(id) || *id == self.id();
        if let Some((id, why)) = self.withheld().find(|(id, _)| was_rescued(*id)) {
            return refuse(format!("{id} must now stay as it is, since {why}"));
        }
        let agreed: HashSet<_> = shown.decision.steps.iter().flat_map(reach).collect();
        match self
            .decision
            .steps
            .iter()
            .find(|step| !reach(step).iter().all(|it| agreed.contains(it)))
        {
            Some(step) => refuse(format!("it would now take a step that the plan lacked: {step}")),
            None => Ok(()),
        }
    }

    /// Kubernetes writes to a dead node too, as when it has detached a volume. So a change to the
    /// node costs only a new decision.
    pub(super) async fn apply(
        &self,
        shown: &Self,
        client: &Client,
        log: &mut Log<'_>,
    ) -> Result<(), Halt> {
        let (mut later, mut attempts) = (None, 1..MAX_ATTEMPTS);
        loop {
            let current = later.as_ref().unwrap_or(self);
            let mut footing = Footing::of(&current.scene.vitals);
            let mut steps = current.decision.steps.iter();
            let error = loop {
                let Some(step) = steps.next() else { return Ok(()) };
                match client.take_step(&mut footing, step, Timestamp::now()).await {
                    Ok(()) => log.done(&self.words(step)),
                    Err(error) => break error,
                }
            };
            if !error.is_outdated() {
                return Err(error.into());
            }
            let next = self.request.clone().decide(client).await?;
            next.check_against(shown)?;
            if next.decision.steps.len() >= current.decision.steps.len()
                && attempts.next().is_none()
            {
                return Err(Halt::Refused(Halt::Outdated.to_string()));
            }
            later = Some(next);
        }
    }
}

/// What a step does, and to what.
fn reach(step: &Step) -> Vec<(Discriminant<Step>, &str)> {
    let targets = match step {
        Step::Vouch { .. } | Step::Readmit { .. } => vec![""],
        Step::Quarantine { record, .. } => record.volumes.iter().map(Text::as_str).collect(),
        Step::Free { volumes, .. } => volumes.iter().map(Text::as_str).collect(),
        Step::Fail { pod: it, .. }
        | Step::Delete { pod: it, .. }
        | Step::Detach { attachment: it, .. } => vec![&*it.uid],
    };
    targets.into_iter().map(|it| (discriminant(step), it)).collect()
}
