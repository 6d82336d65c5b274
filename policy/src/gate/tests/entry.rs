use itertools::Itertools;
use mountguard_fixtures::objects::*;
use mountguard_model::{GATE, Pod, Workload};
use serde_json::json;

use crate::gate::{awaited, close};
use crate::settings::Rwo;
use crate::sharing::judge;
use crate::testing::{cluster, consumer};
use crate::{Mutation, Settings, workload};

fn under(mode: &str) -> Json {
    claim_under("data", mode)
}

fn with_logs() -> Json {
    gated("new", 0, &["data=queue", "logs=queue"])
}

fn twin() -> [Json; 2] {
    [claim("twin"), volume("twin").spec(json!({"csi": {"volumeHandle": "vol-data"}}))]
}

#[test]
#[rustfmt::skip]
fn which_pods_wait_and_for_what() {
    let nfs = || volume("data").spec(json!({"csi": {"driver": "nfs.csi.k8s.io"}}));
    let shared = volume("data").spec(json!({"accessModes": ["ReadWriteMany"]}));
    let labelled = || namespace().label("mountguard.io/rwo", "queue");
    let data = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let inline = pod("new").volumes(json!([data, {"name": "b", "awsElasticBlockStore": {"volumeID": "vol-b"}}]));
    let scratch = json!({"name": "tmp", "ephemeral": {}});
    for (row, objects, newcomer) in [
        ("the default -> ", vec![], pod("new")),
        ("exclusive -> ", vec![under("exclusive")], pod("new")),
        ("a free claim too -> data=queue", vec![under("queue")], pod("new")),
        ("colocate -> data=colocate", vec![under(" Colocate")], pod("new")),
        ("the namespace's label -> data=queue", vec![labelled()], pod("new")),
        ("a claim that opts out of it -> ", vec![labelled(), under("deny")], pod("new")),
        ("a claim that is still to come -> later=queue", vec![labelled()], pod("new").claiming("later")),
        ("ReadWriteMany -> ", vec![under("queue"), shared], pod("new")),
        ("a network file system has one writer too -> data=queue", vec![under("queue"), nfs()], pod("new")),
        ("but needs no one node -> ", vec![under("colocate"), nfs()], pod("new")),
        ("a second claim under deny -> data=queue logs=deny", vec![under("queue"), claim("logs")], with_logs()),
        ("under exclusive -> data=colocate logs=queue", vec![under("colocate"), claim_under("logs", "exclusive")], with_logs()),
        ("under warn -> data=queue", vec![under("queue"), claim_under("logs", "warn")], with_logs()),
        ("an ephemeral volume alone -> ", vec![labelled()], pod("new").volumes(json!([scratch]))),
        ("beside a claim -> data=queue", vec![labelled()], pod("new").volumes(json!([data, scratch]))),
        ("a nodeName -> ", vec![under("queue")], pod("new").on("n1")),
        ("a DaemonSet -> ", vec![under("queue")], pod("new").of("DaemonSet", "agent")),
        ("an inline disk as well -> ", vec![under("queue")], inline),
        ("a disk with two volumes -> ", [&[under("queue")][..], &twin()].concat(), pod("new")),
    ] {
        let claims = awaited(&consumer(&newcomer), &cluster(&objects), &Settings::default());
        let claims = claims.iter().map(|(claim, how)| format!("{claim}={how}")).join(" ");
        assert_eq!(Some(&*claims), row.rsplit(" -> ").next(), "{row}");
    }
}

#[test]
fn the_patch_fits_any_pod_and_a_second_pass_adds_no_second_gate() {
    let kueue =
        pod("new").spec(json!({"schedulingGates": [{"name": "kueue"}]})).annotation("a", "b");
    for (mut pod, gates) in [(pod("new"), vec![GATE]), (kueue, vec!["kueue", GATE])] {
        for _ in 0..2 {
            let (parsed, mut mutation) = (pod.parse::<Pod>(), Mutation::default());
            mutation.annotate(&parsed, "mountguard.io/earlier", "kept".into());
            let claims =
                awaited(&consumer(&pod), &cluster(&[under("queue")]), &Settings::default());
            close(&parsed, claims, NOW, &mut mutation);
            json_patch::patch(&mut pod.0, &mutation.patch).unwrap();
            let patched: Pod = pod.parse();
            assert_eq!(
                patched.spec.scheduling_gates.iter().map(|it| &*it.name).collect_vec(),
                gates
            );
            assert_eq!(patched.ticket().unwrap().at, NOW);
            assert_eq!(patched.metadata.annotations.get("mountguard.io/earlier"), Some("kept"));
        }
    }
}

