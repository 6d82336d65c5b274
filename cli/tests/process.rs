//! The program as a user runs it: on standard input, and against a stand-in for the API server.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

#[path = "process/drain.rs"]
mod drain;
#[path = "process/fix.rs"]
mod fix;
#[path = "process/release.rs"]
mod release;
#[path = "process/stage.rs"]
mod stage;

use std::io::Write;
use std::process::{Command, Stdio};

use axum::http::{StatusCode, Uri};
use mountguard_fixtures::recorded::assert_as_recorded;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn program(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-mountguard"));
    command.args(args).env_remove("CLICOLOR_FORCE").env("NO_PROXY", "127.0.0.1");
    command
}

fn run(args: &[&str], stdin: &str) -> Ran {
    let mut child = program(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may end before it has read anything.
    drop(child.stdin.take().unwrap().write_all(stdin.as_bytes()));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[test]
fn json_has_the_documented_fields() {
    let ran = run(&["why", "-f", "-", "-n", "shop", "-o", "json"], r#"secret "tls" not found"#);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let diagnosis = &report["diagnoses"][0];
    assert_eq!(ran.code, Some(0));
    for (field, value) in [
        ("object", "input"),
        ("cause", "secret-not-found"),
        ("confidence", "high"),
        ("waiting_helps", "no"),
    ] {
        assert_eq!(diagnosis[field], value);
    }
    assert_eq!(diagnosis["evidence"], json!([r#"standard input:1: secret "tls" not found"#]));
    assert_eq!(diagnosis["fix"][0]["command"], "kubectl -n shop get secrets");
}

#[test]
fn each_example_gets_its_cause() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");
    let causes = |path: &str| {
        let ran = run(&["why", "-o", "json", "-f", path], "");
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        let diagnoses = report["diagnoses"].as_array().unwrap().iter();
        diagnoses.map(|it| json!([it["cause"], it["variant"]])).collect::<Vec<_>>()
    };
    let examples = [
        ("rollout.yaml", json!(["multi-attach", "rollout"])),
        ("slow-start.yaml", json!(["fsgroup-chown-slow", null])),
        ("missing-device.txt", json!(["device-not-found", null])),
    ];
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), examples.len());
    for (file, expected) in examples {
        assert_eq!(causes(&format!("{folder}/{file}")), [expected], "{file}");
    }
}

#[test]
fn every_answer_is_as_recorded() {
    let here = env!("CARGO_MANIFEST_DIR");
    for (command, file) in [
        ("why", "../examples/rollout.yaml"),
        ("why", "../examples/slow-start.yaml"),
        ("why", "../examples/missing-device.txt"),
        ("why", "tests/manifests/line.yaml"),
        ("audit", "tests/manifests/line.yaml"),
        ("audit", "../examples/rollout.yaml"),
        ("audit", "tests/manifests/workloads.yaml"),
        ("inject --image sidecar:1", "tests/manifests/driver.yaml"),
    ] {
        let input = std::fs::read_to_string(format!("{here}/{file}")).unwrap();
        let said = ["text", "json"].map(|format| {
            let line = format!("{command} -f - -o {format}");
            let Ran { code, stdout, stderr } = run(&line.split(' ').collect::<Vec<_>>(), &input);
            format!("$ {line}\n{stdout}{stderr}exit {}\n", code.unwrap())
        });
        let (command, file) =
            (command.split(' ').next().unwrap(), file.rsplit(['/', '.']).nth(1).unwrap());
        assert_as_recorded(format!("{here}/tests/recorded/{command}-{file}.txt"), &said.concat());
    }
}

#[test]
fn inject_prints_the_manifest_and_says_what_it_did() {
    let manifest = include_str!("manifests/driver.yaml");
    let injected = run(&["inject", "--image", "sidecar:1", "-f", "-"], manifest);
    assert_eq!(injected.code, Some(0));
    assert!(injected.stderr.contains("daemonset/disk-node: added the sidecar"));
    assert_eq!(run(&["inject", "--remove", "-f", "-"], &injected.stdout).stdout, manifest);

    // Half of a driver's manifests must not reach `kubectl apply`.
    let broken = run(&["inject", "--image", "sidecar:1", "-f", "-"], &format!("{manifest}a: ["));
    assert_eq!((broken.code, &*broken.stdout), (Some(2), ""));
}

#[test]
fn a_mistyped_field_stops_only_a_command_that_needs_it() {
    let pod = |spec: &str| {
        let driver = "{name: ebs-plugin, securityContext: {privileged: true}, args: [--endpoint=/csi/s], volumeMounts: [{name: s, mountPath: /csi}]}";
        let [metadata, spec] =
            if spec.starts_with("annotations") { [spec, ""] } else { ["", spec] };
        let metadata = format!("metadata:\n  name: a\n  labels: {{secret: kept}}\n  {metadata}");
        format!("kind: Pod\n{metadata}\nspec:\n  containers: [{driver}]\n  {spec}\n")
    };
    // Whether `why`, `audit` and `inject` take it.
    for (spec, expected) in [
        ("volumes: [{name: a, secret: {defaultMode: '${MODE}'}}]", [true, false, true]),
        ("initContainers: [{name: a, command: [sleep, 5]}]", [true, true, true]),
        ("securityContext: {runAsUser: '1000'}", [true, true, false]),
        ("nodeSelector: {gpu: true}", [true, false, false]),
        ("annotations: {mountguard.io/gid: 5}", [true, false, false]),
        ("nodeName: [a]", [false, false, false]),
    ] {
        let ask = |command: &[&str]| run(&[command, &["-f", "-"]].concat(), &pod(spec));
        let injected = ask(&["inject", "--image=sidecar"]).stdout;
        let [why, audit] = ["why", "audit"].map(|command| ask(&[command]).code == Some(0));
        assert_eq!([why, audit, injected.contains("--upstream=")], expected, "{spec}");
        assert!(injected.contains("secret: kept"), "{injected}");
    }
}

#[test]
fn audit_refuses_an_object_that_lacks_what_it_would_judge() {
    let volume = |requirement| {
        let required = format!("{{nodeSelectorTerms: [{{matchExpressions: [{requirement}]}}]}}");
        format!("kind: PersistentVolume\nspec: {{nodeAffinity: {{required: {required}}}}}")
    };
    for (manifest, field) in [
        ("kind: Deployment\nmetadata: {name: a}\nspce: {}", "spec"),
        ("kind: CronJob\nmetadata: {name: a}\nspec:", "spec"),
        ("kind: Job\nspec: {}", "metadata"),
        ("kind: Node\nspec: {}", "metadata"),
        ("kind: Namespace\nmetadata:\nname: a", "metadata"),
        (&volume("{operator: Exists}"), "key"),
        (&volume("{key: zone}"), "operator"),
    ] {
        let ran = run(&["audit", "-f", "-"], &format!("apiVersion: v1\n{manifest}\n"));
        assert_eq!(ran.code, Some(2), "{manifest}");
        let (place, reason) = ("standard input:", format!("missing field `{field}`"));
        assert!(ran.stderr.contains(place) && ran.stderr.contains(&reason), "{}", ran.stderr);
    }
}

#[test]
fn text_from_a_cluster_stays_text() {
    let about = json!({"kind": "Pod", "name": "a\u{1b}[2J", "namespace": "x; rm -rf ~"});
    let event = json!({"kind": "Event", "involvedObject": about, "message": "secret \"s\" not found\u{1b}]0;hi\u{7}"});
    let ran = run(&["why", "-f", "-"], &format!("{{\"kind\": \"List\", \"items\": [{event}]}}"));
    assert!(ran.stdout.contains("kubectl -n 'x; rm -rf ~' get secrets"), "{}", ran.stdout);
    assert!(ran.stdout.contains(r"pod/a\u{1b}[2J") && !ran.stdout.contains(['\u{1b}', '\u{7}']));
}

#[test]
fn exit_codes_suit_ci() {
    let disk = "kind: Deployment\nmetadata: {name: web}\nspec: {template: {spec: {volumes: [{name: d, gcePersistentDisk: {pdName: d}}]}}}";
    assert_eq!(run(&["audit", "-f", "-"], disk).code, Some(1));
    assert_eq!(run(&["audit", "-f", "-", "--fail-on", "never"], disk).code, Some(0));
    assert_eq!(run(&["audit", "-f", "-", "--rollout", "recreate"], disk).code, Some(0));
    for (stdin, complaint) in [
        ("", "standard input: it is empty"),
        ("Error: chart not found", "standard input:1: this is not a Kubernetes object"),
        (
            "\n\nkind: Pod\nmetadata: {name: a}\nspec: 5",
            "standard input:3: Pod \"a\": invalid type",
        ),
    ] {
        let ran = run(&["audit", "-f", "-"], stdin);
        assert_eq!(ran.code, Some(2));
        assert!(ran.stderr.contains(complaint), "{}", ran.stderr);
    }
}

/// Lets its caller list the namespace `shop` and nothing else. The pod is on the second page.
async fn api_server(uri: Uri) -> (StatusCode, String) {
    let page = |next: &str, items| {
        (StatusCode::OK, json!({"metadata": {"continue": next}, "items": items}).to_string())
    };
    match uri.path().split_once("/namespaces/shop/").map(|(_, kind)| kind) {
        Some("pods") if uri.query().unwrap().contains("continue=2") => page(
            "",
            json!([{
                "metadata": {"name": "web", "namespace": "shop"},
                "spec": {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "typo"}}]},
                "status": {"phase": "Pending"},
            }]),
        ),
        Some("pods") => page("2", json!([])),
        Some(_) => page("", json!([])),
        None => (
            StatusCode::FORBIDDEN,
            json!({"status": "Failure", "reason": "Forbidden", "code": 403}).to_string(),
        ),
    }
}

