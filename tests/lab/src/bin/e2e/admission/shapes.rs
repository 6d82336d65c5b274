//! Second pods that must be admitted, and their near misses.

use mountguard_lab::api;
use mountguard_lab::objects::{HOSTNAME, Object, REQUIRED, ZONE, claim, pod, unplaced, workload};
use mountguard_lab::wait::{eventually, until};
use serde_json::{Value, json};

use crate::shared::{WEBHOOK, held};

crate::harness::tests! {
    Api: a_rejection_names_the_claim_the_holder_its_node_and_the_fix,
    Api: a_pod_tied_to_the_holders_node_is_admitted_and_a_near_miss_is_not,
    Api: finished_terminating_and_gated_pods_hold_nothing,
    Api: only_volumes_that_one_node_can_have_are_guarded,
    Api: a_driver_with_an_attach_step_is_guarded_whatever_its_name,
    Api: two_volumes_with_one_handle_are_one_disk,
    Api: an_ephemeral_claim_is_held_by_its_pod,
    Api: tektons_assistant_may_move_while_its_tasks_run,
    Api: a_job_never_locks_out_its_application,
}

fn on(key: &str, value: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]})
}

fn second() -> Object {
    unplaced("second", "data")
}

fn a_rejection_names_the_claim_the_holder_its_node_and_the_fix() {
    let space = held(WEBHOOK.space());
    let expected = "ReadWriteOnce claim \"data\" is in use by pod \"db\" on node \"paper-1\". \
        On any other node this pod would hang on Multi-Attach.\n\
        The mode queue would have it wait its turn: annotate the claim mountguard.io/rwo=queue.\n\
        Fix: run it beside that pod. Add to its spec: affinity: ";
    for _ in 0..20 {
        let reply = space.try_create(&second());
        assert!(reply.rejection().starts_with(expected), "{}", reply.rejection());
    }
    space.event("SecondPodRejected", "Rejected pod \"second\": ReadWriteOnce claim \"data\"");
    assert!(space.events("SecondPodRejected").len() < 10, "events are not rate-limited");
}

#[rustfmt::skip]
fn a_pod_tied_to_the_holders_node_is_admitted_and_a_near_miss_is_not() {
    let space = held(WEBHOOK.space());
    let (here, there) = (on(HOSTNAME, "paper-1.example"), on(HOSTNAME, "paper-2.example"));
    let terms = |terms: Value| second().spec(json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}));
    let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["paper-1"]}]});
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": here}]});
    for (case, pod, is_admitted) in [
        ("nodeName, as Actions runner hooks -> admitted", second().on("paper-1"), true),
        ("the hostname label, as VolSync and K8up -> admitted", second().pinned("paper-1.example"), true),
        ("node affinity, as a backup Job -> admitted", terms(json!([here])), true),
        ("matchFields, as a DaemonSet -> admitted", terms(json!([by_name])), true),
        ("two terms for that node -> admitted", terms(json!([here, by_name])), true),
        ("pod affinity, as Tekton -> admitted", second().beside("db", HOSTNAME), true),
        ("no pin -> rejected", second(), false),
        ("another node -> rejected", second().on("paper-2"), false),
        ("the node's name as its hostname label -> rejected", second().pinned("paper-1"), false),
        ("a zone -> rejected", terms(json!([on(ZONE, "paper")])), false),
        ("a preference, as TensorBoard -> rejected", second().spec(json!({"affinity": {"nodeAffinity": preferred}})), false),
        ("one of two terms elsewhere -> rejected", terms(json!([here, there])), false),
        ("pod affinity on the zone, as Argo -> rejected", second().beside("db", ZONE), false),
        ("pod affinity for someone else -> rejected", second().beside("cache", HOSTNAME), false),
    ] {
        let reply = space.try_create(&pod);
        assert_eq!(reply.is_ok(), is_admitted, "{case}: {reply:?}");
        if is_admitted {
            assert!(reply.warns("shares claim \"data\" with pod \"db\""), "{case}: {:?}", reply.warnings);
            space.force_delete("second");
        } else {
            reply.rejection();
        }
    }
}

fn finished_terminating_and_gated_pods_hold_nothing() {
    for phase in ["Succeeded", "Failed"] {
        let space = held(WEBHOOK.space());
        space.set_phase("db", phase);
        space.create(&second());
    }
    // As on a dead node, it stays Terminating.
    let space = held(WEBHOOK.space());
    api::delete("Pod", &space.name, "db").ok();
    space.create(&second());
    assert!(space.get("Pod", "db")["metadata"]["deletionTimestamp"].is_string());

    space.create(&claim("other"));
    space.create(&unplaced("gated", "other").spec(json!({"schedulingGates": [{"name": "queue"}]})));
    assert!(space.create(&unplaced("ungated", "other")).warns("has a scheduling gate"));
}

