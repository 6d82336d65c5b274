//! The chart: what it renders, and what happens once it is installed.

pub(crate) mod injection;
pub(crate) mod lifecycle;
pub(crate) mod monitoring;
pub(crate) mod rendering;

use mountguard_lab::lab;
use mountguard_lab::process::{Output, try_sh};

fn render(flags: &str) -> Output {
    try_sh(&format!(
        "helm template mountguard '{}' -n mountguard --set image.registry=localhost {flags}",
        lab::source("deploy/chart")
    ))
}
