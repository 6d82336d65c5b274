//! A pod that was let through the gate, and that no node takes.

use mountguard_cluster::{Client, Right, Target};
use mountguard_diagnosis::{Index, Treatment};
use mountguard_model::{ObjectRef, Remedy};

use super::goal::Goal;
use super::halt::Halt;
use super::plan::{Plan, target_of};
use super::render::Log;
use super::report::Prospect;

pub(super) struct Holder {
    pub target: Target,
}

impl Holder {
    pub(super) fn plan(
        index: &Index,
        remedy: &Remedy,
        claim: &ObjectRef,
    ) -> Result<(Self, Plan), Halt> {
        let holder = Self { target: target_of(index, remedy)? };
        let id = &remedy.target;
        let fate = match index.metadata(id).and_then(|it| it.controller()) {
            None => format!("No controller makes {id} again. If you need it, save it first."),
            Some(it) => format!(
                "{} {} may make another that fits no node either, and that can get {claim} next. Then change or remove that workload.",
                it.kind, it.name
            ),
        };
        let prospect = Prospect {
            treatment: Some(Treatment::DeleteHolder),
            steps: vec![holder.step().into()],
            cautions: vec![
                fate,
                "If an autoscaler is adding a node for it, waiting is enough.".into(),
            ],
            ..Prospect::default()
        };
        let (rights, goals) = ([Right::Delete(id.clone())].into(), vec![Goal::Turn(claim.clone())]);
        Ok((holder, Plan { prospect, rights, goals }))
    }

    fn step(&self) -> String {
        format!("Delete {}, which has never run", self.target.id)
    }

    pub(super) async fn apply(&self, client: &Client, log: &mut Log<'_>) -> Result<(), Halt> {
        client.delete_unscheduled(&self.target).await?;
        log.done(&self.step());
        Ok(())
    }
}
