//! A controller whose pod was admitted and never stored.

use mountguard_fixtures::api_server::Link;
use mountguard_fixtures::objects::{HOST, Json, pod};
use serde_json::{Value, json};

use super::{Replica, pass, reserved, server};
use crate::review::Route;

fn of_web(name: &str) -> Json {
    pod(name).of_deployment("web", "1")
}

/// The name that `/mutate` gives it, when it comes as a controller sends it.
async fn name_for(replica: &Replica, pod: Json, stem: &str) -> Value {
    let unnamed = pod.with(json!({"metadata": {"name": "", "uid": "", "generateName": stem}}));
    let answer = replica.ask(Route::Mutate, &unnamed, false).await;
    answer.assert_admitted();
    if answer.0["patch"].is_null() {
        return Value::Null;
    }
    assert_eq!(answer.patch()[0]["path"], "/metadata/name");
    answer.patch()[0]["value"].take()
}

#[tokio::test(start_paused = true)]
async fn its_next_try_gets_the_same_name_and_is_admitted() {
    let long = "w".repeat(70);
    for (name, stem) in [("web-1-aaaaa".into(), "web-1-"), (format!("{long:.58}aaaaa"), &*long)] {
        let server = server(&[]);
        let replicas = [Replica::start(&server).await, Replica::start(&server).await];
        replicas[0].review(&of_web(&name)).await.assert_admitted();
        pass(1).await;
        assert_eq!(name_for(&replicas[1], of_web("next"), stem).await, *name);
        let retry = of_web(&name).with(json!({"metadata": {"uid": "2"}}));
        replicas[1].review(&retry).await.assert_admitted();
        assert_eq!(reserved(&server), [name]);
        // The first may still be on its way, so no other name gets through.
        replicas[0].review(&of_web("web-1-bbbbb")).await.assert_refused(403, "is reserved for");
    }
}

#[tokio::test(start_paused = true)]
async fn no_other_pod_is_renamed() {
    let first = || of_web("web-1-aaaaa");
    let pinned = || first().selecting(HOST, "host-1");
    let indexed = || pod("job-0-aaaaa").of("Job", "job");
    for (case, earlier, next, stem) in [
        ("another controller's", first(), pod("x").of_deployment("web", "2"), "web-1-"),
        ("one with no controller", pod("web-1-aaaaa"), pod("x"), "web-1-"),
        ("one that may share", pinned(), pinned(), "web-1-"),
        ("another index of a Job", indexed(), indexed(), "job-1-"),
    ] {
        let replica = Replica::start(&server(&[])).await;
        replica.review(&earlier).await.assert_admitted();
        pass(1).await;
        assert_eq!(name_for(&replica, next, stem).await, Value::Null, "{case}");
    }

    let server = server(&[]);
    let replica = Replica::start(&server).await;
    replica.review(&first()).await.assert_admitted();
    pass(1).await;
    let named = of_web("chosen").with(json!({"metadata": {"generateName": "web-1-"}}));
    assert!(replica.ask(Route::Mutate, &named, false).await.0["patch"].is_null());
    server.set_link(Link::WatchesFrozen);
    server.put(&first());
    assert_eq!(name_for(&replica, of_web("x"), "web-1-").await, Value::Null, "stored unseen");
    server.set_link(Link::Silent);
    assert_eq!(name_for(&replica, of_web("x"), "web-1-").await, Value::Null, "no answer");
}
