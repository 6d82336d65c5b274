//! kubectl's flags, and the API server's failures in words.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::future::join_all;
use itertools::Itertools;
use mountguard_cluster::sidecar::{Observer, Silence};
use mountguard_cluster::{Client, Error, KubectlFlags, Sidecar};
use mountguard_diagnosis::words::count;
use mountguard_model::{Kind, Object, parse_namespace};

/// kubectl's flags for choosing a cluster and a namespace.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Access {
    /// The namespace to look in
    #[arg(short, long, global = true, value_name = "NS", value_parser = parse_namespace)]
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

/// As in kubectl, a bare number is seconds.
pub(crate) fn time(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().map(Duration::from_secs).ok().or_else(|| {
        text.parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok())
    });
    time.ok_or("give a time such as 10s or 2m")
}

/// Zero is no limit.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    time(text).map(|it| if it.is_zero() { Duration::MAX } else { it })
}

impl Access {
    /// The namespace that was asked for, as opposed to the context's.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|_| !self.all_namespaces)
    }

    pub(crate) async fn connect(&self) -> anyhow::Result<Connection> {
        let flags = KubectlFlags {
            kubeconfig: self.kubeconfig.as_deref(),
            context: self.context.as_deref(),
            impersonate: self.user.as_deref(),
            request_timeout: self.request_timeout,
        };
        let offer_files = |error| anyhow!("{error}. `why` and `audit` read files with -f");
        let (client, server) = Client::for_user(flags).await.map_err(offer_files)?;
        let own = self.namespace.as_deref().unwrap_or(client.kube.default_namespace()).to_owned();
        let namespace = (!self.all_namespaces).then_some(own);
        Ok(Connection { client, server, namespace, unread: RefCell::default() })
    }
}

pub(crate) struct Connection {
    pub client: Client,
    server: String,
    /// None with `-A`.
    pub namespace: Option<String>,
    /// A note on each thing that an answer has to do without.
    pub unread: RefCell<Vec<String>>,
}

impl Connection {
    /// The same for another namespace, or with none for all, and with notes of its own.
    pub(crate) fn within(&self, namespace: Option<&str>) -> Self {
        let (client, server) = (self.client.clone(), self.server.clone());
        Self { client, server, namespace: namespace.map(Into::into), unread: RefCell::default() }
    }

    /// Why the API server said no, which is to be expected with limited rights. Any other failure
    /// is an error.
    pub(crate) fn refusal(&self, error: Error) -> anyhow::Result<String> {
        let server = &self.server;
        match error {
            Error::Refused { code: 401, .. } => bail!("{server} does not accept your credentials"),
            Error::Refused { code: 403, .. } => Ok("forbidden".into()),
            Error::Refused { message, .. } => Ok(message),
            Error::Unreachable(cause) => bail!("could not reach {server}: {cause}"),
            Error::TimedOut(limit) => bail!("{server} gave no answer within {limit:?}"),
            Error::TooManyPages(_) => bail!("{error}. Choose a namespace with -n"),
            Error::Unreadable(_) | Error::UnreadableObject { .. } | Error::Stirred(_) => {
                bail!("{error}")
            }
        }
    }

    pub(crate) fn note(&self, note: String) {
        self.unread.borrow_mut().push(note);
    }

    /// None if it was refused, which is noted as "could not `what`".
    pub(crate) fn if_allowed<T>(
        &self,
        what: &str,
        answer: Result<T, Error>,
    ) -> anyhow::Result<Option<T>> {
        answer.map(Some).or_else(|error| {
            self.note(format!("could not {what}: {}", self.refusal(error)?));
            Ok(None)
        })
    }

    /// For a request whose failure of any kind costs only a note.
    pub(crate) fn describe(&self, error: Error) -> String {
        self.refusal(error).unwrap_or_else(|failure| failure.to_string())
    }

    /// Lists several kinds at once, in the chosen namespace. Returns why some were refused.
    pub(crate) async fn list_all(
        &self,
        is_wanted: fn(Kind) -> bool,
        take: impl FnMut(Object),
    ) -> anyhow::Result<BTreeMap<Kind, String>> {
        let (take, namespace) = (RefCell::new(take), self.namespace.as_deref());
        let list = |&kind| self.client.list_each(kind, namespace, |it| take.borrow_mut()(it));
        let kinds = Kind::all().filter(|kind| is_wanted(*kind)).collect_vec();
        let mut refusals = Vec::new();
        for (&kind, outcome) in kinds.iter().zip(join_all(kinds.iter().map(list)).await) {
            if let Err(error) = outcome {
                refusals.push((kind, self.refusal(error)?));
            }
        }
        for alike in refusals.chunk_by(|(_, one), (_, next)| one == next) {
            let kinds = alike.iter().map(|(kind, _)| kind.plural()).join(", ");
            self.note(format!("could not list {kinds}: {}", alike[0].1));
        }
        Ok(refusals.into_iter().collect())
    }

    pub(crate) async fn sidecars(
        &self,
        namespace: Option<&str>,
    ) -> anyhow::Result<Option<Vec<Sidecar>>> {
        let what = format!("look for sidecars in {}", namespace.unwrap_or("all namespaces"));
        self.if_allowed(&what, Sidecar::find(&self.client, namespace).await)
    }

    /// Puts a question to each sidecar. Those that give no answer are noted, by reason.
    pub(crate) async fn ask_each<'a, T>(
        &self,
        sidecars: &'a [Sidecar],
        question: impl AsyncFn(&Sidecar, Observer) -> tonic::Result<T>,
    ) -> Vec<(&'a Sidecar, T)> {
        let outcomes = Sidecar::ask_each(sidecars, &self.client, question).await;
        let (mut answers, mut failures) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (sidecar, outcome) in sidecars.iter().zip(outcomes) {
            let reason = match outcome.map(|answer| answers.push((sidecar, answer))) {
                Ok(()) => continue,
                Err(Silence::PortForward(error)) => {
                    format!("port-forward: {}", self.describe(error))
                }
                Err(Silence::TimedOut) => "no answer in time".into(),
                Err(Silence::Api(status)) => format!("its API failed: {}", status.message()),
            };
            failures.entry(reason).or_default().push(sidecar);
        }
        self.unread.borrow_mut().extend(failures.iter().map(
            |(reason, sidecars)| match &sidecars[..] {
                [only] => format!("could not read the sidecar in {only}: {reason}"),
                _ => format!("could not read {}: {reason}", count(sidecars.len(), "sidecar")),
            },
        ));
        answers
    }
}
