//! Answering reviews, in time, whatever the API server does.

mod facts;
mod injection;
mod review;
mod trial;

use std::sync::Arc;

use mountguard_policy::object::{Pod, Workload};
use mountguard_policy::ownership::{self, Features};
use mountguard_policy::sharing::Verdict;
use mountguard_policy::{Cluster, Consumer, Mutation, Settings, Source, workload};
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use self::facts::{Facts, MAX_VOLUMES};
pub(crate) use self::injection::Injection;
pub(crate) use self::review::{Answer, Purpose, Review};
use self::review::{Refusal, Subject};
use self::trial::Trial;
use crate::api::{self, Api};
use crate::events::Events;
use crate::index::{Index, MAX_LAG};
use crate::metrics::Metrics;
use crate::reservation::Leases;

pub(crate) struct Admission {
    pub settings: Settings,
    pub fail_closed: bool,
    pub injection: Injection,
    pub api: Api,
    pub index: Index,
    pub leases: Leases,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

/// Why the rules could not be applied.
#[derive(Debug, thiserror::Error)]
enum Undecided {
    #[error("the index has not synced yet")]
    NotSynced,
    #[error("the index is over {} s old", MAX_LAG.as_secs())]
    Stale,
    #[error("it has over {MAX_VOLUMES} volumes")]
    TooManyVolumes,
    #[error("the API server did not answer in time")]
    OutOfTime,
    #[error(transparent)]
    Api(#[from] api::Error),
}

impl Admission {
    pub(crate) async fn answer(
        &self,
        purpose: Purpose,
        review: &Review,
        deadline: Instant,
    ) -> Answer {
        match (purpose, &review.subject) {
            (Purpose::Validate, Subject::NewPod(pod)) if !pod.is_mirror() => {
                self.validate_pod(pod, review.dry_run, deadline).await
            }
            (Purpose::Validate, Subject::Workload(workload)) => {
                let check = |cluster: &Cluster| Mutation {
                    warnings: workload::check(workload, cluster, &self.settings),
                    ..Default::default()
                };
                advise(deadline, self.on_workload(workload, check)).await
            }
            (Purpose::Mutate, Subject::NewPod(pod)) => advise(deadline, self.mutate_pod(pod)).await,
            (Purpose::Mutate, Subject::Workload(workload)) => {
                let mutate =
                    |cluster: &Cluster| workload::mutate(workload, cluster, &self.settings);
                advise(deadline, self.on_workload(workload, mutate)).await
            }
            (Purpose::Inject, Subject::DriverPod { namespace, pod }) => {
                advise(deadline, self.injection.mutate(namespace, pod, &self.api)).await
            }
            _ => Answer::default(),
        }
    }

    async fn mutate_pod(&self, pod: &Pod) -> Result<Mutation, Undecided> {
        let consumer = Consumer::new(pod);
        if consumer.sources().is_empty() {
            return Ok(Mutation::default());
        }
        let mut facts = Facts::gather(self, &consumer).await?;
        let doubts = ownership::doubts(pod, &facts.cluster, &self.settings);
        if doubts.binding {
            facts.refresh().await?;
        }
        let features = if doubts.features {
            Box::pin(self.api.features()).await
        } else {
            Features { selinux_mount: false }
        };
        Ok(ownership::mutate(pod, &facts.cluster, &self.settings, features))
    }

    async fn on_workload(
        &self,
        workload: &Workload,
        rule: impl FnOnce(&Cluster) -> Mutation,
    ) -> Result<Mutation, Undecided> {
        let template = workload::template(workload);
        if template.sources().is_empty() {
            return Ok(Mutation::default());
        }
        let mut facts = Facts::gather(self, &template).await?;
        facts.add_rivals();
        Ok(rule(&facts.cluster))
    }

    async fn validate_pod(&self, pod: &Pod, dry_run: bool, deadline: Instant) -> Answer {
        let pod = Arc::new(Consumer::new(pod));
        if pod.sources().is_empty() {
            return Answer::default();
        }
        let mut reserved = Vec::new();
        let answer = match self.try_pod(&pod, (!dry_run).then_some(&mut reserved), deadline).await {
            Ok(verdict) => {
                let refusal = verdict
                    .rejection()
                    .map(|conflict| Refusal::forbidden(conflict.message.clone()));
                Answer { refusal, ..Answer::warning(verdict.warnings) }
            }
            Err(cause) if self.fail_closed => {
                warn!(pod = %pod.name, %cause, "rejected without a verdict");
                let message = format!(
                    "mountguard cannot check this pod's volumes, and is set to fail closed: {cause}"
                );
                Answer {
                    refusal: Some(Refusal::unavailable(message)),
                    is_undecided: true,
                    ..Answer::default()
                }
            }
            Err(cause) => unchecked(&cause),
        };
        if answer.refusal.is_some() && !reserved.is_empty() {
            tokio::spawn(self.leases.clone().give_back(pod.uid.to_string(), reserved));
        }
        answer
    }

    async fn try_pod(
        &self,
        pod: &Arc<Consumer>,
        reserved: Option<&mut Vec<Source>>,
        deadline: Instant,
    ) -> Result<Verdict, Undecided> {
        let dry_run = reserved.is_none();
        let mut trial = in_time(deadline, Trial::open(self, pod, deadline)).await?;
        let verdict = match in_time(deadline, trial.run(reserved)).await {
            Ok(verdict) => verdict,
            // Where no mode could reject the pod, an outage must not either.
            Err(cause) => {
                Some(trial.judge()).filter(|verdict| verdict.to_reserve.is_empty()).ok_or(cause)?
            }
        };
        for conflict in verdict
            .conflicts
            .iter()
            .filter(|conflict| conflict.rejects || verdict.rejection().is_none())
        {
            let holder = conflict.holders.first().map(|holder| holder.name.to_string());
            info!(pod = %pod.name, volume = %conflict.source, holder, rejected = conflict.rejects, dry_run, "second pod");
            if let Source::Claim(claim) = &conflict.source
                && let Some(uid) = trial.cluster().claim_uid(claim).filter(|_| !dry_run)
            {
                self.events.report(claim, uid, &pod.name, conflict);
            }
        }
        Ok(verdict)
    }
}

/// For the steps that never reject, whatever the failure setting.
async fn advise(
    deadline: Instant,
    step: impl Future<Output = Result<Mutation, Undecided>>,
) -> Answer {
    match in_time(deadline, step).await {
        Ok(mutation) => Answer { mutation, ..Answer::default() },
        Err(cause) => unchecked(&cause),
    }
}

async fn in_time<T>(
    deadline: Instant,
    step: impl Future<Output = Result<T, Undecided>>,
) -> Result<T, Undecided> {
    timeout_at(deadline, step).await.unwrap_or(Err(Undecided::OutOfTime))
}

fn unchecked(cause: &Undecided) -> Answer {
    warn!(%cause, "admitted without a verdict");
    Answer { is_undecided: true, ..Answer::warning(vec![format!("admitted unchecked: {cause}")]) }
}
