//! Reading what a release rests on.
//!
//! Modes, Leases, nodes and workloads are read anew. A tenant may come from the index: it only ever
//! goes from gated to live to stopped, so an old copy can delay a release but never hasten one.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use futures::try_join;
use jiff::{SignedDuration, Timestamp};
use mountguard_cluster::{Error, Reservations, Tenancy};
use mountguard_diagnosis::Lead;
use mountguard_model::{Kind, Object, ObjectRef, PersistentVolume, Pod, Text};
use mountguard_policy::VolumeSource;
use mountguard_policy::gate::{Claim, Facts, MAX_TENANTS, Stay, Tenant, User, Waiter};
use parking_lot::Mutex;

use super::desk::Desk;
use crate::known::{Dossier, Key};

/// How much later than the leader another replica may see a pod end.
const SKEW: SignedDuration = SignedDuration::from_secs(2);
/// Of one ReadWriteOnce volume. Even a second is a fault.
const MAX_ATTACHMENTS: usize = 4;

/// A claim's two Leases, as the facts have them.
pub(super) struct Books {
    pub tenancy: Tenancy,
    pub reservations: Reservations,
}

pub(super) struct Findings {
    /// None if it has left the line.
    pub pod: Option<Box<Pod>>,
    pub facts: Facts,
    pub books: BTreeMap<Text, Books>,
}

pub(super) struct Inquiry<'a> {
    desk: &'a Desk<'a>,
    namespace: &'a str,
    /// Each thing is added before it is read, so no change is missed.
    dossier: Mutex<Dossier>,
    /// It has the index keep the pods.
    shelf: Mutex<Dossier>,
}

impl<'a> Inquiry<'a> {
    pub(super) fn new(desk: &'a Desk<'a>, namespace: &'a str) -> Self {
        Self { desk, namespace, dossier: Mutex::default(), shelf: Mutex::default() }
    }

    /// Waits until anything that was read is no longer as it was.
    pub(super) async fn outdated(self) {
        self.dossier.into_inner().changed().await;
        drop(self.shelf);
    }

    pub(super) async fn about(&self, waiter: &Waiter) -> Result<Findings, Error> {
        let claims = try_join_all(waiter.claims.iter().map(|it| self.claim(it)));
        let (pod, namespace) =
            (self.id(Kind::Pod, &waiter.tenant.name), self.id(Kind::Namespace, self.namespace));
        // The line tells of all that matters in the pod, and not of our own condition.
        let (claims, pod, namespace) =
            try_join!(claims, self.desk.read(&pod), self.fresh(&namespace))?;
        let pod = pod_in(pod).filter(|it| it.metadata.uid == waiter.tenant.uid && it.is_in_line());
        let namespace_labels = namespace.map(|it| it.metadata().labels.clone()).unwrap_or_default();
        let (mut facts, mut books) =
            (Facts { namespace_labels, ..Facts::default() }, BTreeMap::new());
        for (name, (claim, its_books)) in waiter.claims.iter().zip(claims) {
            facts.claims.insert(name.clone(), claim);
            books.insert(name.clone(), its_books);
        }
        let wanted = facts.wanted(self.namespace);
        for object in try_join_all(wanted.iter().map(|it| self.fresh(it))).await? {
            match object {
                Some(Object::Node(node)) => facts.nodes.push(*node),
                Some(Object::Workload(workload)) => facts.workloads.push(*workload),
                _ => {}
            }
        }
        Ok(Findings { pod, facts, books })
    }

    fn id(&self, kind: Kind, name: &str) -> ObjectRef {
        ObjectRef::new(kind, self.namespace, name)
    }

    fn follow(&self, key: Key) {
        self.desk.context.known.write().cache.follow(&mut self.dossier.lock(), key);
    }

    async fn fresh(&self, id: &ObjectRef) -> Result<Option<Object>, Error> {
        self.follow(Key::of_change(id));
        self.desk.read(id).await
    }

    async fn claim(&self, name: &str) -> Result<(Claim, Books), Error> {
        let (context, id) = (self.desk.context, self.id(Kind::PersistentVolumeClaim, name));
        self.follow(Key::of_line(&id));
        for key in Key::of_holders(&id) {
            self.follow(key);
        }
        let users = async {
            let (claim, now) = (id.full_name(), context.now());
            let source = VolumeSource::Claim(claim.clone());
            self.desk.reads.turn().await;
            let (tenancy, reservations) =
                try_join!(context.home.tenancy(&claim), context.home.reservations(&source, now))?;
            let books = Books { tenancy, reservations };
            Ok((self.users(&id, &books).await?, books))
        };
        let (storage, (users, books)) = try_join!(self.storage(&id), users)?;
        let next = context.known.read().cache.lines.of(&id).and_then(|it| it.next(&users).cloned());
        Ok((Claim { users, next, ..storage }, books))
    }

