//! Ownership, as a container that is not root experiences it.

use mountguard_lab::api;
use mountguard_lab::kill;
use mountguard_lab::objects::{Object, disk, pod, unplaced};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually, until};
use mountguard_lab::webhook::Webhook;
use serde_json::{Value, json};

use crate::shared::{WEBHOOK, installed};

crate::harness::tests! {
    Kubelets: the_injected_policy_spares_the_walk,
    Kubelets: supplemental_groups_replace_fs_group_only_where_that_is_safe,
    Kubelets: a_gid_on_a_claim_a_volume_or_a_class_lets_a_pod_write,
    Api: the_mode_comes_from_the_flag_the_namespace_or_the_pod,
    Lab Alone: selinux_mount_option_is_set_only_where_the_api_server_takes_it,
}

const MODE: &str = "mountguard.io/ownership";
const GID: &str = "mountguard.io/gid";

/// A namespace with a Secret, in which a pod keeps the claim `data` staged so that others start fast.
fn prepared(space: Space, claim: &Object) -> Space {
    space.create(claim);
    space.create(&Object::new("Secret", "key").with(json!({"stringData": {"key": "s3cret"}})));
    space.start(&pod("keeper").claiming("data").pinned("node-1"));
    space
}

/// It writes to its volume and prints its Secret.
fn writer(name: &str, secret_mode: u32) -> Object {
    let secret = json!({"secret": {"secretName": "key", "defaultMode": secret_mode}});
    let pod = pod(name).claiming("data").mounting("secret", secret).pinned("node-1");
    pod.script("touch /data/$HOSTNAME; cat /secret/key")
        .context(json!({"runAsUser": 1000, "runAsGroup": 1000}))
}

/// Runs a writer, which must succeed, and returns the security context that it was given.
#[track_caller]
fn write(space: &Space, writer: &Object) -> Value {
    let created = space.create(writer);
    assert_eq!(space.outcome(writer.name()), (true, "s3cret".into()), "{}", writer.name());
    created.body["spec"]["securityContext"].clone()
}

fn as_root(space: &Space, command: &str) -> String {
    space.kubectl(&format!("exec keeper -- sh -ec '{command}'"))
}

fn the_injected_policy_spares_the_walk() {
    let space = prepared(installed(), &disk("data"));
    let member = |name| writer(name, 0o440).context(json!({"fsGroup": 2000}));
    assert_eq!(write(&space, &member("first"))["fsGroupChangePolicy"], "OnRootMismatch");

    // Only a walk gives this file the pod's group.
    as_root(&space, "touch /data/planted; chgrp 0 /data/planted");
    write(&space, &member("second"));
    assert_eq!(as_root(&space, "stat -c %g /data/planted"), "0\n");
    assert!(
        write(&space, &member("third").annotation(MODE, "off"))["fsGroupChangePolicy"].is_null()
    );
    assert_eq!(as_root(&space, "stat -c %g /data/planted"), "2000\n");
}

fn supplemental_groups_replace_fs_group_only_where_that_is_safe() {
    let space = prepared(installed(), &disk("data"));
    let member = |name, mode| {
        writer(name, mode).context(json!({"fsGroup": 2000})).annotation(MODE, "supplemental-groups")
    };
    assert!(space.dry_run(&member("any", 0o440)).warns("not world-readable"));
    assert!(space.dry_run(&member("any", 0o444).claiming("unbound")).warns("is not bound yet"));
    let kept = write(&space, &member("private-secret", 0o440));
    assert_eq!(
        (&kept["fsGroup"], &kept["fsGroupChangePolicy"]),
        (&json!(2000), &json!("OnRootMismatch"))
    );

    let moved = write(&space, &member("public-secret", 0o444));
    assert_eq!((&moved["fsGroup"], &moved["supplementalGroups"]), (&Value::Null, &json!([2000])));
}

