//! Following what `why` prints, to the letter, ends with a pod that runs.

use std::fs;

use mountguard_lab::objects::{Object, claim, disk, pod, unplaced, workload};
use mountguard_lab::paper::PaperNode;
use mountguard_lab::process::sh;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{api, lab};
use mountguard_lab_driver::NAME;
use serde_json::json;

use super::ask::ask;
use super::incident::{commands, diagnosed, follow, machine, run_fix, unguarded, user};
use crate::shared::installed;

crate::harness::tests! {
    Kubelets: a_volume_comes_back_from_a_deleted_node,
    Kubelets: a_refused_workload_is_woken_once_its_claim_is_free,
    Kubelets: a_volume_comes_back_from_a_dead_node,
    Kubelets: a_rollout_under_helm_finishes_and_so_does_the_next,
    Kubelets: a_backup_runs_beside_its_database,
    Kubelets: a_job_runs_after_the_one_that_has_its_cache,
    Kubelets: a_restored_file_opens_once_the_walk_is_back,
    Kubelets: a_line_is_shown_and_moves_on_once_its_unschedulable_holder_is_deleted,
    Kubelets: a_quota_is_named_and_not_our_reservation,
}

/// The pod `second` waits for a volume that a node has mounted, and whose kubelet is silent.
fn stranded() -> (Space, PaperNode) {
    let (space, machine) = (unguarded(), machine(false));
    let in_use = format!("kubernetes.io/csi/{NAME}^{}", space.volume_id("data"));
    space.create(&pod("db").claiming("data").on(&machine.name));
    space.event("SuccessfulAttachVolume", "succeeded");
    let status = json!({"status": {"volumesInUse": [in_use]}});
    api::patch("Node", "", &format!("{}/status", machine.name), &status);
    space.create(&user("second", "node-2"));
    (space, machine)
}

fn a_volume_comes_back_from_a_dead_node() {
    let (space, _machine) = stranded();
    let diagnosis = diagnosed(&space, "second", "multi-attach/dead-node", "Multi-Attach");
    assert!(diagnosis["fix"][1]["precondition"].as_str().unwrap().contains("powered off"));
    follow(&diagnosis);
    space.await_ready("second");
}

fn a_volume_comes_back_from_a_deleted_node() {
    let (space, machine) = stranded();
    space.event("FailedAttachVolume", "Multi-Attach");
    api::delete("Node", "", &machine.name).ok();
    follow(&diagnosed(&space, "second", "multi-attach/dead-node", "no longer exists"));
    space.await_ready("second");
}

fn a_rollout_under_helm_finishes_and_so_does_the_next() {
    let (space, chart) = (unguarded(), lab::scratch("app"));
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    let upgrade = |node, strategy| {
        let deployment = workload("Deployment", "db", user("db", node));
        let deployment = deployment.spec(json!({"strategy": {"type": strategy}}));
        fs::write(chart.join("templates/db.yaml"), deployment.0.to_string()).unwrap();
        sh(&format!("helm -n {} upgrade --install db '{}'", space.name, chart.display()));
    };
    let await_on = |node| {
        space.kubectl("rollout status --timeout 150s deployment/db");
        assert_eq!(space.await_pods("app=db", 1)[0]["spec"]["nodeName"], node);
    };
    upgrade("node-1", "RollingUpdate");
    await_on("node-1");
    upgrade("node-2", "RollingUpdate");

    let diagnosis = diagnosed(&space, "deployment/db", "multi-attach/rollout", "Multi-Attach");
    let first = diagnosis["fix"][0]["text"].as_str().unwrap();
    assert!(first.contains("to Recreate, with no rollingUpdate, in the source that Helm applies"));
    follow(&diagnosis);
    for node in ["node-2", "node-1"] {
        upgrade(node, "Recreate");
        await_on(node);
    }
}

