//! On real kubelets: what hangs without mountguard, and that each fix it suggests works.

mod jobs;
pub(crate) mod steps;

use mountguard_lab::objects::{HOSTNAME, Object, REQUIRED, disk, workload};
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{api, paper};
use serde_json::{Value, json};

use self::jobs::{a_backup_runs_after_the_suggested_steps, ci_jobs_run_after_the_suggested_steps};
use self::steps::{Chart, run_command, user, with_disk};
use crate::shared::installed;

crate::harness::tests! {
    Kubelets: unguarded_a_second_pod_hangs_on_multi_attach,
    Kubelets: the_block_in_a_rejection_can_be_pasted,
    Kubelets: a_stopped_rollout_finishes_with_the_suggested_command,
    Kubelets: a_backup_runs_after_the_suggested_steps,
    Kubelets: ci_jobs_run_after_the_suggested_steps,
    Kubelets: a_copy_for_debugging_runs_with_the_suggested_flag,
    Kubelets: a_parallel_job_finishes_with_the_suggested_command,
    Kubelets: a_statefulset_runs_with_claim_templates,
    Kubelets: a_daemonset_runs_with_an_ephemeral_volume,
    Kubelets: rollout_recreate_finishes_under_kubectl_and_helm,
    Kubelets: an_application_restarts_beside_its_companions,
    Kubelets Alone: a_drain_moves_a_pod_without_a_rejection,
}

fn run_suggested_command(space: &Space) {
    run_command(&space.event("FailedCreate", "kubectl -n"));
}

fn await_rollout(space: &Space, workload: &str) {
    space.kubectl(&format!("rollout status --timeout 150s {workload}"));
}

fn unguarded_a_second_pod_hangs_on_multi_attach() {
    drop(installed());
    let space = Space::unguarded();
    space.create(&disk("data"));
    space.start(&user("db").pinned("node-1"));
    space.create(&user("second").pinned("node-2"));
    space.event("FailedAttachVolume", "Multi-Attach error");
    assert_eq!(space.get("Pod", "second")["status"]["phase"], "Pending");
}

fn the_block_in_a_rejection_can_be_pasted() {
    for (holder, field) in
        [(user("db").label("app", "db"), "affinity"), (user("db"), "nodeSelector")]
    {
        let space = with_disk();
        space.start(&holder.pinned("node-2"));
        let reply = space.try_create(&user("second"));
        let block: Value =
            serde_saphyr::from_str(reply.rejection().split_once("Add to its spec: ").unwrap().1)
                .unwrap();
        assert!(block[field].is_object(), "{block}");
        assert_eq!(space.start(&user("second").spec(block))["spec"]["nodeName"], "node-2");
    }
}

fn a_stopped_rollout_finishes_with_the_suggested_command() {
    let chart = Chart::new();
    let with_helm = |space: &Space, deployment: &Object| chart.upgrade(space, deployment);
    let with_kubectl =
        |space: &Space, deployment: &Object| assert!(space.apply(deployment, "").is_ok);
    // A manifest that states its strategy undoes a patch, or conflicts with it.
    let version = |number: &str| {
        workload("Deployment", "db", user("db").label("release", number))
            .spec(json!({"strategy": {"type": "RollingUpdate"}}))
    };
    for apply in [&with_helm as &dyn Fn(&Space, &Object), &with_kubectl] {
        let space = with_disk();
        apply(&space, &version("1"));
        space.await_pods("release=1", 1);
        apply(&space, &version("2"));
        let rejection = space.event("FailedCreate", "use the Recreate strategy");
        space.await_pods("release=1", 1);

        run_command(&rejection);
        space.await_pods("release=2", 1);
        apply(&space, &version("3"));
        await_rollout(&space, "deployment/db");
        space.await_pods("release=3", 1);
    }
}

fn a_copy_for_debugging_runs_with_the_suggested_flag() {
    let space = with_disk();
    space.start(&user("db").label("app", "db"));
    let debug = "debug db --copy-to twin --image localhost/busybox:lab";
    let refused = try_sh(&format!("kubectl -n {} {debug}", space.name));
    assert!(!refused.is_ok && refused.stderr.contains("add --same-node"), "{refused:?}");
    space.kubectl(&format!("{debug} --same-node"));
    space.await_ready("twin");
}

fn a_parallel_job_finishes_with_the_suggested_command() {
    let space = with_disk();
    space.create(
        &workload("Job", "import", user("any").script("true"))
            .spec(json!({"parallelism": 2, "completions": 2})),
    );
    run_suggested_command(&space);
    space.kubectl("wait --timeout 150s --for condition=Complete job/import");
}