    /// The claim, its volume and where that is attached.
    async fn storage(&self, id: &ObjectRef) -> Result<Claim, Error> {
        let Some(Object::Claim(claim)) = self.fresh(id).await? else { return Ok(Claim::default()) };
        let name = &claim.spec.volume_name;
        let volume: Option<PersistentVolume> =
            match self.fresh(&self.id(Kind::PersistentVolume, name)).await? {
                Some(Object::Volume(volume)) => Some(*volume),
                _ => None,
            };
        let (known, lead) = (&self.desk.context.known, Lead::Attachments(name.clone()));
        self.follow(Key::of(&lead));
        let found: Vec<_> = known.read().cache.find(&lead).take(MAX_ATTACHMENTS).collect();
        let mut attached_to = Vec::new();
        for id in found.iter().filter(|_| volume.is_some()) {
            if let Some(Object::Attachment(it)) = self.desk.read(id).await? {
                attached_to.push(it.spec.node_name);
            }
        }
        let driver = volume.as_ref().and_then(|it| it.spec.csi.as_ref()).map(|it| &it.driver);
        let attaches =
            driver.is_some_and(|it| known.read().cache.index.attaches(it) != Some(false));
        Ok(Claim { object: Some(*claim), volume, attaches, attached_to, ..Claim::default() })
    }

    /// Those that either Lease lists, those that the watch shows on the claim, and those that it has
    /// shown to end since the tenants were written.
    async fn users(&self, claim: &ObjectRef, books: &Books) -> Result<Vec<User>, Error> {
        let (context, Books { tenancy, reservations }) = (self.desk.context, books);
        let reserved = reservations.entries.iter().map(|it| &it.reservation);
        let reserved = reserved
            .filter(|it| it.expires > context.now() && it.pod.name.namespace == self.namespace);
        let reserved = reserved.map(|it| (Tenant::from(&*it.pod), Some(it.expires)));
        let mut uids = BTreeSet::new();
        let listed = tenancy.tenants.iter().map(|it| (it.clone(), None)).chain(reserved);
        let listed = listed.filter(|(it, _)| uids.insert(it.uid.clone()));
        let listed =
            try_join_all(listed.map(|(it, until)| self.listed_user(claim, it, until))).await?;
        let mut users: Vec<_> = listed.into_iter().flatten().collect();

        let is_unlisted =
            |id: &ObjectRef| users.iter().filter_map(User::pod).all(|it| it.id() != *id);
        let unlisted: Vec<_> = context
            .known
            .read()
            .cache
            .holders_of(claim)
            .filter(is_unlisted)
            .take(MAX_TENANTS)
            .collect();
        let seen = try_join_all(unlisted.iter().map(|it| self.unlisted_user(it))).await?;
        let is_news = |it: &&User| tenancy.written.map(|it| it + SKEW) < it.ended();
        let ended: Vec<_> =
            context.known.read().cache.endings.on(claim).iter().filter(is_news).cloned().collect();
        for user in seen.into_iter().chain(ended) {
            if users.iter().all(|it| it.tenant.uid != user.tenant.uid) {
                users.push(user);
            }
        }
        Ok(users)
    }

    /// With an expiry it has only a reservation, which means nothing once it has ended.
    async fn listed_user(
        &self,
        claim: &ObjectRef,
        tenant: Tenant,
        expiry: Option<Timestamp>,
    ) -> Result<Option<User>, Error> {
        let known = &self.desk.context.known;
        let ending = || {
            known
                .read()
                .cache
                .endings
                .on(claim)
                .iter()
                .find(|it| it.tenant.uid == tenant.uid)
                .cloned()
        };
        let pod = match ending() {
            Some(User { stay: Stay::Stopped { .. }, .. }) => None,
            _ => self.pod(&tenant).await?,
        };
        let user = match (pod, ending()) {
            (Some(pod), _) => User::of(&pod),
            (None, Some(ended)) => ended,
            (None, None) => {
                let gone = Stay::Vanished(known.read().cache.endings.horizon);
                User { tenant, stay: expiry.map_or(gone, Stay::Reserved) }
            }
        };
        let holds = matches!(user.stay, Stay::Live(_) | Stay::Reserved(_));
        Ok((holds || expiry.is_none()).then_some(user))
    }

    /// Another leader may have seen it end, and have let a pod go to any node since.
    async fn unlisted_user(&self, id: &ObjectRef) -> Result<User, Error> {
        let pod = pod_in(self.fresh(id).await?).filter(|it| !it.has_our_gate());
        // The watch is about to say how it went.
        let gone = || User {
            tenant: Tenant { name: id.name.clone(), ..Tenant::default() },
            stay: Stay::Vanished(Timestamp::MAX),
        };
        Ok(pod.map_or_else(gone, |it| User::of(&it)))
    }

    /// The index may be behind a Lease, so only the API server can say that a pod is gone.
    async fn pod(&self, Tenant { name, uid, .. }: &Tenant) -> Result<Option<Box<Pod>>, Error> {
        let (known, id) = (&self.desk.context.known, &self.id(Kind::Pod, name));
        self.follow(Key::of_change(id));
        known.write().cache.shelve(&mut self.shelf.lock(), id);
        if let Some(pod) = known.read().cache.index.pod(id).filter(|it| it.metadata.uid == *uid) {
            return Ok(Some(Box::new(pod.clone())));
        }
        let found = pod_in(self.desk.read(id).await?).filter(|it| it.metadata.uid == *uid);
        if found.is_some() && known.read().cache.lacks(id) {
            known.write().cache.receive(id, found.clone().map(Object::Pod));
        }
        Ok(found)
    }
}

fn pod_in(object: Option<Object>) -> Option<Box<Pod>> {
    if let Some(Object::Pod(pod)) = object { Some(pod) } else { None }
}
