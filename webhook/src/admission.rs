//! Answering reviews, in time, whatever the API server does.

mod context;
mod decision;
mod excerpt;
mod injection;
mod pacer;
mod retry;
mod stake;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use mountguard_cluster::{Events, FeatureProbe};
use mountguard_model::{Kind, Pod, Workload};
use mountguard_policy::ownership::{self, Features};
use mountguard_policy::sharing::{self, Verdict};
use mountguard_policy::{ClusterView, Consumer, VolumeSource, gate, workload};
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

pub(crate) use self::context::Context;
use self::context::Undecided;
use self::decision::Decision;
use self::excerpt::Excerpt;
pub(crate) use self::injection::Injection;
pub(crate) use self::pacer::Pacer;
use self::stake::Stake;
use crate::answer::{Answer, Refusal, with_fix};
use crate::review::{Review, Route, Subject};

pub(crate) struct Admission {
    pub context: Context,
    pub fail_closed: bool,
    pub injection: Injection,
    pub features: FeatureProbe,
    pub events: Events,
    pub pacer: Pacer,
}

impl Admission {
    pub(crate) async fn answer(&self, route: Route, review: &Review, deadline: Instant) -> Answer {
        let Context { settings, client, .. } = &self.context;
        match (route, &review.subject) {
            (Route::Validate, Subject::NewPod(pod)) if !pod.is_mirror() => {
                self.validate_pod(pod, review.dry_run, deadline).await
            }
            (Route::Validate, Subject::Workload(workload)) => {
                let check = |cluster: &ClusterView| {
                    let (collision, warnings) = workload::check(workload, cluster, settings);
                    let mut answer = Answer::warning(warnings);
                    collision.inspect(|it| answer.warn_of(it, &it.fix));
                    answer
                };
                advise(deadline, self.on_workload(workload, check)).await
            }
            (Route::Mutate, Subject::NewPod(pod)) => {
                let name = if review.is_unnamed(&pod.metadata) {
                    retry::reuse_name(&self.context, pod, deadline).await
                } else {
                    None
                };
                let may_wait_until = (!review.dry_run && name.is_none()).then_some(deadline);
                let mut answer = advise(deadline, self.mutate_pod(pod, may_wait_until)).await;
                answer.patch.0.extend(name);
                answer
            }
            (Route::Mutate, Subject::Workload(workload)) => {
                let mutate = |cluster: &_| workload::mutate(workload, cluster, settings).into();
                advise(deadline, self.on_workload(workload, mutate)).await
            }
            (Route::Inject, Subject::DriverPod { namespace, pod }) => {
                advise(deadline, Box::pin(self.injection.mutate(namespace, pod, client))).await
            }
            _ => Answer::default(),
        }
    }

    async fn mutate_pod(
        &self,
        pod: &Pod,
        may_wait_until: Option<Instant>,
    ) -> Result<Answer, Undecided> {
        let consumer = Consumer::new(pod);
        if consumer.sources().is_empty() {
            return Ok(Answer::default());
        }
        let (settings, now) = (&self.context.settings, (self.context.leases.clock)());
        let mut excerpt = Excerpt::gather(&self.context, &consumer).await?;
        let unknowns = ownership::unknowns(pod, &excerpt.cluster, settings);
        if unknowns.binding {
            excerpt.refresh().await?;
        }
        let features = if unknowns.features {
            Box::pin(self.features.features()).await
        } else {
            Features { selinux_mount: false }
        };
        let mut mutation = ownership::mutate(pod, &excerpt.cluster, settings, features);
        let awaited = |excerpt: &Excerpt| gate::awaited(&consumer, &excerpt.cluster, settings);
        if !awaited(&excerpt).is_empty() && Box::pin(self.context.gatekeeper.is_there(now)).await {
            // Another name for its disk may yet rule that out.
            excerpt.add_rivals();
            gate::close(pod, awaited(&excerpt), now, &mut mutation);
        } else if let Some(deadline) = may_wait_until
            && self.pacer.sees_a_crowd()
            // An answer that waits may come too late, so the pod must be able to run without it.
            && ownership::only_saves_time(pod, &excerpt.cluster, settings, features)
            && !sharing::judge(&consumer, &excerpt.cluster, &[], settings, now).to_reserve.is_empty()
        {
            self.pacer.wait_turn(deadline).await;
        }
        Ok(mutation.into())
    }

