//! A workload that is backing off. As for the controller, [`Line`] says whether its claims are free.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_cluster::{Client, Right, Target};
use mountguard_diagnosis::words::{duration, list};
use mountguard_diagnosis::{Index, Refusal, Treatment};
use mountguard_model::{Kind, Object, ObjectRef, Text, Workload};
use mountguard_policy::turn::wants::{Presence, has_made, next_claims};
use mountguard_policy::turn::{
    Claim, Line, OPERATOR_GRACE, Obstacle, SETTLING, State, User, Wait, is_twin, is_unguarded,
    operator_of,
};
use tokio::time::sleep;

use super::goal::Goal;
use super::halt::{Halt, MAX_ATTEMPTS, refuse};
use super::plan::{Plan, check_same};
use super::render::Log;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(super) struct Wake {
    pub target: Target,
    /// All that its next pods name.
    needs: BTreeSet<Text>,
    /// Those of them that the webhook guards.
    claims: BTreeMap<Text, Claim>,
    /// Of each workload in the namespace that is known to be refused, by UID. Any other that lacks
    /// a pod counts as about to make it.
    waits: HashMap<Text, Wait>,
    sees_volumes: bool,
}

/// What one look at the line shows.
struct Look {
    target: Target,
    obstacle: Option<Obstacle>,
    /// The one that the controller would wake first.
    ahead: Option<ObjectRef>,
}

impl Wake {
    pub(super) fn new(index: &Index, workload: &Workload) -> Result<Self, Halt> {
        let (namespace, now) = (&workload.metadata.namespace, Timestamp::now());
        // Without them every claim would look free.
        if !index.is_surely_listed(Kind::PersistentVolumeClaim) {
            let right = format!("list persistentvolumeclaims in {namespace}");
            return Err(Halt::Forbidden(format!("you may not {right}")));
        }
        let lacking =
            index.workloads().filter(|it| it.metadata.namespace == *namespace && it.lacks_pods());
        let refusals = lacking.filter_map(|it| Some((it, index.refusal_of(it)?))).collect_vec();
        let needs = next_claims(workload, |name| {
            let pod = index.pod(&ObjectRef::new(Kind::Pod, namespace, name)).and_then(User::of);
            pod.map_or(Presence::Absent, |it| it.presence(workload.spec.min_ready_seconds, now))
        });
        let claims = needs.iter().filter_map(|name| {
            let named = refusals.iter().flat_map(|(_, it)| it.holders_of(name));
            let id = ObjectRef::new(Kind::PersistentVolumeClaim, namespace, name);
            Some((
                name.clone(),
                claim(index, &id, named.map(|it| (it.pod.clone(), it.at)).collect())?,
            ))
        });
        let waits = refusals.iter().map(|(workload, refusal)| {
            let (state, since) = match refusal {
                Refusal::Ours { since, .. } => (State::Rejected, *since),
                Refusal::Theirs => (State::Refused, None),
            };
            (workload.metadata.uid.clone(), Wait { state, since, blocked_at: None })
        });
        Ok(Self {
            target: Target::new(workload.kind, &workload.metadata),
            claims: claims.collect(),
            waits: waits.collect(),
            sees_volumes: index.is_surely_listed(Kind::PersistentVolume),
            needs,
        })
    }

    /// Also says whether another workload has waited longer.
    pub(super) async fn plan(&self, client: &Client) -> Result<(Plan, bool), Halt> {
        let (id, now) = (&self.target.id, Timestamp::now());
        let (workloads, pods) = client.contenders(&id.namespace, &self.claims).await?;
        let look = |at| match self.look(&workloads, &pods, now, at)? {
            Some(Look { obstacle: Some(it), .. }) if !matches!(it, Obstacle::Until(_)) => {
                refuse(self.explain(&it))
            }
            Some(look) => Ok(look),
            None => refuse(format!("{id} no longer waits for a claim")),
        };
        let mut plan = Plan { goals: vec![Goal::NewPod(id.clone())], ..Plan::default() };
        plan.prospect.treatment = Some(Treatment::Wake);
        self.add_to(&mut plan);
        let cautions = &mut plan.prospect.cautions;
        if matches!(look(now)?.obstacle, Some(Obstacle::Until(it)) if it > now + SETTLING) {
            cautions.push(format!(
                "An operator may want the claim back, so it must first stay free for {}.",
                duration(OPERATOR_GRACE)
            ));
        }
        let last =
            self.claims.values().filter_map(|it| it.past_holders.iter().max_by_key(|it| it.1));
        let unmade =
            last.map(|it| &it.0).filter(|pod| !workloads.iter().any(|it| has_made(it, pod)));
        cautions.extend(unmade.unique().map(|pod| format!(
            "The last holder was pod/{pod}, and no Deployment, StatefulSet or DaemonSet here made it. If an operator is restarting it, this takes its claim."
        )));
        let ahead = look(now + OPERATOR_GRACE)?.ahead;
        cautions.extend(
            ahead.iter().map(|it| format!("{it} is before it in line, and will go on waiting.")),
        );
        Ok((plan, ahead.is_some()))
    }

