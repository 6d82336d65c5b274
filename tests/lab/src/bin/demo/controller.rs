//! The controller's part of the story, which is the same with kubelets and without.

use jiff::Timestamp;
use mountguard_lab::objects::{Object, workload};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use serde_json::json;

use crate::stage::Stage;

/// For a pod that is stuck for this cause, or soon will be.
pub(crate) fn cause_is_on_the_pod(stage: &Stage, space: &Space, pod: &str, cause: &str) {
    space.event("VolumeStuck", cause);
    stage.run(&format!("kubectl describe pod {pod} | grep Stuck"), cause);
}

/// Makes the StatefulSet `restore` from a pod whose claim another has.
pub(crate) fn add_rejected_workload(space: &Space, pod: Object) {
    space.create(&workload("StatefulSet", "restore", pod).spec(json!({"serviceName": "restore"})));
}

/// `release` ends the pods that have its claim.
pub(crate) fn rejected_workload_is_woken(stage: &Stage, space: &Space, release: &str) {
    stage.chapter("A rejected workload starts as soon as its claim is free");
    stage.progress(
        "the StatefulSet restore wants the claim of db, and Kubernetes retries ever more rarely",
    );
    space.event("VolumeStuck", "admission-denied");
    let describe = "kubectl describe statefulset restore | grep mountguard-controller";
    stage.run(describe, "admission-denied");
    until("a pause in which Kubernetes will not try by itself", || is_backing_off(space));
    stage.run(release, "deleted");
    until("its pod", || !space.list("Pod", "app=restore").is_empty());
    space.event("Woken", "pvc/data");
    stage.run(&format!("{describe} | grep Woken"), "Woken");
    stage.run("kubectl get pod restore-0", "restore-0");
}

/// Whether its next try is further off than a wake. The pauses double from 5 ms.
fn is_backing_off(space: &Space) -> bool {
    const WAKE_SECONDS: i64 = 7;
    let refusals: Vec<_> =
        space.list("Event", "").into_iter().filter(|it| it["reason"] == "FailedCreate").collect();
    let count: i64 = refusals.iter().filter_map(|it| it["count"].as_i64()).sum();
    let times =
        refusals.iter().filter_map(|it| it["lastTimestamp"].as_str()?.parse::<Timestamp>().ok());
    times.max().is_some_and(|last| {
        last.as_second() + (5 << (count - 1)) / 1000 >= Timestamp::now().as_second() + WAKE_SECONDS
    })
}
