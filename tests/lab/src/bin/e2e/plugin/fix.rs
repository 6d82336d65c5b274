//! Each remedy of `fix`, up to a pod that runs.

use mountguard_lab::api;
use mountguard_lab::controller::scale_the_charts;
use mountguard_lab::machine::Machine;
use mountguard_lab::objects::{disk, pod, workload};
use mountguard_lab::paper::SetAside;
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_model::FAILED_OVER;
use serde_json::{Value, json};

use super::ask::{as_tenant, ask};
use super::incident::{BETWEEN_QUESTIONS, diagnosed, unguarded, user};
use crate::controller::wake::{REFUSALS, refusals, set_finalizers};
use crate::fixes::steps::Chart;
use crate::queue::steps::{join, under};
use crate::shared::installed;

crate::harness::tests! {
    Kubelets: a_rollout_finishes_for_an_editor_and_not_for_a_reader,
    Kubelets: a_holder_that_cannot_be_scheduled_makes_way,
    Kubelets Alone: rejected_workloads_run_with_no_controller,
    Kubelets Long: pods_leave_a_dead_node_with_no_controller_and_it_comes_back,
}

/// Also checks that the exit code goes with the outcome.
#[track_caller]
fn fix(arguments: &str, outcome: &str) -> Value {
    let ran = try_sh(&format!("kubectl mountguard fix {arguments} --timeout 150s -o json"));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(report["outcome"], outcome, "{report:#}");
    assert_eq!(ran.is_ok, ["fixed", "planned", "healthy"].contains(&outcome));
    report
}

/// The arguments of the command that `why` gives.
fn offered(diagnosis: &Value) -> &str {
    let command = diagnosis["fixable"]["command"].as_str();
    command.and_then(|it| it.strip_prefix("kubectl mountguard fix ")).unwrap()
}

/// Gives the user `tenant` the usual role of those who work in a namespace.
fn let_tenant_edit(space: &Space) {
    space.kubectl("create rolebinding editor --clusterrole edit --user tenant");
    let question = format!("kubectl auth can-i patch deployments -n {} --as tenant", space.name);
    until("the role to apply", || try_sh(&question).is_ok);
}

/// The chart's controller is stopped until this is dropped.
struct NoController;

impl NoController {
    fn from_now() -> Self {
        scale_the_charts(0);
        Self
    }
}

impl Drop for NoController {
    fn drop(&mut self) {
        scale_the_charts(2);
    }
}

fn a_rollout_finishes_for_an_editor_and_not_for_a_reader() {
    let space = unguarded();
    space.create(&workload("Deployment", "db", user("db", "node-1")));
    space.await_pods("app=db", 1);
    space.patch("Deployment", "db", &workload("Deployment", "db", user("db", "node-2")).0);
    let said = diagnosed(&space, "deployment/db", "multi-attach/rollout", "Multi-Attach");
    fix(offered(&said), "unconfirmed");
    fix(&format!("{} --dry-run", offered(&said)), "planned");

    let arguments = format!("deployment/db --yes {}", as_tenant(&space));
    let right = format!("patch deployments in {}", space.name);
    assert_eq!(fix(&arguments, "forbidden")["missing_rights"], json!([right]));
    assert_eq!(space.get("Deployment", "db")["spec"]["strategy"]["type"], "RollingUpdate");

    let_tenant_edit(&space);
    let report = fix(&arguments, "fixed");
    let new = space.await_pods("app=db", 1).remove(0);
    assert_eq!(new["spec"]["nodeName"], "node-2");
    assert_eq!(report["running"][0]["object"], format!("pod/{}", api::name_of(&new)));
}

fn a_holder_that_cannot_be_scheduled_makes_way() {
    let space = under("queue");
    space.create(&pod("misfit").claiming("data").spec(json!({"nodeSelector": {"pool": "none"}})));
    join(&space, "waiter");
    let said = diagnosed(&space, "waiter", "queued/unschedulable-holder", "pod/misfit");
    fix(&format!("-n {} pod/misfit --dry-run", space.name), "planned");
    fix(&format!("{} --yes", offered(&said)), "fixed");
    assert!(api::is_ready(&space.get("Pod", "waiter")));
    assert_eq!(api::get("Pod", &space.name, "misfit"), None);
}

fn rejected_workloads_run_with_no_controller() {
    let spaces = [installed(), installed()];
    let stopped = NoController::from_now();
    std::thread::scope(|scope| {
        scope.spawn(|| roll_out_a_chart(&spaces[0]));
        wake_after_a_database(&spaces[1]);
    });
    // The next test may need a leader.
    drop(stopped);
    under("queue");
}

fn roll_out_a_chart(space: &Space) {
    let (chart, claim) = (Chart::new(), disk("data"));
    let release = |node, flags| {
        chart.upgrade_with(
            space,
            &[&claim, &workload("Deployment", "db", user("db", node))],
            flags,
        );
    };
    release("node-1", "--wait");
    release("node-2", "");
    until("the new pod to back off", || refusals(space, "db") >= REFUSALS);
    let report = fix(&format!("-n {} deployment/db --yes", space.name), "fixed");
    assert!(report["steps"][0]["text"].to_string().contains("rollout=recreate"), "{report:#}");
    assert_eq!(space.await_pods("app=db", 1)[0]["spec"]["nodeName"], "node-2");
    release("node-1", "--wait");
    assert_eq!(space.get("Deployment", "db")["spec"]["strategy"]["type"], "Recreate");
}