fn a_statefulset_runs_with_claim_templates() {
    let space = with_disk();
    let mut set = workload("StatefulSet", "db", user("db"))
        .spec(json!({"replicas": 2, "podManagementPolicy": "Parallel"}));
    space.create(&set);
    space.event("FailedCreate", "move it from volumes to volumeClaimTemplates");

    space.kubectl("delete statefulset db --cascade=foreground");
    set.0["spec"]["template"]["spec"]["volumes"] = Value::Null;
    space.create(&set.spec(json!({"volumeClaimTemplates": [disk("data").0]})));
    space.await_pods("app=db", 2);
}

fn a_daemonset_runs_with_an_ephemeral_volume() {
    let space = with_disk();
    space.create(&workload("DaemonSet", "agent", user("any")));
    space.event("FailedCreate", "make the volume ephemeral, with a volumeClaimTemplate");

    let own = json!({"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": disk("any").0["spec"]}}});
    space.patch("DaemonSet", "agent", &json!({"spec": {"template": {"spec": {"volumes": [own]}}}}));
    await_rollout(&space, "daemonset/agent");
    space.await_pods("app=agent", 2);
}

fn rollout_recreate_finishes_under_kubectl_and_helm() {
    // With these, a pod that avoids one real node is still not pinned to the other.
    paper::add_shared_nodes();
    let chart = Chart::new();
    let with_helm = |space: &Space, deployment: &Object| chart.upgrade(space, deployment);
    let with_kubectl =
        |space: &Space, deployment: &Object| assert!(space.apply(deployment, "").is_ok);

    // Helm applies server-side, and so merges a strategy with no type into the stored Recreate.
    let untyped = json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0}}});
    let typed =
        json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0}}});
    for (apply, rolling) in [
        (&with_helm as &dyn Fn(&Space, &Object), &typed),
        (&with_helm, &untyped),
        (&with_kubectl, &typed),
    ] {
        let space = with_disk();
        // Each version avoids the other's node, so a rolling update would hang.
        for avoided in ["node-1", "node-2"] {
            let away = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "NotIn", "values": [avoided]}]});
            let pod = user("db").spec(
                json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [away]}}}}),
            );
            apply(
                &space,
                &workload("Deployment", "db", pod)
                    .spec(rolling.clone())
                    .annotation("mountguard.io/rollout", "recreate"),
            );
            await_rollout(&space, "deployment/db");
            assert_ne!(space.await_pods("app=db", 1)[0]["spec"]["nodeName"], avoided);
        }
        assert_eq!(space.events("FailedCreate"), [""; 0]);
    }
}

fn an_application_restarts_beside_its_companions() {
    let space = with_disk();
    space.create(&workload("StatefulSet", "db", user("db")));
    let restart = || {
        let old = space.await_pods("app=db", 1).remove(0)["metadata"]["uid"].clone();
        api::delete("Pod", &space.name, "db-0").ok();
        until("a new db-0", || {
            api::get("Pod", &space.name, "db-0").is_some_and(|new| new["metadata"]["uid"] != old)
        });
    };
    restart();
    let node = space.await_ready("db-0")["spec"]["nodeName"].as_str().unwrap().to_owned();

    for (kind, name, pod) in [
        ("Job", "backup", user("any").pinned(&node)),
        ("Deployment", "exporter", user("any").beside("db", HOSTNAME)),
        ("Deployment", "pinned", user("any").pinned(&node)),
    ] {
        space.create(&workload(kind, name, pod));
        space.await_pods(&format!("app={name}"), 1);
    }
    restart();
    assert_eq!(space.events("FailedCreate"), [""; 0]);
}

fn a_drain_moves_a_pod_without_a_rejection() {
    let space = with_disk();
    space.create(&workload("Deployment", "drained", user("db")));
    let node =
        space.await_pods("app=drained", 1)[0]["spec"]["nodeName"].as_str().unwrap().to_owned();
    space.create(&workload("Deployment", "companion", user("any").pinned(&node)));
    space.await_pods("app=companion", 1);
    // The companion's replacement comes first, and waits for the cordoned node.
    sh(&format!("kubectl drain {node} --pod-selector app=companion"));
    space.event("FailedScheduling", "unschedulable");
    sh(&format!("kubectl drain {node} --pod-selector app=drained"));
    let moved = space.await_pods("app=drained", 1).remove(0);
    sh(&format!("kubectl uncordon {node}"));
    assert_ne!(moved["spec"]["nodeName"], node);
    assert_eq!(space.events("FailedCreate"), [""; 0]);
}
