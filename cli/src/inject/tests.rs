use clap::Parser;
use serde_json::{Value, json};

use crate::args::{Args, Command};
use crate::yaml;

const DRIVER: &str = include_str!("../../tests/manifests/driver.yaml");

fn try_inject(flags: &str, text: &str) -> anyhow::Result<(String, Vec<String>)> {
    let words = ["mountguard", "inject", "-f", "in"].into_iter().chain(flags.split_whitespace());
    let Command::Inject(args) = Args::try_parse_from(words)?.command else { unreachable!() };
    args.rewrite("in", text)
}

fn inject(flags: &str, text: &str) -> String {
    try_inject(flags, text).unwrap().0
}

fn daemon_set(text: &str) -> Value {
    yaml::parse(yaml::documents(text).nth(1).unwrap().1).unwrap()
}

#[test]
fn only_the_endpoint_is_rewritten_and_removal_restores_every_byte() {
    for text in [DRIVER.to_owned(), format!("\u{feff}{}", DRIVER.replace('\n', "\r\n"))] {
        let (injected, notes) = try_inject("--image sidecar:1", &text).unwrap();
        let lost: Vec<_> = text.lines().filter(|line| !injected.contains(line)).collect();
        assert!(matches!(lost[..], [line] if line.contains("unix:/csi/csi.sock")), "{lost:?}");
        assert!(injected.contains(r#""unix:///mountguard/csi.sock" # The registrar dials this."#));
        assert_eq!(notes[0], "daemonset/disk-node: added the sidecar, as for ebs node");
        assert!(notes[1].starts_with("deployment/agent: left alone: its containers do not"));
        assert_eq!(inject("--remove", &injected), text);
    }
}

#[test]
fn injecting_again_changes_only_what_was_asked() {
    let first = inject("--image sidecar:1", DRIVER);
    let tuned = first.replace("cpu: '5m'", "cpu: 50m");
    assert_ne!(tuned, first);
    assert_eq!(inject("--image sidecar:1", &tuned), tuned);
    assert_eq!(inject("--image sidecar:2", &first), first.replace("sidecar:1", "sidecar:2"));
    let flags = "--image sidecar:1 --extra-arg --hung-after=9s";
    assert_eq!(inject(flags, &first), inject(flags, DRIVER));
}

#[test]
fn a_sidecar_from_an_older_release_gains_only_the_annotations_for_cloud_identities() {
    let tuned = inject("--image sidecar:1", DRIVER).replace("cpu: '5m'", "cpu: 50m");
    let older: String = tuned.split_inclusive('\n').filter(|it| !it.contains("/skip-")).collect();
    assert_ne!(older, tuned);
    assert_eq!(daemon_set(&inject("--image sidecar:1", &older)), daemon_set(&tuned));
}

#[test]
fn a_number_as_helm_prints_it_is_read_and_left_as_it_is() {
    let text = DRIVER.replace("hostNetwork: yes", "securityContext: {runAsUser: 1.00066e+09}");
    let injected = inject("--image sidecar:1 --openshift", &text);
    let context =
        &daemon_set(&injected)["spec"]["template"]["spec"]["initContainers"][0]["securityContext"];
    assert_eq!(
        (&context["runAsUser"], &context["seccompProfile"]),
        (&json!(1_000_660_000), &Value::Null)
    );
    assert_eq!(inject("--remove", &injected), text);
}

#[test]
fn pods_are_found_in_every_kind_of_wrapping() {
    let template = &daemon_set(DRIVER)["spec"]["template"];
    let pod = json!({"kind": "Pod", "metadata": {"name": "a"}, "spec": template["spec"]});
    let job = json!({"spec": {"template": template}});
    for (object, sidecars) in [
        (json!({"kind": "List", "items": [pod, {"kind": "Service"}, daemon_set(DRIVER)]}), 2),
        (json!({"kind": "PodList", "items": [template]}), 1),
        (json!([pod]), 1),
        (json!({"kind": "CronJob", "spec": {"jobTemplate": job}}), 1),
        (json!({"apiVersion": "example.com/v1", "kind": "Job", "spec": job["spec"]}), 0),
    ] {
        for text in [object.to_string(), format!("{object:#}")] {
            let injected = inject("--image sidecar:1", &text);
            let json: Value = serde_json::from_str(&injected).unwrap();
            assert_eq!(json.to_string().matches("sidecar:1").count(), sidecars, "{text}");
            assert_eq!(inject("--remove", &injected), text);
        }
    }
}

#[test]
fn a_pod_that_is_not_understood_is_left_with_the_reason() {
    let injected = inject("--image sidecar:1", DRIVER);
    for (flags, text, reason) in [
        ("--profile gce-pd", DRIVER.into(), "it has no container named \"gce-pd-driver\""),
        ("", DRIVER.replace("unix:/csi", "tcp://csi"), "the endpoint \"tcp://csi/csi.sock\""),
        ("", DRIVER.replace("hostNetwork: yes", "hostPID: []"), "it is not a valid pod"),
        ("--container other", injected.clone(), "it has no container named \"other\""),
        ("", injected.replace("sidecar-undo", "x"), "its sidecar was added or changed by hand"),
    ] {
        let (out, notes) = try_inject(&format!("--image sidecar:2 {flags}"), &text).unwrap();
        assert_eq!(out, text);
        assert!(notes[0].contains(&format!("left alone: {reason}")), "{notes:?}");
    }
}

#[test]
fn mistakes_are_errors() {
    for (flags, text, complaint) in [
        ("", DRIVER, "--image <IMAGE>"),
        ("--image /mountguard-sidecar:", DRIVER, "give an image such as"),
        ("--image a --profile aws", DRIVER, "expected one of `ebs`"),
        ("--image a --remove", DRIVER, "cannot be used with"),
        ("--remove", "a: 1\n---\nb: 1\n c: 2\n", "in:4: "),
        ("--remove", "Error from server", "in:1: this is not a Kubernetes object"),
    ] {
        let error = try_inject(flags, text).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
