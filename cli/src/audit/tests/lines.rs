//! The modes in which pods wait.

use super::{VOLUMES, claim, findings, recreated, report, running, workload};

fn job(name: &str) -> String {
    workload("Job", name, "", "")
}

fn agent(name: &str, spec: &str, phase: &str) -> String {
    format!(
        "kind: Pod\nmetadata: {{name: {name}}}\nspec: {{{spec} {VOLUMES}}}\nstatus: {{phase: {phase}}}"
    )
}

fn gated(name: &str) -> String {
    agent(name, "schedulingGates: [{name: mountguard.io/volume}],", "Pending")
}

fn ours(name: &str, ready: u8) -> String {
    let metadata =
        format!("{{name: {name}, uid: {name}, labels: {{app.kubernetes.io/name: {name}}}}}");
    let spec = "{selector: {}, template: {spec: {containers: [{name: a}]}}}";
    format!(
        "kind: Deployment\nmetadata: {metadata}\nspec: {spec}\nstatus: {{readyReplicas: {ready}}}"
    )
}

fn with_claim(documents: &[String]) -> Vec<String> {
    [&[claim("ReadWriteOnce")], documents].concat()
}

#[test]
#[rustfmt::skip]
fn what_would_be_gated_waits_or_is_pinned_and_is_not_rejected() {
    let db = || recreated("db", "");
    let replicas = || workload("Deployment", "web", "replicas: 3,", "");
    let assistant = workload("StatefulSet", "assistant", "", "").replace("app: assistant", "app.kubernetes.io/component: affinity-assistant");
    let placed = |name| agent(name, "nodeName: a,", "Running");
    for (mode, documents, expected) in [
        ("queue", vec![db()], ""),
        ("queue", vec![job("a"), job("b"), job("c")], "job/b will-wait, job/c will-wait"),
        ("queue", vec![workload("Job", "a", "parallelism: 5,", "")], "job/a will-wait"),
        ("queue", vec![db(), job("backup")], "job/backup will-starve"),
        ("queue", vec![running("late", 2), running("early", 1)], "statefulset/late will-starve"),
        ("queue", vec![placed("one"), placed("two")], "pod/two will-wait"),
        ("queue", vec![workload("Deployment", "web", "", "")], "deployment/web changed"),
        ("queue", vec![replicas()], "deployment/web will-hang"),
        ("queue", vec![assistant.clone()], "statefulset/assistant will-starve"),
        ("queue", vec![recreated("db", "nodeName: a,")], "deployment/db cannot-wait"),
        ("queue", vec![db(), workload("Job", "backup", "", "nodeName: a,")], "job/backup rejected"),
        ("colocate", vec![db(), job("backup")], "job/backup colocated"),
        ("colocate", vec![replicas()], "deployment/web colocated"),
        ("colocate", vec![assistant], ""),
        ("colocate", vec![workload("DaemonSet", "logs", "", "")], "daemonset/logs will-hang, daemonset/logs cannot-wait"),
    ] {
        assert_eq!(findings(&format!("--rwo {mode}"), &with_claim(&documents)), expected, "{mode} {documents:#?}");
    }
}

#[test]
fn a_prediction_names_the_holder() {
    for (mode, holder, expected) in [
        ("queue", job("a"), "has the mode queue, so it waits until job/a has ended"),
        ("queue", recreated("db", ""), "waits for as long as deployment/db runs"),
        ("colocate", recreated("db", ""), "it is pinned to the node of deployment/db"),
    ] {
        let input = with_claim(&[holder, job("b"), job("c")]).join("\n---\n");
        let found = report(&format!("--rwo {mode}"), &[("in", input)]).findings;
        assert!(
            found.len() == 2 && found.iter().all(|it| it.message.contains(expected)),
            "{found:#?}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn a_gate_in_a_dump_is_a_finding_only_where_the_dump_shows_that_no_controller_runs() {
    let (webhook, controller) = (|| ours("mountguard", 2), |ready| ours("mountguard-controller", ready));
    for (documents, expected) in [
        (vec![gated("a"), webhook(), controller(2)], ""),
        (vec![gated("a"), controller(0)], "pod/a no-controller"),
        (vec![gated("a"), webhook()], "pod/a no-controller"),
        (vec![gated("a")], "found no controller in the input to lift the gates of: pod/a in default"),
        (vec![webhook()], ""),
        // The flags say deny, and its gate says otherwise.
        (vec![gated("a"), running("db", 1), controller(2)], "pod/a will-starve"),
    ] {
        assert_eq!(findings("", &with_claim(&documents)), expected, "{documents:#?}");
    }
}