fn wake_after_a_database(space: &Space) {
    let db = workload("StatefulSet", "db", user("db", "node-1"));
    space.create(&db.spec(json!({"replicas": 2, "volumeClaimTemplates": [disk("data").0]})));
    space.await_pods("app=db", 2);
    let_tenant_edit(space);
    let arguments = format!("-n {} deployment/report --yes --as tenant", space.name);
    space.create(&workload(
        "Deployment",
        "report",
        pod("report").claiming("data-db-1").pinned("node-2"),
    ));
    until("it to back off", || refusals(space, "report") >= REFUSALS);
    fix(&arguments, "no-remedy");

    // While db-0 lingers there is no new db-1, and admission would give its claim to anyone.
    set_finalizers(space, "db-0", &["example.com/linger"]);
    api::delete("Pod", &space.name, "db-0").ok();
    space.stop("db-1");
    let reason = fix(&arguments, "refused")["reason"].to_string();
    assert!(reason.contains("statefulset/db wants pvc/data-db-1"), "{reason}");

    space.kubectl("scale statefulset/db --replicas 0");
    set_finalizers(space, "db-0", &[]);
    assert_eq!(fix(&arguments, "fixed")["steps"][0]["done"], true);
    assert!(api::is_ready(&space.list("Pod", "app=report")[0]));
}

fn pods_leave_a_dead_node_with_no_controller_and_it_comes_back() {
    let space = installed();
    let (_stopped, _aside) = (NoController::from_now(), SetAside::shared_nodes());
    let machine = Machine::expendable("node-1");
    sh("kubectl cordon node-2");
    for (kind, name) in [("StatefulSet", "db"), ("Deployment", "web")] {
        space.create(&disk(name));
        space.create(&workload(kind, name, pod(name).claiming(name)));
    }
    let the_pod = |name: &str| space.await_pods(&format!("app={name}"), 1).remove(0);
    for name in ["db", "web"] {
        let write = format!("echo kept | dd of=/{name}/file conv=fsync; sync /{name}");
        assert!(space.exec(api::name_of(&the_pod(name)), &write).is_ok);
    }
    sh("kubectl uncordon node-2");

    machine.power_off();
    machine.await_unreachable();
    let said = diagnosed(&space, "db-0", "node-unreachable", "silent");
    let reason = fix(&format!("{} --yes", offered(&said)), "refused")["reason"].to_string();
    assert!(reason.contains("--powered-off"), "{reason}");

    let arguments = format!("{} --yes --powered-off", offered(&said));
    let reader = format!("{}-reader", space.name);
    let_tenant_edit(&space);
    sh(&format!("kubectl create clusterrole {reader} --verb get,list --resource '*.*'"));
    sh(&format!(
        "kubectl create clusterrolebinding {reader} --clusterrole {reader} --user {reader}"
    ));
    space.kubectl(&format!("create rolebinding reader --clusterrole edit --user {reader}"));
    until("the roles to apply", || {
        let may =
            |what| try_sh(&format!("kubectl auth can-i {what} -n {} --as {reader}", space.name));
        may("list nodes").is_ok && may("delete pods").is_ok
    });
    let reason = fix(&format!("{arguments} --as tenant"), "forbidden")["reason"].to_string();
    assert!(reason.contains("list nodes"), "{reason}");
    assert_eq!(
        fix(&format!("{arguments} --as {reader}"), "forbidden")["missing_rights"],
        json!([
            "patch nodes",
            format!("patch pods/status in {}", space.name),
            "patch nodes/status"
        ])
    );
    sh(&format!("kubectl delete clusterrolebinding,clusterrole {reader}"));
    assert!(!machine.node().to_string().contains("mountguard.io/powered-off"));

    let report = fix(&arguments, "fixed");
    assert!(report["afterwards"].to_string().contains("fix node/node-1"), "{report:#}");
    assert_eq!(space.list("Pod", "app=web")[0]["spec"]["nodeName"], "node-1");
    // The word is stored, and holds for the node's other pods.
    fix("node/node-1 --yes", "fixed");
    for name in ["db", "web"] {
        let pod = the_pod(name);
        assert_eq!(pod["spec"]["nodeName"], "node-2");
        assert_eq!(space.exec(api::name_of(&pod), &format!("cat /{name}/file")).stdout, "kept\n");
    }
    assert_eq!(ask("status")["failed_over_nodes"][0]["node"], "node-1");

    machine.bring_back();
    until("the node to have settled", || {
        std::thread::sleep(BETWEEN_QUESTIONS);
        try_sh("kubectl mountguard fix node/node-1 --yes").is_ok
    });
    assert!(!machine.has_taint(FAILED_OVER));
    space.create(&disk("new"));
    space.start(&pod("new").claiming("new").pinned("node-1"));
}