    async fn on_workload(
        &self,
        workload: &Workload,
        rule: impl FnOnce(&ClusterView) -> Answer,
    ) -> Result<Answer, Undecided> {
        let template = workload::template(workload);
        if template.sources().is_empty() {
            return Ok(Answer::default());
        }
        let mut excerpt = Excerpt::gather(&self.context, &template).await?;
        excerpt.add_rivals();
        Ok(rule(&excerpt.cluster))
    }

    async fn validate_pod(&self, pod: &Pod, dry_run: bool, deadline: Instant) -> Answer {
        let pod = Arc::new(Consumer::new(pod));
        if pod.sources().is_empty() {
            return Answer::default();
        }
        let mut stake = Stake::default();
        let answer = match self.try_pod(&pod, (!dry_run).then_some(&mut stake), deadline).await {
            Ok(verdict) => {
                let refusal =
                    verdict.rejection().map(|it| Refusal::forbidden(with_fix(it, &it.fix)));
                let mut answer = Answer { refusal, ..Answer::warning(verdict.warnings) };
                for conflict in verdict.conflicts.iter().filter(|conflict| !conflict.rejects) {
                    answer.warn_of(conflict, &conflict.fix);
                }
                answer
            }
            Err(cause) if self.fail_closed => {
                warn!(pod = %pod.name, %cause, "rejected without a verdict");
                let message = format!(
                    "mountguard cannot check this pod's volumes, and is set to fail closed: {cause}"
                );
                let refusal = Some(Refusal::unavailable(message));
                Answer { refusal, is_undecided: true, ..Answer::default() }
            }
            Err(cause) => unchecked(&cause),
        };
        if answer.refusal.is_some() {
            stake.give_back(&pod, &self.context.leases);
        }
        answer
    }

    async fn try_pod(
        &self,
        pod: &Arc<Consumer>,
        stake: Option<&mut Stake>,
        deadline: Instant,
    ) -> Result<Verdict, Undecided> {
        let dry_run = stake.is_none();
        let mut decision = in_time(deadline, Decision::open(&self.context, pod, deadline)).await?;
        let verdict = match in_time(deadline, decision.run(stake)).await {
            Ok(verdict) => verdict,
            // Where no mode could reject the pod, an outage must not either.
            Err(cause) => Some(decision.judge())
                .filter(|verdict| verdict.to_reserve.is_empty())
                .ok_or(cause)?,
        };
        let is_admitted = verdict.rejection().is_none();
        for conflict in verdict.conflicts.iter().filter(|it| it.rejects || is_admitted) {
            let holder = conflict.holders.first().map(|holder| holder.name.to_string());
            info!(pod = %pod.name, volume = %conflict.source, holder, rejected = conflict.rejects, dry_run, "second pod");
            if let VolumeSource::Claim(claim) = &conflict.source
                && let Some(uid) = decision.cluster().claim_uid(claim).filter(|_| !dry_run)
            {
                // A controller's pod has no reader for a warning or a rejection, but a claim does.
                let (reason, verb) = if conflict.rejects {
                    ("SecondPodRejected", "Rejected")
                } else {
                    ("SecondPodAdmitted", "Admitted")
                };
                let note = || {
                    format!("{verb} pod {:?}: {}", pod.name.name, with_fix(conflict, &conflict.fix))
                };
                self.events.warn(&claim.of(Kind::PersistentVolumeClaim), uid, reason, note);
            }
        }
        Ok(verdict)
    }
}

/// For the steps that never reject, whatever the failure setting.
async fn advise(
    deadline: Instant,
    step: impl Future<Output = Result<Answer, Undecided>>,
) -> Answer {
    in_time(deadline, step).await.unwrap_or_else(|cause| unchecked(&cause))
}

async fn in_time<T>(
    deadline: Instant,
    step: impl Future<Output = Result<T, Undecided>>,
) -> Result<T, Undecided> {
    timeout_at(deadline, step).await.unwrap_or(Err(Undecided::OutOfTime))
}

fn unchecked(cause: &Undecided) -> Answer {
    warn!(%cause, "admitted without a verdict");
    Answer { is_undecided: true, ..Answer::warning([format!("admitted unchecked: {cause}")]) }
}
