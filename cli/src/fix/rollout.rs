//! A rollout that keeps its old pod until the new one is ready, which needs the old one's volume.

use anyhow::anyhow;
use mountguard_cluster::{Client, Right, Target};
use mountguard_diagnosis::{Index, Refusal, Treatment};
use mountguard_model::{Action, Object, ObjectMeta, Remedy, Workload};

use super::goal::Goal;
use super::halt::{Halt, refuse};
use super::plan::{Plan, check_same, target_of};
use super::render::Log;
use super::report::Prospect;
use super::wake::Wake;

pub(super) struct Rollout {
    remedy: Remedy,
    target: Target,
    /// The ReplicaSet whose pod we rejected. The new strategy does not end its back-off.
    pub rejected: Option<Wake>,
}

impl Rollout {
    pub(super) fn plan(index: &Index, remedy: &Remedy) -> Result<(Self, Plan), Halt> {
        let (id, target) = (&remedy.target, target_of(index, remedy)?);
        let is_rejected = |it: &&Workload| {
            it.metadata.owner().as_ref() == Some(id)
                && it.lacks_pods()
                && matches!(index.refusal_of(it), Some(Refusal::Ours { .. }))
        };
        let newest = index.workloads().filter(is_rejected).max_by_key(|it| it.metadata.created());
        let rejected = newest.map(|it| Wake::new(index, it)).transpose()?;
        let rollout = Self { remedy: remedy.clone(), target, rejected };

        let mut prospect = Prospect {
            treatment: Some(Treatment::Recreate),
            steps: vec![rollout.step().into()],
            cautions: vec![format!(
                "The old pod stops now, so {id} is down until the new one is ready. Each later rollout has such an outage too."
            )],
            ..Prospect::default()
        };
        let source = match (index.metadata(id).and_then(ObjectMeta::manager), remedy.action) {
            (Some(manager), action) => {
                prospect.cautions.extend((action == Action::UseRecreate).then(|| format!(
                    "{id} is written by {manager}, whose next upgrade would fail or undo this unless its source is changed too."
                )));
                format!("the source that {manager} applies")
            }
            (None, _) => "its manifest".into(),
        };
        prospect.afterwards.push(match remedy.action {
            Action::UseRecreate => {
                format!("Set the strategy's type of {id} to Recreate, with no rollingUpdate, in {source} too.")
            }
            _ => format!("Give {id} the annotation mountguard.io/rollout: recreate in {source} too."),
        });
        let mut plan = Plan {
            prospect,
            rights: [Right::Patch(id.clone())].into(),
            goals: vec![Goal::NewPod(id.clone())],
        };
        rollout.rejected.iter().for_each(|it| it.add_to(&mut plan));
        Ok((rollout, plan))
    }

    fn step(&self) -> String {
        let id = &self.target.id;
        match self.remedy.action {
            Action::UseRecreate => format!("Set the strategy of {id} to Recreate"),
            _ => format!(
                "Annotate {id} with mountguard.io/rollout=recreate, so that the webhook sets its strategy to Recreate"
            ),
        }
    }

    pub(super) fn check_against(&self, shown: &Self) -> Result<(), Halt> {
        check_same(&shown.target, &self.target)?;
        let rejected = |it: &Self| it.rejected.as_ref().map(|it| it.target.uid.clone());
        if self.remedy != shown.remedy || rejected(self) != rejected(shown) {
            return refuse(format!("{} has changed, and now takes other steps", self.target.id));
        }
        Ok(())
    }

    pub(super) async fn apply(&self, client: &Client, log: &mut Log<'_>) -> Result<(), Halt> {
        let stored = client.change(&self.target, self.remedy.patch().unwrap_or_default()).await?;
        log.done(&self.step());
        match stored {
            Object::Workload(it) if it.spec.strategy.is_recreate() => Ok(()),
            _ => Err(Halt::Error(anyhow!(
                "{} is still not Recreate. See whether the webhook is in force, with kubectl mountguard status",
                self.target.id
            ))),
        }
    }
}
