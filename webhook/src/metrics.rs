//! Prometheus metrics. No label takes its value from a request.

use std::sync::Arc;

use mountguard_cluster::{Client, Resource};
use mountguard_log::Log;
use mountguard_server::metrics::Page;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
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
    pub page: Page,
    pub reviews: Family<Outcome, Counter>,
    pub review_seconds: Family<RouteLabel, Histogram>,
    pub paced_pods: Counter,
    pub index_objects: Family<Resource, Gauge>,
    pub index_current: Gauge,
    pub stepped_aside: Gauge,
    pub gated_pods: Gauge,
    pub leader_fresh: Gauge,
    pub certificate_errors: Counter,
    pub handshake_errors: Counter,
}

impl Metrics {
    pub(crate) fn new(client: &Client, log: Arc<Log>) -> Self {
        let (mut page, counted) = (Page::new("mountguard_webhook", log), client.metrics.clone());
        page.add(
            "api_requests",
            "Requests to the API server, other than the index's and Events",
            counted.requests,
        );
        page.add("watch_errors", "Lists and watches that failed", counted.watch_errors);
        page.add(
            "events_dropped",
            "Events that were over the rate limit or failed",
            counted.events_dropped,
        );
        let seconds = Family::new_with_constructor((|| Histogram::new(BUCKETS)) as fn() -> _);
        let metrics = Self {
            reviews: page.add("reviews", "Admission reviews", Family::default()),
            review_seconds: page.add(
                "review_seconds",
                "Time from a review's headers to its answer",
                seconds,
            ),
            paced_pods: page.add(
                "paced_pods",
                "Creates that were held back to spread a burst",
                Counter::default(),
            ),
            index_objects: page.add("index_objects", "Objects in the index", Family::default()),
            index_current: page.add(
                "index_current",
                "1 while the index is recent enough to decide on",
                Gauge::default(),
            ),
            stepped_aside: page.add(
                "stepped_aside",
                "1 while this replica is unwell and leaves reviews to the others",
                Gauge::default(),
            ),
            gated_pods: page.add("gated_pods", "Pods behind our scheduling gate", Gauge::default()),
            leader_fresh: page.add(
                "leader_fresh",
                "1 while a controller leads that releases them",
                Gauge::default(),
            ),
            certificate_errors: page.add(
                "certificate_errors",
                "Failures to renew, publish or reload certificates",
                Counter::default(),
            ),
            handshake_errors: page.add(
                "handshake_errors",
                "TLS handshakes that either side refused",
                Counter::default(),
            ),
            page,
        };
        // An alert on a rate sees a counter's first step only if it was there before, at zero.
        for route in Route::VARIANTS.iter().map(Into::into) {
            for outcome in OUTCOMES {
                drop(metrics.reviews.get_or_create(&Outcome { route, outcome }));
            }
        }
        metrics
    }
}