#[test]
#[rustfmt::skip]
fn admission_leaves_a_gated_pod_to_its_release_and_judges_any_other() {
    let (db, waiter) = (|| pod("db").running_on("n1"), |name| gated(name, 0, &["data=queue"]));
    let job = |name| pod(name).of("Job", name);
    for (row, objects, newcomer) in [
        ("a gated pod -> unjudged", vec![under("queue"), db()], waiter("new")),
        ("a gate that no mode asks for -> The mode queue would", vec![db()], waiter("new")),
        ("a gated pod holds nothing -> reserves", vec![under("queue"), waiter("old")], pod("new").on("n1")),
        ("on the holder's node under queue -> cannot make it wait, since a pod with a nodeName", vec![under("queue"), db()], pod("new").on("n1")),
        ("and under colocate -> reserves", vec![under("colocate"), db()], pod("new").on("n1")),
        ("a released pod holds, though it may never start -> is in use by", vec![under("queue"), node(1, "a").spec(json!({"unschedulable": true})), pod("db").selecting(HOST, "host-1")], pod("new").on("n2")),
        ("a pod that was missed -> has no leader", vec![under("colocate"), db()], pod("new")),
        ("a backup under deny -> The mode colocate would", vec![db().of("StatefulSet", "db")], job("backup")),
        ("one that is pinned elsewhere -> The mode queue would", vec![db().of("StatefulSet", "db")], job("backup").selecting(HOST, "host-2")),
        ("two builds -> The mode queue would", vec![job("a").running_on("n1")], job("b")),
        ("a DaemonSet -> No mode would", vec![db()], pod("new").of("DaemonSet", "agent")),
    ] {
        let verdict = judge(&consumer(&newcomer), &cluster(&objects), &[], &Settings::default(), NOW);
        let admitted = if verdict.to_reserve.is_empty() { "unjudged" } else { "reserves" };
        let found = verdict.rejection().map_or(admitted.into(), ToString::to_string);
        assert!(found.contains(row.rsplit(" -> ").next().unwrap()), "{row}: {found}");
    }
}

#[test]
#[rustfmt::skip]
fn a_rollout_that_would_wait_for_itself_is_switched_or_warned_of() {
    let web = |replicas| workload_on_data("Deployment", "web", replicas);
    let applied_again = web(1).spec(json!({"strategy": {"type": "Recreate", "rollingUpdate": {"maxSurge": 1}}}));
    let moved = web(1).spec(json!({"template": {"spec": {"nodeSelector": {HOST: "host-2"}}}}));
    let old = pod("old").of_deployment("web", "1").running_on("n1");
    let declined = namespace().label("mountguard.io/rollout", "off");
    for (row, rwo, objects, workload) in [
        ("one replica -> switched", Rwo::Queue, vec![], web(1)),
        ("after a server-side apply -> switched", Rwo::Queue, vec![], applied_again),
        ("declined by an annotation -> new pod will wait for ever", Rwo::Queue, vec![], web(1).annotation("mountguard.io/rollout", "off")),
        ("declined by a label -> new pod will wait for ever", Rwo::Queue, vec![declined], web(1)),
        ("two replicas -> but the first will wait for ever", Rwo::Queue, vec![], web(2)),
        ("a parallel Job -> nothing", Rwo::Queue, vec![], workload_on_data("Job", "j", 1).spec(json!({"parallelism": 3}))),
        ("a DaemonSet -> will be rejected", Rwo::Queue, vec![], workload_on_data("DaemonSet", "d", 1)),
        ("replicas that may share -> nothing", Rwo::Colocate, vec![old.clone()], web(4)),
        ("a move away from its own pod -> new pod will wait for ever", Rwo::Colocate, vec![old], moved),
    ] {
        let (settings, cluster) = (Settings { rwo, ..Settings::default() }, cluster(&objects));
        let workload = Workload { kind: workload.kind(), ..workload.parse() };
        let found = if workload::mutate(&workload, &cluster, &settings).patch.is_empty() {
            workload::check(&workload, &cluster, &settings).0.map_or("nothing".into(), |it| it.to_string())
        } else {
            "switched".into()
        };
        assert!(found.contains(row.rsplit(" -> ").next().unwrap()), "{row}: {found}");
    }
}

#[test]
fn a_rejection_suggests_no_annotation_that_would_be_ignored() {
    let settings = Settings { claim_annotations: false, ..Settings::default() };
    let cluster = cluster(&[pod("db").running_on("n1")]);
    let verdict = judge(&consumer(&pod("new")), &cluster, &[], &settings, NOW);
    let words = verdict.rejection().unwrap().to_string();
    assert!(words.ends_with("label the namespace mountguard.io/rwo=queue."), "{words}");
}
