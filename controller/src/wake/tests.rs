use std::pin::pin;

use jiff::SignedDuration;
use mountguard_cluster::{Entry, LIFETIME, Leases, Swap};
use mountguard_fixtures::api_server::{ApiServer, now};
use mountguard_fixtures::objects::{Json, after_base, claim, pod, volume};
use mountguard_model::{DISPLACED, Name, WOKEN};
use mountguard_policy::sharing::Reservation;
use mountguard_policy::{Consumer, VolumeSource};
use serde_json::{Value, json};

use crate::context::Context;
use crate::testing::{DEFAULTS, leader, pass};

const QUOTA: &str = r#"pods "w-0" is forbidden: exceeded quota: small"#;

async fn run(context: &Context) {
    super::run(context).await;
}

fn cluster(objects: &[Json]) -> ApiServer {
    ApiServer::with(after_base(objects), 1)
}

/// A StatefulSet that has no pod.
fn set(name: &str, claims: &[&str]) -> Json {
    let volume = |it: &&str| json!({"name": it, "persistentVolumeClaim": {"claimName": it}});
    let template = json!({"spec": {"volumes": claims.iter().map(volume).collect::<Vec<_>>()}});
    Json::new("StatefulSet", "shop", name)
        .spec(json!({"template": template}))
        .with(json!({"metadata": {"creationTimestamp": now()}, "status": {"replicas": 0}}))
}

fn with_replicas(set: Json, replicas: u8) -> Json {
    set.with(json!({"status": {"replicas": replicas}}))
}

fn running(name: &str) -> Json {
    pod(name)
        .running_on("n1")
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
}

fn refusal(set: &str, message: &str) -> Json {
    Json::new("Event", "shop", &format!("{set}.refusal")).with(json!({
        "involvedObject": {"kind": "StatefulSet", "namespace": "shop", "name": set},
        "type": "Warning", "reason": "FailedCreate", "message": message, "lastTimestamp": now(), "firstTimestamp": now(),
    }))
}

