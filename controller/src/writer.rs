//! The one way by which the controller changes anything.

use std::sync::Arc;
use std::time::Duration;

use mountguard_cluster::{Error, Term};
use mountguard_model::ObjectRef;
use tracing::{debug, error, info, warn};

use crate::metrics::{Act, Metrics, Outcome};
use crate::pace::Pace;

const WRITES_PER_SECOND: u32 = 50;
/// What a Lease outlasts its holder's term by.
const WRITE_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Writer {
    metrics: Arc<Metrics>,
    /// None in a clean-up, which has seized the Lease.
    term: Option<Term>,
    pace: Pace,
}

impl Writer {
    pub(crate) fn new(metrics: Arc<Metrics>, term: Option<Term>) -> Self {
        Self { metrics, term, pace: Pace::per_second(WRITES_PER_SECOND) }
    }

    /// For writes that must not wait behind this one's.
    pub(crate) fn with_own_pace(&self, per_second: u32) -> Self {
        Self {
            metrics: self.metrics.clone(),
            term: self.term.clone(),
            pace: Pace::per_second(per_second),
        }
    }

    /// Sends a write when its turn comes, if we still lead. It is counted and logged.
    pub(crate) async fn act(
        &self,
        act: Act,
        about: &ObjectRef,
        write: impl Future<Output = Result<(), Error>>,
    ) -> Outcome {
        self.pace.turn().await;
        if self.term.as_ref().is_some_and(|term| !term.holds()) {
            return Outcome::Outdated;
        }
        let answer = tokio::time::timeout(WRITE_TIMEOUT, write).await;
        let answer = answer.unwrap_or(Err(Error::TimedOut(WRITE_TIMEOUT)));
        let outcome = match &answer {
            Ok(()) => Outcome::Done,
            Err(error) if error.is_outdated() => Outcome::Outdated,
            // A namespace that is being deleted takes no new Event.
            Err(Error::Refused { message, .. }) if message.contains("is being terminated") => {
                Outcome::Outdated
            }
            Err(error) if error.code() == Some(403) => Outcome::Forbidden,
            Err(_) => Outcome::Failed,
        };
        self.metrics.count(act, outcome);

        let (act, object, namespace) = (<&str>::from(act), about.to_string(), &*about.namespace);
        let error = answer.err().map(tracing::field::display);
        match outcome {
            Outcome::Done => info!(act, object, namespace, "acted"),
            Outcome::Outdated => debug!(act, object, namespace, error, "it has changed meanwhile"),
            Outcome::Forbidden => error!(act, object, namespace, error, "a right is missing"),
            Outcome::Failed => warn!(act, object, namespace, error, "could not act"),
        }
        outcome
    }
}
