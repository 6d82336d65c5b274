//! What can befall the machine of a real kubelet, and what a cloud then says of it.

use std::fs;
use std::path::PathBuf;

use mountguard_lab_driver::{Effect, Fault, Step};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::install::{self, CONTROLLER_PODS, DRIVER, NAMESPACE, WEBHOOK_PODS};
use crate::process::sh;
use crate::wait::{eventually, until};
use crate::{api, lab};

pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";
const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";

/// It stays Ready and keeps the volumes that it has, but fails to mount any other.
pub fn break_mounts_on(node: &str) {
    let effect =
        Effect::Fail { code: 13, message: "open /proc/mounts: too many open files".into() };
    lab::cloud().inflict_on_node(node, &Fault { step: Step::Stage, effect }).unwrap();
}

/// When this is dropped it is brought back. It disturbs the whole cluster.
pub struct Machine {
    pub name: &'static str,
}

impl Machine {
    /// Moves the webhook, the controller and the driver's controller to the other node first.
    pub fn expendable(name: &'static str) -> Self {
        let services =
            [(NAMESPACE, WEBHOOK_PODS), (NAMESPACE, CONTROLLER_PODS), (DRIVER, "app=controller")];
        sh(&format!("kubectl cordon {name}"));
        for (namespace, labels) in services {
            let pods = api::list("Pod", namespace, labels);
            for pod in pods.iter().filter(|it| it["spec"]["nodeName"] == name) {
                api::delete("Pod", namespace, api::name_of(pod));
            }
        }
        until("the cluster's services to move", || {
            let mut pods = services.iter().flat_map(|it| api::list("Pod", it.0, it.1));
            pods.all(|it| api::is_ready(&it) && it["spec"]["nodeName"] != name)
        });
        install::await_driver();
        sh(&format!("kubectl uncordon {name}"));
        Self { name }
    }

    #[track_caller]
    pub fn node(&self) -> Value {
        api::get("Node", "", self.name).unwrap()
    }

    pub fn has_taint(&self, key: &str) -> bool {
        api::items(&self.node()["spec"]["taints"]).iter().any(|it| it["key"] == key)
    }

    /// When its kubelet last renewed its Lease.
    pub fn renewal(&self) -> Option<Value> {
        Some(api::get("Lease", "kube-node-lease", self.name)?["spec"]["renewTime"].take())
    }

    /// Its mount table.
    pub fn mounts(&self) -> String {
        fs::read_to_string(format!("/proc/{}/mounts", self.init())).unwrap()
    }

    /// Drops all its packets. Its pods run on, and keep their disks.
    pub fn cut_off(&self) {
        // On no bridge, it would still reach the control plane, whose kernel answers ARP on any link.
        sh(&format!("ip link set {} master void", self.name));
    }

    pub fn reconnect(&self) {
        sh(&format!("ip link set {} master lab", self.name));
    }

    /// Ends all its processes and mounts with no goodbye. Writes that were not flushed are lost.
    pub fn power_off(&self) {
        self.cut_off();
        let init = self.init();
        fs::write(self.file("off"), "").unwrap();
        let end = || {
            kill_process(Pid::from_raw(init).unwrap(), Signal::KILL).unwrap();
            until("the machine to stop", || !self.file("pid").exists());
        };
        lab::cloud().without_disks(self.name, end).unwrap();
    }

    /// Starts it with a new boot ID. It stays cut off until it is reconnected.
    pub fn boot(&self) {
        fs::remove_file(self.file("off")).unwrap();
        until("the machine to start", || self.file("pid").exists());
    }

    /// Waits until Kubernetes has noticed its silence, which takes 50 s.
    #[track_caller]
    pub fn await_unreachable(&self) {
        until("the node to be unreachable", || self.has_taint(UNREACHABLE_TAINT));
    }

    /// As a cloud controller does it: once the node is not ready, at the end, and with no time.
    pub fn mark_shut_down(&self) {
        self.await_unreachable();
        self.add_shutdown_taint();
    }

    /// The same, whatever the node's state.
    pub fn add_shutdown_taint(&self) {
        self.edit_taints(|taints| {
            taints.push(json!({"key": SHUTDOWN_TAINT, "effect": "NoSchedule"}));
        });
    }

    pub fn lift_taint(&self, key: &str) {
        self.edit_taints(|taints| taints.retain(|it| it["key"] != key));
    }

    /// Boots and reconnects it as needed, and waits until its kubelet reports as ready. The
    /// shutdown taint then goes, as a cloud controller would see to.
    pub fn bring_back(&self) {
        self.revive();
        self.lift_taint(SHUTDOWN_TAINT);
    }

    /// The same, but no cloud controller has noticed yet.
    pub fn revive(&self) {
        let last = self.renewal();
        if self.file("off").exists() {
            self.boot();
        }
        self.reconnect();
        until("the kubelet to be heard", || self.renewal().is_some_and(|it| Some(it) != last));
        until("the node to be ready", || {
            api::get("Node", "", self.name).is_some_and(|it| api::is_ready(&it))
                && !self.has_taint(UNREACHABLE_TAINT)
        });
    }

    /// The PID of its first process.
    fn init(&self) -> i32 {
        let parent = fs::read_to_string(self.file("pid")).unwrap();
        let children = format!("/proc/{0}/task/{0}/children", parent.trim());
        fs::read_to_string(children).unwrap().trim().parse().unwrap()
    }

    fn is_cut_off(&self) -> bool {
        !sh(&format!("ip link show {}", self.name)).contains("master lab")
    }

    fn edit_taints(&self, edit: impl Fn(&mut Vec<Value>)) {
        let url = format!("{}/{}", api::collection("Node", ""), self.name);
        eventually("the taints to be written", || {
            let node = self.node();
            let mut taints = api::items(&node["spec"]["taints"]).to_vec();
            edit(&mut taints);
            let version = &node["metadata"]["resourceVersion"];
            let patch =
                json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
            Some(api::request("PATCH", &url, &patch)).filter(|it| it.code != 409)
        })
        .ok();
    }

    fn file(&self, ending: &str) -> PathBuf {
        lab::file(&format!("{}.{ending}", self.name))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        // A kubelet registers its Node and its drivers only as it starts.
        let is_forgotten =
            ["Node", "CSINode"].iter().any(|it| api::get(it, "", self.name).is_none());
        if is_forgotten && !self.file("off").exists() {
            self.power_off();
        }
        if self.is_cut_off() {
            self.revive();
        }
        self.lift_taint(SHUTDOWN_TAINT);
        install::driver_pod(Some(self.name));
    }
}