#[rustfmt::skip]
fn only_volumes_that_one_node_can_have_are_guarded() {
    let local = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [on(HOSTNAME, "paper-1.example")]}}});
    let zonal = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [on(ZONE, "paper")]}}});
    for (case, volume, is_admitted) in [
        ("also ReadWriteMany -> admitted", json!({"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}), true),
        ("also ReadOnlyMany -> admitted", json!({"accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}), true),
        ("NFS -> admitted", json!({"csi": null, "nfs": {"server": "files.invalid", "path": "/"}}), true),
        ("Azure Files -> admitted", json!({"csi": {"driver": "file.csi.azure.com"}}), true),
        ("local to a node -> admitted", local, true),
        ("in a zone -> rejected", zonal, false),
    ] {
        let space = WEBHOOK.space();
        space.bound_claim("data", volume);
        space.hold(unplaced("db", "data"));
        let reply = space.try_create(&second());
        assert!(if is_admitted { reply.is_ok() } else { reply.rejection().contains("\"db\"") }, "{case}: {reply:?}");
    }
    let space = WEBHOOK.space();
    space.create(&claim("pod-only").spec(json!({"accessModes": ["ReadWriteOncePod"]})));
    for name in ["pod-only", "absent"] {
        space.create(&unplaced(&format!("{name}-1"), name));
        space.create(&unplaced(&format!("{name}-2"), name));
    }
}

fn a_driver_with_an_attach_step_is_guarded_whatever_its_name() {
    let space = WEBHOOK.space();
    let (rook, unlisted) = (format!("{}.cephfs.csi.ceph.com", space.name), &space.name);
    for (claim, driver) in [("data", &rook), ("other", unlisted)] {
        space.bound_claim(claim, json!({"csi": {"driver": driver}}));
        space.hold(unplaced(claim, claim));
    }
    // The field cannot be changed.
    let register = |driver: &str, attaches: bool| {
        api::delete("CSIDriver", "", driver);
        space.create(&Object::new("CSIDriver", driver).spec(json!({"attachRequired": attaches})));
    };
    register(&rook, false);
    until("it to be admitted", || space.dry_run(&second()).warns("it is a network file system"));
    register(&rook, true);
    register(unlisted, false);
    until("the list to be named", || {
        space.dry_run(&unplaced("second", "other")).rejection().contains("networkDrivers")
    });
    assert!(!space.dry_run(&second()).rejection().contains("networkDrivers"));
    for driver in [&rook, unlisted] {
        api::delete("CSIDriver", "", driver).ok();
    }
}

fn two_volumes_with_one_handle_are_one_disk() {
    let (ours, theirs) = (WEBHOOK.space(), WEBHOOK.space());
    let handle = theirs.bound_claim("data", json!({}));
    theirs.hold(unplaced("private-name", "data"));
    ours.bound_claim("data", json!({"csi": {"volumeHandle": handle}}));
    let reply = eventually("the index to link the two", || {
        Some(ours.dry_run(&second())).filter(|it| !it.is_ok())
    });
    assert!(reply.rejection().contains("a pod in another namespace"), "{}", reply.rejection());
    assert!(
        !reply.rejection().contains("private-name") && !reply.rejection().contains(&theirs.name)
    );
}

fn an_ephemeral_claim_is_held_by_its_pod() {
    let space = WEBHOOK.space();
    let template = json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim("any").0["spec"]}}});
    space.hold(pod("runner").mounting("work", template));
    until("its claim", || api::get("PersistentVolumeClaim", &space.name, "runner-work").is_some());
    space.try_create(&unplaced("unpinned", "runner-work")).rejection();
    space.create(&unplaced("workflow", "runner-work").on("paper-1"));
}

fn tektons_assistant_may_move_while_its_tasks_run() {
    let space = held(WEBHOOK.space());
    for task in ["task-1", "task-2"] {
        space.hold(unplaced(task, "data").beside("db", HOSTNAME));
    }
    space.force_delete("db");
    space.try_create(&unplaced("stranger", "data")).rejection();
    space.create(&unplaced("task-3", "data").beside("db", HOSTNAME));
    space.create(&unplaced("new-assistant", "data").label("app", "db"));
}

fn a_job_never_locks_out_its_application() {
    let space = WEBHOOK.space();
    space.create(&claim("data"));
    space.create(&workload("Job", "backup", second().on("paper-1")));
    until("the backup", || space.list("Pod", "").len() == 1);
    space.try_create(&second()).rejection();
    space.create(&workload("StatefulSet", "db", second()));
    until("the database", || api::get("Pod", &space.name, "db-0").is_some());
    assert_eq!(space.events("FailedCreate"), [""; 0]);
}
