//! A rejected workload starts soon after its holder's end, and never takes a database's claim.

use std::time::Instant;

use mountguard_lab::api;
use mountguard_lab::objects::{Object, claim, disk, pod, unplaced, workload};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use mountguard_model::{DISPLACED, WOKEN};
use serde_json::{Value, json};

use crate::shared::installed;

crate::harness::tests! {
    Kubelets: each_kind_runs_long_before_its_back_off_ends,
    Kubelets: a_database_keeps_its_claim_until_it_is_scaled_down,
    Kubelets: a_displaced_database_goes_before_an_older_waiter,
}

/// After this many, Kubernetes waits for 41 s.
pub(crate) const REFUSALS: i64 = 14;

/// Those about the workload of this name, or about its ReplicaSet.
fn events(space: &Space, reason: &str, name: &str) -> Vec<Value> {
    let mut all = space.list("Event", "");
    all.retain(|it| {
        it["reason"] == reason && it["involvedObject"]["name"].as_str().unwrap().starts_with(name)
    });
    all
}

pub(crate) fn refusals(space: &Space, name: &str) -> i64 {
    events(space, "FailedCreate", name).iter().filter_map(|it| it["count"].as_i64()).sum()
}

/// The reason of its condition of this type.
fn mark(space: &Space, kind: &str, name: &str, r#type: &str) -> Option<Value> {
    let all = space.list(if kind == "Deployment" { "ReplicaSet" } else { kind }, "");
    let its = all.iter().find(|it| api::name_of(it).starts_with(name))?;
    Some(
        api::items(&its["status"]["conditions"]).iter().find(|it| it["type"] == r#type)?["reason"]
            .clone(),
    )
}

/// A workload that we reject, and whose own retries cannot start it once its account is deleted.
/// Then only our Events show whose turn we took it to be.
fn add_waiter(space: &Space, kind: &str, name: &str, pod: Object) {
    space.create(&Object::new("ServiceAccount", name));
    space.create(&workload(kind, name, pod.spec(json!({"serviceAccountName": name}))));
    // This takes the controller long enough to have seen the holder.
    until(&format!("{name} to be told"), || !events(space, "VolumeStuck", name).is_empty());
    delete_account(space, name);
}

fn delete_account(space: &Space, name: &str) {
    api::delete("ServiceAccount", &space.name, name).ok();
    // The API server looks accounts up in a cache.
    let probe = pod("probe").spec(json!({"serviceAccountName": name}));
    until("its account to be missed", || !space.dry_run(&probe).is_ok());
}

pub(crate) fn set_finalizers(space: &Space, pod: &str, finalizers: &[&str]) {
    space.patch("Pod", pod, &json!({"metadata": {"finalizers": finalizers}}));
}

fn each_kind_runs_long_before_its_back_off_ends() {
    let space = &installed();
    let wait_and_run = |kind: &str| {
        let (name, holder) = (&kind.to_lowercase(), &format!("holder-of-{}", kind.to_lowercase()));
        let second = &format!("{name}-logs");
        space.create_at_once(&[disk(name), disk(second)]);
        space.start(&pod(holder).claiming(name).pinned("node-1"));
        space.create(&workload(
            kind,
            name,
            pod(name).claiming(second).claiming(name).pinned("node-2"),
        ));
        until(&format!("{name} to back off"), || refusals(space, name) >= REFUSALS);
        if kind == "StatefulSet" {
            // As if they had expired. Nothing else shows that a StatefulSet is refused.
            for event in events(space, "FailedCreate", name) {
                api::delete("Event", &space.name, api::name_of(&event)).ok();
            }
        }

        space.stop(holder);
        let ended = Instant::now();
        until("its pod", || !space.list("Pod", &format!("app={name}")).is_empty());
        let made = ended.elapsed();
        space.await_pods(&format!("app={name}"), 1);
        eprintln!(
            "{kind}: its pod was made {made:.1?} after the holder's end, and ran after {:.1?}",
            ended.elapsed()
        );
        assert_eq!(events(space, "Woken", name).len(), 1, "{kind}");
        until("our condition to go", || mark(space, kind, name, WOKEN).is_none());
    };
    std::thread::scope(|scope| {
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            scope.spawn(move || wait_and_run(kind));
        }
    });
}

