//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use mountguard_certs::Tls;
use mountguard_cluster::{Index, Resource, Store};
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn admin_routes(
    index: Index<Store>,
    tls: Tls,
    metrics: Arc<Metrics>,
    leaving: CancellationToken,
) -> Router {
    let scraped = index.clone();
    let page = async move || ([(CONTENT_TYPE, OPEN_METRICS)], scrape(&scraped, &metrics));
    Router::new()
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(async move || readiness(&index, &tls, &leaving)))
        .route("/metrics", get(page))
}

/// An outage of the API server leaves us ready. It hits every replica alike, and we can still
/// answer, and say why we cannot decide.
fn readiness(
    index: &Index<Store>,
    tls: &Tls,
    leaving: &CancellationToken,
) -> (StatusCode, &'static str) {
    if leaving.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if !tls.has_certificate() {
        (StatusCode::SERVICE_UNAVAILABLE, "there is no certificate yet\n")
    } else if index.read().has_synced() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the index has not synced yet\n")
    }
}

fn scrape(index: &Index<Store>, metrics: &Metrics) -> String {
    let state = index.read();
    metrics.index_current.set(state.is_current().into());
    for (kind, count) in state.cache.counts() {
        let count = count.try_into().unwrap_or(i64::MAX);
        metrics.index_objects.get_or_create(&Resource { resource: kind.plural() }).set(count);
    }
    drop(state);
    metrics.encode()
}
