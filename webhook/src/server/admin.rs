//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use http::StatusCode;
use jiff::Timestamp;
use mountguard_cluster::{Gatekeeper, Resource};

use super::readiness::Readiness;
use crate::metrics::Metrics;
use crate::standing;

pub(crate) fn admin_routes(
    readiness: Readiness,
    gatekeeper: Gatekeeper,
    metrics: Arc<Metrics>,
) -> Router {
    let unavailable = |why| (StatusCode::SERVICE_UNAVAILABLE, why);
    let ready =
        async move |State(it): State<Readiness>| it.check().map(|()| "ok\n").map_err(unavailable);
    let health =
        async move |State(it): State<Readiness>| it.health().map(<&str>::from).map_err(unavailable);
    let page = async move |State(it)| {
        metrics.leader_fresh.set(gatekeeper.is_seen(Timestamp::now()).into());
        scrape(&it, &metrics)
    };
    Router::new()
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route(standing::PATH, get(health))
        .route("/metrics", get(page))
        .with_state(readiness)
}

fn scrape(Readiness { index, monitor, .. }: &Readiness, metrics: &Metrics) -> Response {
    metrics.stepped_aside.set(monitor.standing().is_aside().into());
    let state = index.read();
    metrics.index_current.set(state.is_current().into());
    metrics.gated_pods.set(state.cache.count_gated().try_into().unwrap_or(i64::MAX));
    for (kind, count) in state.cache.counts() {
        let count = count.try_into().unwrap_or(i64::MAX);
        metrics.index_objects.get_or_create(&Resource { resource: kind.plural() }).set(count);
    }
    drop(state);
    metrics.page.response()
}
