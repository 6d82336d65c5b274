//! The routes that the API server calls.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::StatusCode;
use http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER};
use jiff::SignedDuration;
use strum::VariantArray;
use tokio::time::{Instant, timeout_at};
use tracing::warn;

use super::body::{MAX_BODY_MIB, read};
use super::readiness::Readiness;
use crate::admission::Admission;
use crate::answer::Answer;
use crate::metrics::{Metrics, Outcome, RouteLabel};
use crate::review::{Review, Route};
use crate::standing::Monitor;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

/// Once we are out of service, each answer closes its connection. The API server then dials another
/// replica, and has no idle connection for our exit to break under a request.
pub(crate) fn review_routes(
    admission: Admission,
    metrics: &Arc<Metrics>,
    readiness: &Readiness,
) -> Router {
    let add = |router: Router<_>, &route: &Route| {
        let (metrics, readiness) = (metrics.clone(), readiness.clone());
        let handler = async move |State(admission): State<Arc<Admission>>, request| {
            let response = handle(route, &admission, &readiness.monitor, &metrics, request).await;
            (readiness.is_out_of_service().then_some([(CONNECTION, "close")]), response)
        };
        router.route(&format!("/{}", <&str>::from(route)), post(handler))
    };
    Route::VARIANTS.iter().fold(Router::new(), add).with_state(Arc::new(admission))
}

async fn handle(
    route: Route,
    admission: &Admission,
    monitor: &Monitor,
    metrics: &Metrics,
    request: Request,
) -> Response {
    let label: &str = route.into();
    let started = Instant::now();
    let timeout = timeout(request.uri().query());
    // The API server's hanging up drops this future, and that review must be counted too.
    let mut counted = scopeguard::guard(None, |outcome: Option<_>| {
        let outcome = outcome.unwrap_or_else(|| {
            warn!(route = label, "the API server hung up before the answer");
            "undecided"
        });
        metrics.reviews.get_or_create(&Outcome { route: label, outcome }).inc();
        let seconds = started.elapsed().as_secs_f64();
        metrics.review_seconds.get_or_create(&RouteLabel { route: label }).observe(seconds);
    });
    let (outcome, response) = match receive(route, request.into_body(), started + timeout).await {
        Ok(review) => {
            // The rest is for the answer's way back, and for the time before we saw the request.
            let deadline = started + timeout * 7 / 8;
            let answer = pin!(admission.answer(route, &review, deadline));
            match unless_relieved(monitor, deadline, answer).await {
                Some(answer) => {
                    let json =
                        answer.to_json(&review.uid).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
                    (answer.outcome(), ([(CONTENT_TYPE, "application/json")], json).into_response())
                }
                None => ("returned", try_another_replica()),
            }
        }
        Err(cause) => {
            warn!(route = label, %cause, "bad request");
            let (outcome, status) = cause.outcome_and_status();
            (outcome, (status, format!("{cause}\n")).into_response())
        }
    };
    *counted = Some(outcome);
    response
}

/// A review that cannot be decided is often the first sign of trouble, so it is worth a fresh check.
async fn unless_relieved(
    monitor: &Monitor,
    deadline: Instant,
    answer: impl Future<Output = Answer>,
) -> Option<Answer> {
    if monitor.standing().sends_back() {
        return None;
    }
    let answer = tokio::select! {
        biased;
        answer = answer => answer,
        () = monitor.relieved() => return None,
    };
    if !answer.is_undecided {
        return Some(answer);
    }
    let standing = timeout_at(deadline, monitor.fresh_standing()).await;
    (!standing.unwrap_or_else(|_| monitor.standing()).sends_back()).then_some(answer)
}

/// The API server sends the review again at once, up to ten times, and each new connection may reach
/// another replica. That covers the seconds until this one has left the Service.
fn try_another_replica() -> Response {
    let why = "this replica of mountguard is not following the API server, and another is\n";
    (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "0")], why).into_response()
}

#[derive(Debug, thiserror::Error)]
enum Unread {
    #[error("{0:.512}")]
    Malformed(String),
    #[error("the body is larger than {MAX_BODY_MIB} MiB")]
    TooLarge,
    #[error("cannot read the body: {0}")]
    CutOff(axum::Error),
    #[error("the body did not arrive in time")]
    Late,
}

impl Unread {
    /// Nothing need be wrong with a review that an overloaded API server fails to finish.
    fn outcome_and_status(&self) -> (&'static str, StatusCode) {
        match self {
            Self::Malformed(_) => ("malformed", StatusCode::BAD_REQUEST),
            Self::TooLarge => ("malformed", StatusCode::PAYLOAD_TOO_LARGE),
            Self::CutOff(_) => ("undecided", StatusCode::BAD_REQUEST),
            Self::Late => ("undecided", StatusCode::REQUEST_TIMEOUT),
        }
    }
}

async fn receive(route: Route, body: Body, deadline: Instant) -> Result<Review, Unread> {
    let bytes = timeout_at(deadline, read(body)).await.map_err(|_| Unread::Late)?;
    let bytes = bytes.map_err(Unread::CutOff)?.ok_or(Unread::TooLarge)?;
    Review::parse(&bytes, route).map_err(|cause| Unread::Malformed(cause.to_string()))
}

/// The API server says how long it will wait, as in `?timeout=2s`.
fn timeout(query: Option<&str>) -> Duration {
    let stated =
        query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("timeout=")));
    let stated =
        stated.and_then(|text| Duration::try_from(text.parse::<SignedDuration>().ok()?).ok());
    stated.filter(|it| !it.is_zero()).map_or(DEFAULT_TIMEOUT, |it| it.min(MAX_TIMEOUT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_comes_from_the_query() {
        for (query, millis) in [
            (None, 2000),
            (Some("timeout=10s"), 10_000),
            (Some("a=b&timeout=500ms"), 500),
            (Some("timeout=9999h"), 30_000),
            (Some("timeout=0s"), 2000),
            (Some("timeout=-1s"), 2000),
            (Some("timeout=soon"), 2000),
        ] {
            assert_eq!(timeout(query), Duration::from_millis(millis), "{query:?}");
        }
    }
}
