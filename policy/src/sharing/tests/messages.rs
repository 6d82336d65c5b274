use serde_json::json;

use super::*;
use mountguard_fixtures::objects::*;

fn message(objects: &[Json], newcomer: &Json) -> String {
    words(verdict(objects, newcomer, &Settings::default()).rejection().unwrap())
}

#[test]
fn a_rejection_names_the_claim_the_holder_its_node_and_the_fix() {
    assert_eq!(
        message(&[pod("db").of_deployment("db", "5d8").running_on("n1")], &pod("new")),
        "ReadWriteOnce claim \"data\" is in use by pod \"db\" on node \"n1\". \
         On any other node this pod would hang on Multi-Attach.\n\
         The mode colocate would have it run on that pod's node, where both can write: annotate the claim mountguard.io/rwo=colocate.\n\
         Fix: run it beside that pod. Add to its spec: affinity: \
         {\"podAffinity\":{\"requiredDuringSchedulingIgnoredDuringExecution\":\
         [{\"labelSelector\":{\"matchLabels\":{\"app\":\"db\"}},\"topologyKey\":\"kubernetes.io/hostname\"}]}}"
    );
}

fn rolled(pod: Json, hash: &str) -> Json {
    pod.of("ReplicaSet", &format!("web-{hash}")).label("rollouts-pod-template-hash", hash)
}

#[test]
#[rustfmt::skip]
fn no_command_is_offered_for_a_kind_on_which_it_fails() {
    let both = |own: &dyn Fn(Json) -> Json| (own(pod("db").running_on("n1")), own(pod("new")));
    for (situation, (holder, newcomer), fix) in [
        ("an Argo Rollout's rollout", (rolled(pod("db").running_on("n1"), "a1"), rolled(pod("new"), "b2")), "stop the old pod before"),
        ("a Volcano Job", both(&|pod| custom_owned(pod, "batch.volcano.sh", "Job", "train")), "mountguard.io/shares"),
        ("an Argo Workflow", both(&|pod| custom_owned(pod, "argoproj.io", "Workflow", "build")), "mountguard.io/shares"),
        ("OpenKruise's StatefulSet", both(&|pod| custom_owned(pod, "apps.kruise.io", "StatefulSet", "db")), "to volumeClaimTemplates"),
        ("a CloneSet", both(&|pod| custom_owned(pod, "apps.kruise.io", "CloneSet", "web")), "run one replica"),
    ] {
        let message = message(&[holder], &newcomer);
        assert!(message.contains(fix) && !message.contains("kubectl"), "{situation}: {message}");
    }
}

