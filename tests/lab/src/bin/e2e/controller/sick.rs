//! A node that fails its pods is marked, tainted and emptied, and no other is.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mountguard_lab::install::{self, NAMESPACE};
use mountguard_lab::machine::break_mounts_on;
use mountguard_lab::objects::{disk, pod, workload};
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, throughout, until};
use mountguard_lab::{api, lab};
use mountguard_lab_driver::{Effect, Step};
use mountguard_model::{MOVED, PROBATION, SICK, SICK_TAINT};
use serde_json::{Value, json};

use crate::plugin::ask::ask;
use crate::shared::{installed, set_chart, switch_off, switch_on};

crate::harness::tests! {
    Kubelets Alone: a_node_whose_mounts_fail_is_emptied_until_the_off_switch_is_set,
    Kubelets Long: pods_that_crash_or_never_get_ready_are_moved_within_their_budgets,
    Kubelets Long: a_node_is_marked_only_once_it_has_started_and_until_it_recovers,
    Kubelets Long: a_fault_of_all_nodes_a_bad_image_and_a_bad_volume_taint_nothing,
    Kubelets Long: nodes_that_are_all_exhausted_are_only_reported,
}

const APPS: [&str; 3] = ["api", "cart", "mail"];
const NODES: [&str; 2] = ["node-1", "node-2"];
/// The lab's controller marks a node 30 s after its pods began to fail, at the latest.
const LONG_ENOUGH: Duration = Duration::from_secs(45);

/// The controller in one mode, over nodes that have no record.
struct Ward(Space);

impl Ward {
    fn under(mode: &str) -> Self {
        let space = installed();
        switch_off();
        set_chart(&format!("--set controller.sickNode={mode}"));
        until("the nodes to be clean", are_clean);
        switch_on();
        Self(space)
    }

    /// The file whose presence makes the apps fail on this node.
    fn fault(&self, node: &str) -> PathBuf {
        lab::file("cloud").join(format!("{}-{node}", self.0.name))
    }

