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
         Fix: run it beside that pod. Add to its spec: affinity: \
         {\"podAffinity\":{\"requiredDuringSchedulingIgnoredDuringExecution\":\
         [{\"labelSelector\":{\"matchLabels\":{\"app\":\"db\"}},\"topologyKey\":\"kubernetes.io/hostname\"}]}}"
    );
}

#[test]
#[rustfmt::skip]
fn the_fix_suits_the_newcomer() {
    let db = || pod("db").running_on("n1");
    let unlabelled = || db().with(json!({"metadata": {"labels": null}}));
    let member = db().label("statefulset.kubernetes.io/pod-name", "db-0");
    for (situation, holder, newcomer, fix) in [
        ("a rollout", db().of_deployment("web", "1"), pod("new").of_deployment("web", "2"),
         r#"kubectl -n shop patch deployment web -p '{"spec":{"strategy":{"rollingUpdate":null,"type":"Recreate"}}}'"#),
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
        assert!(message.contains(fix) && message.lines().count() == 2, "{situation}: {message}");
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
