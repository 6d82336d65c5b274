//! Reads all that bears on an object, and chooses the one treatment that it gets.

use std::collections::BTreeSet;

use anyhow::anyhow;
use itertools::Itertools;
use mountguard_cluster::Client;
use mountguard_diagnosis::words::list;
use mountguard_diagnosis::{Cure, Index, Report, Scope};
use mountguard_model::{Kind, ObjectRef, Pod, Text, Workload};
use mountguard_policy::turn::wants::{pod_for, shared_claims};

use super::failover::{Failover, Request};
use super::halt::{Halt, refuse};
use super::holder::Holder;
use super::plan::{Plan, check_same};
use super::render::Log;
use super::report::{LeftAlone, Trouble};
use super::rollout::Rollout;
use super::wake::Wake;
use crate::connection::Connection;
use crate::why;

pub(super) struct Question {
    pub object: ObjectRef,
    pub says_off: bool,
}

pub(super) enum Work {
    Node(Box<Failover>),
    Rollout(Box<Rollout>),
    Wake(Wake),
    Holder(Holder),
}

pub(super) struct Survey {
    /// Of the object. None if it was not found, or is known only by its pods.
    pub uid: Option<Text>,
    pub causes: Vec<Trouble>,
    pub left_alone: Vec<LeftAlone>,
    /// None if there is nothing that may be done.
    pub work: Result<Option<(Work, Plan)>, Halt>,
}

/// The answer of `why`, with each cause's cure.
pub(super) struct Diagnosed {
    index: Index,
    pub causes: Vec<(Trouble, Option<Cure>)>,
}

/// None if there is no such object.
pub(super) async fn diagnose(
    cluster: &Connection,
    id: &ObjectRef,
) -> anyhow::Result<Option<Diagnosed>> {
    let unplaced = |it: &ObjectRef| ObjectRef::new(it.kind, "", &it.name);
    let near = cluster.within(Some(&*id.namespace).filter(|it| !it.is_empty()));
    let mut scope = Scope { namespace: near.namespace.clone(), targets: vec![unplaced(id)] };
    let (index, unread, now) = why::read_cluster(&near, &scope).await?;
    cluster.unread.borrow_mut().extend(unread);
    // A claim stands for all that has it or wants it.
    if index.claim(id).is_some() {
        let wanting = index.workloads().filter(|it| {
            it.lacks_pods()
                && (shared_claims(it).contains(&id.name) || pod_for(it, &id.name).is_some())
        });
        let users = index.users_of(id).map(Pod::id).chain(wanting.map(Workload::id));
        scope
            .targets
            .extend(users.filter(|it| it.namespace == id.namespace).map(|it| unplaced(&it)));
    }
    let Ok(Report { stuck, .. }) = Report::new(&index, &scope, Some(now)) else { return Ok(None) };
    let causes = stuck.iter().flat_map(|(about, diagnosis)| {
        let about = about.as_ref().unwrap_or(id);
        diagnosis.causes.iter().map(|it| (Trouble::new(about, it), it.cure.clone()))
    });
    Ok(Some(Diagnosed { causes: causes.collect(), index }))
}

impl Survey {
    /// None if there is no such object.
    pub(super) async fn take(
        cluster: &Connection,
        question: &Question,
    ) -> Result<Option<Self>, Halt> {
        let (client, Question { object, says_off }) = (&cluster.client, question);
        let mut survey =
            Self { uid: None, causes: Vec::new(), left_alone: Vec::new(), work: Ok(None) };
        if object.kind == Kind::Node {
            let request = Request::for_node(client, &object.name, *says_off).await?;
            survey.work = survey.fail_over(client, request).await;
            return Ok(Some(survey));
        }
        let Some(Diagnosed { index, causes }) = diagnose(cluster, object).await? else {
            return Ok(None);
        };
        let cures = causes.iter().filter_map(|it| it.1.as_ref());
        let first = cures.clone().map(Cure::treatment).min();
        let (chosen, later): (Vec<_>, Vec<_>) = cures.partition(|it| Some(it.treatment()) == first);
        survey.uid = index.metadata(object).map(|it| it.uid.clone());
        let is_shown = |it: &&(_, Option<Cure>)| it.1.as_ref().map(Cure::treatment) == first;
        survey.causes = causes.iter().filter(is_shown).map(|it| it.0.clone()).collect();
        survey.work = survey.choose(client, &index, &chosen, *says_off).await;
        if let Ok(Some((_, plan))) = &mut survey.work {
            let again = "There is more that fix can do here. If the trouble stays, run it again.";
            plan.prospect.afterwards.extend(later.first().map(|_| again.into()));
        }
        Ok(Some(survey))
    }

