//! Single requests, with a bound on how many are in flight.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{GetParams, LogParams};
use kube::client::Body;
use kube::core::Request;
use mountguard_model::{Kind, Object, ObjectRef, is_object_name};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::error::{Error, within};
use crate::metrics::{Metrics, Resource};
use crate::tasks::Tasks;

/// However many reviews arrive, the API server has no more of their requests to answer than this.
const MAX_REQUESTS_IN_FLIGHT: usize = 128;
/// Nor more of their watches open. These last for seconds, so they must not take the requests' turns.
pub(crate) const MAX_OPEN_WATCHES: usize = 64;
const READ_RETRIES: usize = 2;

/// How much of a container's log to read, and of which run.
#[derive(Clone, Copy)]
pub struct Tail {
    pub lines: u16,
    pub bytes: u32,
    pub is_previous: bool,
}

#[derive(Clone)]
pub struct Client {
    pub kube: kube::Client,
    /// For a request to which 429 is an answer, and no reason to ask again.
    pub(crate) unretried: kube::Client,
    pub metrics: Metrics,
    /// All that runs in the background on this client.
    pub tasks: Tasks,
    /// For each answer.
    pub(crate) timeout: Duration,
    in_flight: Arc<Semaphore>,
    pub(crate) open_watches: Arc<Semaphore>,
    round_trip: Arc<Mutex<Duration>>,
}

