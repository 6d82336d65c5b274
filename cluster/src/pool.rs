//! Fresh reads that share their requests.
//!
//! Reads of one kind in one namespace wait while a round of them is under way, and then go
//! together. Each is answered by a request that was sent after it was asked for, so it is as fresh
//! as one of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use hashlink::LruCache;
use kube::api::ListParams;
use mountguard_model::{Kind, Object, ObjectRef, Text};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout};

use crate::client::{Client, is_addressable, parse};
use crate::error::Error;
use crate::list::{PAGE_SIZE, Page, Query, identity};

/// A round that is slow, or hangs, is waited for no longer than this. Any sooner, and the lists of
/// the next rounds would add much to the load that made it slow.
const MAX_WAIT_FOR_A_ROUND: Duration = Duration::from_millis(200);
/// The more a round had, the more are likely to come, and the longer the next one gathers them.
const WAIT_PER_FURTHER_ASKER: Duration = Duration::from_millis(30);
const MAX_WAIT_IN_A_CROWD: Duration = Duration::from_millis(150);
/// With fewer, a list saves little.
const MIN_NAMES_FOR_A_LIST: usize = 4;
/// One read costs the API server about as much as this many items of a list.
const ITEMS_PER_NAME: usize = 32;
/// A larger object counts as several items.
const BYTES_PER_ITEM: usize = 8 << 10;
const MAX_SIZES: usize = 1024;
const SIZE_LASTS: Duration = Duration::from_mins(1);

type Answer = Result<Option<Object>, Arc<Error>>;
/// A kind, and a namespace or none.
type Scope = (Kind, Text);
type Asker = oneshot::Sender<Answer>;
type Askers = HashMap<Text, Vec<Asker>>;

#[derive(Clone)]
pub struct Pool {
    client: Client,
    /// Who waits for the next round, in each scope that is being served.
    queues: Arc<Mutex<HashMap<Scope, Askers>>>,
    /// Of the scopes that did not fit in a list.
    sizes: Arc<Mutex<LruCache<Scope, (usize, Instant)>>>,
}

impl Pool {
    pub fn new(client: Client) -> Self {
        Self { client, queues: Arc::default(), sizes: Arc::new(LruCache::new(MAX_SIZES).into()) }
    }

    /// As [`Client::get`].
    pub async fn get(&self, id: &ObjectRef) -> Answer {
        if !is_addressable(id) {
            return Ok(None);
        }
        let (scope, (asker, answer)) = ((id.kind, id.namespace.clone()), oneshot::channel());
        {
            let mut queues = self.queues.lock();
            let askers = queues.entry(scope.clone()).or_insert_with(|| {
                tokio::spawn(self.clone().serve(scope));
                Askers::new()
            });
            askers.entry(id.name.clone()).or_default().push(asker);
        }
        answer
            .await
            .unwrap_or_else(|_| Err(Error::Unreachable("the read was dropped".into()).into()))
    }

    async fn serve(self, scope: Scope) {
        while let Some(askers) = self.next_round(&scope) {
            let further = askers.values().flatten().skip(1).map(|_| WAIT_PER_FURTHER_ASKER).sum();
            // Where no list will do, gathering saves only the reads of one name.
            let can_list = self.size_of(&scope) <= PAGE_SIZE as usize;
            let longest = if can_list { MAX_WAIT_IN_A_CROWD } else { WAIT_PER_FURTHER_ASKER };
            let next = Instant::now() + longest.min(further);
            let round = tokio::spawn(self.clone().answer(scope.clone(), askers));
            timeout(MAX_WAIT_FOR_A_ROUND, round).await.ok();
            // A timer would take a millisecond even for a time that has passed.
            if Instant::now() < next {
                sleep_until(next).await;
            }
        }
    }

    /// Zero unless a list of it has lately been too short, too large or too slow.
    fn size_of(&self, scope: &Scope) -> usize {
        let known = self.sizes.lock().get(scope).copied();
        known.filter(|(_, since)| since.elapsed() < SIZE_LASTS).map_or(0, |(size, _)| size)
    }

    fn next_round(&self, scope: &Scope) -> Option<Askers> {
        let mut queues = self.queues.lock();
        let askers = std::mem::take(queues.get_mut(scope)?);
        if askers.is_empty() {
            queues.remove(scope);
            return None;
        }
        Some(askers)
    }

    /// What a list does not settle is read by name, and so is all after its failure.
    async fn answer(self, scope: Scope, mut askers: Askers) {
        let limit = (askers.len() * ITEMS_PER_NAME).min(PAGE_SIZE as usize);
        if askers.len() >= MIN_NAMES_FOR_A_LIST && self.size_of(&scope) <= limit {
            let names: Vec<_> = askers.keys().cloned().collect();
            let list = self.list(&scope, &names, limit);
            let listed = while_awaited(askers.values_mut().flatten(), list).await;
            if listed.is_none() {
                // It outlasted all who asked, and a larger round's would be slower still.
                self.sizes.lock().insert(scope.clone(), (usize::MAX, Instant::now()));
            }
            for (name, found) in listed.and_then(Result::ok).unwrap_or_default() {
                tell(askers.remove(&name).unwrap_or_default(), &Ok(found));
            }
        }
        let get = async |(name, mut askers): (Text, Vec<_>)| {
            let id = ObjectRef::new(scope.0, &scope.1, &name);
            if let Some(found) = while_awaited(askers.iter_mut(), self.client.get(&id)).await {
                tell(askers, &found.map_err(Arc::new));
            }
        };
        join_all(askers.into_iter().map(get)).await;
    }

    /// One page. Only if that is all does it show that a name is missing.
    async fn list(
        &self,
        scope: &Scope,
        names: &[Text],
        limit: usize,
    ) -> Result<HashMap<Text, Option<Object>>, Error> {
        let (kind, namespace) = scope;
        let options = ListParams::default().limit(limit.try_into().unwrap_or(PAGE_SIZE));
        let request = Query::of(*kind, Some(namespace)).request().list(&options);
        let request = self.client.kube.request_text(request.map_err(kube::Error::BuildRequest)?);
        let json = self.client.send(kind.plural(), request).await?;
        let Page { metadata, items } = serde_json::from_str(&json)?;

        let (mut answers, mut size) = (HashMap::new(), json.len() / BYTES_PER_ITEM);
        if metadata.continue_.is_none_or(|it| it.is_empty()) {
            answers.extend(names.iter().map(|it| (it.clone(), None)));
        } else {
            let rest = metadata.remaining_item_count.and_then(|it| usize::try_from(it).ok());
            size = size.max(limit).saturating_add(rest.unwrap_or(usize::MAX));
        }
        if size > limit {
            self.sizes.lock().insert(scope.clone(), (size, Instant::now()));
        }
        for item in items.unwrap_or_default() {
            let name = identity(item)?.name;
            if names.contains(&name) {
                answers.insert(name, Some(parse(*kind, item.get())?));
            }
        }
        Ok(answers)
    }
}

/// Drops the request once all who asked have run out of time.
async fn while_awaited<T>(
    askers: impl Iterator<Item = &mut Asker>,
    request: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        _ = join_all(askers.map(Asker::closed)) => None,
        outcome = request => Some(outcome),
    }
}

fn tell(askers: Vec<Asker>, answer: &Answer) {
    for asker in askers {
        asker.send(answer.clone()).ok();
    }
}

#[cfg(test)]
mod tests;