fn a_database_keeps_its_claim_until_it_is_scaled_down() {
    const WAITERS: [(&str, &str, &str); 3] = [
        ("Deployment", "for-db", "data-db-1"),
        ("DaemonSet", "for-app", "app"),
        ("StatefulSet", "for-spare", "spare"),
    ];
    let space = &installed();
    space.create_at_once(&[disk("app"), disk("spare")]);
    let db = workload("StatefulSet", "db", pod("db").claiming("data").pinned("node-1"));
    space.create(&db.spec(json!({"replicas": 2, "volumeClaimTemplates": [disk("data").0]})));
    let app = workload("Deployment", "app", pod("app").claiming("app").pinned("node-1"));
    space.create(&app.spec(json!({"strategy": {"type": "Recreate"}})));
    space.start(&pod("spare").claiming("spare").pinned("node-1"));
    space.await_pods("app=db", 2);
    space.await_pods("app=app", 1);
    std::thread::scope(|scope| {
        for (kind, name, claim) in WAITERS {
            scope.spawn(move || {
                add_waiter(space, kind, name, pod(name).claiming(claim).pinned("node-2"));
            });
        }
    });

    space.kubectl("rollout restart deployment/app");
    let old = space.get("Pod", "db-1")["metadata"]["uid"].clone();
    space.evict("db-1");
    until("a new db-1", || {
        api::get("Pod", &space.name, "db-1").is_some_and(|it| it["metadata"]["uid"] != old)
    });
    space.kubectl("rollout status deployment/app --timeout 150s");

    // While db-0 lingers there is no new db-1, and admission would give its claim to anyone.
    set_finalizers(space, "db-0", &["example.com/linger"]);
    api::delete("Pod", &space.name, "db-0").ok();
    space.stop("db-1");
    space.stop("spare");
    space.event("Woken", "statefulset/for-spare");
    assert_eq!(space.events("Woken").len(), 1, "{:?}", space.events("Woken"));

    for owner in ["statefulset/db", "deployment/app"] {
        space.kubectl(&format!("scale {owner} --replicas 0"));
    }
    set_finalizers(space, "db-0", &[]);
    for (kind, name, _) in WAITERS {
        until(&format!("{name} to be woken"), || !events(space, "Woken", name).is_empty());
        // Its controller goes over its status again, and leaves our record there.
        let before = refusals(space, name);
        let kind_tried = if kind == "Deployment" { "ReplicaSet" } else { kind };
        let tried = events(space, "Woken", name)[0]["involvedObject"]["name"].clone();
        space.patch(
            kind_tried,
            tried.as_str().unwrap(),
            &json!({"metadata": {"annotations": {"try": "again"}}}),
        );
        until(&format!("{name} to try"), || refusals(space, name) > before || before >= 20);
        assert!(mark(space, kind, name, WOKEN).is_some(), "{kind}");
    }
}

fn a_displaced_database_goes_before_an_older_waiter() {
    let space = &installed();
    space.create_at_once(&[claim("data"), Object::new("ServiceAccount", "db")]);
    space.create(&workload(
        "StatefulSet",
        "db",
        unplaced("db", "data").spec(json!({"serviceAccountName": "db"})),
    ));
    eventually("db-0", || api::get("Pod", &space.name, "db-0"));
    add_waiter(space, "StatefulSet", "older", unplaced("older", "data"));

    set_finalizers(space, "db-0", &["example.com/linger"]);
    api::delete("Pod", &space.name, "db-0").ok();
    space.create(&unplaced("stray", "data"));
    set_finalizers(space, "db-0", &[]);
    space.event("Displaced", "pod/stray");
    assert_eq!(mark(space, "StatefulSet", "db", DISPLACED), Some(json!("ClaimTaken")));

    delete_account(space, "db");
    // Our mark made it try, and that try may be past the check of its account. A later one ends it.
    space.patch("StatefulSet", "db", &json!({"spec": {"revisionHistoryLimit": 9}}));
    until("db to try without its account", || {
        let db = space.get("StatefulSet", "db");
        db["status"]["observedGeneration"] == db["metadata"]["generation"]
    });
    space.stop("stray");
    space.event("Woken", "statefulset/db");
    assert_eq!(events(space, "Woken", "older"), [Value::Null; 0]);

    api::delete("StatefulSet", &space.name, "db").ok();
    space.event("Woken", "statefulset/older");
}
