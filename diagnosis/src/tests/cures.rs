//! Where `fix` has something to do, and where it has not.

use mountguard_model::Remedy;
use serde_json::{Value, json};

use super::objects::contested;
use super::ours::{IN_USE, refused};
use super::queue::{alone, behind};
use super::world::{World, at};
use crate::{Cure, Report};

fn cure(report: &Report) -> String {
    let spell = |Remedy { action, target, .. }: &Remedy| format!("{action:?} {target}");
    let mut all = report.stuck.iter().flat_map(|(_, it)| &it.causes);
    match all.find_map(|it| it.cure.as_ref()) {
        None => String::new(),
        Some(Cure::Recreate(it) | Cure::Wake(it) | Cure::DeleteHolder { remedy: it, .. }) => {
            spell(it)
        }
        Some(Cure::FailOver { node, stranded, waiter }) => {
            let pods = stranded.iter().chain(waiter).map(|it| format!(" {}", it.name));
            format!("{node}:{}", pods.collect::<Vec<_>>().concat())
        }
    }
}

fn ready(status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
}

#[test]
#[rustfmt::skip]
fn each_case_gets_its_cure_or_none() {
    let web = |world: World, fields| world.with("Deployment", "web", json!({"status": {"replicas": 2}})).with("Deployment", "web", fields);
    let rolling = || contested().running("old", "web-1", "a");
    let of_a_chart = json!({"metadata": {"labels": {"helm.sh/chart": "web"}}});
    let rejected = |fields| {
        let advice = format!("{IN_USE} To fix it, use the Recreate strategy: kubectl -n shop patch deployment web -p");
        let owned = json!({"metadata": {"ownerReferences": [{"kind": "Deployment", "name": "web"}]}});
        web(refused("ReplicaSet", &[&advice]).with("ReplicaSet", "second", owned), fields)
    };
    let misfit = || behind("queue").gate("old", 1, "queue").with("Pod", "old", json!({"spec": {"schedulingGates": null}, "status": {"phase": "Pending", "conditions": [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "2 Insufficient cpu", "lastTransitionTime": at(5)},
    ]}}));
    let pending = |mode| misfit().with("StorageClass", "fast", json!({"volumeBindingMode": mode}))
        .with("PersistentVolumeClaim", "data", json!({"spec": {"volumeName": null, "storageClassName": "fast"}, "status": {"phase": "Pending"}}));
    let mut leaderless = misfit();
    leaderless.index.no_leader = Some("it is not installed".into());
    let held = || contested().running("old", "db-1", "a");
    let silent = |world: World| world.with("Node", "a", ready("Unknown"));
    for (row, (world, object, expected)) in [
        (web(rolling(), json!({})), "pod/new", "UseRecreate deployment/web"),
        (web(rolling(), of_a_chart.clone()), "pod/new", "UseRecreate deployment/web"),
        (web(alone("queue").running("old", "web-1", "a"), json!({})), "pod/new", "UseRecreate deployment/web"),
        (rejected(json!({})), "deployment/web", "UseRecreate deployment/web"),
        (rejected(of_a_chart), "deployment/web", "AskForRecreate deployment/web"),
        (rejected(json!({"spec": {"strategy": {"type": "Recreate"}}})), "deployment/web", ""),
        (web(rolling(), json!({"spec": {"paused": true}})), "pod/new", ""),
        (rolling(), "pod/new", ""),
        (held(), "pod/new", ""),

        (refused("StatefulSet", &[IN_USE]).without("Pod", "new"), "statefulset/second", "TryAgain statefulset/second"),
        (refused("StatefulSet", &[IN_USE]), "statefulset/second", ""),
        (refused("Job", &[IN_USE]).without("Pod", "new"), "job/second", ""),

        (misfit(), "pod/new", "DeleteUnscheduled pod/old"),
        (misfit(), "pod/old", "DeleteUnscheduled pod/old"),
        (pending("WaitForFirstConsumer"), "pod/new", "DeleteUnscheduled pod/old"),
        (pending("Immediate"), "pod/new", ""),
        (misfit().without("Pod", "new"), "pod/old", ""),
        (leaderless, "pod/old", ""),
        (behind("queue"), "pod/new", ""),

        (silent(held()), "pod/new", "a: old new"),
        (silent(held()), "pod/old", "a: old"),
        (silent(contested()), "pod/new", "a: new"),
        (held().without("Node", "a"), "pod/new", "a: old new"),
        (silent(behind("queue")), "pod/new", "a: old new"),
        (held().with("Node", "a", ready("False")), "pod/new", ""),
        (behind("queue").with("Pod", "old", json!({"metadata": {"deletionTimestamp": at(100)}})), "pod/new", ""),
    ].into_iter().enumerate() {
        assert_eq!(cure(&world.ask(Some(object))), expected, "row {row}");
    }
}
