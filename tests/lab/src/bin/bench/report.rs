//! Percentiles and Markdown tables.

use std::time::Duration;

#[derive(Default)]
pub(crate) struct Samples(pub Vec<Duration>);

impl Samples {
    /// In microseconds.
    pub(crate) fn percentile(&mut self, percent: usize) -> f64 {
        self.0.sort_unstable();
        self.0[(self.0.len() - 1) * percent / 100].as_secs_f64() * 1e6
    }
}

pub(crate) fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}

pub(crate) fn at_least(ratio: f64, target: f64) -> String {
    judged(ratio, ratio >= target)
}

pub(crate) fn at_most(ratio: f64, target: f64) -> String {
    judged(ratio, ratio <= target)
}

pub(crate) fn none_of(count: u64) -> String {
    format!("{count}{}", if count == 0 { "" } else { " **missed**" })
}

fn judged(ratio: f64, is_met: bool) -> String {
    let digits = if ratio < 10.0 { 2 } else { 0 };
    format!("{ratio:.digits$}{}", if is_met { "" } else { " **missed**" })
}
