//! Counts and durations for each method, since the start.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use tonic::Code;

use crate::{
    call::{Call, EndedBy},
    method::{self, Method},
    text::Text,
};

/// Those of `csi_sidecar_operations_seconds`.
pub(crate) const BUCKETS: [f64; 14] =
    [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 25.0, 50.0, 120.0, 300.0, 600.0, f64::INFINITY];
/// Past this many methods, those that are not CSI's are counted together as `OTHER`.
const MAX_METHODS: usize = 48;
const OTHER: &str = "other";
/// Percentiles saturate at a day.
const MAX_MICROS: u64 = 24 * 3600 * 1_000_000;

#[derive(Default)]
pub(crate) struct Stats(BTreeMap<Text, MethodStats>);

pub(crate) struct MethodStats {
    pub(crate) method: Method,
    pub(crate) in_flight: u64,
    pub(crate) max: Duration,
    pub(crate) by_code: Vec<Series>,
    micros: Option<Histogram<u64>>,
}

pub(crate) struct Series {
    pub(crate) code: Code,
    pub(crate) seconds: f64,
    /// Not cumulative.
    pub(crate) buckets: [u64; BUCKETS.len()],
}

impl Series {
    pub(crate) fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }
}

impl Stats {
    pub(crate) fn began(&mut self, call: &Call) {
        self.of(&call.method).in_flight += 1;
    }

    pub(crate) fn ended(&mut self, call: &Call) {
        let stats = self.of(&call.method);
        stats.in_flight = stats.in_flight.saturating_sub(1);
        if let Some(end) = call.end.as_ref().filter(|end| end.by != EndedBy::LostTrack) {
            stats.record(end.code, end.at.since(call.start));
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &MethodStats> {
        self.0.values()
    }

    fn of(&mut self, method: &Method) -> &mut MethodStats {
        let has_a_place = self.0.len() < MAX_METHODS
            || self.0.contains_key(method.path())
            || method.csi_name().is_some_and(method::is_known);
        let method = if has_a_place { method.clone() } else { Method::new(OTHER) };
        self.0.entry(method.path().clone()).or_insert_with(|| MethodStats {
            method,
            in_flight: 0,
            max: Duration::ZERO,
            by_code: Vec::new(),
            // It grows as far as the slowest call needs.
            micros: Histogram::new(2).ok(),
        })
    }
}

impl MethodStats {
    fn record(&mut self, code: Code, duration: Duration) {
        self.max = self.max.max(duration);
        if let Some(micros) = &mut self.micros {
            let value = u64::try_from(duration.as_micros()).unwrap_or(MAX_MICROS);
            // Only a histogram that cannot grow fails.
            let _ = micros.record(value.min(MAX_MICROS));
        }

        let at = self.by_code.iter().position(|series| series.code == code).unwrap_or_else(|| {
            self.by_code.push(Series { code, seconds: 0.0, buckets: Default::default() });
            self.by_code.len() - 1
        });
        let (series, seconds) = (&mut self.by_code[at], duration.as_secs_f64());
        series.seconds += seconds;
        series.buckets[BUCKETS.partition_point(|bound| *bound < seconds)] += 1;
    }

    pub(crate) fn count(&self) -> u64 {
        self.by_code.iter().map(Series::count).sum()
    }

    pub(crate) fn errors(&self) -> u64 {
        self.by_code.iter().filter(|series| series.code != Code::Ok).map(Series::count).sum()
    }

    pub(crate) fn percentile(&self, percent: f64) -> Duration {
        let micros = self.micros.as_ref().map_or(0, |micros| micros.value_at_percentile(percent));
        Duration::from_micros(micros).min(self.max)
    }
}
