//! Deciding about one node on what the API server says now, and taking the steps.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use mountguard_cluster::{Error, Footing};
use mountguard_diagnosis::Lead;
use mountguard_model::{Kind, Node, Object, ObjectRef};
use mountguard_policy::failover::{Census, Hindrance, Plan, Rules, Scene, Step, Watched, decide};
use tokio::sync::OnceCell;
use tracing::{error, warn};

use super::vigil::{Vigil, Vigils};
use super::words;
use crate::context::Context;
use crate::metrics::{Act, Outcome};
use crate::writer::Writer;

/// Each hearing lists the node's pods. This is how late a change to a claim's mode is noticed.
const ROUTINE: SignedDuration = SignedDuration::from_secs(30);
const SOON: SignedDuration = SignedDuration::from_secs(5);
/// A dead node makes many pods stuck at once, and their causes must not hold up their rescue.
const WRITES_PER_SECOND: u32 = 50;

/// The hearings of one round.
pub(super) struct Court<'a> {
    context: &'a Context,
    rules: &'a Rules,
    writer: Writer,
    cached: Census,
    deleted: usize,
    counted: OnceCell<Census>,
}

impl<'a> Court<'a> {
    pub(super) fn new(context: &'a Context, rules: &'a Rules, vigils: &Vigils) -> Self {
        let writer = context.writer.with_own_pace(WRITES_PER_SECOND);
        let (cached, deleted, counted) = (vigils.census, vigils.deleted, OnceCell::new());
        Self { context, rules, writer, cached, deleted, counted }
    }

    pub(super) async fn hear(&self, node: &str, vigil: &mut Vigil) {
        vigil.again = match self.decide(node, vigil).await {
            Ok((scene, mut plan)) => {
                let is_current = self.carry_out(&scene, &mut plan).await;
                let again =
                    if is_current { self.next_look(&plan, vigil) } else { self.context.now() };
                vigil.withheld = Some(plan.withheld).filter(|_| !scene.vitals.answers());
                again
            }
            Err(error) => {
                if error.code() == Some(403) {
                    error!(node, %error, "a right is missing");
                } else {
                    warn!(node, %error, "cannot tell whether to fail over");
                }
                vigil.silence = None;
                self.context.now() + SOON
            }
        };
    }

    async fn decide(&self, node: &str, vigil: &mut Vigil) -> Result<(Scene, Plan), Error> {
        let context = self.context;
        let mut waiters = self.gated_on(node).await?;
        waiters.extend(vigil.signs.waiters.iter().cloned());
        let mut scene = context.client.scene_but_census(node, &waiters).await?;

        let (life, now) = (scene.vitals.life(), context.now());
        let unbroken = vigil.silence.take().filter(|(old, _)| *old == life);
        vigil.silence = Some(unbroken.unwrap_or((life, now))).filter(|_| !scene.vitals.answers());
        scene.census = self.cached;
        scene.watched = Watched {
            silent_since: vigil.silence.as_ref().map(|it| it.1),
            shut_down: context.known.read().cache.farewells.shut_down(node),
        };
        let mut plan = decide(&scene, self.rules, now);
        if !plan.steps.is_empty() && !scene.vitals.answers() {
            let counted = self.counted.get_or_try_init(|| context.client.census()).await?;
            scene.census = counted.with_deleted(self.deleted);
            plan = decide(&scene, self.rules, now);
        }
        Ok((scene, plan))
    }

    /// The first in line for each volume that the node has in use. The index holds no gated pod.
    async fn gated_on(&self, node: &str) -> Result<Vec<ObjectRef>, Error> {
        let volumes = {
            let known = &self.context.known.read().cache;
            let node = known.index.silent_node(node).filter(|_| known.lines.all().next().is_some());
            let handles = node.into_iter().flat_map(Node::volumes_in_use);
            let leads = handles.filter_map(|it| Some(Lead::Handle(it.split_once('^')?.1.into())));
            leads.flat_map(|it| known.find(&it)).collect_vec()
        };
        let mut pods = Vec::new();
        for id in volumes {
            let Some(Object::Volume(volume)) = self.context.read(&id).await? else { continue };
            let lines = &self.context.known.read().cache.lines;
            pods.extend(volume.claim().and_then(|claim| {
                let first = lines.of(&claim)?.waiters().next()?;
                Some(ObjectRef::new(Kind::Pod, &claim.namespace, &first.seniority.name))
            }));
        }
        Ok(pods)
    }

    /// A pod whose step fails is withheld after all, and holds up no other. False if what the plan
    /// rested on has changed.
    async fn carry_out(&self, scene: &Scene, plan: &mut Plan) -> bool {
        let (context, mut footing) = (self.context, Footing::of(&scene.vitals));
        let mut failed = Vec::new();
        for step in &plan.steps {
            if failed.iter().any(|it| step.rests_on(it)) {
                continue;
            }
            let about = step.target(&scene.vitals.name);
            let write = Box::pin(context.client.take_step(&mut footing, step, context.now()));
            match self.writer.act(act_of(step), &about, write).await {
                Outcome::Outdated => return false,
                Outcome::Done => {
                    if let Some(notice) = words::notice(step, scene) {
                        let write = Box::pin(context.client.publish(&notice, context.now()));
                        self.writer.act(Act::Event, &about, write).await;
                    }
                }
                Outcome::Forbidden | Outcome::Failed => {
                    let pods =
                        step.pods().unwrap_or_else(|| plan.rescued.keys().cloned().collect());
                    let hindrance = Hindrance::StepFailed(step.to_string());
                    plan.withheld.extend(pods.into_iter().map(|it| (it, hindrance.clone())));
                    failed.push(step.clone());
                }
            }
        }
        true
    }

    fn next_look(&self, plan: &Plan, vigil: &Vigil) -> Timestamp {
        let (now, before) = (self.context.now(), vigil.withheld.as_ref());
        let changes_by_itself = plan.withheld.iter().filter_map(|(id, it)| match it {
            Hindrance::Waiting(due) => Some(*due),
            // A second failure of one step is likelier a refusal than a mishap.
            Hindrance::StepFailed(_) if before.and_then(|all| all.get(id)) == Some(it) => None,
            Hindrance::StepFailed(_) | Hindrance::SignOfLife | Hindrance::Settling => {
                Some(now + SOON)
            }
            _ => None,
        });
        changes_by_itself.fold(now + ROUTINE, Timestamp::min)
    }
}

fn act_of(step: &Step) -> Act {
    match step {
        Step::Vouch { .. } | Step::Quarantine { .. } => Act::Quarantine,
        Step::Free { .. } => Act::Free,
        Step::Fail { .. } => Act::Fail,
        Step::Delete { .. } => Act::Delete,
        Step::Detach { .. } => Act::Detach,
        Step::Readmit { .. } => Act::Readmit,
    }
}
