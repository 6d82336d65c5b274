//! `audit --node` against real drains: the pods that it names are stranded, and the others come back.

mod stage;

use mountguard_lab::objects::{HOSTNAME, REQUIRED, disk, pod, workload};
use mountguard_lab::process::try_sh;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{api, lab};
use mountguard_lab_driver::NAME;
use serde_json::{Value, json};

use self::stage::{Stage, await_refusal, confine, keep_one};
use crate::queue::steps::{Beacon, under};
use crate::shared::installed;

crate::harness::tests! {
    Kubelets Alone: the_named_pods_are_stranded_and_the_others_come_back,
    Kubelets Long: three_disks_compete_for_two_attach_slots,
    Kubelets Long: a_node_without_the_driver_is_no_refuge,
    Kubelets Long: a_budget_blocks_a_colocated_group,
    Kubelets Long: the_schedulers_other_rules_hold,
}

/// With real disks, and no webhook to reject a second pod on one.
fn plain() -> Space {
    drop(installed());
    Space::unguarded()
}

fn the_named_pods_are_stranded_and_the_others_come_back() {
    let (colocated, space) = (under("colocate"), plain());
    let spaces = [&space, &colocated];
    let stage = Stage::of(&spaces);
    let zone = Beacon::on("node-1", &space);
    for name in ["free", "local", "zonal", "held"] {
        stage.run(stage.database(name));
    }
    space.create(&stage.database("bare"));
    space.create(&workload(
        "DaemonSet",
        "agent",
        stage.pod("agent").claiming("held").pinned("node-1"),
    ));
    stage.run(stage.pod("pinned").pinned("node-1"));
    stage.run(stage.pod("follower").beside("pinned", HOSTNAME));
    stage.run(stage.pod("kept"));
    let group = workload("Deployment", "group", stage.pod("group").claiming("data"));
    colocated.create(&group.spec(json!({"replicas": 2})));
    stage.await_running(11);
    confine(&space, "local", HOSTNAME, "node-1");
    confine(&space, "zonal", &zone.0, "here");
    keep_one(&space, "kept", 1);
    let has_our_pin = |pod: &Value| pod["spec"]["nodeSelector"][HOSTNAME] == "node-1";
    assert!(colocated.list("Pod", "").iter().any(has_our_pin));

    let named = [
        "bare stranded not-replaced",
        "follower stranded companion",
        "held stranded companion",
        "kept stranded disruption-budget",
        "local stranded local-volume",
        "pinned stranded pinned",
        "zonal stranded volume-zone",
    ];
    assert_eq!(stage.forecast(), named);

    let (mut drain, _cordon) = stage.drain("--force");
    await_refusal(&drain);
    assert!(space.event("FailedAttachVolume", "agent-").contains("Multi-Attach"));
    stage.await_states(&[
        "agent stays",
        "follower pending",
        "free moved",
        "group moved",
        "group moved",
        "held starts",
        "kept stays",
        "local pending",
        "pinned pending",
        "zonal pending",
    ]);
    space.kubectl("delete pdb kept");
    assert!(drain.exit().success());
    // Or the Pending pods would start after the uncordon, during the next test.
    space.kubectl("delete statefulsets --all --cascade=foreground");
}

/// Has the driver register again on `node-2` when it is dropped.
struct Registration;

impl Registration {
    fn drivers() -> Value {
        api::get("CSINode", "", "node-2").unwrap()["spec"]["drivers"].clone()
    }

    /// As when the driver's pod is taken off the node.
    fn withdraw() -> Self {
        std::fs::remove_file(lab::file(&format!(
            "node-2/lib/kubelet/plugins_registry/{NAME}-reg.sock"
        )))
        .unwrap();
        until("the kubelet to drop the driver", || Self::drivers().is_null());
        Self
    }

