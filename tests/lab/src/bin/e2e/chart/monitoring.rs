//! The alerts and the dashboard, against a real Prometheus.

use std::fs;

use mountguard_lab::objects::{disk, parse_all, pod};
use mountguard_lab::process::{Process, sh, try_sh_with};
use mountguard_lab::wait::until;
use mountguard_lab::{api, install, lab};
use serde_json::{Value, json};

use super::rendering::render;
use crate::queue::steps::line;
use crate::shared::installed;

crate::harness::tests! {
    Lab: the_alerts_pass_promtool,
    Kubelets: every_query_finds_data_in_the_labs_metrics,
}

/// The lab's network is its own, so this port is free.
const PROMETHEUS: &str = "127.0.0.1:9090";

fn the_alerts_pass_promtool() {
    sh(&format!(
        "'{}' with monitoring promtool test rules '{}'/*alerts.test.yaml",
        lab::source("tests/cluster/lab"),
        lab::source("deploy")
    ));
}

/// What the Prometheus Operator makes of the monitors. Debian's Prometheus cannot discover
/// pods, so they are listed with the labels that discovery would give them.
fn scrape_configs(pod_monitor: &Value) -> Value {
    let sidecars = [Some("node-1"), Some("node-2"), None].map(|node| {
        let pod = install::driver_pod(node);
        let labels = json!({
            "__meta_kubernetes_pod_container_name": pod["spec"]["initContainers"][0]["name"],
            "__meta_kubernetes_pod_ip": pod["status"]["podIP"],
            "__meta_kubernetes_pod_node_name": pod["spec"]["nodeName"],
            "__meta_kubernetes_pod_annotation_mountguard_io_metrics_port":
                pod["metadata"]["annotations"]["mountguard.io/metrics-port"],
        });
        json!({"targets": [pod["status"]["podIP"]], "labels": labels})
    });
    let relabelings = pod_monitor["spec"]["podMetricsEndpoints"][0]["relabelings"].to_string();
    let relabelings: Value = serde_json::from_str(
        &relabelings
            .replace("sourceLabels", "source_labels")
            .replace("targetLabel", "target_label"),
    )
    .unwrap();
    let replicas = |labels| {
        let pods = api::list("Pod", install::NAMESPACE, labels);
        let address = |pod: &Value| format!("{}:8080", pod["status"]["podIP"].as_str().unwrap());
        let targets: Vec<_> = pods.iter().map(address).collect();
        json!([{"targets": targets, "labels": {"namespace": install::NAMESPACE}}])
    };
    json!([
        {"job_name": "sidecar", "static_configs": sidecars, "relabel_configs": relabelings},
        {"job_name": "webhook", "static_configs": replicas(install::WEBHOOK_PODS)},
        {"job_name": "controller", "static_configs": replicas(install::CONTROLLER_PODS), "honor_labels": true},
    ])
}

fn every_query_finds_data_in_the_labs_metrics() {
    let space = line();
    let chart = parse_all(
        &render(
            "--set monitoring.podMonitor=true,monitoring.dashboard=true,monitoring.alerts=true",
        )
        .stdout,
    );
    let find = |kind: &str, name: &str| {
        &chart.iter().find(|it| it.kind() == kind && it.name() == name).unwrap().0
    };
    let folder = lab::scratch("prometheus");
    let config = json!({"global": {"scrape_interval": "2s"}, "scrape_configs": scrape_configs(find("PodMonitor", "mountguard"))});
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    let at = folder.display();
    let flags = format!(
        "--config.file={at}/config.json --storage.tsdb.path={at}/data --web.listen-address={PROMETHEUS}"
    );
    let _prometheus = Process::start("prometheus", flags.split(' '));
    // Under queue a pod with no claim would only wait.
    let other = installed();
    other.create_at_once(&[disk("data"), pod("stuck").claiming("typo")]);
    other.start(&pod("db").claiming("data"));

    let dashboard: Value = serde_json::from_str(
        find("ConfigMap", "mountguard-dashboard")["data"]["mountguard.json"].as_str().unwrap(),
    )
    .unwrap();
    let panels = api::items(&dashboard["panels"])
        .iter()
        .map(|panel| panel["targets"][0]["expr"].as_str().unwrap());
    // Each metric that an alert reads must exist.
    let [rules, controllers] =
        ["mountguard", "mountguard-controller"].map(|name| &find("PrometheusRule", name)["spec"]);
    let pod_stuck = controllers["groups"][0]["rules"][0]["expr"].as_str().unwrap();
    let fires_here = format!(
        "({pod_stuck}) and on (namespace, cause) absent(none{{namespace='{}', cause='claim-not-found'}})",
        other.name
    );
    let its = format!("{{namespace='{}', claim='data'}}", space.name);
    let of_the_line = [
        format!("mountguard_controller_queue_length{its} == 1"),
        format!("mountguard_controller_queue_oldest_seconds{its} >= 1"),
        "mountguard_controller_queue_wait_seconds_count > 0".into(),
        "mountguard_controller_acts_total{act='release', outcome='done'} > 0".into(),
        "min(mountguard_webhook_gated_pods) > 0 and min(mountguard_webhook_leader_fresh) == 1"
            .into(),
    ];
    let rules = format!("{rules}{controllers}");
    let metrics = rules
        .split(|it: char| !it.is_alphanumeric() && it != '_')
        .filter(|word| word.starts_with("mountguard_"));
    let queries: Vec<_> = panels
        .chain(metrics)
        .chain(["count(mountguard_sidecar_relaying{node!=''}) == 3", &fires_here])
        .chain(of_the_line.iter().map(String::as_str))
        // These have a series only while a node is sick or silent, which would disturb the other tests.
        .filter(|query| !query.contains("_sick_node") && !query.contains("_failover_withheld"))
        .collect();
    assert!(queries.len() > 20);
    for query in queries {
        let curl = format!(
            "curl --silent --noproxy '*' --data-urlencode query@- http://{PROMETHEUS}/api/v1/query"
        );
        until(query, || {
            try_sh_with(&curl, &query.replace("$__rate_interval", "1m"))
                .stdout
                .contains("\"value\"")
        });
    }
}