fn a_backup_runs_beside_its_database() {
    let space = unguarded();
    space.create(&workload("Deployment", "db", user("db", "node-1")));
    space.await_pods("app=db", 1);
    let backup = workload("CronJob", "backup", user("any", "node-2").script("ls /data"));
    space.create(&backup.spec(json!({"concurrencyPolicy": "Forbid"})));
    space.kubectl("create job first --from cronjob/backup");

    let diagnosis =
        diagnosed(&space, "cronjob/backup", "multi-attach/second-workload", "Multi-Attach");
    let (_, pin) =
        diagnosis["fix"][0]["text"].as_str().unwrap().split_once("choice of node: ").unwrap();
    let pin = Object(serde_saphyr::from_str(pin).unwrap()).with(json!({"nodeSelector": null}));
    let mut edited = space.get("CronJob", "backup");
    let spec = &mut edited["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    *spec = Object(spec.take()).with(json!({"nodeSelector": null})).with(pin.0).0;
    edited["metadata"].as_object_mut().unwrap().remove("managedFields");
    let file = lab::scratch("edit").join("cronjob.json");
    fs::write(&file, edited.to_string()).unwrap();
    for command in commands(&diagnosis) {
        sh(&format!("KUBE_EDITOR='cp {}' {command}", file.display()));
    }

    // The pin outlasts the pod that it was made from.
    space.kubectl("delete pod -l app=db");
    assert_eq!(api::get("Job", &space.name, "first"), None);
    space.kubectl("create job next --from cronjob/backup");
    space.kubectl("wait --timeout 150s --for condition=Complete job/next");
}

fn a_job_runs_after_the_one_that_has_its_cache() {
    let space = unguarded();
    let build = |name, node| {
        workload("Job", name, user("any", node).script("until [ -e /data/go ]; do sleep 0.5; done"))
    };
    space.create(&build("one", "node-1"));
    let holder = space.await_pods("app=one", 1).remove(0);
    space.create(&build("two", "node-2"));
    let diagnosis = diagnosed(&space, "job/two", "multi-attach/second-workload", "of job/one");
    assert_eq!(diagnosis["waiting_helps"], "yes");
    follow(&diagnosis);
    space.kubectl(&format!(
        "exec {} -- sh -c '(sleep 1; touch /data/go) >/dev/null 2>&1 &'",
        api::name_of(&holder)
    ));
    space.kubectl("wait --timeout 150s --for condition=Complete job/two");
}

fn a_line_is_shown_and_moves_on_once_its_unschedulable_holder_is_deleted() {
    let space = installed();
    space.create(&disk("data").annotation("mountguard.io/rwo", "queue"));
    // The webhook gates only once it has seen the leader.
    until("pods to be gated", || {
        space.dry_run(&user("probe", "node-1")).body["spec"]["schedulingGates"].is_array()
    });
    space.start(&user("first", "node-1"));
    for (name, node) in [("misfit", "nowhere"), ("second", "node-1"), ("third", "node-1")] {
        space.create(&user(name, node));
    }
    let diagnosis = diagnosed(&space, "second", "queued", "pod/second is 2nd of 3 in line");
    assert_eq!(diagnosis["evidence"][0], "pod/first holds pvc/data on node-1");
    follow(&diagnosis);
    let survey = sh(&format!("kubectl mountguard why -n {}", space.name));
    assert!(survey.starts_with("Waiting their turn"), "{survey}");
    assert!(survey.contains("pod/misfit and 2 more"), "{survey}");
    let line = &ask(&format!("why -n {} pvc/data", space.name))["diagnoses"][0]["affected"];
    assert_eq!(line[2], format!("{}/third", space.name));
    let status = ask("status");
    let mut lines = api::items(&status["gates"]["longest_lines"]).iter();
    assert!(status["gates"]["stranded"].is_null(), "{status:#}");
    assert_eq!(lines.find(|it| it["namespace"] == *space.name).unwrap()["pods"], 3);

    let describe = format!("kubectl -n {} describe pod second", space.name);
    until("describe to name the holder", || sh(&describe).contains("pod/first"));
    let pasted = sh(&format!("{describe} | kubectl mountguard why -f -"));
    assert!(pasted.contains(": queued"), "{pasted}");

    space.stop("first");
    follow(&diagnosed(&space, "second", "queued/unschedulable-holder", "pod/misfit holds"));
    space.await_ready("second");
    diagnosed(&space, "third", "queued", "pod/second holds pvc/data on node-1");
}

fn await_refusals(space: &Space, count: i64) {
    until(&format!("{count} refusals"), || {
        let events = space.list("Event", "");
        let refusals = events.iter().filter(|it| it["reason"] == "FailedCreate");
        refusals.filter_map(|it| it["count"].as_i64()).sum::<i64>() >= count
    });
}

fn a_refused_workload_is_woken_once_its_claim_is_free() {
    /// After this many the controller waits 40 s, which leaves the time to ask.
    const REFUSALS: i64 = 14;
    let space = installed();
    // The controller leaves an operator's claim alone for two minutes.
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1", "controller": true});
    space.create(&disk("data").with(json!({"metadata": {"ownerReferences": [owner]}})));
    space.start(&user("db", "node-1"));
    space.create(&workload("StatefulSet", "second", unplaced("any", "data")));
    await_refusals(&space, REFUSALS);
    space.stop("db");
    let diagnosis =
        diagnosed(&space, "statefulset/second", "admission-denied/claim-free", "is free");
    assert_eq!(diagnosis["waiting_helps"], "yes");
    run_fix(&diagnosis, 0);
    until("its pod", || api::get("Pod", &space.name, "second-0").is_some());
}

fn a_restored_file_opens_once_the_walk_is_back() {
    let space = installed();
    space.create(&disk("data"));
    let member = json!({"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 2000});
    space.start(&user("first", "node-1").context(member.clone()));
    space.create(&user("restore", "node-1").script("umask 077; echo rows >/data/table"));
    assert!(space.outcome("restore").0);

    let mut db = user("db", "node-1").context(member);
    db.0["spec"]["containers"][0]["command"] =
        json!(["sh", "-ec", "cat /data/table; exec sleep 9999"]);
    db.0["spec"]["containers"][0]["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
    space.create(&workload("StatefulSet", "db", db));
    let diagnosis = diagnosed(&space, "statefulset/db", "ownership-changed", "Permission denied");
    let crashed = space.get("Pod", "db-0")["metadata"]["uid"].clone();
    follow(&diagnosis);
    until("a pod that has read the file", || {
        let pod = api::get("Pod", &space.name, "db-0");
        pod.is_some_and(|pod| pod["metadata"]["uid"] != crashed && api::is_ready(&pod))
            && space.kubectl("logs db-0") == "rows\n"
    });
}

fn a_quota_is_named_and_not_our_reservation() {
    let space = installed();
    space.create(&claim("data"));
    space.create(&Object::new("ResourceQuota", "none").spec(json!({"hard": {"pods": "0"}})));
    until("the quota to count", || {
        space.get("ResourceQuota", "none")["status"]["used"].is_object()
    });
    space.create(&workload("Deployment", "db", unplaced("any", "data")));
    await_refusals(&space, 4);
    diagnosed(&space, "deployment/db", "admission-denied", "exceeded quota");
}
