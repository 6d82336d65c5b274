//! Deciding whose turn it is in one namespace, on what the API server says now.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use mountguard_cluster::{Error, LIFETIME};
use mountguard_diagnosis::{Holding, Lead, Refusal};
use mountguard_model::{CsiSource, Kind, Object, ObjectRef, Text, Workload};
use mountguard_policy::VolumeSource;
use mountguard_policy::turn::{
    Claim, Line, Obstacle, State, Wait, Woken, is_twin, is_unguarded, operator_of,
};
use tracing::{debug, error, warn};

use super::acts;
use super::queue::{History, Queue, claim_of};
use super::waiter::Next;
use crate::context::Context;

/// How long the API server's history is searched for a pod that has only a reservation.
const SEARCH: Duration = Duration::from_secs(1);
/// So many other volumes with a claim's handle are read. With more, one is taken to be in use.
const MAX_TWINS: usize = 8;

struct Hearing<'a> {
    context: &'a Context,
    queue: &'a Queue,
    namespace: &'a str,
    /// Of each waiter in the namespace.
    refusals: HashMap<&'a ObjectRef, Refusal>,
}

/// Wakes those whose turn it is. Says when each is to be heard again.
pub(super) async fn hold(
    context: &Context,
    queue: &Queue,
    due: BTreeSet<ObjectRef>,
) -> HashMap<ObjectRef, Next> {
    let namespace = due.first().map_or("", |it| &it.namespace);
    let refusals = {
        let index = &context.known.read().cache.index;
        let here = queue.waiters.keys().filter(|id| id.namespace == namespace);
        here.filter_map(|id| Some((id, index.refusal_of(index.workload(id)?)?))).collect()
    };
    let hearing = Hearing { context, queue, namespace, refusals };
    let mut next = due.iter().map(|id| (id.clone(), Next::Later)).collect();
    match hearing.hear(&due, &mut next).await {
        Err(error) if error.code() == Some(403) => error!(namespace, %error, "a right is missing"),
        Err(error) => warn!(namespace, %error, "cannot tell whether a claim is free"),
        Ok(()) => {}
    }
    next
}

