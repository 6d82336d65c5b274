//! `release`, against a stand-in for the API server that checks each patch's preconditions.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use mountguard_fixtures::objects::{Json, pod};
use mountguard_fixtures::recorded::assert_as_recorded;
use mountguard_model::GATE;
use serde_json::{Value, json};

use super::{Ran, run_against, serve};

type Pods = Arc<Mutex<Vec<Value>>>;

fn gated(name: &str, claim: &str) -> Json {
    let metadata = json!({"metadata": {"resourceVersion": "1"}});
    pod(name).claiming(claim).with(metadata).spec(json!({"schedulingGates": [{"name": GATE}]}))
}

/// A pod's name says what happens to it just before its first patch arrives.
async fn api_server(
    State(pods): State<Pods>,
    method: Method,
    uri: Uri,
    body: String,
) -> (StatusCode, String) {
    let refuse = |code: StatusCode| {
        let message = code.canonical_reason();
        (code, json!({"status": "Failure", "code": code.as_u16(), "message": message}).to_string())
    };
    let mut pods = pods.lock().unwrap();
    let name = match uri.path().strip_prefix("/api/v1/namespaces/shop/pods") {
        Some("") => return (StatusCode::OK, json!({"metadata": {}, "items": *pods}).to_string()),
        Some(rest) => &rest[1..],
        None => return refuse(StatusCode::FORBIDDEN),
    };
    let Some(pod) = pods.iter_mut().find(|it| it["metadata"]["name"] == name) else {
        return refuse(StatusCode::NOT_FOUND);
    };
    if method == Method::PATCH {
        let (stated, stored) =
            (&serde_json::from_str::<Value>(&body).unwrap()["metadata"], &mut pod["metadata"]);
        match name {
            "locked" => return refuse(StatusCode::FORBIDDEN),
            "deleted" => return refuse(StatusCode::NOT_FOUND),
            "restless" => return refuse(StatusCode::CONFLICT),
            "changed" => stored["resourceVersion"] = "2".into(),
            "replaced" => stored["uid"] = "another".into(),
            _ => {}
        }
        if ["uid", "resourceVersion"].iter().any(|it| stated[it] != stored[it]) {
            return refuse(StatusCode::CONFLICT);
        }
        pod["spec"]["schedulingGates"].as_array_mut().unwrap().retain(|it| it["name"] != GATE);
    }
    (StatusCode::OK, pod.to_string())
}

/// Also returns the pods that still have our gate.
async fn release(pods: &[Json], args: &'static [&str]) -> (Ran, String) {
    let pods = Pods::new(pods.iter().map(|it| it.0.clone()).collect::<Vec<_>>().into());
    let kubeconfig = serve(axum::Router::new().fallback(api_server).with_state(pods.clone())).await;
    let ran = run_against(&kubeconfig, args).await;
    let pods = pods.lock().unwrap();
    let gated = pods.iter().filter(|it| it["spec"]["schedulingGates"].to_string().contains(GATE));
    (ran, gated.map(|it| it["metadata"]["name"].as_str().unwrap()).collect::<Vec<_>>().join(" "))
}

fn line() -> [Json; 6] {
    let both = json!({"schedulingGates": [{"name": "example.com/quota"}, {"name": GATE}]});
    [
        pod("db").running_on("n1"),
        pod("done").on("n1").phase("Succeeded"),
        gated("backup", "data"),
        gated("build-1", "cache"),
        gated("build-2", "cache").spec(both),
        gated("changed", "own"),
    ]
}

#[tokio::test]
async fn every_answer_is_as_recorded() {
    let mut said = Vec::new();
    for (args, still_gated) in [
        (&["release"][..], ""),
        (&["release", "-o", "json"], ""),
        (&["release", "--dry-run"], "backup build-1 build-2 changed"),
        (&["release", "pod/backup"], "build-1 build-2 changed"),
        (&["release", "db"], "backup build-1 build-2 changed"),
    ] {
        let (Ran { code, stdout, stderr }, gated) = release(&line(), args).await;
        assert_eq!((code, &*gated), (Some(0), still_gated), "{args:?}: {stderr}");
        said.push(format!("$ {}\n{stdout}{stderr}", args.join(" ")));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/release.txt");
    assert_as_recorded(path, &said.concat());
}

#[tokio::test]
async fn it_goes_on_past_a_failure_and_leaves_a_namesake_alone() {
    let pods = ["deleted", "locked", "replaced", "restless", "well"].map(|it| gated(it, it));
    let (ran, gated) = release(&pods, &["release"]).await;
    assert_eq!((ran.code, &*gated), (Some(1), "deleted locked replaced restless"));
    for words in [
        "pod/locked in shop: not released: Forbidden",
        "pod/restless in shop: not released: it changed before each of 8 attempts",
        "Released 1 pod.",
        "Could not release 2 pods.",
    ] {
        assert!(ran.stdout.contains(words), "{}", ran.stdout);
    }
    assert!(ran.stderr.contains("meantime: shop/deleted, shop/replaced"), "{}", ran.stderr);
}

#[tokio::test]
async fn a_request_that_cannot_be_met_changes_nothing() {
    for (args, complaint) in [
        (&["release", "pod/nope"][..], "pod/nope was not found in shop"),
        (&["release", "pvc/data"], "name one pod"),
        (&["release", "pod/../backup"], "name one pod"),
        (&["release", "-A", "pod/backup"], "needs -n"),
        (&["release", "-A"], "could not list pods: forbidden"),
        (&["release", "-n", "bank", "backup"], "could not read pod/backup: forbidden"),
    ] {
        let (ran, gated) = release(&line(), args).await;
        assert_eq!((ran.code, &*gated), (Some(2), "backup build-1 build-2 changed"), "{args:?}");
        assert!(ran.stderr.contains(complaint), "{}", ran.stderr);
    }
}
