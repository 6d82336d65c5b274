//! Reading from the API server, straight into the policy's slim types.

mod features;
mod stream;

use std::sync::Arc;

use anyhow::Context;
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};
use mountguard_policy::object::{Kind, Name, Object};
use tokio::sync::Semaphore;

pub(crate) use self::stream::Change;
use crate::metrics::{Metrics, Resource};

/// However many reviews arrive, the API server has no more of our requests to answer than this.
const MAX_REQUESTS_IN_FLIGHT: usize = 64;
const READ_RETRIES: usize = 2;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("cannot reach the API server: {0:#}")]
    Unreachable(anyhow::Error),
    #[error("cannot read the API server's answer: {0}")]
    Unreadable(#[from] serde_json::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Unreachable(anyhow::Error::msg(
                anyhow::Error::new(other).root_cause().to_string(),
            )),
        }
    }
}

impl Error {
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unreachable(_) | Self::Unreadable(_) => None,
        }
    }
}

pub(crate) async fn connect() -> anyhow::Result<Client> {
    let config = match std::env::var("KUBECONFIG").ok().filter(|paths| !paths.is_empty()) {
        // Never fall back from a file that was asked for: that could guard another cluster.
        Some(paths) => async {
            kube::Config::from_custom_kubeconfig(Kubeconfig::read()?, &KubeConfigOptions::default())
                .await
        }
        .await
        .map_err(|error| anyhow::anyhow!("cannot use KUBECONFIG={paths}: {error}"))?,
        None => kube::Config::incluster().map_err(|error| {
            anyhow::anyhow!(
                "found no cluster: KUBECONFIG is not set, and this is not a pod ({error})"
            )
        })?,
    };
    Client::try_from(config).context("cannot use the cluster's credentials")
}

#[derive(Clone)]
pub(crate) struct Api {
    pub client: Client,
    /// The webhook's own.
    pub namespace: Arc<str>,
    pub metrics: Arc<Metrics>,
    in_flight: Arc<Semaphore>,
    features: Arc<features::Cache>,
}

impl Api {
    pub(crate) fn new(client: Client, namespace: &str, metrics: Arc<Metrics>) -> Self {
        let in_flight = Arc::new(Semaphore::new(MAX_REQUESTS_IN_FLIGHT));
        Self { client, namespace: namespace.into(), metrics, in_flight, features: Arc::default() }
    }

    /// Counts a request and makes it wait its turn.
    pub(crate) async fn send<T>(
        &self,
        resource: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let _permit = self.in_flight.acquire().await;
        self.metrics.api_requests.get_or_create(&Resource { resource }).inc();
        Ok(request.await?)
    }

    /// As [`send`](Self::send), for a request that may be repeated. The API server can close an idle
    /// connection just as we reuse it, and that must not cost a verdict.
    pub(crate) async fn read<T, F: Future<Output = kube::Result<T>>>(
        &self,
        resource: &'static str,
        request: impl Fn() -> F,
    ) -> Result<T, Error> {
        for _ in 0..READ_RETRIES {
            match self.send(resource, request()).await {
                Err(Error::Unreachable(_)) => {}
                answer => return answer,
            }
        }
        self.send(resource, request()).await
    }

    /// The object as it is now, not as any cache has it.
    pub(crate) async fn get(&self, kind: Kind, name: &Name) -> Result<Option<Object>, Error> {
        if !is_addressable(kind, name) {
            return Ok(None);
        }
        let request = get_request(&format!("{}/{}", collection(kind, &name.namespace), name.name))?;
        match self.read(plural(kind), || self.client.request_text(request.clone())).await {
            Ok(json) => decode(kind, &json).map(Some),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

pub(crate) fn plural(kind: Kind) -> &'static str {
    match kind {
        Kind::Pod => "pods",
        Kind::Claim => "persistentvolumeclaims",
        Kind::Volume => "persistentvolumes",
        Kind::Class => "storageclasses",
        Kind::Node => "nodes",
        Kind::Namespace => "namespaces",
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    text.len() <= 253 && text.starts_with(char::is_alphanumeric) && text.bytes().all(is_allowed)
}

/// Kubernetes lets a pod name its claim with any text, and that must never become part of a URL.
fn is_addressable(kind: Kind, name: &Name) -> bool {
    is_name(&name.name) && (is_name(&name.namespace) || !matches!(kind, Kind::Pod | Kind::Claim))
}

fn collection(kind: Kind, namespace: &str) -> String {
    let group = if kind == Kind::Class { "/apis/storage.k8s.io/v1" } else { "/api/v1" };
    match namespace {
        "" => format!("{group}/{}", plural(kind)),
        _ => format!("{group}/namespaces/{namespace}/{}", plural(kind)),
    }
}

fn get_request(path: &str) -> Result<http::Request<Vec<u8>>, Error> {
    http::Request::get(path).body(Vec::new()).map_err(|error| Error::Unreachable(error.into()))
}

fn decode(kind: Kind, json: &str) -> Result<Object, Error> {
    use serde_json::from_str;
    Ok(match kind {
        Kind::Pod => Object::Pod(from_str(json)?),
        Kind::Claim => Object::Claim(from_str(json)?),
        Kind::Volume => Object::Volume(from_str(json)?),
        Kind::Class => Object::Class(from_str(json)?),
        Kind::Node => Object::Node(from_str(json)?),
        Kind::Namespace => Object::Namespace(from_str(json)?),
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::io;

    use kube::client::Body;

    use super::*;

    #[tokio::test]
    async fn a_read_outlasts_a_lost_connection_but_not_an_outage() {
        let unused = tower::service_fn(async |_: http::Request<Body>| {
            Err::<http::Response<Body>, _>(io::Error::other("unused"))
        });
        let api = Api::new(Client::new(unused, "default"), "default", Arc::new(Metrics::new()));
        for (losses, is_answered) in [(0, true), (2, true), (3, false)] {
            let tries = Cell::new(0);
            let request = || async {
                let is_lost = tries.replace(tries.get() + 1) < losses;
                if is_lost { Err(kube::Error::Service("closed".into())) } else { Ok(()) }
            };
            assert_eq!(api.read("pods", request).await.is_ok(), is_answered, "{losses}");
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
            assert_eq!(is_addressable(Kind::Claim, &Name::new("shop", claim)), expected, "{claim}");
        }
        assert!(!is_addressable(Kind::Pod, &Name::new("", "db")));
    }
}
