//! Each cause is provoked, and then `why` must name it.

use jiff::Timestamp;
use mountguard_cluster::{Client, Index};
use mountguard_diagnosis::diagnose;
use mountguard_lab::api;
use mountguard_lab::objects::{Object, disk, pod, workload};
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use mountguard_lab_driver::{Effect, NAME, Step};
use mountguard_model::{Kind, ObjectRef};
use serde_json::{Value, json};

use super::ask::{as_tenant, ask};
use super::incident::{diagnosed, machine, run_fix, unguarded, user};
use crate::shared::installed;

crate::harness::tests! {
    Kubelets: a_slow_walk_stands_out_on_the_timeline,
    Kubelets: a_holder_that_runs_then_terminates_then_leaves_its_attachment,
    Kubelets: a_rollout_finishes_with_the_fix,
    Kubelets: an_index_that_watches_feed_gives_the_same_answer,
    Kubelets: a_missing_machine_is_not_a_missing_volume,
    Kubelets: each_of_several_stuck_pods_gets_its_own_cause,
    Kubelets: a_running_pod_on_the_wrong_disk,
    Kubelets: a_rejected_pod_is_explained_on_its_workload,
}

fn a_slow_walk_stands_out_on_the_timeline() {
    drop(installed());
    let space = Space::unguarded();
    let class = space.own_class(json!({"parameters": {"files": "20000"}}));
    space.create(
        &disk("data").class(class).spec(json!({"resources": {"requests": {"storage": "256Mi"}}})),
    );
    space.start(&user("keeper", "node-1"));

    // How many files make a walk slow depends on the machine.
    let mut attempt = 0;
    let diagnosis = eventually("a slow walk", || {
        attempt += 1;
        let copy = format!("for n in $(seq {}); do cp -al files {attempt}-$n; done", 4 << attempt);
        space.kubectl(&format!("exec keeper -- sh -ec 'cd /data; {copy}'"));
        let name = format!("db-{attempt}");
        space.start(&user(&name, "node-1").context(json!({"fsGroup": 2000})));
        ask(&format!("why -n {} {name}", space.name))["diagnoses"].get(0).cloned()
    });
    assert_eq!(
        json!([diagnosis["cause"], diagnosis["variant"]]),
        json!(["fsgroup-chown-slow", null])
    );
    let step = |name: &str| {
        api::items(&diagnosis["timeline"]).iter().find(|span| span["step"] == name).unwrap()
    };
    assert_eq!(step("ownership")["estimate"], false);
    assert!(step("ownership")["seconds"].as_f64() > step("publish")["seconds"].as_f64());
    assert!(diagnosis["fix"].to_string().contains("OnRootMismatch"));
}

fn a_holder_that_runs_then_terminates_then_leaves_its_attachment() {
    let space = unguarded();
    let slow = user("db", "node-1").script("until [ -e /data/stop ]; do sleep 0.5; done");
    space.start(&slow.spec(json!({"terminationGracePeriodSeconds": 300})));
    space.create(&user("second", "node-2"));
    space.event("FailedAttachVolume", "Multi-Attach");
    diagnosed(&space, "second", "multi-attach/second-workload", "pod/db has pvc/data on node-1");

    let limited = ask(&format!("why {} second", as_tenant(&space)));
    assert_eq!(limited["diagnoses"][0]["variant"], "second-workload");
    assert!(limited["unread"].to_string().contains("volumeattachments"), "{limited:#}");

    api::delete("Pod", &space.name, "db").ok();
    diagnosed(&space, "second", "multi-attach/terminating-holder", "is terminating");

    space.inflict("data", Step::Detach, Effect::Fail { code: 13, message: "no route".into() });
    // Its container may end before the command does.
    try_sh(&format!("kubectl -n {} exec db -- touch /data/stop", space.name));
    diagnosed(&space, "second", "multi-attach/stale-attachment", "no route");

    space.lift("data");
    space.await_ready("second");
    assert_eq!(ask(&format!("why -n {}", space.name))["diagnoses"], json!([]));
}

fn a_rollout_finishes_with_the_fix() {
    let space = unguarded();
    space.create(&workload("Deployment", "db", user("db", "node-1")));
    space.await_pods("app=db", 1);
    space.patch("Deployment", "db", &workload("Deployment", "db", user("db", "node-2")).0);
    run_fix(&diagnosed(&space, "deployment/db", "multi-attach/rollout", "Multi-Attach"), 0);
    space.kubectl("rollout status --timeout 150s deployment/db");
}

fn an_index_that_watches_feed_gives_the_same_answer() {
    let space = unguarded();
    // The watches end with it.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let index = runtime.block_on(async {
        Index::watch(&Client::for_server().await.unwrap(), mountguard_diagnosis::Index::live())
    });
    let second = ObjectRef::new(Kind::Pod, &space.name, "second");
    let causes = || diagnose(&index.read().cache, &second, Timestamp::now()).causes;
    until("the index to sync", || index.read().has_synced());

    space.start(&user("db", "node-1"));
    space.create(&user("second", "node-2"));
    let said = diagnosed(&space, "second", "multi-attach/second-workload", "Multi-Attach");
    until("the plugin's answer from the watches", || {
        causes().first().is_some_and(|it| {
            let evidence = it.evidence.iter().map(ToString::to_string).collect::<Vec<_>>();
            json!([it.cause.id, it.variant_id(), evidence, it.fix])
                == json!([said["cause"], said["variant"], said["evidence"], said["fix"]])
        })
    });
    space.stop("db");
    space.await_ready("second");
    until("the cause to clear", || causes().is_empty());
}

