//! Prometheus metrics. No label takes its value from a request.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mountguard_cluster::{Client, Resource};
use mountguard_log::Log;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use strum::VariantArray;

use crate::review::Route;

const BUCKETS: [f64; 12] =
    [0.0001, 0.000_25, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0];

const OUTCOMES: [&str; 7] =
    ["admitted", "warned", "patched", "rejected", "undecided", "returned", "malformed"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct Outcome {
    pub route: &'static str,
    pub outcome: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct RouteLabel {
    pub route: &'static str,
}

pub(crate) struct Metrics {
    registry: Registry,
    pub reviews: Family<Outcome, Counter>,
    pub review_seconds: Family<RouteLabel, Histogram>,
    pub index_objects: Family<Resource, Gauge>,
    pub index_current: Gauge,
    pub stepped_aside: Gauge,
    pub certificate_errors: Counter,
    pub handshake_errors: Counter,
    log: Arc<Log>,
    log_lines_dropped: Counter,
}

impl Metrics {
    pub(crate) fn new(client: &Client, log: Arc<Log>) -> Self {
        fn add<M: Metric + Clone>(to: &mut Registry, name: &str, help: &str, metric: M) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("mountguard_webhook");
        let (to, counted) = (&mut registry, client.metrics.clone());
        add(
            to,
            "api_requests",
            "Requests to the API server, other than the index's",
            counted.requests,
        );
        add(to, "watch_errors", "Lists and watches that failed", counted.watch_errors);
        add(
            to,
            "events_dropped",
            "Events that were over the rate limit or failed",
            counted.events_dropped,
        );
        let seconds = Family::new_with_constructor((|| Histogram::new(BUCKETS)) as fn() -> _);
        let metrics = Self {
            reviews: add(to, "reviews", "Admission reviews", Family::default()),
            review_seconds: add(
                to,
                "review_seconds",
                "Time from a review's headers to its answer",
                seconds,
            ),
            index_objects: add(to, "index_objects", "Objects in the index", Family::default()),
            index_current: add(
                to,
                "index_current",
                "1 while the index is recent enough to decide on",
                Gauge::default(),
            ),
            stepped_aside: add(
                to,
                "stepped_aside",
                "1 while this replica is unwell and leaves reviews to the others",
                Gauge::default(),
            ),
            log_lines_dropped: add(
                to,
                "log_lines_dropped",
                "Lines that standard error did not take",
                Counter::default(),
            ),
            certificate_errors: add(
                to,
                "certificate_errors",
                "Failures to renew, publish or reload certificates",
                Counter::default(),
            ),
            handshake_errors: add(
                to,
                "handshake_errors",
                "TLS handshakes that either side refused",
                Counter::default(),
            ),
            registry,
            log,
        };
        // An alert on a rate sees a counter's first step only if it was there before, at zero.
        for route in Route::VARIANTS.iter().map(Into::into) {
            for outcome in OUTCOMES {
                drop(metrics.reviews.get_or_create(&Outcome { route, outcome }));
            }
        }
        metrics
    }

    pub(crate) fn encode(&self) -> String {
        self.log_lines_dropped.inner().fetch_max(self.log.dropped(), Ordering::Relaxed);
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
