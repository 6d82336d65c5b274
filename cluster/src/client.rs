//! Single requests, with a bound on how many are in flight.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{GetParams, LogParams};
use kube::client::Body;
use kube::core::Request;
use mountguard_model::{Kind, Object, ObjectRef, is_object_name};
use tokio::sync::Semaphore;

use crate::error::{Error, within};
use crate::metrics::{Metrics, Resource};
use crate::tasks::Tasks;

/// However many reviews arrive, the API server has no more of their requests to answer than this.
const MAX_REQUESTS_IN_FLIGHT: usize = 64;
/// Nor more of their watches open. These last for seconds, so they must not take the requests' turns.
pub(crate) const MAX_OPEN_WATCHES: usize = 64;
const READ_RETRIES: usize = 2;
const MAX_LOG_LINES: i64 = 2000;
const MAX_LOG_BYTES: i64 = 2 << 20;

#[derive(Clone)]
pub struct Client {
    pub kube: kube::Client,
    pub metrics: Metrics,
    /// All that runs in the background on this client.
    pub tasks: Tasks,
    /// For each answer.
    pub(crate) timeout: Duration,
    in_flight: Arc<Semaphore>,
    pub(crate) open_watches: Arc<Semaphore>,
}

impl Client {
    pub fn new(kube: kube::Client, timeout: Duration) -> Self {
        Self {
            kube,
            metrics: Metrics::default(),
            tasks: Tasks::default(),
            timeout,
            in_flight: Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT)),
            open_watches: Arc::new(Semaphore::new(MAX_OPEN_WATCHES)),
        }
    }

    /// Counts a request and makes it wait its turn.
    pub(crate) async fn send<T>(
        &self,
        resource: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let _permit = self.in_flight.acquire().await;
        self.metrics.requests.get_or_create(&Resource { resource }).inc();
        within(self.timeout, request).await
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

    /// The end of a container's log.
    pub async fn log(&self, pod: &ObjectRef, container: &str) -> Result<String, Error> {
        let part = LogParams {
            container: Some(container.into()),
            tail_lines: Some(MAX_LOG_LINES),
            limit_bytes: Some(MAX_LOG_BYTES),
            ..LogParams::default()
        };
        self.send("pods", self.pods(&pod.namespace).logs(&pod.name, &part)).await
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