fn a_missing_machine_is_not_a_missing_volume() {
    let (space, machine) = (unguarded(), machine(true));
    let drivers = json!({"drivers": [{"name": NAME, "nodeID": "i-0old"}]});
    space.create(&Object::new("CSINode", &machine.name).spec(drivers));
    let message = format!("Volume {:?} not found", space.volume_id("data"));
    space.inflict("data", Step::Attach, Effect::Fail { code: 5, message });
    space.create(&pod("db").claiming("data").on(&machine.name));
    diagnosed(&space, "db", "instance-not-found", "registered it as i-0old");
}

fn each_of_several_stuck_pods_gets_its_own_cause() {
    let space = installed();
    let fail = |message: &str| Effect::Fail { code: 5, message: message.into() };
    for (name, step, effect) in [
        ("hung", Step::Create, Effect::Hang),
        ("machine", Step::Attach, fail("Instance \"i-0a1b\" not found")),
        // Attached, it says, and so the node looks for a device that is not there.
        ("device", Step::Attach, Effect::Pretend),
    ] {
        space.inflict(name, step, effect);
        space.create_at_once(&[disk(name), pod(name).claiming(name).pinned("node-2")]);
    }
    let absent = format!("{}.example.com", space.name);
    space.create(&Object::new("CSIDriver", &absent).spec(json!({"attachRequired": false})));
    space.bound_claim("driver", json!({"csi": {"driver": absent}}));
    space.create(&pod("driver").claiming("driver").pinned("node-1"));
    let secret = json!({"secret": {"secretName": "tls"}});
    space.create(&pod("secret").mounting("tls", secret).pinned("node-1"));

    let expected = [
        ("pod/secret", "secret-not-found", "tls"),
        ("pod/driver", "csi-driver-not-registered", "registered CSI drivers"),
        ("pod/machine", "instance-not-found", "i-0a1b"),
        ("pod/device", "device-not-found", "Failed to find device path"),
        ("pod/hung", "provisioner-not-responding", "CreateVolume has had no answer"),
    ];
    for (object, cause, words) in expected {
        assert_eq!(diagnosed(&space, object, cause, words)["confidence"], "high");
    }
    // Files show no sidecar and no status of an attachment, and an event may come later than those.
    for (reason, words) in [
        ("FailedMount", "not found in the list of registered CSI drivers"),
        ("FailedMount", "Failed to find device path"),
        ("FailedAttachVolume", "i-0a1b"),
    ] {
        space.event(reason, words);
    }

    let all = ask(&format!("why -n {}", space.name));
    let dump = format!("kubectl -n {} get pods,pvc,pv,events -o yaml", space.name);
    let describe = format!("kubectl -n {} describe pods,pvc", space.name);
    let [dumped, described] = [dump, describe].map(|command| {
        let answer = sh(&format!("{command} | kubectl mountguard why -f - -o json"));
        serde_json::from_str::<Value>(&answer).unwrap()
    });
    for (source, report) in [("live", all), ("dumped", dumped), ("described", described)] {
        for (object, cause, _) in expected {
            let found = api::items(&report["diagnoses"]).iter().find(|it| it["object"] == object);
            let found = found.map(|it| json!([it["cause"], it["variant"]]));
            assert_eq!(found, Some(json!([cause, null])), "{source}: {report:#}");
        }
    }
    api::delete("CSIDriver", "", &absent).ok();
}

fn a_running_pod_on_the_wrong_disk() {
    let space = installed();
    space.create_at_once(&[disk("owned"), disk("data")]);
    // Attached but not mounted, since a kubelet never unmounts two volumes that share a device.
    space.inflict("owned", Step::Stage, Effect::Fail { code: 14, message: "later".into() });
    space.create(&pod("owner").claiming("owned").pinned("node-2"));
    space.event("SuccessfulAttachVolume", "succeeded");
    space.inflict(
        "data",
        Step::Stage,
        Effect::WrongDisk { claim: format!("{}/owned", space.name) },
    );
    space.start(&user("victim", "node-2"));
    for side in ["victim", "owner"] {
        let diagnosis =
            diagnosed(&space, side, "wrong-device", "so pod/victim may be writing to it");
        let stop = format!("kubectl cordon node-2 && kubectl -n {} delete pod victim", space.name);
        assert_eq!(diagnosis["fix"][0]["command"], stop);
    }
    // With no name it is found too, although it runs.
    let all = ask(&format!("why -n {}", space.name));
    let victim = api::items(&all["diagnoses"]).iter().find(|it| it["object"] == "pod/victim");
    assert_eq!(
        victim.map(|it| json!([it["cause"], it["variant"]])),
        Some(json!(["wrong-device", null]))
    );
    space.stop("victim");
    space.await_detached("data");
}

fn a_rejected_pod_is_explained_on_its_workload() {
    let space = installed();
    space.create(&disk("data"));
    space.create(&workload("Deployment", "db", pod("db").claiming("data")));
    space.await_pods("app=db", 1);
    space.kubectl("rollout restart deployment/db");
    run_fix(&diagnosed(&space, "deployment/db", "admission-denied", "validate.mountguard.io"), 0);
    space.kubectl("rollout status --timeout 150s deployment/db");
}
