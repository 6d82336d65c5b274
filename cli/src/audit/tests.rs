mod custom;
mod environments;
mod lines;
mod notes;

use clap::Parser;

use super::{Report, audit, manifests};
use crate::args::{Args, Command};
use crate::input::Source;

fn claim(mode: &str) -> String {
    format!(
        "kind: PersistentVolumeClaim\nmetadata:\n  name: data\n  annotations:\nspec: {{accessModes: [{mode}]}}"
    )
}

const VOLUMES: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";

fn workload(kind: &str, name: &str, spec: &str, pod: &str) -> String {
    format!(
        "kind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec} template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{{pod} {VOLUMES}}}}}}}"
    )
}

fn recreated(name: &str, pod: &str) -> String {
    workload("Deployment", name, "strategy: {type: Recreate},", pod)
}

fn running(name: &str, day: u8) -> String {
    let owner = format!("ownerReferences: [{{kind: StatefulSet, name: {name}, controller: true}}]");
    let metadata =
        format!("{{name: {name}-0, creationTimestamp: '2027-01-0{day}T00:00:00Z', {owner}}}");
    format!(
        "kind: Pod\nmetadata: {metadata}\nspec: {{nodeName: a, {VOLUMES}}}\nstatus: {{phase: Running}}"
    )
}

fn attachment(volume: &str, node: &str, path: &str) -> String {
    let spec =
        format!("{{attacher: ebs, nodeName: {node}, source: {{persistentVolumeName: {volume}}}}}");
    format!(
        "kind: VolumeAttachment\nspec: {spec}\nstatus: {{attached: true, attachmentMetadata: {{devicePath: {path}}}}}"
    )
}

fn report(flags: &str, files: &[(&str, String)]) -> Report {
    let Command::Audit(args) =
        Args::parse_from(format!("plugin audit {flags}").split_whitespace()).command
    else {
        panic!("not an audit")
    };
    let source = |(name, text): &(&str, String)| Source::new(*name, text.as_bytes()).unwrap();
    let sources: Vec<_> = files.iter().map(source).collect();
    audit(manifests::read(&sources, None).unwrap(), &args.webhook).unwrap()
}

fn summary(report: Report) -> String {
    let each = report.findings.iter().map(|it| {
        let source = it.source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
        format!("{} {}{source}", it.subject.object, <&str>::from(it.kind))
    });
    each.chain(report.unread).collect::<Vec<_>>().join(", ")
}

fn findings(flags: &str, documents: &[String]) -> String {
    summary(report(flags, &[("in", documents.join("\n---\n"))]))
}

#[test]
fn gives_the_webhooks_verdicts() {
    let (once, rolling) = (|| claim("ReadWriteOnce"), || workload("Deployment", "web", "", ""));
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}";
    let beside = format!(
        "affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}},"
    );
    for (flags, documents, expected) in [
        ("", vec![once(), rolling()], "deployment/web will-hang"),
        ("--rollout recreate", vec![once(), rolling()], "deployment/web changed"),
        ("--rwo off", vec![once(), rolling()], ""),
        (
            "--exempt-namespaces default",
            vec![once(), rolling()],
            "skipped exempt namespaces: default",
        ),
        ("", vec![claim("ReadWriteMany"), rolling()], ""),
        ("", vec![rolling()], "could not judge claims that were not found: default/data"),
        ("", vec![once(), recreated("db", ""), recreated("web", "")], "deployment/web rejected"),
        (
            "--rwo warn",
            vec![once(), recreated("db", ""), recreated("web", "")],
            "deployment/web warned",
        ),
        ("", vec![once(), recreated("db", ""), recreated("web", &beside)], "deployment/web warned"),
        (
            "",
            vec![once(), workload("Job", "backup", "", ""), recreated("db", "")],
            "job/backup rejected",
        ),
        (
            "",
            vec![once(), recreated("db", "securityContext: {fsGroup: 5},")],
            "deployment/db changed",
        ),
        // They share a node by luck, and the later one would have been refused.
        ("", vec![once(), running("late", 2), running("early", 1)], "statefulset/late rejected"),
    ] {
        assert_eq!(findings(flags, &documents), expected, "{flags} {documents:#?}");
    }
}

#[test]
fn what_cannot_be_judged_in_a_repository_costs_a_note() {
    for (text, note) in [
        ("kind: StatefulSet\nmetadata: {labels: {}}\nimage: db", "has no name"),
        ("apiVersion: batch/v1\nkind: Job\nspec: {parallelism: 2}", "has no name"),
        ("kind: Job\nmetadata: {name: a}\nspec: {parallelism: '{{ n }}'}", "skipped templates"),
        (&claim("ReadWriteSome"), "what an access mode means in: in:1"),
    ] {
        let found = findings("", &[text.into()]);
        assert!(found.contains(note), "{found}\n{text}");
    }
    let head = Source::new("in", b"apiVersion: apps/v1\nkind: Deployment\nmetadata:\n").unwrap();
    assert!(manifests::read(&[head], None).is_err());
}

#[test]
fn an_openshift_template_brings_its_own_claims() {
    let template = format!(
        "apiVersion: template.openshift.io/v1\nkind: Template\nmetadata: {{name: t}}\nobjects:\n\
        - {{kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: '${{SIZE}}'}}}}}}}}\n\
        - {{kind: Deployment, spec: {{replicas: 2, template: {{spec: {{containers: [], {VOLUMES}}}}}}}}}"
    );
    let found = findings("", &[template]);
    assert!(found.starts_with("template/t ") && !found.contains("not found"), "{found}");
}

#[test]
fn sdc_is_xvdc_only_on_a_xen_instance() {
    for (machine, expected) in
        [("r4.large", "node/a device-name-conflict"), ("r7g.metal", ""), ("", "")]
    {
        let labels = format!("{{node.kubernetes.io/instance-type: '{machine}'}}");
        let node = format!("kind: Node\nmetadata: {{name: a, labels: {labels}}}");
        let objects =
            [attachment("one", "a", "/dev/sdc"), attachment("two", "a", "/dev/xvdc"), node];
        assert_eq!(findings("", &objects), expected, "{machine}");
    }
}

#[test]
fn finds_two_volumes_on_one_device_name() {
    let first = || attachment("one", "a", "/dev/sdf");
    assert_eq!(
        findings("", &[first(), attachment("two", "a", "sdf")]),
        "node/a device-name-conflict"
    );
    assert_eq!(
        findings(
            "",
            &[first(), attachment("two", "b", "/dev/sdf"), attachment("three", "a", "/dev/sdg")]
        ),
        ""
    );
}