impl Hearing<'_> {
    async fn hear(
        &self,
        due: &BTreeSet<ObjectRef>,
        next: &mut HashMap<ObjectRef, Next>,
    ) -> Result<(), Error> {
        let (context, queue) = (self.context, self.queue);
        let here = queue.waiters.iter().filter(|(id, _)| id.namespace == self.namespace);
        let wanted: BTreeSet<_> = here
            .clone()
            .filter(|it| due.contains(it.0))
            .flat_map(|it| it.1.claims.keys())
            .collect();
        let rivals = here.filter(|(_, it)| it.claims.keys().any(|it| wanted.contains(it)));
        let names: BTreeSet<_> = rivals.flat_map(|(_, it)| it.claims.keys()).collect();

        // Reservations come before pods, so that no pod can pass from the one to the other unseen.
        let mut claims = BTreeMap::new();
        for name in &names {
            claims.extend(self.read_claim(name).await?.map(|it| ((*name).clone(), it)));
        }
        let wait_of = |workload: &Workload| {
            let (id, counts) = (workload.id(), |it: &Text| claims.contains_key(it));
            let waiter = queue.waiters.get(&id);
            waiter.map_or_else(Wait::default, |it| {
                it.wait(workload, self.refusals.get(&id), counts, context.now())
            })
        };
        let may_start = |id: &ObjectRef| {
            let own = queue.waiters.get(id).into_iter().flat_map(|it| it.claims.keys());
            let guarded = own.filter(|it| claims.contains_key(*it)).collect_vec();
            let is_refused = || {
                let index = &context.known.read().cache.index;
                index.workload(id).is_some_and(|it| wait_of(it).state == State::Refused)
            };
            !guarded.is_empty()
                && !guarded.iter().any(|it| queue.is_held(&claim_of(id, it)))
                && !is_refused()
        };
        next.extend(due.iter().filter(|id| !may_start(id)).map(|id| (id.clone(), Next::OnChange)));
        if !due.iter().any(may_start) {
            return Ok(());
        }

        let (workloads, pods) = context.client.contenders(self.namespace, &claims).await?;
        let now = context.now();
        let line = Line::new(&workloads, &pods, &claims, wait_of, now);
        for (claimant, turn) in line.turns() {
            let id = claimant.workload.id();
            debug!(object = %id, namespace = self.namespace, ?turn, "heard");
            let when = match turn {
                // It has changed since the watch showed it, or is here only as a rival's rival.
                Ok(_) if claimant.others.iter().any(|it| !names.contains(it)) => Next::Later,
                Ok(due) if acts::wake(context, claimant, due).await => Next::At(now + Woken::TURN),
                Err(Obstacle::Until(time)) => Next::At(time),
                Err(Obstacle::OutOfSight | Obstacle::OutOfTries) => Next::OnChange,
                Err(Obstacle::Held(_)) if !may_start(&id) => Next::OnChange,
                _ => Next::Later,
            };
            next.insert(id, when);
        }
        Ok(())
    }

    fn id(&self, claim: &str) -> ObjectRef {
        ObjectRef::new(Kind::PersistentVolumeClaim, self.namespace, claim)
    }

    fn holdings<'a>(&'a self, claim: &'a str) -> impl Iterator<Item = &'a Holding> {
        self.refusals.values().flat_map(move |it| it.holders_of(claim))
    }

    /// None for one that any pod may use.
    async fn read_claim(&self, name: &str) -> Result<Option<Claim>, Error> {
        let (context, id) = (self.context, self.id(name));
        let Some(Object::Claim(claim)) = context.read(&id).await? else { return Ok(None) };
        let operator = operator_of(&claim.metadata);
        let volume = ObjectRef::new(Kind::PersistentVolume, "", &claim.spec.volume_name);
        let (mut objects, mut has_twin) = (vec![Object::Claim(claim)], false);
        if let Some(Object::Volume(volume)) = context.read(&volume).await? {
            if let Some(csi) = &volume.spec.csi {
                has_twin = self.has_twin(&volume.id(), csi).await?;
                let driver = ObjectRef::new(Kind::CSIDriver, "", &csi.driver);
                objects.extend(context.read(&driver).await?);
            }
            objects.push(Object::Volume(volume));
        }
        if self.holdings(name).next().is_none() && is_unguarded(&id, objects) {
            return Ok(None);
        }

        let history = self.queue.claims.get(&id);
        let seen =
            history.into_iter().flat_map(|it| &it.holders).map(|it| (it.pod.clone(), it.seen));
        let named = self.holdings(name).map(|it| (it.pod.clone(), it.at));
        let mut operators = history.into_iter().flat_map(History::operators).cloned().collect_vec();
        operators.extend(operator.filter(|_| operators.is_empty()));
        Ok(Some(Claim {
            unheld_since: history.and_then(|it| it.unheld_since).unwrap_or_else(|| context.now()),
            reserved_until: self.reserved_until(&VolumeSource::Claim(id.full_name())).await?,
            past_holders: seen.chain(named).collect(),
            operators,
            is_out_of_sight: has_twin || history.is_none(),
        }))
    }

    /// Whether another claim has the same disk.
    async fn has_twin(&self, volume: &ObjectRef, csi: &CsiSource) -> Result<bool, Error> {
        let others = {
            let known = &self.context.known.read().cache;
            let all = known.find(&Lead::Handle(csi.volume_handle.clone()));
            all.filter(|it| it != volume).take(MAX_TWINS + 1).collect_vec()
        };
        if others.len() > MAX_TWINS {
            return Ok(true);
        }
        for id in &others {
            if let Some(Object::Volume(other)) = self.context.read(id).await?
                && is_twin(&other, csi)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn reserved_until(&self, source: &VolumeSource) -> Result<Option<Timestamp>, Error> {
        let (client, now) = (&self.context.client, self.context.now());
        let listed = self.context.home.reservations(source, now).await?;
        if listed.newer_format.is_some() {
            return Ok(Some(now + LIFETIME));
        }
        for entry in listed.entries.iter().rev().filter(|it| it.reservation.expires > now) {
            // A pod that was stored is among the pods, or else has gone and needs no reservation.
            if !client.sees_stored(&entry.reservation.pod, &entry.since, SEARCH).await {
                return Ok(Some(entry.reservation.expires));
            }
        }
        Ok(None)
    }
}
