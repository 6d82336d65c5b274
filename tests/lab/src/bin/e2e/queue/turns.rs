//! Pods that come at once run one at a time, and in order.

use std::time::{Duration, Instant};

use itertools::Itertools;
use mountguard_lab::api;
use mountguard_lab::objects::{pod, workload};
use mountguard_lab::recording::Recording;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::writer::{Log, brief_writer, writer};
use mountguard_model::{Pod, STUCK};
use serde_json::json;

use super::steps::{assert_no_rejection_or_multi_attach, await_queued, under};

crate::harness::tests! {
    Kubelets: five_jobs_run_in_order,
    Kubelets: five_build_agents_run_in_order,
    Kubelets Long: in_a_quiet_lab_five_take_75_s_at_most_and_each_release_a_second,
}

const NAMES: [&str; 5] = ["e", "d", "c", "b", "a"];

struct Times {
    in_all: Duration,
    slowest_release: Duration,
}

fn five_jobs_run_in_order() {
    run_jobs();
}

fn five_build_agents_run_in_order() {
    run_agents();
}

fn in_a_quiet_lab_five_take_75_s_at_most_and_each_release_a_second() {
    for times in [run_jobs(), run_agents()] {
        assert!(times.in_all < Duration::from_secs(75));
        assert!(times.slowest_release < Duration::from_secs(1));
    }
}

fn run_jobs() -> Times {
    let space = under("queue");
    let (recording, began) = (Recording::of(&space), Instant::now());
    let jobs = NAMES.map(|name| workload("Job", name, brief_writer(name, &["data"])));
    assert!(space.create_at_once(&jobs).iter().all(api::Reply::is_ok));
    until("all to succeed", || {
        space.list("Job", "").iter().all(|it| it["status"]["succeeded"] == 1)
    });
    let in_all = began.elapsed();

    let pods = space.list("Pod", "").into_iter();
    let pods = pods.map(|it| serde_json::from_str::<Pod>(&it.to_string()).unwrap());
    let mut by_age = pods.map(|it| it.seniority()).sorted().map(|it| it.name).collect_vec();
    let log = read_log(&space);
    let turns = log.turns();
    // The first to be stored finds the claim free, though another may have been admitted before it.
    by_age.retain(|it| *it != turns[0]);
    assert_eq!(turns[1..], by_age.iter().map(|it| &**it).collect_vec());
    conclude("Jobs", &space, &recording, &log, in_all)
}

/// As Jenkins makes them: with no owner and an agent beside the build, and deleted when that is over.
fn run_agents() -> Times {
    let space = under("queue");
    let (recording, began) = (Recording::of(&space), Instant::now());
    for name in NAMES {
        let mut build = writer(name, &["data"]).spec(json!({"restartPolicy": "Never"}));
        let agent = json!({"name": "jnlp", "image": "localhost/busybox:lab"});
        build.0["spec"]["containers"].as_array_mut().unwrap().push(agent);
        space.create(&build);
    }
    for (holder, next) in NAMES.into_iter().tuple_windows() {
        space.await_ready(holder);
        await_queued(&space, next, &format!("pod/{holder}"));
        api::delete("Pod", &space.name, holder).ok();
    }
    space.await_ready("a");
    until("a to wait no more", || {
        api::condition(&space.get("Pod", "a"), STUCK)["status"] == "False"
    });
    let described = space.kubectl("describe pod a");
    for words in ["Queued", "pvc/data", "Released"] {
        assert!(described.contains(words), "{described}");
    }
    space.stop("a");
    let in_all = began.elapsed();

    let log = read_log(&space);
    assert_eq!(log.turns(), NAMES);
    conclude("bare pods", &space, &recording, &log, in_all)
}

fn read_log(space: &Space) -> Log {
    space.create(&pod("reader").claiming("data").script("cat /data/log"));
    Log::parse(&space.outcome("reader").1)
}

fn conclude(
    what: &str,
    space: &Space,
    recording: &Recording,
    log: &Log,
    in_all: Duration,
) -> Times {
    let turns = log.turns();
    assert_eq!(turns.len(), NAMES.len());
    assert_no_rejection_or_multi_attach(space);
    let releases =
        turns.iter().tuple_windows().map(|(a, b)| recording.handover(a, b)).collect_vec();
    println!("five {what} took {in_all:.0?} on {:?}, released after {releases:.0?}", log.nodes());
    Times { in_all, slowest_release: releases.into_iter().max().unwrap() }
}