fn a_gid_on_a_claim_a_volume_or_a_class_lets_a_pod_write() {
    let space = installed();
    let class = space.own_class(json!({})).to_owned();
    let space = prepared(space, &disk("data").class(&class));
    as_root(&space, "chgrp 3000 /data; chmod 770 /data");
    space.create(&writer("outsider", 0o444));
    assert!(space.outcome("outsider").1.contains("Permission denied"));

    let volume = space.volume("data");
    let groups = || {
        space.dry_run(&writer("probe", 0o444)).ok().body["spec"]["securityContext"]["supplementalGroups"].clone()
    };
    for (number, (kind, name, gid)) in [
        ("StorageClass", &*class, 3001),
        ("PersistentVolume", api::name_of(&volume), 3002),
        ("PersistentVolumeClaim", "data", 3003),
    ]
    .into_iter()
    .enumerate()
    {
        space.patch(kind, name, &json!({"metadata": {"annotations": {GID: format!(" {gid} ")}}}));
        as_root(&space, &format!("chgrp {gid} /data"));
        until("the index to have the gid", || api::items(&groups()).contains(&json!(gid)));
        write(&space, &writer(&format!("member-{number}"), 0o444));
    }
    space.patch("PersistentVolumeClaim", "data", &json!({"metadata": {"annotations": {GID: "0"}}}));
    until("a warning", || space.dry_run(&writer("probe", 0o444)).warns("valid values are 1 to"));
}

#[rustfmt::skip]
fn the_mode_comes_from_the_flag_the_namespace_or_the_pod() {
    const OPENSHIFT: &str = "storage.openshift.io/fsgroup-change-policy";
    let (policy, untouched) = (json!({"fsGroup": 7, "fsGroupChangePolicy": "OnRootMismatch"}), json!({"fsGroup": 7}));
    let (moved, off) = (json!({"supplementalGroups": [7]}), Webhook::with_values(&["ownership=off"]));
    for (case, webhook, label, annotation, expected) in [
        ("nothing -> the policy", &*WEBHOOK, ("a", "b"), None, &policy),
        ("the flag off -> untouched", &off, ("a", "b"), None, &untouched),
        ("the namespace over the flag -> moved", &off, (MODE, "supplemental-groups"), None, &moved),
        ("the pod over the namespace -> the policy", &*WEBHOOK, (MODE, "off"), Some(" On-Root-Mismatch"), &policy),
        ("a mistyped mode -> the policy", &*WEBHOOK, ("a", "b"), Some("none"), &policy),
        ("OpenShift says Always -> untouched", &*WEBHOOK, (OPENSHIFT, "Always"), None, &untouched),
        ("OpenShift says OnRootMismatch -> the policy", &off, (OPENSHIFT, "OnRootMismatch"), None, &policy),
    ] {
        let space = webhook.space();
        space.label(label.0, label.1);
        space.bound_claim("data", json!({}));
        let pod = unplaced("db", "data").context(untouched.clone()).with(json!({"metadata": {"annotations": {MODE: annotation}}}));
        let reply = eventually(case, || Some(space.dry_run(&pod).ok()).filter(|it| it.body["spec"]["securityContext"] == *expected));
        let mark = reply.body["metadata"]["annotations"]["mountguard.io/ownership-changed"].as_str();
        let done = if *expected == moved { "fsGroup=7->supplementalGroups" } else { "fsGroupChangePolicy=OnRootMismatch" };
        assert_eq!(mark, (*expected != untouched).then_some(done), "{case}");
        assert_eq!(reply.warns("valid values are on-root-mismatch, supplemental-groups, off"), annotation == Some("none"), "{case}");
    }
}

fn selinux_mount_option_is_set_only_where_the_api_server_takes_it() {
    let create = || {
        let webhook = Webhook::with_values(&["selinux=mount-option"]);
        webhook.space().create(&unplaced("db", "data"))
    };
    assert!(create().warns("left seLinuxChangePolicy unset"));
    kill::restart_api_server(&["--feature-gates=SELinuxMount=true"]);
    assert_eq!(create().body["spec"]["securityContext"]["seLinuxChangePolicy"], "MountOption");
}
