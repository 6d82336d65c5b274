//! Several pods want one ReadWriteOnce claim.

use itertools::Itertools;
use mountguard_lab::api::{self, name_of};
use mountguard_lab::objects::{HOSTNAME, pod, workload};
use mountguard_lab::space::Space;
use mountguard_lab::writer::{Log, brief_writer, writer};
use serde_json::json;

use super::trial::{Ending, Mode, Outcome, Side, Time};

const JOBS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// From the change of the Deployment until its new pod is Ready.
pub(super) fn rollout(side: Side) -> Ending {
    let space = side.space();
    let old = start_database(&space, "Deployment");
    let clock = side.start_clock();
    let template = json!({"spec": {"nodeSelector": {HOSTNAME: "node-2"}}});
    space.patch("Deployment", "db", &json!({"spec": {"template": template}}));
    Box::new(move || {
        let new = || space.list("Pod", "app=db").into_iter().find(|it| name_of(it) != old);
        let time = clock.stop_when(|| new().is_some_and(|it| api::is_ready(&it)));
        if time.gave_up() {
            assert!(api::is_ready(&space.get("Pod", &old)));
            return multi_attach(&space, time, "Multi-Attach; the old pod runs on");
        }
        let new = new().unwrap();
        let log = Log::through(&space, name_of(&new), "data");
        assert_eq!(log.turns(), [&old, name_of(&new)]);
        assert_eq!(log.nodes(), ["node-1", "node-2"]);
        time.bare()
    })
}

/// From the creates until all have succeeded. The scheduler places them as it likes.
pub(super) fn jobs(side: Side) -> Ending {
    let space = side.space();
    let jobs = JOBS.map(|name| workload("Job", name, brief_writer(name, &["data"])));
    let clock = side.start_clock();
    assert!(space.create_at_once(&jobs).iter().all(api::Reply::is_ok));
    Box::new(move || {
        let time = clock.stop_when(|| successes(&space) == JOBS.len());
        if time.gave_up() {
            return multi_attach(&space, time, "Multi-Attach");
        }
        space.create(&pod("reader").claiming("data").script("cat /data/log"));
        let log = Log::parse(&space.outcome("reader").1);
        assert_eq!(log.0.iter().filter(|it| it.has_ended).count(), JOBS.len(), "{log:#?}");
        eprintln!("jobs, {side}: on {:?}", log.nodes().iter().dedup().collect_vec());
        if log.has_overlap() && side != Side::Guarded(Mode::Queue) {
            return time.remarking("several write at once");
        }
        assert_eq!(log.turns().len(), JOBS.len());
        time.remarking("one at a time")
    })
}

/// From the Job's create until it has succeeded.
pub(super) fn backup(side: Side) -> Ending {
    let space = side.space();
    let db = start_database(&space, "StatefulSet");
    let copy = pod("backup").claiming("data").script("cat /data/log").drawn_to("node-2");
    let clock = side.start_clock();
    space.create(&workload("Job", "backup", copy));
    Box::new(move || {
        let time = clock.stop_when(|| successes(&space) == 1);
        assert!(api::is_ready(&space.get("Pod", &db)));
        if time.gave_up() {
            return multi_attach(&space, time, "Multi-Attach");
        }
        assert_eq!(Log::parse(&space.kubectl("logs job/backup")).turns(), [&db]);
        time.bare()
    })
}

/// Returns its pod's name, once that has written on `node-1`.
fn start_database(space: &Space, kind: &str) -> String {
    space.create(&workload(kind, "db", writer("db", &["data"]).pinned("node-1")));
    let name = name_of(&space.await_pods("app=db", 1)[0]).to_owned();
    Log::through(space, &name, "data");
    name
}

fn successes(space: &Space) -> usize {
    space.list("Job", "").iter().filter(|it| it["status"]["succeeded"] == 1).count()
}

/// Checks that this is what it is stuck on.
fn multi_attach(space: &Space, time: Time, remark: &'static str) -> Outcome {
    space.event("FailedAttachVolume", "Multi-Attach");
    time.remarking(remark)
}