    /// All `cures` are of one kind.
    async fn choose(
        &mut self,
        client: &Client,
        index: &Index,
        cures: &[&Cure],
        says_off: bool,
    ) -> Result<Option<(Work, Plan)>, Halt> {
        Ok(Some(match cures.first() {
            None => return self.check_sight(index).map(|()| None),
            Some(Cure::FailOver { .. }) => {
                return self.fail_over(client, request(cures, says_off)?).await;
            }
            Some(Cure::Recreate(remedy)) => {
                let (rollout, plan) = Rollout::plan(index, remedy)?;
                (Work::Rollout(rollout.into()), plan)
            }
            Some(Cure::DeleteHolder { remedy, claim }) => {
                let (holder, plan) = Holder::plan(index, remedy, claim)?;
                (Work::Holder(holder), plan)
            }
            Some(Cure::Wake(_)) => return first_to_wake(client, index, cures).await,
        }))
    }

    /// That there is no cure means little if what would show one could not be read.
    fn check_sight(&self, index: &Index) -> Result<(), Halt> {
        use Kind::{Deployment, Event, PersistentVolumeClaim, ReplicaSet};
        let may_be_down = self.causes.iter().any(|it| it.variant == Some("unready-node"));
        let needed = [Kind::Pod, PersistentVolumeClaim, Event, Deployment, ReplicaSet].into_iter();
        let needed = needed.chain(may_be_down.then_some(Kind::Node));
        match needed.filter(|it| !index.is_surely_listed(*it)).map(Kind::plural).join(", ") {
            unseen if unseen.is_empty() => Ok(()),
            unseen => Err(Halt::Forbidden(format!("you may not list {unseen}"))),
        }
    }

    async fn fail_over(
        &mut self,
        client: &Client,
        request: Request,
    ) -> Result<Option<(Work, Plan)>, Halt> {
        let failover = request.decide(client).await?;
        self.left_alone = failover.left_alone();
        Ok(failover.plan()?.map(|plan| (Work::Node(failover.into()), plan)))
    }
}

fn request(cures: &[&Cure], says_off: bool) -> Result<Request, Halt> {
    let (mut nodes, mut only, mut waiters) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for cure in cures {
        if let Cure::FailOver { node, stranded, waiter } = cure {
            nodes.insert(node.clone());
            only.extend(stranded.iter().chain(waiter).cloned());
            waiters.extend(waiter.clone());
        }
    }
    // A word is about one machine.
    match nodes.iter().exactly_one() {
        Ok(node) => Ok(Request {
            node: node.clone(),
            only: Some(only),
            waiters: waiters.into_iter().collect(),
            says_off,
        }),
        Err(all) => refuse(format!(
            "its volumes are on several nodes that are down: {}. Name one node, or one pod",
            list(&all.collect_vec())
        )),
    }
}

/// Of several that wait for one claim, the one whose turn it is.
async fn first_to_wake(
    client: &Client,
    index: &Index,
    cures: &[&Cure],
) -> Result<Option<(Work, Plan)>, Halt> {
    let mut best = Ok(None);
    for cure in cures {
        let Cure::Wake(remedy) = cure else { continue };
        let workload = index
            .workload(&remedy.target)
            .ok_or_else(|| anyhow!("{} could not be read", remedy.target))?;
        let wake = Wake::new(index, workload)?;
        match wake.plan(client).await {
            Ok((plan, false)) => return Ok(Some((Work::Wake(wake), plan))),
            Ok((plan, true)) => best = Ok(Some((Work::Wake(wake), plan))),
            Err(halt @ Halt::Refused(_)) if !matches!(best, Ok(Some(_))) => best = Err(halt),
            Err(Halt::Refused(_)) => {}
            Err(other) => return Err(other),
        }
    }
    best
}

impl Work {
    /// Applies it, unless it is not what was shown.
    pub(super) async fn apply(
        &self,
        shown: &Self,
        client: &Client,
        log: &mut Log<'_>,
    ) -> Result<(), Halt> {
        match (self, shown) {
            (Self::Node(it), Self::Node(shown)) => {
                it.check_against(shown)?;
                it.apply(shown, client, log).await
            }
            (Self::Rollout(it), Self::Rollout(shown)) => {
                it.check_against(shown)?;
                it.apply(client, log).await
            }
            (Self::Wake(it), Self::Wake(shown)) => {
                check_same(&shown.target, &it.target)?;
                it.apply(client, false, log).await
            }
            (Self::Holder(it), Self::Holder(shown)) => {
                check_same(&shown.target, &it.target)?;
                it.apply(client, log).await
            }
            _ => refuse("it now takes another remedy"),
        }
    }
}
