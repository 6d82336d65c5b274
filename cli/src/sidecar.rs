//! Finds the sidecars, and reaches their API by port-forward.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, anyhow};
use futures::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use jiff::{SignedDuration, Timestamp};
use kube::api::ListParams;
use mountguard_policy::inject::{LABEL, NAME};
use mountguard_proto::v1::observer_client::ObserverClient;
use tonic::transport::{Channel, Endpoint};

use crate::cluster::{Connection, Refused};
use crate::object::{Id, Kind, Pod};
use crate::output::count;

const DEFAULT_PORT: u16 = 9811;
const MAX_AT_ONCE: usize = 16;
const MAX_ANSWER_BYTES: usize = 32 << 20;

pub(crate) type Client = ObserverClient<Channel>;

#[derive(Clone, Debug)]
pub(crate) struct Sidecar {
    pub pod: Id,
    /// The node whose mounts it sees. None in a controller, which serves every node.
    pub node: Option<String>,
    port: u16,
}

impl Sidecar {
    fn of(pod: &Pod) -> Option<Self> {
        let address = pod.container(NAME)?.flag("api-listen");
        let port = address.and_then(|address| address.rsplit(':').next()?.parse().ok());
        let node = pod.node().filter(|_| !pod.has_finished())?;
        let is_controller = pod.metadata.labels.get(LABEL)? == "controller";
        Some(Self {
            pod: pod.id(),
            node: (!is_controller).then(|| node.into()),
            port: port.unwrap_or(DEFAULT_PORT),
        })
    }

    async fn connect(&self, cluster: &Connection) -> anyhow::Result<Client> {
        let (pods, ports) = (cluster.pods(&self.pod.namespace), [self.port]);
        let mut forward = cluster.ask(pods.portforward(&self.pod.name, &ports)).await?;
        let mut stream = forward.take_stream(self.port);
        // One forward carries one connection, so there is nothing to reconnect with.
        let connector = tower::service_fn(move |_: http::Uri| {
            std::future::ready(
                stream.take().map(TokioIo::new).context("the port-forward has closed"),
            )
        });
        let channel =
            Endpoint::from_static("http://sidecar").connect_with_connector(connector).await?;
        Ok(ObserverClient::new(channel).max_decoding_message_size(MAX_ANSWER_BYTES))
    }
}

impl fmt::Display for Sidecar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.pod.namespace, self.pod.name)
    }
}

/// The sidecars in one namespace or in all. None if we may not look, which goes into `unread`.
pub(crate) async fn find(
    cluster: &Connection,
    namespace: Option<&str>,
    unread: &mut Vec<String>,
) -> anyhow::Result<Option<Vec<Sidecar>>> {
    match cluster.list(Kind::Pod, namespace, ListParams::default().labels(LABEL)).await {
        Ok(pods) => Ok(Some(pods.iter().filter_map(Sidecar::of).collect())),
        Err(error) => {
            let place = namespace.unwrap_or("all namespaces");
            unread.push(format!(
                "could not look for sidecars in {place}: {}",
                error.downcast::<Refused>()?
            ));
            Ok(None)
        }
    }
}

/// Puts a question to each sidecar. Those that give no answer go into `unread`, by reason.
pub(crate) async fn ask_each<'a, T>(
    cluster: &Connection,
    sidecars: &'a [Sidecar],
    unread: &mut Vec<String>,
    question: impl AsyncFn(&Sidecar, Client) -> Result<T, tonic::Status>,
) -> Vec<(&'a Sidecar, T)> {
    let ask = async |sidecar: &Sidecar| {
        let client = sidecar.connect(cluster).await.context("port-forward")?;
        let answer = tokio::time::timeout(cluster.timeout, question(sidecar, client)).await;
        answer
            .context("no answer")?
            .map_err(|status| anyhow!("its API failed: {}", status.message()))
    };
    let outcomes: Vec<_> = stream::iter(sidecars).map(&ask).buffered(MAX_AT_ONCE).collect().await;
    let (mut answers, mut failures) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (sidecar, outcome) in sidecars.iter().zip(outcomes) {
        match outcome {
            Ok(answer) => answers.push((sidecar, answer)),
            Err(error) => failures.entry(format!("{error:#}")).or_default().push(sidecar),
        }
    }
    unread.extend(failures.iter().map(|(reason, sidecars)| match &sidecars[..] {
        [only] => format!("could not read the sidecar in {only}: {reason}"),
        _ => format!("could not read {}: {reason}", count(sidecars.len(), "sidecar")),
    }));
    answers
}

pub(crate) fn timestamp(time: Option<prost_types::Timestamp>) -> Option<Timestamp> {
    time.and_then(|time| Timestamp::new(time.seconds, time.nanos).ok())
}

pub(crate) fn duration(time: Option<prost_types::Duration>) -> SignedDuration {
    let part = |time: prost_types::Duration| {
        SignedDuration::from_secs(time.seconds)
            .saturating_add(SignedDuration::from_nanos(time.nanos.into()))
    };
    time.map(part).unwrap_or_default()
}
