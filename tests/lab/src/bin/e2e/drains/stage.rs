//! Pods on `node-1`, what `audit --node` says of them, and what a drain does to them.

use std::collections::BTreeSet;

use mountguard_lab::api::{self, items};
use mountguard_lab::objects::{Object, disk, pod, workload};
use mountguard_lab::process::{Process, sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use serde_json::{Value, json};

use crate::queue::drain::Cordon;

const DUMP: &str = "kubectl get -A -o yaml \
    nodes,csinodes,csidrivers,volumeattachments,pv,ns,pods,pvc,pdb,rs,sts,jobs";

/// The drain takes only the pods of these namespaces, and leaves mountguard and the driver alone.
pub(super) struct Stage<'a>(&'a [&'a Space]);

impl<'a> Stage<'a> {
    /// An earlier test's cordon leaves a taint for a moment.
    pub(super) fn of(spaces: &'a [&'a Space]) -> Self {
        until("both nodes to take pods", || {
            ["node-1", "node-2"].into_iter().all(|it| taints(it).is_null())
        });
        Self(spaces)
    }

    fn selector(&self) -> String {
        format!("drain={}", self.0[0].name)
    }

    /// One that starts on `node-1`, but is not tied to it.
    pub(super) fn pod(&self, name: &str) -> Object {
        pod(name).label("drain", &self.0[0].name).label("app", name).drawn_to("node-1")
    }

    /// With a disk of its name, in the first namespace.
    pub(super) fn database(&self, name: &str) -> Object {
        self.0[0].create(&disk(name));
        self.pod(name).claiming(name)
    }

    /// As a StatefulSet in the first namespace.
    pub(super) fn run(&self, pod: Object) {
        let name = pod.name().to_owned();
        self.0[0].create(&workload("StatefulSet", &name, pod));
    }

    fn pods(&self) -> Vec<Value> {
        api::list("Pod", "", &self.selector())
    }

    #[track_caller]
    pub(super) fn await_running(&self, count: usize) {
        let pods = eventually(&format!("{count} pods to run"), || {
            Some(self.pods()).filter(|it| it.len() == count && it.iter().all(api::is_ready))
        });
        for pod in &pods {
            assert_eq!(pod["spec"]["nodeName"], "node-1", "{}", api::name_of(pod));
        }
    }

    /// Each finding as `APP KIND REASON`. A dump must give the same as the cluster.
    #[track_caller]
    pub(super) fn forecast(&self) -> Vec<String> {
        let audit = "kubectl mountguard audit --node node-1 -o json";
        let [live, dumped] =
            [audit.into(), format!("{DUMP} | {audit} -f -")].map(|line: String| {
                let ran = try_sh(&line);
                let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
                let all = items(&report["findings"]);
                assert_eq!(ran.is_ok, all.iter().all(|it| it["severity"] != "error"));
                let own = all
                    .iter()
                    .filter(|it| self.0.iter().any(|space| it["namespace"] == *space.name));
                let words = own.map(|it| {
                    let [object, kind, reason] =
                        ["object", "kind", "reason"].map(|key| it[key].as_str().unwrap());
                    format!("{} {kind} {reason}", object.split(['/', '-']).nth(1).unwrap())
                });
                words.collect::<BTreeSet<_>>()
            });
        assert_eq!(live, dumped);
        live.into_iter().collect()
    }

    /// The node is uncordoned when the second is dropped.
    pub(super) fn drain(&self, flags: &str) -> (Process, Cordon<'static>) {
        let cordon = Cordon("node-1");
        // Otherwise a successor could reach the scheduler before the cordon does.
        sh("kubectl cordon node-1");
        until("the cordon's taint", || taints("node-1").to_string().contains("unschedulable"));
        let line =
            format!("drain node-1 --ignore-daemonsets --pod-selector {} {flags}", self.selector());
        (Process::start("kubectl", line.split_whitespace()), cordon)
    }

    /// Each as `APP STATE`, sorted.
    pub(super) fn states(&self) -> Vec<String> {
        let state = |pod: &Value| {
            let is_refused = items(&pod["status"]["conditions"])
                .iter()
                .any(|it| it["reason"] == "Unschedulable");
            let state = match pod["spec"]["nodeName"].as_str() {
                _ if !pod["metadata"]["deletionTimestamp"].is_null() => "leaves",
                Some("node-1") => "stays",
                Some(_) if api::is_ready(pod) => "moved",
                Some(_) => "starts",
                None if is_refused => "pending",
                None => "waits",
            };
            format!("{} {state}", pod["metadata"]["labels"]["app"].as_str().unwrap())
        };
        let mut states: Vec<_> = self.pods().iter().map(state).collect();
        states.sort();
        states
    }

    #[track_caller]
    pub(super) fn await_states(&self, expected: &[&str]) {
        until(&format!("{expected:?}"), || self.states() == expected);
    }
}

fn taints(node: &str) -> Value {
    api::get("Node", "", node).unwrap()["spec"]["taints"].clone()
}

/// Gives a claim's volume the node affinity that a driver with a topology would have.
pub(super) fn confine(space: &Space, claim: &str, key: &str, value: &str) {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    let patch = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
    api::patch("PersistentVolume", "", api::name_of(&space.volume(claim)), &patch);
}

/// Keeps one pod of the app up. It waits until Kubernetes has counted these many.
pub(super) fn keep_one(space: &Space, app: &str, pods: usize) {
    space.kubectl(&format!("create pdb {app} --selector app={app} --min-available 1"));
    until("the budget to count", || {
        space.kubectl(&format!("get pdb {app} -o jsonpath={{.status.currentHealthy}}"))
            == pods.to_string()
    });
}

pub(super) fn await_refusal(drain: &Process) {
    until("an eviction to be refused", || {
        drain.log().contains("violate the pod's disruption budget")
    });
}
