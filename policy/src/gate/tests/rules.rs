use std::sync::Arc;

use jiff::SignedDuration;
use mountguard_fixtures::objects::*;
use mountguard_model::{Object, Pod};
use serde_json::json;

use crate::Settings;
use crate::gate::{Facts, Line, Obstacle, Release, Stay, Tenant, User, Wait, Waiter, decide};

/// Marks a pod that was deleted in this state, so many seconds ago.
fn gone(pod: Json, age: i64) -> Json {
    pod.with(json!({"goneFor": age}))
}

/// Marks a gated pod whose release has begun on this claim.
fn begun(pod: Json, claim: &str) -> Json {
    pod.with(json!({"tenantOf": claim}))
}

fn attached(claim: &str, node: &str) -> Json {
    let spec = json!({"nodeName": node, "source": {"persistentVolumeName": claim}});
    Json::new("VolumeAttachment", "", claim).spec(spec)
}

fn stopped(pod: Json, age: i64) -> Json {
    gone(pod.on("n1").phase("Succeeded"), age)
}

/// Under `mode`, with the claims `data` and `logs`. A later object replaces an earlier of its name.
fn facts(mode: &str, objects: &[Json]) -> Facts {
    let claims = [claim_under("data", mode), claim_under("logs", mode), volume("logs")];
    let (mut facts, mut lines) = (Facts::default(), Vec::new());
    for json in after_base(&[&claims, objects].concat()) {
        match json.object() {
            Object::Claim(it) => {
                facts.claims.entry(it.metadata.name.clone()).or_default().object =
                    Some(*it.clone());
            }
            Object::Volume(it) => {
                let claim = facts.claims.get_mut(&it.claim().unwrap().name).unwrap();
                (claim.attaches, claim.volume) = (it.spec.nfs.is_none(), Some(*it));
            }
            Object::Attachment(it) => {
                facts
                    .claims
                    .get_mut(&it.metadata.name)
                    .unwrap()
                    .attached_to
                    .push(it.spec.node_name);
            }
            Object::Node(it) => facts.nodes.insert(0, *it),
            Object::Workload(it) => facts.workloads.push(*it),
            Object::Pod(pod) => {
                let ago = json.0["goneFor"].as_i64().map(|it| NOW - SignedDuration::from_secs(it));
                let user = ago.map_or_else(
                    || User::of(&pod),
                    |at| User { tenant: Tenant::of(&pod), stay: Stay::after(&pod, at) },
                );
                for (_, claim) in pod
                    .claims()
                    .filter(|(_, it)| !pod.has_our_gate() || json.0["tenantOf"] == *it.name)
                {
                    facts.claims.get_mut(&claim.name).unwrap().users.push(user.clone());
                }
                lines.extend(pod.is_in_line().then(|| Arc::new(Waiter::of(&pod))));
            }
            _ => {}
        }
    }
    for (name, claim) in &mut facts.claims {
        let mut line = Line::default();
        lines.iter().filter(|it| it.claims.contains(name)).for_each(|it| line.join(it.clone()));
        claim.next = line.next(&claim.users).cloned();
    }
    facts
}

