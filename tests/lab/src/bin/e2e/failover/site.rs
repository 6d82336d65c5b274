//! A controller in one mode, and writers on the node that is about to fail.

use mountguard_lab::install::{CONTROLLER_PODS, NAMESPACE};
use mountguard_lab::machine::Machine;
use mountguard_lab::objects::{Object, disk};
use mountguard_lab::paper::SetAside;
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::scribe::{Scribe, scribe};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use mountguard_lab::{api, controller, objects};
use mountguard_lab_driver::NAME;
use mountguard_model::{FAILED_OVER, FAILOVER_CONDITION, STUCK};
use serde_json::{Value, json};

use crate::plugin::ask::ask;
use crate::shared::{installed, set_chart, switch_off, switch_on};

const ACTS: [&str; 6] = ["quarantine", "free", "fail", "delete", "detach", "readmit"];

/// Its fields are dropped in this order.
pub(super) struct Site {
    pub space: Space,
    pub machine: Machine,
    _mode: Mode,
    _paper: SetAside,
}

struct Mode;

/// A workload of one scribe, on the claim of its name.
pub(super) fn app(kind: &str, name: &str) -> Object {
    app_of(kind, scribe(name))
}

pub(super) fn app_of(kind: &str, pod: Object) -> Object {
    let name = pod.name().to_owned();
    let app = objects::workload(kind, &name, pod);
    if kind == "Deployment" { app.spec(json!({"strategy": {"type": "Recreate"}})) } else { app }
}

impl Site {
    /// `after` is the chart's own if it is None.
    pub(super) fn under(mode: &str, after: Option<&str>) -> Self {
        let (space, paper) = (installed(), SetAside::shared_nodes());
        let after = after.map(|it| format!(",controller.failoverAfter={it}")).unwrap_or_default();
        // So that the new replicas need not move again.
        sh("kubectl cordon node-1");
        set_chart(&format!(
            "--set 'controller.failover={mode},controller.fencingDrivers={{{NAME}}}{after}'"
        ));
        Self { space, machine: Machine::expendable("node-1"), _mode: Mode, _paper: paper }
    }

    /// Starts them on the machine without tying them to it. One that has no claim yet gets a disk.
    pub(super) fn deploy<const N: usize>(&self, apps: [Object; N]) -> [Scribe; N] {
        sh("kubectl cordon node-2");
        for app in &apps {
            self.space.try_create(&disk(app.name()));
            self.space.create(app);
        }
        let scribes = apps.map(|it| Scribe::of(&self.space, it.name()));
        sh("kubectl uncordon node-2");
        assert!(scribes.iter().all(|it| it.node() == self.machine.name));
        scribes
    }

    /// Waits until it runs on the other node, and asserts that it has all its data there.
    #[track_caller]
    pub(super) fn await_moved(&self, old: &Scribe) -> Scribe {
        let new = old.await_successor(&self.space);
        assert_eq!(new.node(), "node-2");
        new.check_inheritance(&self.space, [old]);
        new
    }

    /// Waits until the pod's two conditions and `why` all say why it is left alone.
    #[track_caller]
    pub(super) fn await_withheld(&self, pod: &str, reason: &str, words: &str) {
        let says = |it: &Value| it["message"].as_str().is_some_and(|it| it.contains(words));
        let said = eventually(&format!("{pod} to be left alone with {reason}"), || {
            let said = api::condition(&api::get("Pod", &self.space.name, pod)?, FAILOVER_CONDITION);
            Some(said).filter(|it| it["reason"] == reason)
        });
        assert!(said["status"] == "False" && says(&said), "{said}");
        until(&format!("{STUCK} of {pod} to say {words:?}"), || {
            says(&api::condition(&self.space.get("Pod", pod), STUCK))
        });
        until(&format!("why to say {words:?} of {pod}"), || {
            ask(&format!("why -n {} {pod}", self.space.name)).to_string().contains(words)
        });
    }

    /// Asserts that the pod is as it was, and that its volume is still the machine's.
    #[track_caller]
    pub(super) fn assert_stays(&self, scribe: &Scribe) {
        let pod = self.space.get("Pod", scribe.name());
        let is_same = pod["metadata"]["uid"] == scribe.uid() && pod["status"]["phase"] != "Failed";
        assert!(is_same && pod["metadata"]["deletionTimestamp"].is_null(), "{pod}");
        assert!(self.is_in_use(scribe) && self.is_attached(scribe), "{}", scribe.app);
    }

    /// The same, and that the controller has taken no step at all.
    #[track_caller]
    pub(super) fn assert_untouched(&self, scribe: &Scribe) {
        self.assert_stays(scribe);
        assert!(!self.is_marked(), "{}", self.machine.node());
        assert_eq!(acts(), [""; 0]);
    }

    pub(super) fn is_in_use(&self, scribe: &Scribe) -> bool {
        let in_use = self.machine.node()["status"]["volumesInUse"].to_string();
        in_use.contains(&self.space.volume_id(&scribe.app))
    }

    pub(super) fn is_attached(&self, scribe: &Scribe) -> bool {
        let volume = self.space.volume(&scribe.app);
        api::list("VolumeAttachment", "", "").iter().any(|it| {
            it["spec"]["source"]["persistentVolumeName"] == api::name_of(&volume)
                && it["spec"]["nodeName"] == self.machine.name
                && it["metadata"]["deletionTimestamp"].is_null()
        })
    }

    pub(super) fn is_marked(&self) -> bool {
        self.machine.has_taint(FAILED_OVER)
            || self.machine.node()["metadata"]["annotations"][FAILED_OVER].is_string()
    }
}

/// The log of the replica that leads.
pub(super) fn leaders_log() -> Vec<Value> {
    let log = eventually("the leader's log", || {
        let read = try_sh(&format!("kubectl -n {NAMESPACE} logs {}", controller::leader()));
        read.is_ok.then_some(read.stdout)
    });
    log.lines().filter_map(|it| serde_json::from_str(it).ok()).collect()
}

/// The steps that it has taken, in order.
pub(super) fn acts() -> Vec<&'static str> {
    let done = leaders_log().into_iter().filter(|it| it["message"] == "acted");
    done.filter_map(|line| ACTS.into_iter().find(|it| line["act"] == *it)).collect()
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let ask = format!(
                "kubectl -n {NAMESPACE} logs -l {CONTROLLER_PODS} --tail 40 | grep -v listed; \
                 kubectl -n {} get pods -o 'jsonpath={{..conditions}}' | grep -o '{{[^}}]*mountguard.io/[^}}]*}}'; \
                 kubectl get nodes -o 'jsonpath={{..taints}} {{..annotations}} {{..volumesInUse}}'",
                self.space.name
            );
            eprintln!("{}", try_sh(&ask).stdout);
        }
        sh("kubectl uncordon node-2");
    }
}

impl Drop for Mode {
    fn drop(&mut self) {
        // The right to lift the taint goes with the mode.
        switch_off();
        until("the taint to go", || !sh("kubectl get nodes -o json").contains(FAILED_OVER));
        set_chart("");
        switch_on();
        until("the replicas of that mode to go", || {
            api::list("Pod", NAMESPACE, CONTROLLER_PODS).len() == 2
        });
    }
}
