//! `audit --node`, on a dump and against a stand-in for the API server.

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use mountguard_fixtures::objects::{HOST, node, pod};
use mountguard_fixtures::recorded::assert_as_recorded;
use serde_json::json;

use super::{Ran, program, run, run_against, serve};

const DUMP: &str = include_str!("../manifests/drain.yaml");

fn audit(flags: &str, input: &str) -> Ran {
    run(&format!("audit -f - {flags}").split(' ').collect::<Vec<_>>(), input)
}

#[test]
fn the_answer_is_as_recorded() {
    let said = ["--node n1", "--node n1 -o json", "--node node/n3 -n shop"].map(|flags| {
        let Ran { code, stdout, stderr } = audit(flags, DUMP);
        format!("$ audit -f - {flags}\n{stdout}{stderr}exit {}\n", code.unwrap())
    });
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/audit-drain.txt");
    assert_as_recorded(file, &said.concat());
}

#[test]
fn a_question_that_cannot_be_answered_is_never_a_clean_result() {
    let pod = |spec| format!("kind: Pod\nmetadata: {{name: a}}\nspec: {spec}");
    for (node, input, complaint) in [
        ("n9", DUMP, "node/n9 was not found among n1, n2, n3"),
        ("pod/n1", DUMP, "invalid value"),
        ("n1", &pod("{nodeName: n1}"), "the input has no nodes. A whole dump is: kubectl get"),
        ("n1", "kind: Node\nmetadata: {name: n1}", "the input has no pods"),
        ("n1", "kind: Pod\nmetadata: {generateName: a}", "this Pod has no name"),
        (
            "n1",
            &pod("{overhead: {cpu: lots}}"),
            r#"standard input:1: Pod "a": "lots" is not a quantity"#,
        ),
    ] {
        let ran = audit(&format!("--node {node}"), input);
        assert_eq!((ran.code, &*ran.stdout), (Some(2), ""), "{complaint}");
        assert!(ran.stderr.contains(complaint), "{}", ran.stderr);
    }
}

#[test]
fn a_pod_at_risk_fails_only_a_strict_run() {
    let input = "kind: Node\nmetadata: {name: n1}\n---\nkind: Pod\nmetadata: {name: a}\nspec: {nodeName: n1}";
    assert_eq!(audit("--node n1", input).code, Some(0));
    assert_eq!(audit("--node n1 --fail-on warning", input).code, Some(1));
}

#[test]
fn a_reader_that_has_gone_changes_no_exit_code() {
    let dump = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/manifests/drain.yaml");
    for (fail_on, code) in [("error", 1), ("never", 0)] {
        let closed = std::io::pipe().unwrap().1;
        let mut audit = program(&["audit", "--node", "n1", "-f", dump, "--fail-on", fail_on]);
        assert_eq!(audit.stdout(closed).output().unwrap().status.code(), Some(code));
    }
}

/// It refuses to list one resource. Its pod is outside the context's namespace.
async fn api_server(State(refused): State<&str>, uri: Uri) -> (StatusCode, String) {
    let pinned = pod("db")
        .of("StatefulSet", "db")
        .running_on("n1")
        .selecting(HOST, "host-1")
        .volumes(json!([]));
    let items = match uri.path() {
        path if path.ends_with(refused) => {
            return (StatusCode::FORBIDDEN, json!({"status": "Failure", "code": 403}).to_string());
        }
        "/api/v1/nodes" => json!([node(1, "a").0, node(2, "a").0]),
        "/api/v1/pods" => json!([pinned.in_namespace("far").0]),
        _ => json!([]),
    };
    (StatusCode::OK, json!({"metadata": {}, "items": items}).to_string())
}

#[tokio::test]
async fn a_cluster_is_read_whole_and_a_refusal_is_an_error_or_a_note() {
    for (refused, code) in [
        ("nodes", 2),
        ("pods", 2),
        ("persistentvolumes", 2),
        ("persistentvolumeclaims", 2),
        ("csinodes", 1),
        ("poddisruptionbudgets", 1),
    ] {
        let server = axum::Router::new().fallback(api_server).with_state(refused);
        let ran = run_against(&serve(server).await, &["audit", "--node", "n1"]).await;
        assert_eq!(ran.code, Some(code), "{refused}");
        assert_eq!(ran.stdout.starts_with("pod/db in far: stranded (pinned)"), code == 1);
        assert!(
            ran.stderr.contains(&format!("could not list {refused}: forbidden")),
            "{}",
            ran.stderr
        );
    }
}
