//! Prometheus metrics. No label takes its value from a request.

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::admission::Purpose;

const BUCKETS: [f64; 12] =
    [0.0001, 0.000_25, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct Outcome {
    pub route: &'static str,
    pub outcome: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct Route {
    pub route: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct Resource {
    pub resource: &'static str,
}

pub(crate) struct Metrics {
    registry: Registry,
    pub reviews: Family<Outcome, Counter>,
    pub review_seconds: Family<Route, Histogram>,
    pub api_requests: Family<Resource, Counter>,
    pub watch_errors: Family<Resource, Counter>,
    pub index_objects: Family<Resource, Gauge>,
    pub index_current: Gauge,
    pub events_dropped: Counter,
    pub certificate_errors: Counter,
    pub handshake_errors: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("mountguard_webhook"),
            reviews: Family::default(),
            review_seconds: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            api_requests: Family::default(),
            watch_errors: Family::default(),
            index_objects: Family::default(),
            index_current: Gauge::default(),
            events_dropped: Counter::default(),
            certificate_errors: Counter::default(),
            handshake_errors: Counter::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("reviews", "Admission reviews", metrics.reviews.clone());
        registry.register(
            "review_seconds",
            "Time from a review's headers to its answer",
            metrics.review_seconds.clone(),
        );
        registry.register(
            "api_requests",
            "Requests to the API server, other than the index's",
            metrics.api_requests.clone(),
        );
        registry.register(
            "watch_errors",
            "Lists and watches that failed",
            metrics.watch_errors.clone(),
        );
        registry.register("index_objects", "Objects in the index", metrics.index_objects.clone());
        registry.register(
            "index_current",
            "1 while the index is recent enough to decide on",
            metrics.index_current.clone(),
        );
        registry.register(
            "events_dropped",
            "Events that were over the rate limit or failed",
            metrics.events_dropped.clone(),
        );
        registry.register(
            "certificate_errors",
            "Failures to renew, publish or reload certificates",
            metrics.certificate_errors.clone(),
        );
        registry.register(
            "handshake_errors",
            "TLS handshakes that either side refused",
            metrics.handshake_errors.clone(),
        );
        // An alert on a rate sees a counter's first step only if it was there before, at zero.
        for route in Purpose::ALL.map(Purpose::route) {
            for outcome in ["admitted", "warned", "patched", "rejected", "undecided", "malformed"] {
                drop(metrics.reviews.get_or_create(&Outcome { route, outcome }));
            }
        }
        metrics
    }

    pub(crate) fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
