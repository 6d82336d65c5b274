use serde_json::{Value, json};

use super::*;

fn pod(pod: Value) -> Pod {
    serde_json::from_value(pod).unwrap()
}

#[test]
fn every_kind_is_read_with_nothing_but_a_name() {
    let bare = json!({"metadata": {"name": "a"}, "spec": null, "status": null, "new": [1]});
    for kind in Kind::all() {
        assert_eq!(Object::parse(kind, &bare).unwrap().metadata().name, "a");
        for spelling in [kind.name(), kind.plural(), &kind.to_string()] {
            assert_eq!(Kind::parse(spelling), Some(kind));
        }
    }
}

#[test]
fn null_reads_as_absent() {
    let nulls = json!({"status": null,
        "metadata": {"labels": null, "annotations": null, "ownerReferences": null, "creationTimestamp": null, "deletionTimestamp": null},
        "spec": {"nodeName": null, "nodeSelector": null, "affinity": null, "securityContext": null, "volumes": null}});
    assert_eq!(pod(nulls), Pod::default());
}

#[test]
fn a_time_past_the_calendars_end_is_passed_over() {
    let far = "9999-12-31T23:59:59Z";
    let metadata =
        pod(json!({"metadata": {"creationTimestamp": far, "deletionTimestamp": far}})).metadata;
    assert_eq!((metadata.creation_timestamp.get(), metadata.is_terminating()), (None, true));
}

#[test]
fn foreign_annotations_are_counted_and_not_kept() {
    let annotations =
        json!({"mountguard.io/rwo": "off", "example.com/token": "s3cret", "port": 80});
    let annotations = pod(json!({"metadata": {"annotations": annotations}})).metadata.annotations;
    assert_eq!((annotations.get("mountguard.io/rwo"), annotations.count()), (Some("off"), 3));
    assert!(!format!("{annotations:?}").contains("s3cret"));
}

#[test]
fn a_pods_workload_follows_from_its_owners_name() {
    for (kind, name, expected) in [
        ("ReplicaSet", "web-5d8", Some("deployment/web")),
        ("ReplicaSet", "web-other", Some("replicaset/web-other")),
        ("Job", "backup-29000000", Some("cronjob/backup")),
        ("Job", "backup-2", Some("job/backup-2")),
        ("Workflow", "ci-29000000", None),
    ] {
        let owners = [json!({"kind": kind, "name": name})];
        let pod = pod(
            json!({"metadata": {"labels": {"pod-template-hash": "5d8"}, "ownerReferences": owners}}),
        );
        assert_eq!(pod.workload().map(|it| it.to_string()).as_deref(), expected, "{name}");
    }
}

#[test]
fn a_pod_that_runs_its_init_containers_has_mounted_and_is_not_failing() {
    let pod = pod(json!({"status": {"phase": "Pending",
        "initContainerStatuses": [{"state": {"running": {"startedAt": "2027-01-01T00:00:00Z"}}}],
        "containerStatuses": [{"state": {"waiting": {"reason": "PodInitializing"}}}]}}));
    assert_eq!((pod.has_mounted(), pod.is_failing()), (true, false));
}

#[test]
fn names_become_one_harmless_word() {
    for (name, word) in [
        ("deployment/web-0", "deployment/web-0"),
        ("a b", "'a b'"),
        ("$(id)'x", r"'$(id)'\''x'"),
        ("--all", "' --all'"),
        ("a\nb", r"'a\nb'"),
        ("", "''"),
    ] {
        assert_eq!(shell_word(name), word);
    }
}
