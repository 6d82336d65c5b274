//! Pods that say nothing of where they must run end up beside their claim's holder.

use mountguard_lab::api;
use mountguard_lab::objects::{HOSTNAME, pod, workload};
use mountguard_lab::wait::eventually;
use mountguard_lab::writer::{Log, writer};
use serde_json::json;

use super::steps::{
    assert_no_rejection_or_multi_attach, await_together, node_of, replicas_apart, under,
};

crate::harness::tests! {
    Kubelets: four_replicas_that_prefer_to_be_apart_run_on_one_node,
    Kubelets: a_backup_with_no_affinity_runs_beside_its_database,
}

fn four_replicas_that_prefer_to_be_apart_run_on_one_node() {
    let space = under("colocate");
    space.create(&replicas_apart());
    await_together(&space);
    assert_no_rejection_or_multi_attach(&space);
}

fn a_backup_with_no_affinity_runs_beside_its_database() {
    let space = under("colocate");
    space.create(&workload("StatefulSet", "db", writer("db", &["data"])));
    let db = space.await_pods("app=db", 1).remove(0);
    let backup = workload("CronJob", "backup", pod("any").claiming("data").script("cat /data/log"));
    space.create(&backup.spec(json!({"schedule": "0 0 1 1 *"})));
    // The controller makes up for the last run that it has missed.
    let long_ago = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
    space.patch("CronJob", "backup/status", &long_ago);

    let run = eventually("a run", || space.list("Pod", "app=backup").pop());
    let (has_succeeded, copy) = space.outcome(api::name_of(&run));
    assert!(has_succeeded && Log::parse(&copy).turns() == ["db-0"], "{copy}");
    let run = space.get("Pod", api::name_of(&run));
    assert_eq!(run["spec"]["nodeSelector"], json!({HOSTNAME: node_of(&db)}));
    assert!(api::is_ready(&space.get("Pod", "db-0")));
    assert_no_rejection_or_multi_attach(&space);
}
