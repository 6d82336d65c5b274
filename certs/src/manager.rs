//! Keeps the Secret, the `caBundle`s and the served certificate in step.
//!
//! Every replica runs this and none leads. All writes are compare-and-swap, so whoever loses a race
//! takes the winner's result.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::bundle::{Configuration, KINDS};
use crate::generation::{self, Generation};
use crate::schedule::Schedule;
use crate::secret;
use crate::tls::{Tls, certificates, private_key};

const MAX_PAUSE: Duration = Duration::from_secs(5);
const AFTER_LOST_RACE: Duration = Duration::from_millis(100);
const PASS_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Options {
    pub namespace: String,
    pub secret: String,
    /// The name of the mutating and of the validating configuration.
    pub configuration: String,
    /// The DNS names or addresses by which the API server calls the webhook.
    pub names: Vec<String>,
    pub lifetime: Duration,
    /// The object that the Secret should go with, once that is known.
    pub owner: watch::Receiver<Option<OwnerReference>>,
}

pub struct Manager {
    client: Client,
    options: Options,
    schedule: Schedule,
    tls: Tls,
}

impl Manager {
    pub fn new(client: Client, options: Options, tls: Tls) -> anyhow::Result<Self> {
        // So that a name which no certificate can carry fails now, and not in every pass.
        Generation::issue(&options.names, Timestamp::now(), options.lifetime)
            .context("cannot make a certificate")?;
        let schedule = Schedule::new(options.names.clone(), options.lifetime);
        Ok(Self { client, options, schedule, tls })
    }

    /// Never ends. While the API server is away, the certificate in use stays in use.
    pub async fn run(mut self, on_error: impl Fn()) {
        let pause = MAX_PAUSE.min(self.schedule.settle() / 3);
        loop {
            let pass =
                timeout(PASS_TIMEOUT, self.pass()).await.context("the API server did not answer");
            match pass.flatten() {
                Ok(()) => sleep(pause).await,
                Err(error) if is_lost_race(&error) => sleep(AFTER_LOST_RACE).await,
                Err(error) => {
                    warn!(error = format!("{error:#}"), "cannot keep up the certificates");
                    on_error();
                    sleep(pause).await;
                }
            }
        }
    }

    async fn pass(&mut self) -> anyhow::Result<()> {
        // Read before the Secret, so that an older Secret's CAs never replace a newer one's.
        let (mut configurations, name) = (Vec::new(), self.options.configuration.clone());
        for kind in KINDS {
            let found = Configuration::read(&self.client, kind, &name).await;
            configurations.extend(found.with_context(|| format!("cannot read the {kind} {name}"))?);
        }
        let failure = || format!("cannot use the Secret {}", self.options.secret);
        let generations = self.store().await.with_context(failure)?;

        let (bundle, mut published) = (generation::bundle(&generations), Ok(()));
        for configuration in &mut configurations {
            published = published.and(configuration.publish(&bundle).await);
        }
        let is_trusted =
            |ca: &str| configurations.iter().all(|configuration| configuration.trusts(ca));
        if let Some(Generation { serving: Some(serving), expires, .. }) =
            self.schedule.observe(generations, is_trusted, Timestamp::now())
        {
            let chain = certificates(serving.certificate.as_bytes())?;
            self.tls.serve(chain, private_key(serving.key.as_bytes())?)?;
            info!(%expires, "serving a new certificate");
        }
        published.with_context(|| format!("cannot write the caBundle of {name}"))
    }

    /// Brings the Secret up to date, and returns what it then holds.
    async fn store(&self) -> anyhow::Result<Vec<Generation>> {
        let (secrets, name) = (
            Api::<Secret>::namespaced(self.client.clone(), &self.options.namespace),
            &self.options.secret,
        );
        let found = secrets.get_opt(name).await?;
        let stored = found.as_ref().map(secret::read).transpose()?.flatten();
        let generations = self.schedule.plan(stored.clone(), Timestamp::now())?;

        let mut wanted = found.clone().unwrap_or_default();
        wanted.metadata.name = Some(name.clone());
        if let Some(owner) = self.options.owner.borrow().clone() {
            wanted.metadata.owner_references = Some(vec![owner]);
        }
        if stored.as_ref() != Some(&generations) {
            secret::write(&mut wanted, &generations)?;
        }
        match found {
            None => drop(secrets.create(&PostParams::default(), &wanted).await?),
            Some(found) if found != wanted => {
                secrets.replace(name, &PostParams::default(), &wanted).await?;
            }
            Some(_) => {}
        }
        Ok(generations)
    }
}

fn is_lost_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}
