//! `fix`, against the API server in memory.

use jiff::{SignedDuration, Timestamp};
use mountguard_fixtures::api_server::ApiServer;
use mountguard_fixtures::lost::{attachment, lease};
use mountguard_fixtures::objects::{
    Json, claim, gated, node, pod, using, volume, workload_on_data,
};
use mountguard_fixtures::recorded::assert_as_recorded;
use mountguard_model::{CONTROLLER, FAILED_OVER, RELEASES_GATES};
use serde_json::{Value, json};

use super::Ran;
use super::stage::Stage;

const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const REJECTION: &str = r#"admission webhook "validate.mountguard.io" denied the request: ReadWriteOnce claim "data" is in use by pod "#;
const NO_WRITES: [&str; 0] = [];

type Change = fn(&ApiServer);

fn condition(object: Json, r#type: &str, status: &str) -> Json {
    let it = json!({"type": r#type, "status": status, "lastTransitionTime": LONG_AGO});
    object.with(json!({"status": {"conditions": [it]}}))
}

fn ready(pod: Json, node: &str) -> Json {
    condition(pod.running_on(node), "Ready", "True")
}

fn renamed(object: Json) -> Json {
    object.with(json!({"metadata": {"uid": "another"}}))
}

fn bound() -> Json {
    claim("data").phase("Bound")
}

fn web() -> Json {
    workload_on_data("Deployment", "web", 1).with(json!({"status": {"replicas": 2}}))
}

fn new_pod() -> Json {
    pod("web-2-new").of_deployment("web", "2").on("n2").phase("Pending")
}

fn old_pod() -> Json {
    ready(pod("web-1-old").of_deployment("web", "1"), "n1")
}

async fn rollout(more: &[Json]) -> Stage {
    let stage =
        Stage::with(&[&[bound(), attachment("data"), web(), old_pod(), new_pod()], more].concat())
            .await;
    stage.after_write(|server, _| {
        server.delete(&old_pod());
        server.put(&ready(new_pod(), "n2"));
    });
    stage
}

fn lacking(kind: &str, name: &str) -> Json {
    workload_on_data(kind, name, 1).with(json!({"status": {"replicas": 0}}))
}

fn rejection(kind: &str, name: &str, holder: &str, advice: &str) -> Json {
    Json::new("Event", "shop", name).with(json!({
        "involvedObject": {"kind": kind, "namespace": "shop", "name": name},
        "type": "Warning", "reason": "FailedCreate", "message": format!("{REJECTION}{holder:?}.{advice}"),
        "firstTimestamp": LONG_AGO, "lastTimestamp": LONG_AGO,
    }))
}

/// The StatefulSet `report` was rejected while `db-0` had its claim.
async fn back_off(more: &[Json]) -> Stage {
    let own =
        [bound(), lacking("StatefulSet", "report"), rejection("StatefulSet", "report", "db-0", "")];
    let stage = Stage::with(&[&own, more].concat()).await;
    stage.after_write(|server, _| {
        server.put(&ready(pod("report-0").of("StatefulSet", "report"), "n2"));
    });
    stage
}

fn misfit() -> Json {
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes are available: 3 Insufficient cpu.", "lastTransitionTime": LONG_AGO});
    let released = json!({"spec": {"schedulingGates": null}, "status": {"conditions": [refusal]}});
    gated("misfit", 9, &["data=queue"]).with(released)
}

async fn line() -> Stage {
    let controller = Json::new("Deployment", "mountguard", CONTROLLER)
        .with(json!({"status": {"replicas": 1, "readyReplicas": 1}}));
    let waiter =
        gated("waiter", 5, &["data=queue"]).with(json!({"metadata": {"creationTimestamp": null}}));
    let stage = Stage::with(&[bound(), controller, misfit(), waiter]).await;
    stage.server.put_as("leases", json!({
        "metadata": {"name": CONTROLLER, "namespace": "mountguard", "annotations": {RELEASES_GATES: "a"}},
        "spec": {"holderIdentity": "a", "leaseDurationSeconds": 3600, "renewTime": Timestamp::now()},
    }));
    stage.after_write(|server, _| server.put(&ready(pod("waiter"), "n1")));
    stage
}

fn db() -> Json {
    pod("db-0").of("StatefulSet", "db").running_on("n1")
}

fn n1(status: &str) -> Json {
    condition(using(node(1, "a"), "data"), "Ready", status)
}

fn renew(server: &ApiServer, seconds_ago: i64) {
    server.put_as("leases", lease(Timestamp::now() - SignedDuration::from_secs(seconds_ago)));
}

async fn dead_node(more: &[Json]) -> Stage {
    let set = workload_on_data("StatefulSet", "db", 1).with(json!({"status": {"replicas": 1}}));
    let stage =
        Stage::with(&[&[bound(), attachment("data"), n1("Unknown"), set, db()], more].concat())
            .await;
    renew(&stage.server, 600);
    stage.after_write(|server, write| {
        if write.starts_with("DELETE") {
            server.put(&renamed(ready(db(), "n2")));
        }
    });
    stage
}

const FAILOVER: [&str; 5] = [
    "PATCH nodes/n1",
    "PATCH nodes/n1",
    "PATCH nodes/n1/status",
    "PATCH pods/db-0/status",
    "DELETE pods/db-0",
];

#[track_caller]
fn assert_said(ran: &Ran, code: i32, words: &str) {
    let said = format!("{}{}", ran.stdout, ran.stderr);
    assert!(
        ran.code == Some(code) && said.contains(words),
        "{:?}, and no {words:?} in:\n{said}",
        ran.code
    );
}

#[tokio::test]
async fn every_answer_is_as_recorded() {
    let helm = || [web().label("helm.sh/chart", "web")];
    let bare = [pod("tool").claiming("logs").running_on("n1"), claim("logs"), volume("logs")];
    let (patch, delete) = (&["PATCH deployments/web"][..], &["DELETE pods/misfit"][..]);
    let mut said = Vec::new();
    for (stage, line, writes) in [
        (rollout(&[]).await, "fix deployment/web", &[][..]),
        (rollout(&[]).await, "fix web-2-new --dry-run --yes", &[]),
        (rollout(&helm()).await, "fix pvc/data --yes", patch),
        (rollout(&[]).await, "fix deployment/web --yes -o json", patch),
        (rollout(&[]).await, "fix pod/web-1-old --yes", &[]),
        (back_off(&[]).await, "fix statefulset/report --yes", &["PATCH statefulsets/report"]),
        (line().await, "fix pod/waiter --yes", delete),
        (line().await, "fix pod/misfit --yes --timeout 0", delete),
        (dead_node(&[]).await, "why pod/db-0", &[]),
        (dead_node(&[]).await, "fix pod/db-0 --yes", &[]),
        (dead_node(&[]).await, "fix statefulset/db --powered-off --yes", &FAILOVER),
        (dead_node(&bare).await, "fix node/n1 --powered-off --yes -o json", &FAILOVER),
    ] {
        let Ran { code, stdout, stderr } = stage.run(line).await;
        assert_eq!(stage.writes(), writes, "{line}: {stdout}{stderr}");
        let all = format!("$ {line}\n{stdout}{stderr}exit {}\n\n", code.unwrap());
        said.push(regex::regex!(r"\d+ days").replace_all(&all, "N days").into_owned());
    }
    assert_as_recorded(
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/fix.txt"),
        &said.concat(),
    );
}

#[tokio::test]
async fn on_a_terminal_only_a_yes_goes_ahead() {
    for (answer, code, words) in [
        ("y\n", 0, "Fixed. Now running: pod/web-2-new in shop."),
        (" YES\n", 0, "Fixed."),
        ("n\n", 1, "Declined. Nothing was changed."),
        ("\n", 1, "Declined."),
        ("yesterday\n", 1, "Declined."),
        ("\u{4}", 1, "Declined."),
    ] {
        let stage = rollout(&[]).await;
        let ran = stage.converse("fix deployment/web", |_| {}, answer).await;
        assert_said(&ran, code, words);
        assert_eq!(stage.writes().len(), usize::from(code == 0), "{answer:?}");
        let before_the_question = ran.stderr.split_once("[y/N]").unwrap().0;
        assert_eq!(before_the_question.matches("1. Set the strategy").count(), 1, "{}", ran.stderr);
    }
}

#[tokio::test]
async fn the_person_sees_the_plan_also_when_json_goes_elsewhere() {
    let ran = rollout(&[]).await.converse("fix deployment/web -o json", |_| {}, "n\n").await;
    assert!(ran.stderr.contains("1. Set the strategy"), "{}", ran.stderr);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["outcome"], "declined");
}

#[tokio::test]
#[rustfmt::skip]
async fn a_guard_that_falls_before_the_answer_stops_it() {
    let (web_line, report, waiter, db_line) = ("fix web-2-new", "fix sts/report", "fix pod/waiter", "fix pod/db-0 --powered-off");
    let rows: [(Stage, &str, Change, &str); 15] = [
        (rollout(&[]).await, web_line, |it| it.put(&renamed(new_pod())), "pod/web-2-new has been replaced"),
        (rollout(&[]).await, web_line, |it| it.put(&renamed(web())), "deployment/web has been replaced"),
        (rollout(&[]).await, web_line, |it| it.delete(&new_pod()), "pod/web-2-new has been deleted"),
        (rollout(&[]).await, web_line, |it| it.put(&ready(new_pod(), "n1")), "pod/web-2-new no longer needs it"),
        (rollout(&[]).await, web_line, |it| it.delete(&old_pod()), "the cause is now multi-attach (stale-attachment)"),
        (rollout(&[]).await, web_line, |it| it.put(&web().spec(json!({"paused": true}))), "the remedy no longer applies"),
        (back_off(&[]).await, report, |it| it.put(&lacking("StatefulSet", "db")), "statefulset/db wants pvc/data"),
        (back_off(&[]).await, report, |it| it.put(&db().terminating()), "pod/db-0 has not let go of pvc/data"),
        (line().await, waiter, |it| it.put(&misfit().on("n1")), "the cause is now queued."),
        (line().await, waiter, |it| it.put(&renamed(misfit())), "pod/misfit has been replaced"),
        (dead_node(&[]).await, db_line, |it| renew(it, 0), "node/n1 has given a sign of life"),
        // As it looks to someone who was away from the question for a while.
        (dead_node(&[]).await, db_line, |it| renew(it, 300), "node/n1 has given a sign of life"),
        (dead_node(&[]).await, db_line, |it| it.put(&renamed(n1("Unknown"))), "node/n1 has been registered anew"),
        (dead_node(&[]).await, db_line, |it| it.put(&bound().annotation("mountguard.io/failover", "off")), "pod/db-0 must stay"),
        (dead_node(&[]).await, "fix node/n1 --powered-off", |it| it.put(&pod("more").of("ReplicaSet", "more").running_on("n1")), "a step that the plan lacked"),
    ];
    for (stage, line, change, reason) in rows {
        let ran = stage.converse(line, change, "y\n").await;
        assert_said(&ran, 1, reason);
        assert_said(&ran, 1, "Nothing was changed.");
        assert_eq!(stage.writes(), NO_WRITES, "{reason}");
    }
}

#[tokio::test]
async fn a_write_that_meets_a_change_has_all_read_again() {
    let stage = rollout(&[]).await;
    let mut once = Some(web());
    stage.before_write(move |server, _| once.take().iter().for_each(|it| server.put(it)));
    assert_said(&stage.run("fix deployment/web --yes").await, 0, "Fixed.");

    let stage = rollout(&[]).await;
    stage.before_write(|server, _| server.put(&web()));
    assert_said(&stage.run("fix deployment/web --yes").await, 1, "before each of 8 attempts");

    let stage = line().await;
    stage.before_write(|server, _| server.put(&misfit().on("n1")));
    assert_said(&stage.run("fix pod/waiter --yes").await, 1, "the cause is now queued.");
    assert_eq!(stage.writes(), NO_WRITES);
}

#[tokio::test]
async fn a_failover_outlasts_a_write_to_its_node_but_not_a_sign_of_life() {
    let stage = dead_node(&[]).await;
    let mut once = true;
    stage.before_write(move |server, write| {
        if write == FAILOVER[2] && std::mem::take(&mut once) {
            server.put(&Json(server.list("nodes").remove(0)).label("touched", "yes"));
        }
    });
    assert_said(&stage.run("fix pvc/data --powered-off --yes").await, 0, "Fixed.");
    assert_eq!(stage.writes(), FAILOVER);

    let stage = dead_node(&[]).await;
    stage.after_write(|server, write| {
        if write == FAILOVER[2] {
            renew(server, 0);
        }
    });
    let ran = stage.run("fix pod/db-0 --powered-off --yes").await;
    assert_said(&ran, 1, "sign of life since the plan was made. That is after 3 of 5 steps.");
    assert_said(&ran, 1, "kubectl mountguard fix node/n1");
    assert_eq!(stage.writes(), FAILOVER[..3]);
}

#[tokio::test]
async fn a_pod_that_waits_elsewhere_gets_the_volume_of_one_that_is_gone() {
    let waiter = || renamed(db().on("n2").phase("Pending"));
    for (object, is_deleted, writes) in [
        ("pod/db-0", false, FAILOVER[..3].join(", ")),
        ("node/n1", false, FAILOVER[..3].join(", ")),
        (
            "pod/db-0",
            true,
            format!("DELETE volumeattachments/{}", attachment("data").object().metadata().name),
        ),
    ] {
        let stage = dead_node(&[waiter()]).await;
        if is_deleted {
            stage.server.delete(&n1("Unknown"));
        }
        stage.after_write(move |server, write| {
            if write == FAILOVER[2] || is_deleted {
                server.put(&ready(waiter(), "n2"));
            }
        });
        let ran = stage.run(&format!("fix {object} --powered-off --yes")).await;
        assert_said(&ran, 0, "Now running: pod/db-0");
        assert_eq!(stage.writes().join(", "), writes);
    }
}

#[tokio::test]
async fn a_node_that_is_back_loses_the_taint_once_it_has_unmounted() {
    let stage = dead_node(&[]).await;
    assert_said(&stage.run("fix node/n1 --powered-off --yes").await, 0, "Fixed.");
    assert_said(&stage.run("fix node/n1 --yes").await, 0, "Nothing to fix");
    assert_said(&stage.run("status").await, 0, FAILED_OVER);

    let back = condition(Json(stage.server.list("nodes").remove(0)), "Ready", "True");
    stage.server.put(&using(back.clone(), "data"));
    assert_said(&stage.run("fix node/n1 --yes").await, 1, "has yet to unmount");
    stage.server.put(&back);
    assert_said(&stage.run("fix node/n1 --powered-off --yes").await, 1, "answers");
    assert_eq!(stage.writes(), FAILOVER);
    assert_said(&stage.run("fix node/n1 --yes").await, 0, "done: node/n1: Lift the taint");
    assert!(!stage.server.list("nodes")[0].to_string().contains("mountguard.io"));
}

#[tokio::test]
async fn a_rejected_rollout_is_woken_once_its_old_pod_has_gone() {
    let advice = " Use the Recreate strategy: kubectl -n shop patch deployment web -p";
    let objects = [
        bound(),
        web().label("helm.sh/chart", "web"),
        old_pod(),
        lacking("ReplicaSet", "web-2").of("Deployment", "web"),
        rejection("ReplicaSet", "web-2", "web-1-old", advice),
    ];
    let stage = Stage::with(&objects).await;
    let ran = stage.run("fix deployment/web --yes").await;
    assert_said(&ran, 1, "is still not Recreate");

    let stage = Stage::with(&objects).await;
    stage.stand_in_for_the_webhook(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    stage.after_write(|server, write| match write {
        "PATCH deployments/web" => server.delete(&old_pod()),
        _ => server.put(&ready(new_pod(), "n2")),
    });
    assert_said(&stage.run("fix deployment/web --yes").await, 0, "Fixed.");
    assert_eq!(stage.writes(), ["PATCH deployments/web", "PATCH replicasets/web-2"]);
}

#[tokio::test]
#[rustfmt::skip]
async fn what_it_may_not_do_changes_nothing() {
    let twin = volume("other").spec(json!({"csi": {"volumeHandle": "vol-data"}})).phase("Bound");
    let failing = |error: &str| Json::new("Event", "shop", "failure").with(json!({
        "involvedObject": {"kind": "Pod", "namespace": "shop", "name": "app"}, "type": "Warning", "reason": "FailedMount", "message": error,
    }));
    let broken = async |error| Stage::with(&[bound(), pod("app").on("n1").phase("Pending"), failing(error)]).await;
    let second = [pod("db-1").of("StatefulSet", "db").claiming("logs").running_on("n2"), condition(node(2, "a"), "Ready", "Unknown")];
    let nothing = "nothing that fix may do about this. Nothing was changed.\nFor what you can do: kubectl mountguard why -n shop pod/app";
    for (stage, object, is_offered, code, words) in [
        (broken("fsck found errors on device /dev/sdb").await, "pod/app", false, 1, nothing),
        (broken("AttachVolume.Attach failed: InvalidVolume.NotFound").await, "pod/app", false, 1, nothing),
        (back_off(&[lacking("StatefulSet", "db")]).await, "sts/report", true, 1, "statefulset/db wants pvc/data"),
        (back_off(&[twin]).await, "sts/report", true, 1, "through another claim"),
        (dead_node(&[pod("db-0").running_on("n1")]).await, "pod/db-0", false, 1, "no controller that would make it again"),
        (dead_node(&[bound().label("mountguard.io/failover", "off")]).await, "pod/db-0", false, 1, "set to \"off\""),
        (dead_node(&[lacking("StatefulSet", "db").spec(json!({"template": {"spec": {"nodeName": "n1"}}}))]).await, "pod/db-0", false, 1, "pinned"),
        (dead_node(&second).await, "sts/db", false, 1, "several nodes that are down: n1, n2"),
        (dead_node(&[n1("False")]).await, "node/n1", false, 1, "may still be writing"),
        (dead_node(&[]).await, "node/typo", false, 2, "node/typo was not found"),
        (dead_node(&[]).await, "pod/typo", false, 2, "pod/typo was not found"),
        (dead_node(&[]).await, "node/../n1", false, 2, "not the name of a node"),
        (dead_node(&[]).await, "pod/db-0 -A", true, 2, "needs -n"),
    ] {
        assert_said(&stage.run(&format!("fix {object} --yes --powered-off")).await, code, words);
        assert_eq!(stage.writes(), NO_WRITES, "{words}");
        let why = stage.run(&format!("why {object} -o json")).await.stdout;
        assert_eq!(why.contains("\"fixable\""), is_offered, "{words}: {why}");
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn a_missing_right_is_named_before_the_first_write() {
    for (stage, denied, object, words) in [
        (dead_node(&[]).await, &["delete pods", "patch nodes/status"][..], "pod/db-0", "you may not patch nodes/status, delete pods in shop."),
        (dead_node(&[]).await, &["get namespaces"], "pod/db-0", "you cannot get namespaces"),
        (rollout(&[]).await, &["patch deployments"], "deployment/web", "you may not patch deployments in shop."),
        (rollout(&[]).await, &["patch deployments", "create selfsubjectaccessreviews"], "deployment/web", "you cannot patch deployments"),
        (back_off(&[]).await, &["list events"], "sts/report", "you may not list events."),
        (back_off(&[]).await, &["list daemonsets"], "sts/report", "you cannot list daemonsets"),
    ] {
        stage.deny(denied);
        let ran = stage.run(&format!("fix {object} --yes --powered-off")).await;
        assert_said(&ran, 1, "Forbidden: ");
        assert_said(&ran, 1, words);
        assert_eq!(stage.writes(), NO_WRITES, "{words}");
    }
}

#[tokio::test]
async fn a_wait_that_runs_out_names_what_still_holds_the_pod() {
    let stage = rollout(&[]).await;
    stage.after_write(|server, _| {
        server.put(&old_pod().with(json!({"metadata": {"deletionTimestamp": LONG_AGO}})));
    });
    let ran = stage.run("fix pod/web-2-new --yes --timeout 1s").await;
    assert_said(&ran, 1, "Timed out, still waiting for a pod of deployment/web in shop.");
    assert_said(&ran, 1, "multi-attach (terminating-holder)");
}

#[tokio::test]
async fn a_pod_that_nothing_would_replace_is_not_waited_for() {
    let stage = dead_node(&[workload_on_data("StatefulSet", "db", 0), db().terminating()]).await;
    stage.after_write(|_, _| {});
    assert_said(&stage.run("fix pod/db-0 --yes --powered-off").await, 0, "Fixed.\n");
}
