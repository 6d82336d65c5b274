//! One fix, from its plan to its pod.

use std::time::Duration;

use anyhow::anyhow;
use itertools::Itertools;
use mountguard_diagnosis::words::{duration, list};
use mountguard_model::Text;
use tokio::time::{Instant, sleep, timeout};

use super::consent;
use super::goal::{Goal, Vigil};
use super::halt::{Halt, MAX_ATTEMPTS, refuse};
use super::plan::Plan;
use super::render::Log;
use super::report::{Outcome, Trouble};
use super::survey::{Question, Survey, Work, diagnose};
use crate::connection::Connection;

/// Each look lists a namespace's pods, so they get rarer.
const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const MAX_GOALS_EXPLAINED: usize = 5;

pub(super) struct Course<'a> {
    pub cluster: &'a Connection,
    pub question: &'a Question,
    pub log: Log<'a>,
}

/// What the person has agreed to.
struct Shown {
    uid: Option<Text>,
    causes: Vec<Trouble>,
    work: Work,
}

impl Course<'_> {
    pub(super) async fn run(
        &mut self,
        is_dry: bool,
        is_agreed: bool,
        patience: Duration,
    ) -> Result<Outcome, Halt> {
        let (client, object) = (&self.cluster.client, &self.question.object);
        let not_found = || anyhow!("{object} was not found. Is it in another namespace?");
        let Survey { uid, causes, left_alone, work } =
            Survey::take(self.cluster, self.question).await?.ok_or_else(not_found)?;
        let report = &mut self.log.report;
        (report.causes, report.prospect.left_alone) = (causes.clone(), left_alone);
        if let Ok(Some((_, plan))) = &work {
            report.prospect = plan.prospect.clone();
        }
        let must_ask = !is_dry && !is_agreed && !report.prospect.steps.is_empty();
        // Its own error would pass for a reader that has had enough, which is a success.
        self.log
            .plan(must_ask && consent::can_ask())
            .map_err(|it| anyhow!("could not show the plan: {it}"))?;
        let Some((work, plan)) = work? else {
            return Ok(if causes.is_empty() { Outcome::Healthy } else { Outcome::NoRemedy });
        };
        if self.question.says_off && !matches!(work, Work::Node(_)) {
            self.cluster.note("--powered-off has no bearing on this plan".into());
        }

        self.check_rights(&plan).await?;
        let vigil = Vigil::begin(client, &plan.goals).await?;
        if is_dry {
            return Ok(Outcome::Planned);
        } else if must_ask && !consent::can_ask() {
            return Ok(Outcome::Unconfirmed);
        } else if must_ask && !consent::ask().await {
            return Ok(Outcome::Declined);
        }
        let work = self.apply(&Shown { uid, causes, work }).await?;
        self.wait(&work, vigil, patience).await
    }

    /// So that it does not stop halfway for want of one.
    async fn check_rights(&mut self, plan: &Plan) -> Result<(), Halt> {
        let mut missing = Vec::new();
        for right in &plan.rights {
            match self.cluster.client.has_right(right).await {
                Ok(has_it) => missing.extend((!has_it).then(|| right.to_string())),
                Err(error) => {
                    self.cluster.if_allowed::<()>("check your rights beforehand", Err(error))?;
                    break;
                }
            }
        }
        let missing = missing.into_iter().unique().collect_vec();
        let complaint = Halt::Forbidden(format!("you may not {}", missing.join(", ")));
        self.log.report.missing_rights = missing;
        if self.log.report.missing_rights.is_empty() { Ok(()) } else { Err(complaint) }
    }

    async fn apply(&mut self, shown: &Shown) -> Result<Work, Halt> {
        for _ in 0..MAX_ATTEMPTS {
            let work = self.survey_again(shown).await?;
            self.log.has_begun = true;
            match work.apply(&shown.work, &self.cluster.client, &mut self.log).await {
                Err(Halt::Outdated) => {}
                applied => return applied.map(|()| work),
            }
        }
        Err(Halt::Outdated)
    }

    async fn survey_again(&self, shown: &Shown) -> Result<Work, Halt> {
        let (survey, object) =
            (Survey::take(self.cluster, self.question).await?, &self.question.object);
        // A node that has stirred changes all the rest, and is the reason to give.
        if let Work::Node(failover) = &shown.work {
            failover.check_life(&self.cluster.client).await?;
        }
        let Some(Survey { uid, causes, work, .. }) = survey else {
            return refuse(format!("{object} has been deleted"));
        };
        if uid != shown.uid {
            return refuse(format!("{object} has been replaced by another of that name"));
        }
        let is_the_same = causes.is_empty() && shown.causes.is_empty()
            || causes
                .iter()
                .cartesian_product(&shown.causes)
                .any(|(now, then)| now.name() == then.name());
        match (work, causes.first()) {
            (Ok(Some((work, _))), _) if is_the_same => Ok(work),
            (Err(halt), _) if is_the_same || !matches!(halt, Halt::Refused(_)) => Err(halt),
            (_, Some(now)) if !is_the_same => refuse(format!("the cause is now {}", now.name())),
            (_, Some(_)) => refuse(format!("the remedy no longer applies to {object}")),
            (_, None) => refuse(format!("{object} no longer needs it")),
        }
    }

    async fn wait(
        &mut self,
        work: &Work,
        mut vigil: Vigil,
        patience: Duration,
    ) -> Result<Outcome, Halt> {
        let client = &self.cluster.client;
        if vigil.open.is_empty() {
            return Ok(Outcome::Fixed);
        }
        let rejected = if let Work::Rollout(it) = work { it.rejected.as_ref() } else { None };
        if patience.is_zero() {
            let again = "Its new pod may take 17 minutes to come. Once the old one has gone, run fix again to have it now.";
            self.log.report.prospect.afterwards.extend(rejected.map(|_| again.into()));
            return Ok(Outcome::Applied);
        }
        let limit = duration(patience.try_into().unwrap_or(jiff::SignedDuration::MAX));
        self.log.say(&format!("Waiting up to {limit} for {}.", list(&vigil.open)));
        let (began, mut last_error) = (Instant::now(), None);
        let watch = async {
            if let Some(wake) = rejected {
                wake.apply(client, true, &mut self.log).await?;
            }
            loop {
                // The writes are made, so an outage is only more to wait for.
                last_error = vigil.look(client).await.err();
                if vigil.open.is_empty() {
                    return Ok::<_, Halt>(());
                }
                sleep((began.elapsed() / 10).clamp(MIN_PAUSE, MAX_PAUSE)).await;
            }
        };
        let watched = timeout(patience, watch).await;
        self.log.report.running = vigil.running.iter().sorted().map(Into::into).collect();
        if let Ok(ended) = watched {
            return ended.map(|()| Outcome::Fixed);
        }
        if let Some(error) = last_error {
            self.cluster
                .note(format!("could not look for the pod: {}", self.cluster.describe(error)));
        }
        self.explain(&vigil.open).await;
        Ok(Outcome::TimedOut)
    }

    async fn explain(&mut self, open: &[Goal]) {
        let report = &mut self.log.report;
        report.awaited = open.iter().map(ToString::to_string).collect();
        for id in open.iter().map(Goal::subject).unique().take(MAX_GOALS_EXPLAINED) {
            match diagnose(self.cluster, id).await {
                Ok(found) => {
                    report
                        .held_by
                        .extend(found.into_iter().flat_map(|it| it.causes).map(|it| it.0));
                }
                Err(error) => {
                    return self
                        .cluster
                        .note(format!("could not see what holds {id} up: {error:#}"));
                }
            }
        }
    }
}
