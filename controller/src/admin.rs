//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use mountguard_cluster::Index;

use crate::known::Known;
use crate::metrics::Metrics;

pub(crate) fn routes(known: Index<Known>, metrics: Arc<Metrics>) -> Router {
    let ready = {
        let known = known.clone();
        // A replica is ready once it could lead, whether or not it does.
        async move || {
            let reason = "the index is not current: the log says why\n";
            known
                .read()
                .is_current()
                .then_some("ok\n")
                .ok_or((StatusCode::SERVICE_UNAVAILABLE, reason))
        }
    };
    let page = async move || {
        let state = known.read();
        metrics.index_current.set(state.is_current().into());
        metrics
            .passed_over
            .set(state.cache.suspects.count_passed_over().try_into().unwrap_or(i64::MAX));
        metrics.count_lines(state.cache.lines.all());
        metrics.response()
    };
    Router::new()
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(page))
}
