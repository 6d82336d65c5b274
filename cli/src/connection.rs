//! kubectl's flags, and the API server's failures in words.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::future::join_all;
use mountguard_cluster::sidecar::{Observer, Silence};
use mountguard_cluster::{Client, ConnectError, Error, KubectlFlags, Sidecar};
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
        let flags = KubectlFlags {
            kubeconfig: self.kubeconfig.as_deref(),
            context: self.context.as_deref(),
            impersonate: self.user.as_deref(),
            request_timeout: self.request_timeout,
        };
        let (client, server) = Client::for_user(flags).await.map_err(|error| match error {
            ConnectError::Credentials(cause) => {
                anyhow!(cause).context("could not use the kubeconfig")
            }
            other => anyhow!("{other}. `why` and `audit` read files with -f"),
        })?;
        let own = self.namespace.as_deref().unwrap_or(client.kube.default_namespace()).to_owned();
        Ok(Connection { client, server, namespace: (!self.all_namespaces).then_some(own) })
    }
}

pub(crate) struct Connection {
    pub client: Client,
    server: String,
    /// None with `-A`.
    pub namespace: Option<String>,
}

impl Connection {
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
            Error::Unreadable(_) | Error::UnreadableObject { .. } => bail!("{error}"),
        }
    }

    /// For a request whose failure of any kind costs only a note.
    pub(crate) fn describe(&self, error: Error) -> String {
        self.refusal(error).unwrap_or_else(|failure| failure.to_string())
    }

    /// Lists several kinds at once, in the chosen namespace. Returns those that were refused.
    pub(crate) async fn list_all(
        &self,
        kinds: &[Kind],
        take: impl FnMut(Object),
    ) -> anyhow::Result<Refusals> {
        let (take, namespace) = (RefCell::new(take), self.namespace.as_deref());
        let list = |&kind| self.client.list_each(kind, namespace, |it| take.borrow_mut()(it));
        let mut refusals = Vec::new();
        for (&kind, outcome) in kinds.iter().zip(join_all(kinds.iter().map(list)).await) {
            if let Err(error) = outcome {
                refusals.push((kind, self.refusal(error)?));
            }
        }
        Ok(Refusals(refusals))
    }

    /// None if we may not look, which goes into `unread`.
    pub(crate) async fn sidecars(
        &self,
        namespace: Option<&str>,
        unread: &mut Vec<String>,
    ) -> anyhow::Result<Option<Vec<Sidecar>>> {
        Sidecar::find(&self.client, namespace).await.map(Some).or_else(|error| {
            let place = namespace.unwrap_or("all namespaces");
            unread
                .push(format!("could not look for sidecars in {place}: {}", self.refusal(error)?));
            Ok(None)
        })
    }

    /// Puts a question to each sidecar. Those that give no answer go into `unread`, by reason.
    pub(crate) async fn ask_each<'a, T>(
        &self,
        sidecars: &'a [Sidecar],
        unread: &mut Vec<String>,
        question: impl AsyncFn(&Sidecar, Observer) -> tonic::Result<T>,
    ) -> Vec<(&'a Sidecar, T)> {
        let outcomes = Sidecar::ask_each(sidecars, &self.client, question).await;
        let (mut answers, mut failures) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (sidecar, outcome) in sidecars.iter().zip(outcomes) {
            let mut fail = |reason| failures.entry(reason).or_default().push(sidecar);
            match outcome {
                Ok(answer) => answers.push((sidecar, answer)),
                Err(Silence::PortForward(error)) => {
                    fail(format!("port-forward: {}", self.describe(error)))
                }
                Err(Silence::TimedOut) => fail("no answer in time".into()),
                Err(Silence::Api(status)) => fail(format!("its API failed: {}", status.message())),
            }
        }
        unread.extend(failures.iter().map(|(reason, sidecars)| match &sidecars[..] {
            [only] => format!("could not read the sidecar in {only}: {reason}"),
            _ => format!("could not read {}: {reason}", count(sidecars.len(), "sidecar")),
        }));
        answers
    }
}

/// The kinds that could not be listed.
pub(crate) struct Refusals(Vec<(Kind, String)>);

impl Refusals {
    pub(crate) fn of(&self, kind: Kind) -> Option<&String> {
        self.0.iter().find_map(|(refused, reason)| (*refused == kind).then_some(reason))
    }

    /// A line for each reason.
    pub(crate) fn notes(&self) -> Vec<String> {
        let same_reason = self.0.chunk_by(|(_, one), (_, next)| one == next);
        same_reason
            .map(|refusals| {
                let kinds: Vec<_> = refusals.iter().map(|(kind, _)| kind.plural()).collect();
                format!("could not list {}: {}", kinds.join(", "), refusals[0].1)
            })
            .collect()
    }
}