impl Client {
    pub fn new(kube: kube::Client, timeout: Duration) -> Self {
        Self {
            unretried: kube.clone(),
            kube,
            metrics: Metrics::default(),
            tasks: Tasks::default(),
            timeout,
            in_flight: Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT)),
            open_watches: Arc::new(Semaphore::new(MAX_OPEN_WATCHES)),
            round_trip: Arc::default(),
        }
    }

    /// How long the last few requests took, with the wait for their turn.
    pub fn round_trip(&self) -> Duration {
        *self.round_trip.lock()
    }

    /// Counts a request and makes it wait its turn.
    pub(crate) async fn send<T>(
        &self,
        resource: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let asked = Instant::now();
        let _permit = self.in_flight.acquire().await;
        self.metrics.requests.get_or_create(&Resource { resource }).inc();
        let answer = within(self.timeout, request).await;
        let mut average = self.round_trip.lock();
        *average = (*average * 7 + asked.elapsed()) / 8;
        answer
    }

    /// As [`send`](Self::send), for a request that may be repeated. The API server can close an idle
    /// connection just as we reuse it, and that must not cost a verdict.
    pub(crate) async fn read<T, F: Future<Output = kube::Result<T>>>(
        &self,
        resource: &'static str,
        request: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut retries = 0..READ_RETRIES;
        loop {
            match self.send(resource, request()).await {
                Err(Error::Unreachable(_)) if retries.next().is_some() => {}
                answer => return answer,
            }
        }
    }

    /// Whether the API server answers, and not with an error of its own, as when etcd is down. A
    /// busy one still does: `/livez` waits in no queue.
    pub async fn ping(&self, patience: Duration) -> bool {
        let tries = async {
            // Twice, as the first may meet a connection that has just been closed.
            for _ in 0..2 {
                let mut request = http::Request::new(Body::empty());
                *request.uri_mut() = http::Uri::from_static("/livez");
                if let Ok(answer) = self.kube.send(request).await {
                    let is_alive = !answer.status().is_server_error();
                    // Read to its end, so that its connection is used again.
                    return answer.into_body().collect_bytes().await.is_ok() && is_alive;
                }
            }
            false
        };
        tokio::time::timeout(patience, tries).await.unwrap_or(false)
    }

    /// The object as it is now, not as any cache has it.
    pub async fn get(&self, id: &ObjectRef) -> Result<Option<Object>, Error> {
        if !is_addressable(id) {
            return Ok(None);
        }
        let collection = Request::new(path(id.kind.api_version(), id.kind.plural(), &id.namespace));
        let request =
            collection.get(&id.name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
        match self.read(id.kind.plural(), || self.kube.request_text(request.clone())).await {
            Ok(json) => Ok(Some(parse(id.kind, &json)?)),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The end of a container's log, which need not be UTF-8. The kubelet's limit on bytes cuts off
    /// the newest lines, so an answer that fills it is asked for again with a quarter of the lines.
    pub async fn log(
        &self,
        pod: &ObjectRef,
        container: &str,
        mut tail: Tail,
    ) -> Result<String, Error> {
        loop {
            let bytes = self.log_once(pod, container, tail).await?;
            if tail.lines <= 1 || u32::try_from(bytes.len()).is_ok_and(|it| it < tail.bytes) {
                return Ok(String::from_utf8_lossy(&bytes).into_owned());
            }
            tail.lines = (tail.lines / 4).max(1);
        }
    }

    async fn log_once(
        &self,
        pod: &ObjectRef,
        container: &str,
        tail: Tail,
    ) -> Result<Vec<u8>, Error> {
        let part = LogParams {
            container: Some(container.into()),
            previous: tail.is_previous,
            tail_lines: Some(tail.lines.into()),
            limit_bytes: Some(tail.bytes.into()),
            ..LogParams::default()
        };
        let read = async {
            let stream = self.pods(&pod.namespace).log_stream(&pod.name, &part).await?;
            let (mut bounded, mut bytes) = (pin!(stream.take(tail.bytes.into())), Vec::new());
            bounded.read_to_end(&mut bytes).await.map_err(kube::Error::ReadEvents)?;
            Ok(bytes)
        };
        self.send("pods", read).await
    }

    /// For their subresources only. Pods themselves are read into the model's type.
    pub(crate) fn pods(&self, namespace: &str) -> kube::Api<Pod> {
        kube::Api::namespaced(self.kube.clone(), namespace)
    }
}

/// Kubernetes lets a pod name its claim with any text, and that must never become part of a URL.
pub(crate) fn is_addressable(id: &ObjectRef) -> bool {
    is_object_name(&id.name) && (is_object_name(&id.namespace) || !id.kind.is_namespaced())
}

/// An empty namespace stands for all of them.
pub(crate) fn path(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    match namespace {
        "" => format!("/{root}/{api_version}/{plural}"),
        _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
    }
}

pub(crate) fn parse(kind: Kind, json: &str) -> serde_json::Result<Object> {
    Object::parse(kind, &mut serde_json::Deserializer::from_str(json))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::io;

    use futures::FutureExt;
    use mountguard_fixtures::api_server::ApiServer;

    use super::*;

    #[tokio::test]
    async fn a_read_outlasts_a_lost_connection_but_not_an_outage() {
        let unused = tower::service_fn(async |_: http::Request<Body>| {
            Err::<http::Response<Body>, _>(io::Error::other("unused"))
        });
        let client = Client::new(kube::Client::new(unused, "default"), Duration::MAX);
        for (losses, is_answered) in [(0, true), (2, true), (3, false)] {
            let tries = Cell::new(0);
            let request = || async {
                let is_lost = tries.replace(tries.get() + 1) < losses;
                if is_lost { Err(kube::Error::Service("closed".into())) } else { Ok(()) }
            };
            assert_eq!(client.read("pods", request).await.is_ok(), is_answered, "{losses}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_round_trip_follows_the_last_requests() {
        let client = Client::new(ApiServer::with([], 1).client(), Duration::MAX);
        for (millis, expected) in [(800, 780..=800), (10, 10..=30)] {
            for _ in 0..30 {
                let request = tokio::time::sleep(Duration::from_millis(millis)).map(Ok);
                client.send("pods", request).await.unwrap();
            }
            assert!(expected.contains(&client.round_trip().as_millis()), "{millis}");
        }
    }

    #[tokio::test]
    async fn a_log_that_fills_the_limit_still_ends_with_its_newest_line() {
        let kubelet = tower::service_fn(async |request: http::Request<Body>| {
            let mut query = request.uri().query().unwrap().split('&');
            let lines = query.find_map(|it| it.strip_prefix("tailLines=")).unwrap();
            let log = "old\n".repeat(lines.parse::<usize>().unwrap() - 1) + "new\n";
            Ok::<_, io::Error>(http::Response::new(Body::from(log.into_bytes())))
        });
        let client = Client::new(kube::Client::new(kubelet, "default"), Duration::MAX);
        let pod = ObjectRef::new(Kind::Pod, "shop", "db");
        for (bytes, lines, end) in
            [(401, 100, "new\n"), (399, 25, "new\n"), (30, 6, "new\n"), (2, 1, "ne")]
        {
            let tail = Tail { lines: 100, bytes, is_previous: false };
            let log = client.log(&pod, "db", tail).await.unwrap();
            assert_eq!((log.lines().count(), log.ends_with(end)), (lines, true), "{bytes}");
        }
    }

    #[test]
    fn only_real_names_reach_a_url() {
        for (claim, expected) in [
            ("data-db-0", true),
            ("a.b", true),
            ("", false),
            ("..", false),
            ("../secrets/x", false),
            ("data?watch=1", false),
            ("Data", false),
            ("dätä", false),
        ] {
            assert_eq!(
                is_addressable(&ObjectRef::new(Kind::PersistentVolumeClaim, "shop", claim)),
                expected,
                "{claim}"
            );
        }
        assert!(!is_addressable(&ObjectRef::new(Kind::Pod, "", "db")));
    }
}
