//! What a client counts. The program that owns it names and serves them.

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct Resource {
    pub resource: &'static str,
}

#[derive(Clone, Default)]
pub struct Metrics {
    /// All but Events, and the lists and watches that fill a cache.
    pub requests: Family<Resource, Counter>,
    pub watch_errors: Family<Resource, Counter>,
    pub events_dropped: Counter,
}