    pub(super) fn add_to(&self, plan: &mut Plan) {
        plan.prospect.steps.push(self.step().into());
        plan.rights.insert(Right::Patch(self.target.id.clone()));
        if !self.sees_volumes {
            let doubt = "You may not list PersistentVolumes, so a second claim on the same disk would go unnoticed.";
            plan.prospect.cautions.push(doubt.into());
        }
    }

    fn step(&self) -> String {
        format!("Have {} try again, once no pod has or wants back {}", self.target.id, self.named())
    }

    fn named(&self) -> String {
        list(&self.claims.keys().map(|it| format!("pvc/{it}")).collect_vec())
    }

    /// Watches the claims for as long as they must stay free. One that `follows_a_rollout` outwaits
    /// the old pod too, and is not needed if the workload gets its pod by itself.
    pub(super) async fn apply(
        &self,
        client: &Client,
        follows_a_rollout: bool,
        log: &mut Log<'_>,
    ) -> Result<(), Halt> {
        let (id, mut free_since, mut attempts) = (&self.target.id, None, 1..MAX_ATTEMPTS);
        loop {
            let (workloads, pods) = client.contenders(&id.namespace, &self.claims).await?;
            let now = Timestamp::now();
            let Some(look) = self.look(&workloads, &pods, *free_since.get_or_insert(now), now)?
            else {
                log.say(&format!("{id} no longer waits, so it is left as it is."));
                return Ok(());
            };
            match look.obstacle {
                Some(Obstacle::Until(_)) => {}
                Some(Obstacle::Held(_)) if follows_a_rollout => free_since = None,
                Some(obstacle) => return refuse(self.explain(&obstacle)),
                None => match client.have_it_try(&look.target, now).await {
                    Err(error) if error.is_outdated() && attempts.next().is_some() => continue,
                    written => return Ok(written.map(|()| log.done(&self.step()))?),
                },
            }
            sleep(BETWEEN_LOOKS).await;
        }
    }

    /// None if it lacks no pod on these claims.
    fn look(
        &self,
        workloads: &[Workload],
        pods: &[User],
        unheld_since: Timestamp,
        now: Timestamp,
    ) -> Result<Option<Look>, Halt> {
        let id = &self.target.id;
        let Some(own) = workloads.iter().find(|it| it.id() == *id) else {
            return refuse(format!("{id} has been deleted, or names other claims by now"));
        };
        let target = Target::new(id.kind, &own.metadata);
        check_same(&self.target, &target)?;

        let mut claims = self.claims.clone();
        for claim in claims.values_mut() {
            claim.unheld_since = unheld_since;
        }
        let wait_of = |it: &Workload| self.waits.get(&it.metadata.uid).copied().unwrap_or_default();
        let line = Line::new(workloads, pods, &claims, wait_of, now);
        let Some((claimant, turn)) = line.turns().into_iter().find(|it| it.0.workload.id() == *id)
        else {
            return Ok(None);
        };
        if claimant.others.iter().any(|it| !self.needs.contains(it)) {
            return refuse(format!("{id} names other claims by now"));
        }
        // The order and the number of tries bind the controller, and not a person.
        let ahead = if let Err(Obstacle::Behind(other)) = turn { Some(other) } else { None };
        Ok(Some(Look { target, obstacle: line.obstacle_for(claimant), ahead }))
    }

    fn explain(&self, obstacle: &Obstacle) -> String {
        let claims = self.named();
        match obstacle {
            Obstacle::Held(pod) => format!("pod/{pod} has not let go of {claims}"),
            Obstacle::Kept(keeper) => format!(
                "{keeper} wants {claims} for a pod of its own, and has the first right. If it should not run, scale it to 0"
            ),
            _ => format!(
                "the disk of {} may be in use through another claim, or inline",
                self.target.id
            ),
        }
    }
}

/// None for one that does not exist, or that any pod may use.
fn claim(index: &Index, id: &ObjectRef, past_holders: Vec<(Text, Timestamp)>) -> Option<Claim> {
    let (claim, volume) = (index.claim(id)?, index.volume_of(id));
    let csi = volume.and_then(|it| it.spec.csi.as_ref());
    let objects = [
        Some(Object::Claim(claim.clone().into())),
        volume.map(|it| Object::Volume(it.clone().into())),
        csi.and_then(|it| index.driver(&it.driver)).map(|it| Object::CsiDriver(it.clone().into())),
    ];
    if past_holders.is_empty() && is_unguarded(id, objects.into_iter().flatten()) {
        return None;
    }
    let has_twin = csi.is_some_and(|csi| {
        let mut all = index.volumes_with(&csi.volume_handle);
        all.any(|it| it.metadata.name != claim.spec.volume_name && is_twin(it, csi))
    });
    let operators = operator_of(&claim.metadata).into_iter().collect();
    Some(Claim { past_holders, operators, is_out_of_sight: has_twin, ..Claim::default() })
}