    /// As a driver with this limit would have registered. An entry can be replaced, but not changed.
    fn with_slots(count: u8) -> Self {
        let mut drivers = Self::drivers();
        drivers[0]["allocatable"] = json!({"count": count});
        for drivers in [Value::Null, drivers] {
            api::patch("CSINode", "", "node-2", &json!({"spec": {"drivers": drivers}}));
        }
        Self
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        try_sh(r#"kubectl patch csinode node-2 --type merge -p '{"spec": {"drivers": null}}'"#);
        try_sh(
            "kubectl -n lab-driver delete pod -l app=node --field-selector spec.nodeName=node-2",
        );
        if !std::thread::panicking() {
            until("the driver to register", || Self::drivers()[0]["name"] == NAME);
        }
    }
}

fn three_disks_compete_for_two_attach_slots() {
    let space = plain();
    let spaces = [&space];
    let stage = Stage::of(&spaces);
    until("earlier tests' volumes to leave node-2", || {
        api::list("VolumeAttachment", "", "").iter().all(|it| it["spec"]["nodeName"] != "node-2")
    });
    let _limit = Registration::with_slots(3);
    space.create(&disk("lodger"));
    space.start(&pod("lodger").claiming("lodger").pinned("node-2"));
    for name in ["a", "b"] {
        stage.run(stage.database(name));
    }
    stage.await_running(2);
    assert_eq!(stage.forecast(), [""; 0]);
    stage.run(stage.database("c"));
    stage.await_running(3);
    assert_eq!(stage.forecast(), ["a", "b", "c"].map(|it| format!("{it} stranded no-attach-slot")));

    let (mut drain, _cordon) = stage.drain("");
    assert!(drain.exit().success());
    until("two to move, and one to stay Pending", || {
        let count = |state| stage.states().iter().filter(|it| it.ends_with(state)).count();
        (count("moved"), count("pending")) == (2, 1)
    });
    space.event("FailedScheduling", "exceed max volume count");
}

fn a_node_without_the_driver_is_no_refuge() {
    let space = plain();
    let spaces = [&space];
    let stage = Stage::of(&spaces);
    stage.run(stage.database("db"));
    stage.run(stage.pod("web"));
    stage.await_running(2);
    let _withdrawn = Registration::withdraw();
    assert_eq!(stage.forecast(), ["db stranded no-driver"]);

    let (mut drain, _cordon) = stage.drain("");
    assert!(drain.exit().success());
    space.event("FailedMount", "not found in the list of registered CSI drivers");
    stage.await_states(&["db starts", "web moved"]);
}

fn a_budget_blocks_a_colocated_group() {
    let space = under("colocate");
    let spaces = [&space];
    let stage = Stage::of(&spaces);
    for pod in [stage.pod("group").claiming("data"), stage.pod("loose")] {
        let name = pod.name().to_owned();
        space.create(&workload("Deployment", &name, pod).spec(json!({"replicas": 2})));
        keep_one(&space, &name, 2);
    }
    stage.await_running(4);
    assert_eq!(stage.forecast(), ["group stranded disruption-budget"]);

    let (drain, _cordon) = stage.drain("");
    await_refusal(&drain);
    stage.await_states(&["group stays", "group waits", "loose moved", "loose moved"]);
    space.event("TurnBlocked", "cordoned");
}

fn the_schedulers_other_rules_hold() {
    let space = plain();
    let spaces = [&space];
    let stage = Stage::of(&spaces);
    let memory = api::get("Node", "", "node-2").unwrap()["status"]["allocatable"]["memory"].clone();
    let memory: u64 = memory.as_str().unwrap().trim_end_matches("Ki").parse().unwrap();
    let [mut large, mut lodger] = [stage.pod("large"), pod("lodger").pinned("node-2")];
    for it in [&mut large, &mut lodger] {
        let requests = json!({"memory": format!("{}Ki", memory * 11 / 20)});
        it.0["spec"]["containers"][0]["resources"] = json!({"requests": requests});
    }
    space.start(&lodger.label("spread", "yes").label("app", "lodger"));
    let term =
        json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "lodger"}}});
    let spread = json!({
        "maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"spread": "yes"}},
    });
    stage.run(large);
    stage
        .run(stage.pod("apart").spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})));
    stage.run(
        stage
            .pod("spread")
            .label("spread", "yes")
            .spec(json!({"topologySpreadConstraints": [spread]})),
    );
    stage.run(stage.pod("named").on("node-1"));
    stage.run(stage.database("doomed"));
    stage.run(stage.pod("leader"));
    stage.run(stage.pod("follower").beside("leader", HOSTNAME));
    stage.await_running(7);
    space.kubectl("delete pvc doomed --wait=false");
    let named = [
        "apart stranded anti-affinity",
        "doomed stranded claim-deleted",
        "large stranded no-room",
        "named stranded pinned",
        "spread stranded topology-spread",
    ];
    assert_eq!(stage.forecast(), named);

    let (mut drain, _cordon) = stage.drain("");
    assert!(drain.exit().success());
    stage.await_states(&[
        "apart pending",
        "doomed pending",
        "follower moved",
        "large pending",
        "leader moved",
        "named stays",
        "spread pending",
    ]);
}
