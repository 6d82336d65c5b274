//! Jobs, whose pod templates cannot be changed.

use mountguard_lab::objects::{Object, workload};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use serde_json::{Value, json};

use super::steps::{Chart, pasted, run_command, user, with_disk};

fn node_of(space: &Space, labels: &str) -> Value {
    space.await_pods(labels, 1)[0]["spec"]["nodeName"].clone()
}

pub(super) fn a_backup_runs_after_the_suggested_steps() {
    let (space, chart) = (with_disk(), Chart::new());
    space.create(&workload("StatefulSet", "db", user("db")));
    let node = node_of(&space, "app=db");
    let backup = |pod: Object| {
        workload("CronJob", "backup", pod)
            .spec(json!({"schedule": "@yearly", "concurrencyPolicy": "Forbid"}))
    };
    // The controller makes up for the last run that it has missed.
    let fall_due = || {
        let missed = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}});
        space.patch("CronJob", "backup/status", &missed);
    };
    chart.upgrade(&space, &backup(user("any")));
    fall_due();
    let fix = space.event("FailedCreate", "CronJob's pod template");
    until("the Job to count as active", || {
        space.get("CronJob", "backup")["status"]["active"].is_array()
    });

    let pinned = user("any").with(pasted(&fix));
    chart.upgrade(&space, &backup(pinned.clone()));
    fall_due();
    space.event("JobAlreadyActive", "Forbid");
    run_command(&fix);
    assert_eq!(node_of(&space, "app=backup"), node);

    chart.upgrade(&space, &backup(pinned.label("release", "2")));
    fall_due();
    space.kubectl("delete jobs --all");
    assert_eq!(node_of(&space, "release=2"), node);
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
