//! The connection to the API server.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::join_all;
use k8s_openapi::api::core::v1 as core;
use kube::api::{Api, ListParams, LogParams};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use kube::core::{Request, request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::object::{self, Id, Kind};

const PAGE_SIZE: u32 = 500;
const MAX_PAGES: usize = 1000;
const MAX_LOG_LINES: i64 = 2000;
const MAX_LOG_BYTES: i64 = 2 << 20;

/// kubectl's flags for choosing a cluster and a namespace.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Access {
    /// The namespace to look in
    #[arg(short, long, global = true, value_name = "NS", value_parser = namespace)]
    namespace: Option<String>,

    /// Look in every namespace
    #[arg(short = 'A', long, global = true)]
    all_namespaces: bool,

    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    user: Option<String>,

    /// How long to wait for each answer
    #[arg(long, global = true, value_name = "TIME", default_value = "30s", value_parser = timeout)]
    request_timeout: Duration,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    ((1..=63).contains(&text.len()) && text.chars().all(is_allowed))
        .then(|| text.to_owned())
        .ok_or("a namespace has up to 63 lower-case letters, digits and dashes")
}

/// As in kubectl, a bare number is seconds and zero is no limit.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().map(Duration::from_secs).ok().or_else(|| {
        text.parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok())
    });
    let time = time.ok_or("give a time such as 10s or 2m")?;
    Ok(if time.is_zero() { Duration::MAX } else { time })
}

impl Access {
    /// The namespace that was asked for, as opposed to the context's.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !self.all_namespaces)
    }

    pub(crate) async fn connect(&self) -> anyhow::Result<Connection> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = async {
            anyhow::Ok(match &self.kubeconfig {
                Some(file) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
                None => Config::infer().await?,
            })
        };
        let mut config = config.await.map_err(|error| {
            anyhow::anyhow!(
                "found no cluster to ask: {error}. `why` and `audit` read files with -f"
            )
        })?;
        config.auth_info.impersonate = self.user.clone().or(config.auth_info.impersonate);
        // A port-forward may be silent for long. Each request has a deadline of its own instead.
        config.read_timeout = None;
        let own = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Connection {
            server: config.cluster_url.to_string(),
            client: config.try_into().context("could not use the kubeconfig")?,
            namespace: (!self.all_namespaces).then_some(own),
            timeout: self.request_timeout,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Connection {
    client: kube::Client,
    server: String,
    /// None with `-A`.
    pub namespace: Option<String>,
    pub timeout: Duration,
}

/// The API server answered, and said no. With limited rights that is to be expected.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Refused(String);

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
    items: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

impl Connection {
    pub(crate) fn pods(&self, namespace: &str) -> Api<core::Pod> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Waits for one answer, and tells a refusal from a failure.
    pub(crate) async fn ask<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> anyhow::Result<T> {
        match tokio::time::timeout(self.timeout, request).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => match status.code {
                401 => bail!("{} does not accept your credentials", self.server),
                403 => Err(Refused("forbidden".into()).into()),
                _ => Err(Refused(status.message).into()),
            },
            Ok(Err(kube::Error::UpgradeConnection(
                kube::client::UpgradeConnectionError::ProtocolSwitch(status),
            ))) => {
                Err(Refused(status.canonical_reason().unwrap_or("refused").to_lowercase()).into())
            }
            Ok(Err(error)) => {
                bail!("could not reach {}: {}", self.server, anyhow::Error::new(error).root_cause())
            }
            Err(_) => bail!("{} gave no answer within {:?}", self.server, self.timeout),
        }
    }

    /// Hands over each object under a path, a page at a time.
    pub(crate) async fn pages(
        &self,
        path: &str,
        list: impl Fn(&Request, &ListParams) -> Result<http::Request<Vec<u8>>, request::Error>,
        filter: ListParams,
        mut take: impl FnMut(Value) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (resource, mut filter) = (Request::new(path), filter.limit(PAGE_SIZE));
        for _ in 0..MAX_PAGES {
            let page: Page = self.ask(self.client.request(list(&resource, &filter)?)).await?;
            page.items.into_iter().flatten().filter(Value::is_object).try_for_each(&mut take)?;
            match page.metadata.r#continue.filter(|token| !token.is_empty()) {
                Some(token) => filter = filter.continue_token(&token),
                None => return Ok(()),
            }
        }
        bail!("there are over {MAX_PAGES} pages of {path}. Choose a namespace with -n")
    }

    /// The items of a list do not say their kind, so it is put in.
    async fn each(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        filter: ListParams,
        mut take: impl FnMut(Value) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let take = |mut item: Value| {
            item["kind"] = kind.name().into();
            take(item)
        };
        self.pages(&kind.path(namespace), Request::list, filter, take).await
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        filter: ListParams,
    ) -> anyhow::Result<Vec<T>> {
        let mut objects = Vec::new();
        self.each(kind, namespace, filter, |item| object::typed(&item).map(|it| objects.push(it)))
            .await?;
        Ok(objects)
    }

    /// Lists several kinds at once, in the chosen namespace. Returns those that were refused.
    pub(crate) async fn survey(
        &self,
        kinds: &[Kind],
        take: impl FnMut(Kind, Value) -> anyhow::Result<()>,
    ) -> anyhow::Result<Refusals> {
        let take = &std::cell::RefCell::new(take);
        let lists = kinds.iter().map(|&kind| {
            let take = move |item| take.borrow_mut()(kind, item);
            self.each(kind, self.namespace.as_deref(), ListParams::default(), take)
        });
        let mut refusals = Vec::new();
        for (&kind, outcome) in kinds.iter().zip(join_all(lists).await) {
            if let Err(error) = outcome {
                refusals.push((kind, error.downcast()?));
            }
        }
        Ok(Refusals(refusals))
    }

    pub(crate) async fn get(&self, id: &Id) -> anyhow::Result<Value> {
        let resource = Request::new(id.kind.path(Some(&id.namespace)));
        self.ask(self.client.request(resource.get(&id.name, &kube::api::GetParams::default())?))
            .await
    }

    /// The end of a container's log.
    pub(crate) async fn log(&self, pod: &Id, container: &str) -> anyhow::Result<String> {
        let part = LogParams {
            container: Some(container.into()),
            tail_lines: Some(MAX_LOG_LINES),
            limit_bytes: Some(MAX_LOG_BYTES),
            ..LogParams::default()
        };
        self.ask(self.pods(&pod.namespace).logs(&pod.name, &part)).await
    }
}

/// The kinds that could not be listed.
pub(crate) struct Refusals(Vec<(Kind, Refused)>);

impl Refusals {
    pub(crate) fn of(&self, kind: Kind) -> Option<&Refused> {
        self.0.iter().find_map(|(refused, reason)| (*refused == kind).then_some(reason))
    }

    /// A line for each reason.
    pub(crate) fn notes(&self) -> Vec<String> {
        let same_reason = self.0.chunk_by(|(_, one), (_, next)| one.0 == next.0);
        same_reason
            .map(|refusals| {
                let kinds: Vec<_> = refusals.iter().map(|(kind, _)| kind.plural()).collect();
                format!("could not list {}: {}", kinds.join(", "), refusals[0].1)
            })
            .collect()
    }
}
