//! Prometheus metrics.

use std::collections::HashMap;
use std::sync::Arc;

use axum::response::Response;
use itertools::{Itertools, iproduct};
use jiff::Timestamp;
use mountguard_cluster::Client;
use mountguard_log::Log;
use mountguard_model::{ObjectRef, is_object_name};
use mountguard_policy::gate::Line;
use mountguard_server::metrics::Page;
use parking_lot::Mutex;
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use strum::{IntoStaticStr, VariantArray};

const WAITS: [f64; 11] = [0.05, 0.1, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0];

#[derive(Clone, Copy, Debug, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Act {
    Explain,
    Clear,
    Event,
    Wake,
    Mark,
    Unmark,
    Taint,
    Untaint,
    Evict,
    Reserve,
    Nominate,
    Release,
    Quarantine,
    Free,
    Fail,
    Delete,
    Detach,
    Readmit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Outcome {
    Done,
    /// What it rested on has changed, so nothing was written.
    Outdated,
    Forbidden,
    Failed,
}

impl Outcome {
    /// For a step that the next one depends on.
    pub(crate) fn done(self) -> Result<(), Self> {
        if self == Self::Done { Ok(()) } else { Err(self) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct LineLabels {
    namespace: String,
    claim: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ActLabels {
    act: &'static str,
    outcome: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct StuckLabels {
    namespace: String,
    kind: &'static str,
    cause: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct SickLabels {
    pub node: String,
    pub cause: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ReasonLabels {
    reason: &'static str,
}

pub(crate) struct Metrics {
    page: Page,
    acts: Family<ActLabels, Counter>,
    /// The cause of each, and since when.
    pub stuck: Mutex<HashMap<ObjectRef, (&'static str, Timestamp)>>,
    stuck_count: Family<StuckLabels, Gauge>,
    stuck_oldest: Family<StuckLabels, Gauge>,
    pub sick_node: Family<SickLabels, Gauge>,
    failover_withheld: Family<ReasonLabels, Gauge>,
    queue_length: Family<LineLabels, Gauge>,
    queue_oldest: Family<LineLabels, Gauge>,
    pub queue_wait: Histogram,
    pub leader: Gauge,
    pub switched_off: Gauge,
    pub switch_unknown: Gauge,
    pub index_current: Gauge,
    pub passed_over: Gauge,
    pub sidecars_silent: Gauge,
}

impl Metrics {
    pub(crate) fn new(client: &Client, log: Arc<Log>) -> Self {
        let (mut page, counted) = (Page::new("mountguard_controller", log), client.metrics.clone());
        page.add("api_requests", "Requests other than lists and watches", counted.requests);
        page.add("watch_errors", "Lists and watches that failed", counted.watch_errors);
        let mut gauge = |name, help| page.add(name, help, Gauge::default());
        let metrics = Self {
            leader: gauge("leader", "1 in the replica that leads"),
            switched_off: gauge("switched_off", "1 in the leader while the off switch is set"),
            switch_unknown: gauge(
                "switch_unknown",
                "1 in a leader that cannot see the switch, and idles",
            ),
            index_current: gauge("index_current", "1 while the index is recent enough to act on"),
            passed_over: gauge("passed_over", "Objects that may be stuck, and wait for room"),
            sidecars_silent: gauge(
                "sidecars_silent",
                "Sidecars that did not answer when last asked",
            ),
            acts: page.add("acts", "Writes to other objects, by how they ended", Family::default()),
            stuck: Mutex::default(),
            stuck_count: page.add(
                "stuck",
                "Pods, claims and workloads that are stuck",
                Family::default(),
            ),
            stuck_oldest: page.add(
                "stuck_oldest_seconds",
                "How long the oldest of them has been",
                Family::default(),
            ),
            sick_node: page.add("sick_node", "1 for each node that is sick", Family::default()),
            failover_withheld: page.add(
                "failover_withheld",
                "Pods that are not failed over from a lost node",
                Family::default(),
            ),
            queue_length: page.add(
                "queue_length",
                "Pods in line for each claim",
                Family::default(),
            ),
            queue_oldest: page.add(
                "queue_oldest_seconds",
                "How long the oldest of them has waited",
                Family::default(),
            ),
            queue_wait: page.add(
                "queue_wait_seconds",
                "Time from a pod's gating to its release",
                Histogram::new(WAITS),
            ),
            page,
        };
        // An alert on a rate sees a counter's first step only if it was there before, at zero.
        for (act, outcome) in iproduct!(Act::VARIANTS, Outcome::VARIANTS) {
            drop(
                metrics.acts.get_or_create(&ActLabels { act: act.into(), outcome: outcome.into() }),
            );
        }
        metrics
    }

    pub(crate) fn count(&self, act: Act, outcome: Outcome) {
        self.acts.get_or_create(&ActLabels { act: act.into(), outcome: outcome.into() }).inc();
    }

    /// Only the replica that acts says what is wrong, so that a sum over replicas is right.
    pub(crate) fn forget_findings(&self) {
        self.stuck.lock().clear();
        self.sick_node.clear();
        self.failover_withheld.clear();
        self.sidecars_silent.set(0);
    }

    /// One reason for each pod.
    pub(crate) fn count_withheld(&self, reasons: Vec<&'static str>) {
        self.failover_withheld.clear();
        for reason in reasons {
            self.failover_withheld.get_or_create(&ReasonLabels { reason }).inc();
        }
    }

    /// In the leader alone. A pod may name its claim with any text, and a label's value is not escaped.
    pub(crate) fn count_lines<'a>(&self, lines: impl Iterator<Item = (&'a ObjectRef, &'a Line)>) {
        self.queue_length.clear();
        self.queue_oldest.clear();
        for (id, line) in lines.filter(|(id, _)| self.leader.get() == 1 && is_object_name(&id.name))
        {
            let labels =
                LineLabels { namespace: id.namespace.to_string(), claim: id.name.to_string() };
            let age = line
                .waiters()
                .next()
                .map(|it| Timestamp::now().duration_since(it.seniority.created));
            self.queue_length
                .get_or_create(&labels)
                .set(line.waiters().len().try_into().unwrap_or(i64::MAX));
            self.queue_oldest.get_or_create(&labels).set(age.unwrap_or_default().as_secs().max(0));
        }
    }

    pub(crate) fn response(&self) -> Response {
        let (now, stuck) = (Timestamp::now(), self.stuck.lock());
        let ages = stuck.iter().map(|(id, &(cause, since))| {
            let (namespace, kind) = (id.namespace.to_string(), id.kind.name());
            (StuckLabels { namespace, kind, cause }, now.duration_since(since).as_secs())
        });
        self.stuck_count.clear();
        self.stuck_oldest.clear();
        for (labels, ages) in ages.into_group_map() {
            self.stuck_count.get_or_create(&labels).set(ages.len().try_into().unwrap_or(i64::MAX));
            self.stuck_oldest.get_or_create(&labels).set(ages.into_iter().fold(0, i64::max));
        }
        self.page.response()
    }
}
