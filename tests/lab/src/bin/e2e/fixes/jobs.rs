//! Jobs, whose pod templates cannot be changed.

use mountguard_lab::objects::{Object, workload};
use mountguard_lab::space::Space;
use serde_json::{Value, json};

use super::steps::{Chart, pasted, run_command, user, with_disk};

fn node_of(space: &Space, labels: &str) -> Value {
    space.await_pods(labels, 1)[0]["spec"]["nodeName"].clone()
}

pub(super) fn a_backup_runs_after_the_suggested_steps() {
    let (space, chart) = (with_disk(), Chart::new());
    space.create(&workload("StatefulSet", "db", user("db")));
    let node = node_of(&space, "app=db");
    // The controller makes up for the last run that it has missed, so a later minute is a new run.
    let upgrade = |minute: u8, pod: &Object| {
        let spec = json!({"schedule": format!("{minute} 0 1 1 *"), "concurrencyPolicy": "Forbid"});
        let pod = pod.clone().label("run", &minute.to_string());
        chart.upgrade(&space, &workload("CronJob", "backup", pod).spec(spec));
        // After a change of schedule it sleeps until the next run, unless something else changes.
        space.kubectl(&format!("annotate --overwrite cronjob backup woken={minute}"));
    };
    upgrade(1, &user("any"));
    let long_ago = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
    space.patch("CronJob", "backup/status", &long_ago);
    let fix = space.event("FailedCreate", "CronJob's pod template");

    let pinned = user("any").with(pasted(&fix));
    upgrade(2, &pinned);
    space.event("JobAlreadyActive", "Forbid");
    run_command(&fix);
    assert_eq!(node_of(&space, "run=2"), node);

    upgrade(3, &pinned);
    space.kubectl("delete jobs --selector run=2");
    assert_eq!(node_of(&space, "run=3"), node);
}

pub(super) fn ci_jobs_run_after_the_suggested_steps() {
    let job = |name: &str, pod: &Object| workload("Job", name, pod.clone());
    for (pod, has_common_label) in [(user("any").label("team", "ci"), true), (user("any"), false)] {
        let space = with_disk();
        let end = |job: &str| space.kubectl(&format!("delete job {job} --cascade=foreground"));
        space.create(&job("first", &pod));
        let node = node_of(&space, "app=first");
        space.create(&job("second", &pod));
        let fix = space.event("FailedCreate", "Delete the Job");

        let pinned = pod.with(pasted(&fix));
        run_command(&fix);
        if !has_common_label {
            assert!(fix.contains("can start once the pods without it have ended"), "{fix}");
            end("first");
        }
        space.create(&job("second", &pinned));
        let second = node_of(&space, "app=second");
        if has_common_label {
            assert_eq!(second, node);
            end("first");
            end("second");
        }
        // It is the only one left, or joins one that has the new label.
        space.create(&job("third", &pinned));
        assert!(node_of(&space, "app=third") == second || has_common_label);
    }
}