#[test]
#[rustfmt::skip]
fn a_job_is_told_every_step() {
    let run = |name: &str| pod(name).of("Job", name).label("job-name", name).label("batch.kubernetes.io/job-name", name);
    let ci = |name: &str| run(name).label("app", "ci").label("pipeline", name);
    let db = || pod("db").running_on("n1");
    for (situation, holder, newcomer, steps) in [
        ("a CronJob's run", db(), run("backup-29000000"), &[r#"{"app":"db"}"#, "every later run: kubectl -n shop delete job backup-29000000"][..]),
        ("Jobs that are named after a date", run("dump-20270101"), run("dump-20270102"), &["affinity", "labels", "create it with that change"]),
        ("runs with a label in common", ci("ci-1"), ci("ci-2"), &[r#""matchLabels":{"app":"ci"}"#, "delete job ci-2"]),
        ("the advice was followed, and an older run holds", run("ci-1"), run("ci-2").label("mountguard.io/shares", "data").beside("any"), &["once that pod has ended"]),
        ("runs with none", run("ci-1"), run("ci-2"), &[r#""matchLabels":{"mountguard.io/shares":"data"}"#, r#"Add to its labels: {"mountguard.io/shares":"data"}"#, "delete job ci-2"]),
    ] {
        let message = message(&[holder], &newcomer);
        let lines: Vec<_> = message.lines().skip(2).collect();
        let is_told = lines.len() == steps.len() && lines.iter().zip(steps).all(|(line, step)| line.contains(step));
        assert!(is_told, "{situation}: {message}");
    }
    // Its pod is admitted, so the Job is not stuck.
    let warned = verdict(&[db()], &run("backup"), &Settings { rwo: Rwo::Warn, ..Settings::default() });
    assert!(!words(&warned.conflicts[0]).contains("delete"));
}

#[test]
#[rustfmt::skip]
fn the_list_of_network_drivers_is_named_only_for_what_could_be_one() {
    for (attaches, fs_type, is_named) in [
        (Some(false), "", true), (Some(false), "juicefs", true), (None, "lustre", true),
        (Some(false), "xfs", false), (Some(true), "ceph", false), (None, "", false),
    ] {
        let volume = volume("data").spec(json!({"csi": {"driver": "files.example", "fsType": fs_type}}));
        let mut objects = vec![volume, pod("db").running_on("n1")];
        objects.extend(attaches.map(|attaches| csi_driver("files.example", attaches)));
        let message = message(&objects, &pod("new"));
        assert_eq!(message.contains("networkDrivers"), is_named, "{attaches:?} {fs_type}: {message}");
    }
}

#[test]
#[rustfmt::skip]
fn the_fix_suits_the_newcomer() {
    let db = || pod("db").running_on("n1");
    let unlabelled = || db().with(json!({"metadata": {"labels": null}}));
    let member = db().label("statefulset.kubernetes.io/pod-name", "db-0");
    for (situation, holder, newcomer, fix) in [
        ("a rollout", db().of_deployment("web", "1"), pod("new").of_deployment("web", "2"),
         "kubectl -n shop annotate deployment web mountguard.io/rollout=recreate"),
        ("a copy for debugging", db(), pod("new").spec(json!({"containers": [{"name": "debugger-x7k2p"}]})), "add --same-node. Otherwise, run it beside"),
        ("a copy with no container added", db(), pod("db-copy"), "add --same-node"),
        ("an Argo Rollout holds", rolled(db(), "a1"), pod("new"), r#""matchLabels":{"app":"db"}"#),
        ("a second replica", db().of_deployment("web", "1"), pod("new").of_deployment("web", "1"), "use a StatefulSet with volumeClaimTemplates"),
        ("a StatefulSet", db().of("StatefulSet", "db"), pod("new").of("StatefulSet", "db"), "from volumes to volumeClaimTemplates"),
        ("a DaemonSet", db().of("DaemonSet", "d"), pod("new").of("DaemonSet", "d"), "make the volume ephemeral"),
        ("a parallel Job", db().of("Job", "j"), pod("new").of("Job", "j"), r#"patch job j -p '{"spec":{"parallelism":1}}'"#),
        ("overlapping runs", db().of("Job", "c-29000000"), pod("new").of("Job", "c-29000001"), r#"patch cronjob c -p '{"spec":{"concurrencyPolicy":"Forbid"}}'"#),
        ("a StatefulSet's pod holds", member, pod("new"), r#""matchLabels":{"statefulset.kubernetes.io/pod-name":"db-0"}"#),
        ("a holder with a version", db().label("helm.sh/chart", "db-1.2").label("app.kubernetes.io/version", "16"), pod("new"), r#""matchLabels":{"app":"db"}"#),
        ("a holder with no labels", unlabelled(), pod("new"), r#"nodeSelector: {"kubernetes.io/hostname":"host-1"}"#),
        ("a holder with no labels and no node", unlabelled().on(""), pod("new"), "try again once that pod has a node"),
        ("pinned elsewhere", db(), pod("new").on("n2"), "replace the choice of node with: affinity:"),
        ("an owner whose name is a command", db().of("Job", "a'; rm x"), pod("new").of("Job", "a'; rm x"), r"patch job 'a'\''; rm x' -p"),
    ] {
        let message = message(&[holder], &newcomer);
        assert!(message.contains(fix) && message.lines().count() == 3, "{situation}: {message}");
    }
}

#[test]
fn a_holder_in_another_namespace_is_not_described() {
    let twin = volume("twin")
        .spec(json!({"claimRef": {"namespace": "bank"}, "csi": {"volumeHandle": "vol-data"}}));
    let holder = pod("vault").in_namespace("bank").claiming("twin").running_on("n1");
    let objects = [twin, claim("twin").in_namespace("bank"), holder];
    let rejection = message(&objects, &pod("new"));
    let shared =
        verdict(&objects, &pod("new").on("n1"), &Settings::default()).warnings[0].to_string();
    for text in [rejection, shared] {
        assert!(text.contains("a pod in another namespace"), "{text}");
        assert!(
            !["vault", "bank", "twin", "n1"].iter().any(|secret| text.contains(secret)),
            "{text}"
        );
    }
}
