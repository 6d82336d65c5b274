//! The chart and the lab's driver, as pods on the real kubelets.

use serde_json::{Value, json};

use crate::objects::{Object, parse_all};
use crate::process::sh;
use crate::wait::{eventually, until};
use crate::{api, lab};

pub const NAMESPACE: &str = "mountguard";
pub const DRIVER: &str = "lab-driver";
pub const SIDECAR_IMAGE: &str = "localhost/mountguard-sidecar:lab";
/// Selectors of the chart's pods.
pub const WEBHOOK_PODS: &str = "app.kubernetes.io/name=mountguard";
pub const CONTROLLER_PODS: &str = "app.kubernetes.io/name=mountguard-controller";

/// Installs or upgrades the packaged chart, in a namespace that enforces the restricted profile.
pub fn chart(flags: &str) {
    api::try_create(
        "",
        &Object::new("Namespace", NAMESPACE)
            .label("pod-security.kubernetes.io/enforce", "restricted"),
    );
    let (folder, values) = (lab::scratch("chart"), lab::source("tests/lab/manifests/values.yaml"));
    sh(&format!(
        "cd '{}' && helm package '{}' && helm upgrade --install mountguard mountguard-*.tgz -n {NAMESPACE} -f '{values}' --wait {flags}",
        folder.display(),
        lab::source("deploy/chart"),
    ));
}

/// Waits until a new pod of the driver would get a sidecar from this image, or none.
pub fn await_injection(image: Option<&str>) {
    api::try_create("", &Object::new("Namespace", DRIVER));
    api::try_create(DRIVER, &Object::new("ServiceAccount", "node"));
    let manifests = parse_all(&std::fs::read_to_string(manifests()).unwrap());
    let node = manifests.iter().find(|object| object.kind() == "DaemonSet").unwrap();
    let pod = Object::new("Pod", "probe").spec(node.0["spec"]["template"]["spec"].clone());
    until(&format!("injection of {image:?}"), || {
        let reply = api::dry_run(DRIVER, &pod);
        reply.is_ok() && reply.body["spec"]["initContainers"][0]["image"] == json!(image)
    });
}

pub fn driver() {
    sh(&format!("kubectl apply --server-side -f '{}'", manifests()));
    await_driver();
}

pub fn restart_driver() {
    sh(&format!("kubectl -n {DRIVER} rollout restart daemonset/node deployment/controller"));
    await_driver();
}

pub fn await_driver() {
    for workload in ["daemonset/node", "deployment/controller"] {
        sh(&format!("kubectl -n {DRIVER} rollout status --timeout 150s {workload}"));
    }
    for node in ["node-1", "node-2"] {
        until("the driver to register", || {
            api::get("CSINode", "", node).is_some_and(|it| it["spec"]["drivers"].is_array())
        });
    }
}

/// The driver's pod on this node, or its controller.
pub fn driver_pod(node: Option<&str>) -> Value {
    eventually("the driver's pod", || {
        let pods =
            api::list("Pod", DRIVER, if node.is_some() { "app=node" } else { "app=controller" });
        pods.into_iter().find(|pod| {
            api::is_ready(pod) && node.is_none_or(|node| pod["spec"]["nodeName"] == node)
        })
    })
}

/// As the pods of real drivers tolerate every taint. It lasts until they are restarted.
pub fn let_driver_tolerate(taint: &str) {
    let toleration = json!({"key": taint, "operator": "Exists"});
    let add = json!([{"op": "add", "path": "/spec/tolerations/-", "value": toleration}]);
    for pod in ["node-1", "node-2"].map(|node| driver_pod(Some(node))) {
        sh(&format!("kubectl -n {DRIVER} patch pod {} --type json -p '{add}'", api::name_of(&pod)));
    }
}

fn manifests() -> String {
    lab::source("tests/lab/manifests/driver.yaml")
}