fn rejection(set: &str, holder: &str) -> Json {
    let ours =
        r#"admission webhook "validate.mountguard.io" denied the request: ReadWriteOnce claim"#;
    refusal(set, &format!(r#"{ours} "data" is in use by pod "{holder}" on node "n1"."#))
}

fn stored(server: &ApiServer, set: &str) -> Json {
    let all = server.list("statefulsets");
    Json(all.into_iter().find(|it| it["metadata"]["name"] == set).unwrap())
}

fn reason(server: &ApiServer, set: &str, r#type: &str) -> Value {
    let all = stored(server, set).0["status"]["conditions"].as_array().cloned();
    all.into_iter().flatten().find(|it| it["type"] == r#type).unwrap_or_default()["reason"].clone()
}

/// The workload of each wake that an Event tells of.
fn woken(server: &ApiServer) -> Vec<Value> {
    let events = server.list("events").into_iter().filter(|it| it["reason"] == "Woken");
    events.map(|it| it["involvedObject"]["name"].clone()).collect()
}

fn writes(server: &ApiServer) -> Vec<String> {
    server.take_requests().into_iter().filter(|it| !it.starts_with("GET")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_workload_is_woken_after_its_holder_with_or_without_an_event_and_is_left_clean() {
    for event in [Some(rejection("w", "db")), Some(refusal("w", QUOTA)), None] {
        let server = cluster(&[&[set("w", &["data"]), running("db")], event.as_slice()].concat());
        let context = leader(&server, DEFAULTS).await;
        let mut duty = pin!(run(&context));
        pass(400, &mut duty).await;
        assert_eq!(server.take_requests(), ["GET pods"]);
        server.put(&running("db").terminating());
        pass(60, &mut duty).await;
        assert_eq!(server.take_requests(), [""; 0]);

        server.delete(&running("db"));
        pass(5, &mut duty).await;
        assert_eq!(writes(&server), ["PATCH statefulsets", "POST events"]);
        assert_eq!(reason(&server, "w", WOKEN), "FirstTry");
        server.put(&running("w-0"));
        server.put(&with_replicas(stored(&server, "w"), 1));
        pass(200, &mut duty).await;
        assert_eq!(writes(&server), ["PATCH statefulsets"]);
        assert_eq!(stored(&server, "w").0["status"]["conditions"], json!([]));
        assert!(context.known.read().cache.suspects.held().next().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn three_tries_are_all_however_many_lead_until_the_claim_has_been_held_again() {
    let server = cluster(&[set("w", &["data"]), rejection("w", "db")]);
    for (seconds, tries) in [(4, 1), (4, 1), (30, 2), (20, 2), (100, 3), (100, 3)] {
        pass(seconds, run(&leader(&server, DEFAULTS).await)).await;
        assert_eq!(woken(&server).len(), tries);
    }
    let context = leader(&server, DEFAULTS).await;
    let mut duty = pin!(run(&context));
    pass(10, &mut duty).await;
    server.take_requests();
    pass(400, &mut duty).await;
    assert_eq!(server.take_requests(), [""; 0]);

    server.put(&running("db"));
    pass(5, &mut duty).await;
    server.delete(&running("db"));
    pass(5, &mut duty).await;
    assert_eq!((woken(&server).len(), reason(&server, "w", WOKEN)), (4, json!("FirstTry")));
}

#[tokio::test(start_paused = true)]
async fn two_leaders_at_once_wake_it_once() {
    let server = cluster(&[set("w", &["data"]), rejection("w", "db")]);
    let (one, other) = tokio::join!(leader(&server, DEFAULTS), leader(&server, DEFAULTS));
    pass(8, async { tokio::join!(run(&one), run(&other)) }).await;
    assert_eq!(woken(&server), ["w"]);
}

#[tokio::test(start_paused = true)]
async fn a_database_that_looks_well_without_its_pod_keeps_its_claim_until_it_is_scaled_down() {
    let db = with_replicas(set("db", &["data"]), 1);
    let server = cluster(&[set("w", &["data"]), rejection("w", "other"), db.clone()]);
    let context = leader(&server, DEFAULTS).await;
    let mut duty = pin!(run(&context));
    pass(200, &mut duty).await;
    server.put(&with_replicas(db.clone(), 0));
    pass(20, &mut duty).await;
    assert_eq!(writes(&server), [""; 0]);

    server.put(&with_replicas(db, 0).spec(json!({"replicas": 0})));
    pass(5, &mut duty).await;
    assert_eq!(woken(&server), ["w"]);
}

#[tokio::test(start_paused = true)]
async fn a_displaced_database_goes_first_under_a_leader_that_never_saw_it_run() {
    for is_known_by_an_event in [false, true] {
        let server = cluster(&[set("w", &["data"]), running("db-0")]);
        let first = leader(&server, DEFAULTS).await;
        let mut duty = Box::pin(run(&first));
        pass(10, &mut duty).await;
        let older = rejection("w", "db-0");
        pass(10, &mut duty).await;
        server.delete(&running("db-0"));
        server.put(&running("stray"));
        server.put(&set("db", &["data"]));
        server.put(&rejection("db", "stray"));
        if is_known_by_an_event {
            server.put(&older);
        } else {
            pass(10, &mut duty).await;
            assert_eq!(reason(&server, "db", DISPLACED), "ClaimTaken");
        }
        drop(duty);

        server.delete(&running("stray"));
        pass(400, run(&leader(&server, DEFAULTS).await)).await;
        assert_eq!(woken(&server), ["db"; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_go_one_at_a_time_and_the_oldest_first() {
    let server = cluster(&[set("b", &["data"]), rejection("b", "db"), running("db")]);
    let context = leader(&server, DEFAULTS).await;
    let mut duty = pin!(run(&context));
    pass(10, &mut duty).await;
    server.put(&set("a", &["data"]));
    server.put(&rejection("a", "db"));
    pass(10, &mut duty).await;
    server.delete(&running("db"));
    pass(8, &mut duty).await;
    assert_eq!(woken(&server), ["b"]);

    server.put(&running("b-0"));
    server.put(&with_replicas(stored(&server, "b"), 1));
    pass(200, &mut duty).await;
    assert_eq!(woken(&server), ["b"]);
    server.delete(&stored(&server, "b"));
    server.delete(&running("b-0"));
    pass(5, &mut duty).await;
    assert_eq!(woken(&server), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_each_of_its_claims_but_one_that_any_pod_may_use() {
    let many = json!({"accessModes": ["ReadWriteMany"]});
    let (logger, reader) =
        (running("logger").claiming("logs"), running("reader").claiming("share"));
    let server = cluster(&[
        set("w", &["data", "logs", "share"]),
        rejection("w", "db"),
        claim("logs"),
        claim("share"),
        volume("share").spec(many),
        logger.clone(),
        reader,
    ]);
    let context = leader(&server, DEFAULTS).await;
    let mut duty = pin!(run(&context));
    pass(200, &mut duty).await;
    assert_eq!(writes(&server), [""; 0]);
    server.delete(&logger);
    pass(5, &mut duty).await;
    assert_eq!(woken(&server).len(), 1);
    pass(400, &mut duty).await;
    assert_eq!(woken(&server).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_to_a_workload_that_is_not_ours_to_wake() {
    let many = volume("data").spec(json!({"accessModes": ["ReadWriteMany"]}));
    let templates = json!({"replicas": 2, "volumeClaimTemplates": [{"metadata": {"name": "d"}}]});
    let starting = with_replicas(set("w", &[]).spec(templates), 1);
    for objects in [
        vec![set("w", &["data"]), refusal("w", QUOTA)],
        vec![set("w", &["data"]), many],
        vec![set("w", &["absent"])],
        vec![starting, pod("w-0").claiming("d-w-0"), claim("d-w-0"), claim("d-w-1")],
    ] {
        let server = cluster(&objects);
        pass(400, run(&leader(&server, DEFAULTS).await)).await;
        let requests = server.take_requests();
        assert!(
            requests.len() < 6 && requests.iter().all(|it| it.starts_with("GET")),
            "{objects:?} {requests:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_reservation_counts_unless_its_pod_has_come_and_gone() {
    for was_stored in [true, false] {
        let server = cluster(&[set("w", &["data"]), rejection("w", "db")]);
        let context = leader(&server, DEFAULTS).await;
        let leases = Leases::watch(context.home.clone(), now);
        let source = VolumeSource::Claim(Name::new("shop", "data"));
        let (pod, expires) = (Consumer::new(&running("db").parse()).into(), now() + LIFETIME);
        let mut listed = leases.cached(&source);
        listed.entries.push(Entry { reservation: Reservation { pod, expires }, since: "0".into() });
        assert!(matches!(leases.swap(&source, listed).await, Ok(Swap::Stored(_))));
        if was_stored {
            server.put(&running("db"));
            server.delete(&running("db"));
        }
        let mut duty = pin!(run(&context));
        pass(5, &mut duty).await;
        assert_eq!(woken(&server).len(), usize::from(was_stored));
        pass(28, &mut duty).await;
        assert_eq!(woken(&server).is_empty(), !was_stored);
        pass(5, &mut duty).await;
        assert!(!woken(&server).is_empty() && now() < expires + SignedDuration::from_secs(5));
    }
}

#[tokio::test(start_paused = true)]
async fn an_operator_gets_two_minutes_to_replace_its_pod() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Cluster", "name": "pg", "controller": true});
    let db = running("db").with(json!({"metadata": {"ownerReferences": [owner]}}));
    let server = cluster(&[set("w", &["data"]), rejection("w", "db"), db.clone()]);
    let context = leader(&server, DEFAULTS).await;
    let mut duty = pin!(run(&context));
    pass(10, &mut duty).await;
    server.delete(&db);
    pass(118, &mut duty).await;
    assert_eq!(writes(&server), [""; 0]);
    pass(6, &mut duty).await;
    assert_eq!(woken(&server), ["w"]);
}

#[tokio::test(start_paused = true)]
async fn an_operator_keeps_its_two_minutes_if_a_backup_outlives_its_pod() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Cluster", "name": "pg", "controller": true});
    let db = running("db").with(json!({"metadata": {"ownerReferences": [owner]}}));
    let server =
        cluster(&[set("w", &["data"]), rejection("w", "db"), db.clone(), running("backup")]);
    let context = leader(&server, DEFAULTS).await;
    let mut duty = pin!(run(&context));
    for pod in [db, running("backup")] {
        pass(10, &mut duty).await;
        server.delete(&pod);
    }
    pass(118, &mut duty).await;
    assert_eq!(writes(&server), [""; 0]);
    pass(6, &mut duty).await;
    assert_eq!(woken(&server), ["w"]);
}

#[tokio::test(start_paused = true)]
async fn another_volume_with_its_handle_counts_if_it_is_bound_and_of_the_same_driver() {
    for (phase, driver, wakes) in
        [("Bound", "ebs.csi.aws.com", 0), ("Released", "ebs.csi.aws.com", 1), ("Bound", "other", 1)]
    {
        let csi = json!({"csi": {"driver": driver, "volumeHandle": "vol-data"}});
        let twin = volume("other").spec(csi).phase(phase);
        let server = cluster(&[set("w", &["data"]), rejection("w", "db"), twin]);
        pass(8, run(&leader(&server, DEFAULTS).await)).await;
        assert_eq!(woken(&server).len(), wakes, "{phase} {driver}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_keeper_that_goes_while_it_looks_well_is_missed_within_five_minutes() {
    let db = with_replicas(set("db", &["data"]), 1);
    let server = cluster(&[set("w", &["data"]), rejection("w", "other"), db.clone()]);
    let context = leader(&server, DEFAULTS).await;
    let mut duty = pin!(run(&context));
    pass(1200, &mut duty).await;
    assert_eq!(writes(&server), [""; 0]);
    server.delete(&db);
    pass(302, &mut duty).await;
    assert!(!woken(&server).is_empty());
}
