//! From a release that had no controller, and back to it.

use std::fs;

use mountguard_lab::install::{CONTROLLER_PODS, NAMESPACE};
use mountguard_lab::objects::{parse_all, pod};
use mountguard_lab::process::sh;
use mountguard_lab::wait::until;
use mountguard_lab::{api, lab};
use serde_json::{Value, json};

use super::rendering::render;
use crate::queue::steps::{await_queued, join, line};
use crate::shared::set_chart;

crate::harness::tests! {
    Lab: the_old_values_render_what_the_new_defaults_do,
    Kubelets Alone: a_rollback_strands_no_pod_and_reusing_the_old_values_starts_the_controller,
}

/// Returns the folder of a copy of the chart.
fn with_old_defaults() -> String {
    let folder = lab::scratch("old-chart").display().to_string();
    let values = lab::source("tests/lab/manifests/values-before-controller.yaml");
    let chart = lab::source("deploy/chart");
    sh(&format!("cp -r '{chart}/.' '{folder}' && cp '{values}' '{folder}/values.yaml'"));
    folder
}

fn the_old_values_render_what_the_new_defaults_do() {
    let chart = with_old_defaults();
    for flags in [
        "",
        "--set controller.sickNode=move,sidecar.wrongDevice=refuse",
        "--set controller.enabled=false",
        "--set rwo=queue",
        "--set controller.failover=fenced",
        "--set sidecar.drivers.gcePd.enabled=true,monitoring.alerts=true,monitoring.serviceMonitor=true",
    ] {
        let old = sh(&format!(
            "helm template mountguard '{chart}' -n mountguard --set image.registry=localhost {flags}"
        ));
        assert!(old == render(flags).stdout, "{flags}");
    }
}

fn a_rollback_strands_no_pod_and_reusing_the_old_values_starts_the_controller() {
    let (space, old) = (line(), with_old_defaults());
    let helm = |arguments: &str| sh(&format!("helm -n {NAMESPACE} {arguments}"));
    let values = parse_all(&helm("get values mountguard -o yaml")).remove(0);
    fs::write(format!("{old}/own.json"), values.with(json!({"controller": null})).0.to_string())
        .unwrap();
    sh(&format!("rm '{old}'/templates/controller/*.yaml"));
    sh("kubectl mountguard release -A");
    join(&space, "late");
    helm(&format!("upgrade mountguard '{old}' -f '{old}/own.json' --wait"));
    until("the controller to go", || api::list("Pod", NAMESPACE, CONTROLLER_PODS).is_empty());
    space.await_ready("waiter");
    // One that came in between keeps what it was told, and the command needs nothing of ours.
    await_queued(&space, "late", "pvc/data");
    assert!(sh("kubectl mountguard status").contains("stranded, since"));
    sh("kubectl mountguard release -A");
    space.await_ready("late");
    space.label("mountguard.io/rwo", "deny");
    space.create(&pod("db").claiming("typo"));

    helm(&format!("upgrade mountguard '{}' --reuse-values --wait", lab::source("deploy/chart")));
    let values: Value = serde_json::from_str(&helm("get values mountguard -a -o json")).unwrap();
    assert_eq!(values.get("controller"), None);
    space.event("VolumeStuck", "claim-not-found");

    set_chart("");
    until("the replicas with the default values to go", || {
        api::list("Pod", NAMESPACE, CONTROLLER_PODS).len() == 2
    });
}