    /// One pod of each works on `node-2`, and a second then starts on `node-1` while it is broken.
    fn deploy_apps(&self, crashing: &[&str]) {
        let is_well = format!("test ! -e /cloud/{}-$NODE", self.0.name);
        sh("kubectl cordon node-1");
        for app in APPS {
            let mut pod = pod(app)
                .drawn_to("node-1")
                .mounting("cloud", json!({"hostPath": {"path": "/var/lib/lab-cloud"}}));
            let container = &mut pod.0["spec"]["containers"][0];
            container["env"] = json!([{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
            if crashing.contains(&app) {
                container["command"] = json!(["sh", "-ec", format!("{is_well}; exec sleep 9999")]);
            } else {
                container["readinessProbe"] =
                    json!({"exec": {"command": ["sh", "-c", is_well]}, "periodSeconds": 2});
            }
            self.0.create(&workload("Deployment", app, pod));
        }
        self.0.await_pods("", APPS.len());
        sh("kubectl uncordon node-1");
        fs::write(self.fault("node-1"), "").unwrap();
        self.0.kubectl("scale deployment --all --replicas 2");
    }

    fn deploy_database(&self, name: &str, node: &str) {
        self.0.create(&disk(name));
        self.0.create(&workload("StatefulSet", name, pod(name).drawn_to(node).claiming(name)));
    }

    fn pods_on(&self, node: &str) -> Vec<Value> {
        self.0.list("Pod", "").into_iter().filter(|it| it["spec"]["nodeName"] == node).collect()
    }

    fn ready_on(&self, node: &str) -> usize {
        self.pods_on(node).iter().filter(|it| api::is_ready(it)).count()
    }
}

impl Drop for Ward {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let ours = "-l app.kubernetes.io/name=mountguard-controller --tail 30";
            let ask = format!(
                "kubectl -n {NAMESPACE} logs {ours}; kubectl describe nodes | grep mountguard.io/"
            );
            eprintln!("{}", try_sh(&ask).stdout);
        }
        for node in NODES {
            let _ = lab::cloud().lift_from_node(node);
        }
        switch_off();
        until("the nodes to be clean", are_clean);
        set_chart("");
        switch_on();
    }
}

fn node(name: &str) -> Value {
    api::get("Node", "", name).unwrap()
}

fn said(name: &str, r#type: &str) -> Value {
    let all = node(name)["status"]["conditions"].take();
    api::items(&all).iter().find(|it| it["type"] == r#type).cloned().unwrap_or_default()
}

fn is_tainted(name: &str) -> bool {
    api::items(&node(name)["spec"]["taints"]).iter().any(|it| it["key"] == SICK_TAINT)
}

fn are_clean() -> bool {
    NODES.iter().all(|it| {
        !is_tainted(it)
            && said(it, SICK).is_null()
            && said(it, PROBATION).is_null()
            && node(it)["metadata"]["annotations"][MOVED].is_null()
    })
}

#[track_caller]
fn stays(what: &str, holds: impl Fn() -> bool) {
    throughout(LONG_ENOUGH, || {
        assert!(holds(), "{what}: {} {}", said("node-1", SICK), said("node-2", SICK));
    });
}

fn await_mark(words: &str) -> Value {
    eventually(&format!("node-1 to be sick, with {words:?}"), || {
        Some(said("node-1", SICK))
            .filter(|it| it["status"] == "True" && it["message"].to_string().contains(words))
    })
}

fn a_node_whose_mounts_fail_is_emptied_until_the_off_switch_is_set() {
    let ward = Ward::under("move");
    install::let_driver_tolerate(SICK_TAINT);
    ward.deploy_database("elsewhere", "node-2");
    break_mounts_on("node-1");
    let began = Instant::now();
    for app in APPS {
        ward.deploy_database(app, "node-1");
    }

    assert_eq!(await_mark("too many open files")["reason"], "NodeOutOfFiles");
    let marked = began.elapsed();
    until("all to run on node-2", || ward.ready_on("node-2") == 4);
    println!("marked after {marked:.0?}, and running elsewhere after {:.0?}", began.elapsed());
    assert!(is_tainted("node-1") && !is_tainted("node-2") && said("node-2", SICK).is_null());
    assert_eq!(ward.0.events("MovedOffSickNode").len(), 3);
    assert!(sh("kubectl get events -n default").contains("NodeTainted"));
    assert!(
        node("node-1")["metadata"]["annotations"][MOVED].to_string().contains("StatefulSet/api")
    );

    switch_off();
    until("the switch to take all off", are_clean);
}

fn pods_that_crash_or_never_get_ready_are_moved_within_their_budgets() {
    let ward = Ward::under("move");
    install::let_driver_tolerate(SICK_TAINT);
    ward.0.kubectl("create poddisruptionbudget mail --selector app=mail --min-available 2");
    ward.deploy_apps(&["api", "cart"]);
    let began = Instant::now();

    await_mark("3 of those have siblings");
    let marked = began.elapsed();
    until("two to run on node-2", || ward.ready_on("node-2") == 5);
    println!("marked after {marked:.0?}, and running elsewhere after {:.0?}", began.elapsed());
    ward.0.event("MoveBlocked", "disruption budget");
    assert!(ward.pods_on("node-1").iter().any(|it| it["metadata"]["labels"]["app"] == "mail"));

    ward.0.kubectl("delete poddisruptionbudget mail");
    until("the third to follow", || ward.ready_on("node-2") == 6);
    until("its probation", || said("node-1", PROBATION)["status"] == "True");
    assert!(is_tainted("node-1"));
    until("that to end", || said("node-1", SICK)["status"] == "False");
    assert!(!is_tainted("node-1"));
}

fn a_node_is_marked_only_once_it_has_started_and_until_it_recovers() {
    let ward = Ward::under("taint");
    install::await_injection(Some(install::SIDECAR_IMAGE));
    install::restart_driver();
    // A kubelet keeps the time for as long as the status stays.
    let ready = json!({"status": {"conditions": [{"type": "Ready", "lastTransitionTime": Timestamp::now()}]}});
    sh(&format!("kubectl patch node node-1 --subresource status -p '{ready}'"));
    ward.deploy_apps(&[]);
    until("its pods", || ward.pods_on("node-1").len() == 3);
    sh("kubectl taint node node-1 lab.mountguard.io/agent-not-ready:NoSchedule");
    for _ in 0..2 {
        stays("a starting node to have no mark", are_clean);
    }
    sh("kubectl taint node node-1 lab.mountguard.io/agent-not-ready-");

    await_mark("It is not tainted: a CSI driver's pod on it does not tolerate");
    assert!(!is_tainted("node-1"));
    install::let_driver_tolerate(SICK_TAINT);
    until("the taint", || is_tainted("node-1"));
    until("why to agree", || {
        ask(&format!("why -n {}", ward.0.name))["diagnoses"][0]["cause"] == "sick-node"
    });

    fs::remove_file(ward.fault("node-1")).unwrap();
    let began = Instant::now();
    until("the mark to go", || said("node-1", SICK)["status"] == "False");
    println!("the mark went {:.0?} after the fault", began.elapsed());
    assert!(said("node-1", SICK)["message"].to_string().contains("work there now"));
    assert!(!is_tainted("node-1") && ward.ready_on("node-1") == 3);
}

fn a_fault_of_all_nodes_a_bad_image_and_a_bad_volume_taint_nothing() {
    let ward = Ward::under("move");
    install::let_driver_tolerate(SICK_TAINT);
    ward.deploy_database("elsewhere", "node-2");
    until("a mount that works", || ward.ready_on("node-2") == 1);

    let effect = Effect::Fail { code: 13, message: "it will not mount".into() };
    ward.0.inflict("bad", Step::Stage, effect);
    // The webhook would keep all but one off the claim.
    let shared = Space::unguarded();
    shared.inflict("bad", Step::Stage, Effect::Fail { code: 13, message: "nor this".into() });
    shared.create(&disk("bad"));
    ward.deploy_database("bad", "node-1");
    for app in APPS {
        shared.create(&workload("Deployment", app, pod(app).drawn_to("node-1").claiming("bad")));
        let mut pod = pod(app).drawn_to("node-1");
        pod.0["spec"]["containers"][0]["image"] = "localhost/absent:1".into();
        pod.0["spec"]["containers"][0]["imagePullPolicy"] = "Never".into();
        ward.0.create(&workload("Deployment", &format!("{app}-image"), pod));
    }
    // The kubelet reports each try of a shared volume on only one of its pods, at random.
    until("all three to be stuck on the mount", || {
        shared.events("VolumeStuck").iter().filter(|it| it.contains("nor this")).count() >= 3
    });
    ward.0.event("ErrImageNeverPull", "absent");
    stays("no node to have a mark", are_clean);

    for node in NODES {
        break_mounts_on(node);
    }
    for (app, node) in APPS.iter().flat_map(|app| NODES.map(|node| (app, node))) {
        ward.deploy_database(&format!("{app}-{node}"), node);
    }
    until("all six to fail", || {
        ward.0.events("FailedMount").iter().filter(|it| it.contains("open files")).count() >= 6
    });
    stays("no node to have a taint", || !NODES.into_iter().any(is_tainted));
    assert_eq!(ward.0.events("MovedOffSickNode"), [""; 0]);
}

/// Gives the driver sidecars with which a node is exhausted at this percentage.
fn set_node_limit(percent: u8) {
    let limit = format!("--node-limit={percent}");
    let flags = format!("{{--poll-interval=500ms,--hung-after=5s,{limit},--min-free-inotify=0}}");
    set_chart(&format!("--set controller.sickNode=move --set 'sidecar.extraArgs={flags}'"));
    // An old replica of the webhook may still answer.
    until("the new sidecars", || {
        install::restart_driver();
        NODES.iter().all(|it| {
            install::driver_pod(Some(it))["spec"].to_string().contains(&format!("{limit}\""))
        })
    });
}

fn nodes_that_are_all_exhausted_are_only_reported() {
    let _ward = Ward::under("move");
    set_node_limit(1);
    assert_eq!(await_mark("over a fifth of the nodes")["reason"], "NodeExhausted");
    until("node-2 to say so too", || said("node-2", SICK)["status"] == "True");
    assert!(!NODES.into_iter().any(is_tainted));

    set_node_limit(100);
    until("the marks to go", || NODES.iter().all(|it| said(it, SICK)["status"] == "False"));
}