/// Returns its kubeconfig.
async fn serve(server: axum::Router) -> NamedTempFile {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = NamedTempFile::new().unwrap();
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "dev", "context": {"cluster": "c", "namespace": "shop"}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    tokio::spawn(axum::serve(listener, server).into_future());
    kubeconfig
}

async fn run_against(kubeconfig: &NamedTempFile, args: &'static [&str]) -> Ran {
    let path = kubeconfig.path().to_str().unwrap().to_owned();
    let ran = move || run(&[args, &["--context", "dev", "--kubeconfig", &path]].concat(), "");
    tokio::task::spawn_blocking(ran).await.unwrap()
}

#[tokio::test]
async fn namespace_rights_give_an_answer_and_say_what_was_out_of_reach() {
    let kubeconfig = serve(axum::Router::new().fallback(api_server)).await;
    let ask = async |args| run_against(&kubeconfig, args).await;
    let ran = ask(&["why"][..]).await;
    assert!(
        ran.stdout.starts_with("pod/web in shop: claim-not-found"),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    assert!(ran.stderr.contains("could not list persistentvolumes, volumeattachments, nodes"));
    for (args, code, complaint) in [
        (&["calls"][..], 0, "could not look for sidecars in all namespaces: forbidden"),
        (&["status"], 0, "could not list deployments: forbidden"),
        (&["why", "-A"], 2, "could not list pods: forbidden"),
        (&["why", "pod/nope"], 2, "pod/nope was not found"),
    ] {
        let ran = ask(args).await;
        assert_eq!(ran.code, Some(code));
        assert!(ran.stderr.contains(complaint), "{}", ran.stderr);
    }
}

/// A hundred pods of one Job crash, and then three others, of whose logs only one can be had.
async fn with_crashes(uri: Uri) -> (StatusCode, Vec<u8>) {
    let pod = |name: String| {
        let owners = Vec::from_iter(
            name.starts_with("batch").then(|| json!({"kind": "Job", "name": "batch"})),
        );
        json!({
            "metadata": {"name": name, "namespace": "shop", "ownerReferences": owners},
            "spec": {
                "containers": [{"name": "main", "volumeMounts": [{"name": "d", "mountPath": "/data"}]}],
                "volumes": [{"name": "d", "emptyDir": {}}],
            },
            "status": {"phase": "Running", "containerStatuses": [{"name": "main", "lastState": {"terminated": {"exitCode": 1}}}]},
        })
    };
    let (path, query) =
        (uri.path().trim_start_matches("/api/v1/namespaces/shop/"), uri.query().unwrap());
    let body = match path {
        "pods" => {
            let names = (0..100)
                .map(|n| format!("batch-{n}"))
                .chain(["full", "hung", "private"].map(String::from));
            json!({"metadata": {}, "items": names.map(pod).collect::<Vec<_>>()}).to_string().into()
        }
        "pods/full/log" => {
            assert!(
                ["previous=true", "tailLines=100", "limitBytes="]
                    .iter()
                    .all(|it| query.contains(it))
            );
            b"\xff\xfe\nwrite /data/x: no space left on device\n".to_vec()
        }
        "pods/hung/log" => std::future::pending().await,
        "pods/private/log" => {
            let refusal = json!({"status": "Failure", "reason": "Forbidden", "code": 403});
            return (StatusCode::FORBIDDEN, refusal.to_string().into());
        }
        _ if path.ends_with("/log") => b"bad flag".to_vec(),
        _ => json!({"metadata": {}, "items": []}).to_string().into(),
    };
    (StatusCode::OK, body)
}

#[tokio::test]
async fn logs_are_read_within_bounds_and_one_that_cannot_be_is_a_note() {
    let kubeconfig = serve(axum::Router::new().fallback(with_crashes)).await;
    let ran = run_against(&kubeconfig, &["why", "--request-timeout=0"]).await;
    assert_eq!(ran.code, Some(0));
    assert!(
        ran.stdout.starts_with("pod/full in shop: volume-full"),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
    for note in [
        "read the logs of only 64 of 103 crashing containers",
        "log of shop/private -c main, which crashes: forbidden",
        "log of shop/hung -c main, which crashes: no answer in time",
    ] {
        assert!(ran.stderr.contains(note), "{}", ran.stderr);
    }
}
