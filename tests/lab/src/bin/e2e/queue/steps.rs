//! Staging a line, and reading what its pods are told.

use mountguard_lab::api;
pub(crate) use mountguard_lab::gate::{await_gating, is_gated};
use mountguard_lab::objects::{HOSTNAME, Object, disk, pod, workload};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use mountguard_model::{QUEUED_REASON, STUCK};
use serde_json::{Value, json};

use crate::shared::installed;

pub(crate) const MODE: &str = "mountguard.io/rwo";

/// A namespace in this mode, with the disk `data`.
pub(crate) fn under(mode: &str) -> Space {
    let space = installed();
    space.label(MODE, mode);
    space.create(&disk("data"));
    space.volume("data");
    await_gating(&space);
    space
}

/// All are on one node, so that a pod which is let through early can run beside the holder.
pub(crate) fn user(name: &str) -> Object {
    pod(name).claiming("data").pinned("node-1")
}

/// A namespace under `queue`, in which `holder` runs and `waiter` has been told to wait.
pub(crate) fn line() -> Space {
    let space = under("queue");
    space.start(&user("holder"));
    join(&space, "waiter");
    space
}

#[track_caller]
pub(crate) fn join(space: &Space, name: &str) {
    space.create(&user(name));
    await_queued(space, name, "pvc/data");
}

/// Waits for its condition to say that it waits, with these words.
#[track_caller]
pub(crate) fn await_queued(space: &Space, name: &str, words: &str) {
    until(&format!("{name} to be queued, with {words:?}"), || {
        let pod = space.get("Pod", name);
        assert!(is_gated(&pod), "{name} does not wait");
        let said = api::condition(&pod, STUCK);
        said["status"] == "True"
            && said["reason"] == QUEUED_REASON
            && said["message"].to_string().contains(words)
    });
}

/// Waits for the Warning on a pod that its line cannot move by itself, and returns its words.
#[track_caller]
pub(super) fn await_blocked(space: &Space, name: &str, words: &str) -> String {
    eventually(&format!("{name} to be blocked, with {words:?}"), || {
        space.list("Event", "").iter().find_map(|it| {
            let is_its = it["involvedObject"]["name"].as_str()?.starts_with(name);
            let is_it = is_its && it["reason"] == "TurnBlocked" && it["type"] == "Warning";
            it["message"].as_str().filter(|it| is_it && it.contains(words)).map(String::from)
        })
    })
}

#[track_caller]
pub(super) fn assert_no_rejection_or_multi_attach(space: &Space) {
    for reason in ["SecondPodRejected", "FailedCreate", "FailedAttachVolume"] {
        assert_eq!(space.events(reason), [""; 0], "{reason}");
    }
}

/// Waits until the one pod of this app runs, and is not this one.
#[track_caller]
pub(super) fn await_replaced(space: &Space, app: &str, old: &Value) -> Value {
    eventually(&format!("a new pod of {app}"), || {
        let [new] = space.list("Pod", &format!("app={app}")).try_into().ok()?;
        (new["metadata"]["uid"] != old["metadata"]["uid"] && api::is_ready(&new)).then_some(new)
    })
}

/// Four replicas on the claim `data` that would rather be on four nodes.
pub(super) fn replicas_apart() -> Object {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "web"}}});
    let preferred = json!([{"weight": 100, "podAffinityTerm": term}]);
    let apart = json!({"preferredDuringSchedulingIgnoredDuringExecution": preferred});
    let web = pod("web").claiming("data").spec(json!({"affinity": {"podAntiAffinity": apart}}));
    workload("Deployment", "web", web).spec(json!({"replicas": 4}))
}

/// Waits for those four to run, and returns the node that they share.
#[track_caller]
pub(super) fn await_together(space: &Space) -> String {
    let pods = space.await_pods("app=web", 4);
    let node = node_of(&pods[0]);
    assert!(pods.iter().all(|it| node_of(it) == node));
    node.into()
}

pub(super) fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap()
}

/// A label that one node has at a time. It moves pods without a cordon, which other tests would feel.
pub(crate) struct Beacon(pub String);

impl Beacon {
    pub(crate) fn on(node: &str, space: &Space) -> Self {
        let beacon = Self(format!("example.com/{}", space.name));
        beacon.move_to(node);
        beacon
    }

    pub(super) fn move_to(&self, node: &str) {
        for it in ["node-1", "node-2"] {
            let labels = json!({&self.0: (it == node).then_some("here")});
            api::patch("Node", "", it, &json!({"metadata": {"labels": labels}}));
        }
    }

    pub(super) fn draw(&self, pod: Object) -> Object {
        pod.spec(json!({"nodeSelector": {&self.0: "here"}}))
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        self.move_to("none");
    }
}
