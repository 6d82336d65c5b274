//! One line, from its first pod until its last has left.

use std::sync::Arc;
use std::time::Duration;

use mountguard_cluster::{Error, LIFETIME};
use mountguard_model::{ObjectRef, Text};
use mountguard_policy::gate::{Holding, Obstacle, Wait, Waiter, decide};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{error, warn};

use super::desk::Desk;
use super::inquiry::{Findings, Inquiry};
use super::release;
use super::situation::Situation;
use crate::metrics::Outcome;

/// Even if nothing changes, since a holder becomes overdue with time alone.
const MAX_PAUSE: Duration = Duration::from_mins(1);
/// No watch tells of a change to a Lease.
const WHILE_RESERVED: Duration = Duration::from_secs(2);
const AFTER_CONFLICT: Duration = Duration::from_millis(50);
/// Any more are no race, and count as failures.
const MAX_CONFLICTS: u32 = 20;
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// So that a thousand pods that join a line are not a thousand hearings.
const WHILE_WAITING: Duration = Duration::from_millis(100);

enum Next {
    /// Sooner if the facts change.
    Within(Duration),
    After(Duration),
    /// Another pod than the one that was asked about is next.
    Instead(Arc<Waiter>),
}

struct Hearing<'a> {
    desk: &'a Desk<'a>,
    claim: &'a ObjectRef,
    situation: watch::Sender<Option<Situation>>,
    /// Since the last release.
    conflicts: u32,
}

pub(super) async fn until_empty(
    desk: &Desk<'_>,
    claim: &ObjectRef,
    situation: watch::Sender<Option<Situation>>,
) {
    let (mut hearing, mut chosen) = (Hearing { desk, claim, situation, conflicts: 0 }, None);
    let oldest = || desk.context.known.read().cache.lines.of(claim)?.waiters().next().cloned();
    while let Some(waiter) = chosen.take().or_else(oldest) {
        let (inquiry, started) = (Inquiry::new(desk, &claim.namespace), Instant::now());
        // Boxed, so that the lines that wait stay small.
        let heard = Box::pin(hearing.hear(&inquiry, &waiter)).await;
        match heard.unwrap_or_else(|error| hearing.fail(&waiter, &error)) {
            Next::Instead(other) => chosen = Some(other),
            Next::After(pause) => sleep(pause).await,
            Next::Within(pause) => {
                let is_waiting = hearing.situation.borrow().is_some();
                drop(timeout(pause, inquiry.outdated()).await);
                if is_waiting {
                    tokio::time::sleep_until(started + WHILE_WAITING).await;
                }
            }
        }
    }
}

impl Hearing<'_> {
    async fn hear(&mut self, inquiry: &Inquiry<'_>, waiter: &Arc<Waiter>) -> Result<Next, Error> {
        let (desk, name) = (self.desk, &self.claim.name);
        let _locks = desk.lock(&self.claim.namespace, &waiter.claims).await;
        let _turn = desk.turns.acquire().await;
        let findings = inquiry.about(waiter).await?;
        let (Some(claim), Some(books)) =
            (findings.facts.claims.get(name), findings.books.get(name))
        else {
            return Ok(Next::After(AFTER_CONFLICT));
        };
        let pod = match (&claim.next, &findings.pod) {
            (None, _) => return Ok(Next::Within(Duration::ZERO)),
            (Some(next), _) if next != waiter => return Ok(Next::Instead(next.clone())),
            // The watch has yet to show that it has left.
            (_, None) => return Ok(Next::Within(MAX_PAUSE)),
            (_, Some(pod)) => pod,
        };
        let now = desk.context.now();
        match reserved_by_a_newer_release(&findings, now)
            .map_or_else(|| decide(pod, &findings.facts, &desk.modes, now), Err)
        {
            Ok(_) if !desk.context.known.read().is_current() => Ok(Next::After(AFTER_FAILURE)),
            Ok(release) => Ok(match release::carry_out(desk, pod, &release, &findings).await {
                Ok(()) => {
                    self.conflicts = 0;
                    self.situation.send_replace(None);
                    Next::Within(MAX_PAUSE)
                }
                Err(Outcome::Outdated) if self.conflicts < MAX_CONFLICTS => {
                    self.conflicts += 1;
                    Next::After(AFTER_CONFLICT)
                }
                Err(_) => self.give_up_for_now(waiter),
            }),
            Err(wait) => {
                release::adopt(desk, claim, books).await;
                let until =
                    wait.obstacle.until().and_then(|it| it.duration_since(now).try_into().ok());
                let is_reserved =
                    matches!(wait.obstacle, Obstacle::Held { how: Holding::ReservedUntil(_), .. });
                let longest = if is_reserved { WHILE_RESERVED } else { MAX_PAUSE };
                self.report(
                    waiter,
                    Some(wait),
                    claim.pods().next().map(|it| it.metadata.name.clone()),
                );
                Ok(Next::Within(longest.min(until.unwrap_or(longest))))
            }
        }
    }

    fn fail(&self, waiter: &Arc<Waiter>, error: &Error) -> Next {
        let (object, namespace) = (self.claim.to_string(), &*self.claim.namespace);
        if let Some(403) = error.code() {
            error!(object, namespace, %error, "a right is missing");
        } else {
            warn!(object, namespace, %error, "cannot tell whose turn it is");
        }
        self.give_up_for_now(waiter)
    }

    fn give_up_for_now(&self, waiter: &Arc<Waiter>) -> Next {
        self.report(waiter, None, None);
        Next::After(AFTER_FAILURE)
    }

    fn report(&self, next: &Arc<Waiter>, wait: Option<Wait>, holder: Option<Text>) {
        self.situation.send_modify(|situation| {
            let same = situation.take().filter(|it| it.next == *next && it.wait == wait);
            let since = same.map_or_else(Instant::now, |it| it.since);
            *situation = Some(Situation { next: next.clone(), wait, holder, since });
        });
    }
}

/// Its Lease may list pods that we cannot read, and must not be overwritten.
fn reserved_by_a_newer_release(findings: &Findings, now: jiff::Timestamp) -> Option<Wait> {
    let (claim, _) =
        findings.books.iter().find(|(_, it)| it.reservations.newer_format.is_some())?;
    let how = Holding::ReservedUntil(now + LIFETIME);
    Some(Wait {
        claim: claim.clone(),
        obstacle: Obstacle::Held { pod: Text::default(), node: None, how },
    })
}