/// Each row is named `situation -> outcome`, which is that of its last object.
fn check(mode: &str, rows: impl IntoIterator<Item = (&'static str, Vec<Json>)>) {
    for (row, objects) in rows {
        let pod: Pod = objects.last().unwrap().parse();
        let found = match decide(&pod, &facts(mode, &objects), &Settings::default(), NOW) {
            Ok(Release { pin: Some(host), .. }) => format!("pinned to {host}"),
            Ok(Release { nominee: Some(node), .. }) => format!("nominated for {node}"),
            Ok(Release { claims, .. }) => format!("released on {claims:?}").replace('"', ""),
            Err(Wait { claim, obstacle }) => {
                let left = obstacle
                    .until()
                    .map(|it| format!(" for {} s", it.duration_since(NOW).as_secs()));
                let what = match obstacle {
                    Obstacle::NoClaim => "missing".into(),
                    Obstacle::Held { pod, how, .. } => {
                        format!("{pod} {}", format!("{how:?}").split('(').next().unwrap())
                    }
                    Obstacle::Behind(pod) => format!("behind {pod}"),
                    Obstacle::Kept { workload, .. } => format!("kept for {}", workload.name),
                    Obstacle::Unfit { node, why, holders } => {
                        format!("{node} {why:?} with {}", holders.join(" "))
                    }
                    Obstacle::Detaching { node, .. } => format!("detaching from {node}"),
                };
                format!("{claim}: {what}{}", left.unwrap_or_default())
            }
        };
        assert_eq!(Some(&*found), row.rsplit(" -> ").next(), "{row}");
    }
}

fn new() -> Json {
    gated("new", 0, &["data=queue"])
}

fn both(name: &str, age: i64) -> Json {
    gated(name, age, &["data=queue", "logs=queue"])
}

fn db() -> Json {
    pod("db-0").of("StatefulSet", "db").running_on("n1")
}

fn with_condition(pod: Json, condition: &serde_json::Value) -> Json {
    pod.with(json!({"status": {"conditions": [condition]}}))
}

#[test]
#[rustfmt::skip]
fn a_pod_holds_until_its_containers_have_stopped() {
    let old = || pod("old").running_on("n1");
    let in_use = || [attached("data", "n1"), using(node(1, "a"), "data")];
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": NOW});
    let written_off = json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"});
    let still_runs = json!({"status": {"containerStatuses": [{"state": {"running": {}}}]}});
    let overdue = json!({"metadata": {"deletionTimestamp": NOW - SignedDuration::from_mins(1)}});
    let nfs = volume("data").spec(json!({"csi": null, "nfs": {}}));
    check("queue", [
        ("nobody -> released on [data]", vec![new()]),
        ("a pod that runs -> data: old Runs", vec![old(), new()]),
        ("also on the node that the next must use -> data: old Runs", vec![old(), new().selecting(HOST, "host-1")]),
        ("in its grace period -> data: old Terminates", vec![old().terminating(), new()]),
        ("past it -> data: old Overdue", vec![old().with(overdue), new()]),
        ("stopped, but not yet gone -> released on [data]", vec![old().terminating().phase("Failed"), new()]),
        ("deleted before it had a node -> released on [data]", vec![pod("old").terminating(), new()]),
        ("released, and no node takes it -> data: old Unschedulable", vec![with_condition(pod("old"), &unschedulable), new()]),
        ("with someone else's gate and not ours -> data: old Unschedulable", vec![pod("old").spec(json!({"schedulingGates": [{"name": "kueue"}]})), new()]),
        ("its own last version -> data: old InSameRollout", vec![old().of_deployment("web", "1"), new().of_deployment("web", "2")]),
        ("deleted by force just now -> data: old Vanished for 2 s", vec![gone(old(), 1), new()]),
        ("long ago, and still mounted -> data: old Vanished", [&in_use()[..], &[gone(old(), 900), new()]].concat()),
        ("and unmounted -> nominated for n1", vec![attached("data", "n1"), gone(old(), 4), new()]),
        ("on a volume that no node reports -> data: old Vanished for 29 s", vec![nfs, gone(old(), 4), new()]),
        ("marked Failed on a lost node -> data: old Vanished", [&in_use()[..], &[with_condition(old().phase("Failed"), &written_off), new()]].concat()),
        ("Failed with a container that runs -> data: old Vanished", [&in_use()[..], &[old().phase("Failed").with(still_runs), new()]].concat()),
        ("stopped, so the unmount does not matter -> nominated for n1", [&in_use()[..], &[stopped(pod("old"), 0), new()]].concat()),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_oldest_goes_first_but_a_workload_keeps_its_claim() {
    let set = |replicas| workload_on_data("StatefulSet", "db", replicas);
    let (elder, heir) = (|| gated("elder", 60, &["data=queue"]), || new().of("StatefulSet", "db"));
    let foreign = elder().spec(json!({"schedulingGates": [{"name": "mountguard.io/volume"}, {"name": "kueue"}]}));
    let templated = set(1).spec(json!({"template": null, "volumeClaimTemplates": [{"metadata": {"name": "logs"}}]}));
    let operated = |pod: Json| crate::testing::custom_owned(pod, "postgresql.cnpg.io", "Cluster", "pg");
    let web = |pod: Json| pod.of_deployment("web", "1");
    let (db_ended, web_ended) = (|| stopped(db(), 0), || stopped(web(pod("w").claiming("logs")), 0));
    check("queue", [
        ("an older waiter -> data: behind elder", vec![elder(), new()]),
        ("with someone else's gate -> released on [data]", vec![foreign, new()]),
        ("one that waits for another claim too -> data: behind elder", vec![pod("x").claiming("logs").running_on("n1"), both("elder", 60), new()]),
        ("all claims or none -> logs: x Runs", vec![pod("x").claiming("logs").running_on("n1"), both("new", 0)]),
        ("between a database's two pods -> data: kept for db", vec![set(1), db_ended(), elder()]),
        ("however long that takes -> data: kept for db", vec![set(1), stopped(db(), 86_400), elder()]),
        ("its next pod has come -> data: behind new", vec![set(1), db_ended(), heir(), elder()]),
        ("and that pod -> released on [data]", vec![set(1), db_ended(), elder(), heir()]),
        ("an earlier user has no right -> data: behind new", vec![stopped(web(pod("w")), 900), db_ended(), heir(), web(elder())]),
        ("also before the database's pod has come -> data: kept for db", vec![set(1), db_ended(), stopped(web(pod("w")), 900), web(elder())]),
        ("a bare pod in between takes none -> data: kept for db", vec![set(1), stopped(db(), 9), stopped(pod("debug"), 0), elder()]),
        ("scaled to zero -> released on [data]", vec![set(0), db_ended(), elder()]),
        ("deleted -> released on [data]", vec![set(1).terminating(), db_ended(), elder()]),
        ("moved to other claims -> released on [data]", vec![templated, db_ended(), elder()]),
        ("a Job's retry has no right -> data: behind elder", vec![stopped(pod("j").of("Job", "j"), 0), elder(), new().of("Job", "j")]),
        ("an operator's pod -> data: kept for pg for 110 s", vec![stopped(operated(pod("pg-1")), 10), elder()]),
        ("that has not come back -> released on [data]", vec![stopped(operated(pod("pg-1")), 120), elder()]),
        ("an heir gets its other claims too -> released on [data, logs]", vec![set(1), db_ended(), both("elder", 60), both("new", 0).of("StatefulSet", "db")]),
        ("but not another's -> data: behind new", vec![db_ended(), web_ended(), heir(), web(both("w2", 60))]),
        ("two heirs that want each other's: the older -> released on [data, logs]", vec![db_ended(), web_ended(), both("new", 0).of("StatefulSet", "db"), web(both("w2", 60))]),
        ("and the younger -> logs: behind w2", vec![db_ended(), web_ended(), web(both("w2", 60)), both("new", 0).of("StatefulSet", "db")]),
        ("a release that was cut short is finished -> released on [data, logs]", vec![both("elder", 60), begun(both("new", 0), "data")]),
        ("and keeps others out -> data: new AwaitsNode", vec![begun(both("new", 0), "data"), elder()]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_volume_is_handed_over_with_no_multi_attach() {
    let after = |age, objects: &[Json]| [&[attached("data", "n1"), stopped(pod("old"), age)], objects].concat();
    let evicted = || stopped(with_condition(pod("x"), &json!({"type": "DisruptionTarget", "status": "True"})), 5);
    let choosy = new().spec(json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}}}));
    check("queue", [
        ("it can run where the volume is -> nominated for n1", after(5, &[new()])),
        ("it cannot -> data: detaching from n1 for 55 s", after(5, &[new().selecting(HOST, "host-2")])),
        ("a detach that hangs -> released on [data]", after(60, &[new().selecting(HOST, "host-2")])),
        ("a drain -> data: detaching from n1 for 55 s", after(5, &[node(1, "a").spec(json!({"unschedulable": true})), new()])),
        ("it prefers some nodes -> data: detaching from n1 for 55 s", after(5, &[choosy])),
        ("it may not preempt -> data: detaching from n1 for 55 s", after(5, &[new().spec(json!({"preemptionPolicy": "Never"}))])),
        ("an eviction is meant to move it -> data: detaching from n1 for 55 s", after(5, &[evicted(), new()])),
        ("unless it is pinned there -> nominated for n1", after(5, &[evicted(), new().selecting(HOST, "host-1")])),
        ("two volumes on two nodes -> logs: detaching from n2 for 59 s", after(5, &[attached("logs", "n2"), stopped(pod("y").claiming("logs"), 1), both("new", 0)])),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pod_is_pinned_only_where_it_can_run() {
    let new = || gated("new", 0, &["data=colocate"]);
    let tainted = || node(1, "a").spec(json!({"taints": [{"key": "db", "effect": "NoSchedule"}]}));
    let silent = node(1, "a").with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "db-0"}}}]}}});
    check("colocate", [
        ("the first -> released on [data]", vec![new()]),
        ("the second, too soon -> data: first AwaitsNode", vec![pod("first"), new()]),
        ("the second -> pinned to host-1", vec![db(), new()]),
        ("the third, before the second has a node -> pinned to host-1", vec![db(), pod("second"), new()]),
        ("a holder that hangs elsewhere -> pinned to host-2", vec![pod("a").on("n1"), pod("b").running_on("n2"), new()]),
        ("all holders are leaving -> data: db-0 Terminates", vec![db().terminating(), new()]),
        ("another is leaving -> pinned to host-1", vec![db(), pod("backup").running_on("n1").terminating(), new()]),
        ("its own last pod is -> data: db-0 Terminates", vec![db().terminating(), pod("backup").running_on("n1"), new().of("StatefulSet", "db")]),
        ("a cordon -> data: n1 Cordoned with db-0", vec![node(1, "a").spec(json!({"unschedulable": true})), db(), new()]),
        ("a silent node -> data: n1 Unready with db-0", vec![silent, db(), new()]),
        ("a deleted node -> data: n9 Unready with db-0", vec![db().on("n9"), new()]),
        ("a taint -> data: n1 Tainted with db-0", vec![tainted(), db(), new()]),
        ("that it tolerates -> pinned to host-1", vec![tainted(), db(), new().spec(json!({"tolerations": [{"key": "db"}]}))]),
        ("its own selector -> data: n1 RuledOut with db-0", vec![db(), new().selecting(ZONE, "b")]),
        ("its anti-affinity -> data: n1 RuledOut with db-0", vec![db(), new().spec(apart)]),
        ("no hostname -> data: n1 Nameless with db-0", vec![Json::new("Node", "", "n1"), db(), new()]),
        ("the pin also suits a claim under deny -> pinned to host-1", vec![claim("logs"), db(), pod("x").claiming("logs").running_on("n1"), gated("new", 0, &["data=colocate", "logs=deny"])]),
        ("unless that is elsewhere -> logs: x Runs", vec![claim("logs"), db(), pod("x").claiming("logs").running_on("n2"), gated("new", 0, &["data=colocate", "logs=deny"])]),
        ("two claims on two nodes -> logs: n2 RuledOut with x", vec![db(), pod("x").claiming("logs").running_on("n2"), gated("new", 0, &["data=colocate", "logs=colocate"])]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_claim_is_taken_as_it_is_now() {
    let now = |mode| claim_under("data", mode);
    let with_denied = || gated("new", 0, &["data=queue", "logs=deny"]);
    let logger = || [claim("logs"), pod("logger").claiming("logs").running_on("n1")];
    check("queue", [
        ("off -> released on []", vec![now("off"), db(), new()]),
        ("warn -> released on []", vec![now("warn"), db(), new()]),
        ("colocate -> pinned to host-1", vec![now("colocate"), db(), new()]),
        ("deny keeps what queue promised -> data: db-0 Runs", vec![now("deny"), db(), new().beside("db-0")]),
        ("a claim under deny -> logs: logger Runs", [&logger()[..], &[with_denied()]].concat()),
        ("that admission would let it share -> released on [data, logs]", [&logger()[..], &[with_denied().beside("logger")]].concat()),
        ("ReadWriteMany after all -> released on []", vec![volume("data").spec(json!({"accessModes": ["ReadWriteMany"]})), db(), new()]),
        ("not bound until a pod is scheduled -> released on [data]", vec![now("queue").spec(json!({"volumeName": null})), new()]),
        ("being deleted -> data: missing", vec![now("queue").terminating(), new()]),
        ("not there -> later: missing", vec![gated("new", 0, &["later=queue"])]),
    ]);
}
