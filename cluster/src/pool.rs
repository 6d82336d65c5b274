//! Fresh reads that share their requests.
//!
//! Reads of one kind in one namespace wait while two rounds of them are under way, and then go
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
use tokio::time::Instant;

use crate::client::{Client, is_addressable, parse};
use crate::error::Error;
use crate::list::{PAGE_SIZE, Page, Query, identity};

const ROUNDS_AT_ONCE: usize = 2;
/// With fewer, a list saves little.
const MIN_NAMES_FOR_A_LIST: usize = 4;
/// One read costs the API server about as much as this many items of a list.
const ITEMS_PER_NAME: usize = 16;
const MAX_SIZES: usize = 1024;
const SIZE_LASTS: Duration = Duration::from_mins(5);

type Answer = Result<Option<Object>, Arc<Error>>;
/// A kind, and a namespace or none.
type Scope = (Kind, Text);
type Askers = HashMap<Text, Vec<oneshot::Sender<Answer>>>;

#[derive(Clone)]
pub struct Pool {
    client: Client,
    /// Only those with a round under way.
    queues: Arc<Mutex<HashMap<Scope, Queue>>>,
    /// Of the scopes that did not fit in a list.
    sizes: Arc<Mutex<LruCache<Scope, (usize, Instant)>>>,
}

#[derive(Default)]
struct Queue {
    rounds: usize,
    waiting: Askers,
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
            let queue = queues.entry(scope.clone()).or_default();
            queue.waiting.entry(id.name.clone()).or_default().push(asker);
            if queue.rounds < ROUNDS_AT_ONCE {
                queue.rounds += 1;
                tokio::spawn(self.clone().serve(scope));
            }
        }
        answer
            .await
            .unwrap_or_else(|_| Err(Error::Unreachable("the read was dropped".into()).into()))
    }

    async fn serve(self, scope: Scope) {
        while let Some(mut askers) = self.next_round(&scope) {
            let names: Vec<_> = askers.keys().cloned().collect();
            // A request that hangs must not hold up those who ask later.
            let all_have_left =
                join_all(askers.values_mut().flatten().map(oneshot::Sender::closed));
            let answers = tokio::select! {
                answers = self.read(&scope, names) => answers,
                _ = all_have_left => continue,
            };
            for (name, answer) in answers {
                for asker in askers.remove(&name).unwrap_or_default() {
                    asker.send(answer.clone()).ok();
                }
            }
        }
    }

    fn next_round(&self, scope: &Scope) -> Option<Askers> {
        let mut queues = self.queues.lock();
        let queue = queues.get_mut(scope)?;
        queue.waiting.retain(|_, askers| !askers.iter().all(oneshot::Sender::is_closed));
        if !queue.waiting.is_empty() {
            return Some(std::mem::take(&mut queue.waiting));
        }
        queue.rounds -= 1;
        if queue.rounds == 0 {
            queues.remove(scope);
        }
        None
    }

    /// What a list does not settle is read by name, and so is all after its failure.
    async fn read(&self, scope: &Scope, mut names: Vec<Text>) -> HashMap<Text, Answer> {
        let limit = (names.len() * ITEMS_PER_NAME).min(PAGE_SIZE as usize);
        let size = self.sizes.lock().get(scope).copied().filter(|it| it.1.elapsed() < SIZE_LASTS);
        let mut answers = HashMap::new();
        if names.len() >= MIN_NAMES_FOR_A_LIST && size.is_none_or(|(size, _)| size <= limit) {
            answers = self.list(scope, &names, limit).await.unwrap_or_default();
            names.retain(|it| !answers.contains_key(it));
        }
        let get = async |name: Text| {
            let found = self.client.get(&ObjectRef::new(scope.0, &scope.1, &name)).await;
            (name, found.map_err(Arc::new))
        };
        answers.extend(join_all(names.into_iter().map(get)).await);
        answers
    }

    /// One page. Only if that is all does it show that a name is missing.
    async fn list(
        &self,
        scope: &Scope,
        names: &[Text],
        limit: usize,
    ) -> Result<HashMap<Text, Answer>, Error> {
        let (kind, namespace) = scope;
        let options = ListParams::default().limit(limit.try_into().unwrap_or(PAGE_SIZE));
        let request = Query::of(*kind, Some(namespace)).request().list(&options);
        let request = self.client.kube.request_text(request.map_err(kube::Error::BuildRequest)?);
        let json = self.client.send(kind.plural(), request).await?;
        let Page { metadata, items } = serde_json::from_str(&json)?;

        let mut answers = HashMap::new();
        if metadata.continue_.is_none_or(|it| it.is_empty()) {
            answers.extend(names.iter().map(|it| (it.clone(), Ok(None))));
        } else {
            let rest = metadata.remaining_item_count.and_then(|it| usize::try_from(it).ok());
            let size = limit.saturating_add(rest.unwrap_or(usize::MAX));
            self.sizes.lock().insert(scope.clone(), (size, Instant::now()));
        }
        for item in items.unwrap_or_default() {
            let name = identity(item)?.name;
            if names.contains(&name) {
                answers.insert(name, Ok(Some(parse(*kind, item.get())?)));
            }
        }
        Ok(answers)
    }
}

#[cfg(test)]
mod tests;
