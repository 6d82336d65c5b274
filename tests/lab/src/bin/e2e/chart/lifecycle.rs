//! The chart as pods, from install to uninstall.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use mountguard_lab::install::{self, DRIVER, NAMESPACE, WEBHOOK_PODS};
use mountguard_lab::objects::{claim, disk, pod, unplaced};
use mountguard_lab::paper::PaperNode;
use mountguard_lab::process::{sh, try_sh};
use mountguard_lab::wait::until;
use mountguard_lab::{api, lab};
use mountguard_lab_driver::{Effect, Step};
use serde_json::{Value, json};

use crate::plugin::ask::ask;
use crate::plugin::incident::{diagnosed, run_fix};
use crate::queue::steps::line;
use crate::shared::{IS_INSTALLED, SIDECAR_IMAGE, installed, set_chart};

crate::harness::tests! {
    Kubelets: it_runs_spread_restricted_and_with_few_rights,
    Kubelets Alone: an_upgrade_fails_no_create,
    Kubelets: status_shows_a_critical_finding,
    Kubelets: status_shows_the_controller_and_what_is_stuck,
    Kubelets Alone: the_off_switch_recovers_from_a_sidecar_that_cannot_be_pulled,
    Kubelets Alone: pods_start_with_no_replica_and_an_uninstall_leaves_nothing,
}

fn it_runs_spread_restricted_and_with_few_rights() {
    drop(installed());
    let replicas = api::list("Pod", NAMESPACE, WEBHOOK_PODS);
    assert!(
        replicas.len() == 2 && replicas[0]["spec"]["nodeName"] != replicas[1]["spec"]["nodeName"]
    );
    assert!(ask("status")["installs"].to_string().contains(r#""only_node":null"#));
    for node in [Some("node-1"), Some("node-2"), None] {
        // Ready means that the kubelet's gRPC probe has passed.
        assert_eq!(install::driver_pod(node)["status"]["initContainerStatuses"][0]["ready"], true);
    }
    for (request, is_allowed) in [
        ("watch pods -A", true),
        ("get secrets/mountguard-tls -n mountguard", true),
        ("get secrets/other -n mountguard", false),
        ("list secrets -A", false),
        ("create pods -n mountguard", false),
        ("patch pods -A", false),
        ("patch nodes", false),
        ("update leases -n kube-system", false),
        ("patch mutatingwebhookconfigurations/other", false),
    ] {
        let answer = try_sh(&format!(
            "kubectl auth can-i {request} --as system:serviceaccount:{NAMESPACE}:mountguard"
        ));
        assert_eq!(answer.stdout.trim(), if is_allowed { "yes" } else { "no" }, "{request}");
    }
}

fn status_shows_a_critical_finding() {
    let space = installed();
    let user = |name| pod(name).claiming(name).pinned("node-1");
    space.create_at_once(&[disk("owner"), disk("victim")]);
    space.start(&user("owner"));
    let wrong_disk = Effect::WrongDisk { claim: format!("{}/owner", space.name) };
    space.inflict("victim", Step::Stage, wrong_disk);
    space.start(&user("victim"));
    let victim = space.volume_id("victim");
    until("the finding", || {
        api::items(&ask("status")["findings"]).iter().any(|it| {
            it["kind"] == "wrong-device" && it["node"] == "node-1" && it["volume_ids"][0] == victim
        })
    });
    assert!(sh("kubectl mountguard status").contains(&victim));
    space.stop("victim");
    space.unmount_by_hand("victim");
    until("the finding to go", || !ask("status")["findings"].to_string().contains(&victim));
}

fn status_shows_the_controller_and_what_is_stuck() {
    let space = installed();
    space.create(&pod("db").claiming("typo"));
    space.event("VolumeStuck", "claim-not-found");
    let status = ask("status");
    let stuck = json!({"cause": "claim-not-found", "namespace": space.name, "pods": ["db"]});
    assert!(api::items(&status["stuck_pods"]).contains(&stuck), "{status}");
    let controller = &status["controllers"][0];
    let leader = api::get("Pod", NAMESPACE, controller["leader"].as_str().unwrap()).unwrap();
    assert_eq!(leader["spec"]["serviceAccountName"], "mountguard-controller");
    assert_eq!(controller["modes"], json!({"sick-node": "report", "stuck-after": "5s"}));
    let text = sh("kubectl mountguard status");
    for words in ["mountguard-controller lab in mountguard: at work", "Stuck pods", &space.name] {
        assert!(text.contains(words), "{text}");
    }
}

fn an_upgrade_fails_no_create() {
    let (space, is_over) = (installed(), AtomicBool::new(false));
    let old = api::list("Pod", NAMESPACE, WEBHOOK_PODS);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // It fails closed, so a review that is lost fails its create.
            for number in (0..100_000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let name = format!("p{number}");
                space.create(&claim(&name));
                space.create(&unplaced(&name, &name));
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        });
        let upgrade = scope.spawn(|| {
            set_chart("--set podAnnotations.upgraded=once");
            until("the old replicas to go", || {
                old.iter().all(|pod| api::get("Pod", NAMESPACE, api::name_of(pod)).is_none())
            });
        });
        let upgraded = upgrade.join();
        is_over.store(true, Ordering::Relaxed);
        upgraded.unwrap();
    });
    assert!(space.list("Pod", "").len() > 10);
}

fn the_off_switch_recovers_from_a_sidecar_that_cannot_be_pulled() {
    let space = installed();
    set_chart("--set sidecar.image=localhost/absent:1");
    install::await_injection(Some("localhost/absent:1"));
    until("the old replicas to go", || api::list("Pod", NAMESPACE, WEBHOOK_PODS).len() == 2);
    api::delete("Pod", DRIVER, api::name_of(&install::driver_pod(Some("node-1")))).ok();
    until("the driver to be stuck", || {
        sh(&format!("kubectl -n {DRIVER} get pods")).contains("Init:ErrImage")
    });
    space.create_at_once(&[disk("data"), pod("db").claiming("data").pinned("node-1")]);
    space.try_create(&unplaced("second", "data")).rejection();

    let notes = sh(&format!("helm -n {NAMESPACE} get notes mountguard"));
    let switch = notes.lines().find(|line| line.contains("create rolebinding")).unwrap().trim();
    let diagnosis =
        diagnosed(&space, "db", "csi-driver-not-registered/sidecar-down", "localhost/absent:1");
    assert_eq!(diagnosis["fix"][0]["command"], switch);
    sh(switch);
    // A sync puts back all that the chart has, and leaves the switch.
    set_chart("--set sidecar.image=localhost/absent:1");
    install::await_injection(None);
    space.create(&unplaced("second", "data"));
    let pending = "-A -l mountguard.io/sidecar --field-selector status.phase=Pending";
    assert!(sh(&format!("kubectl delete pods {pending} --dry-run=server")).contains("node-"));
    run_fix(&diagnosis, 1);
    space.await_ready("db");
    let missing = ask("status")["missing_sidecars"].take();
    let unguarded = install::driver_pod(Some("node-1"));
    assert_eq!(
        (api::items(&missing).len(), &missing[0]["pod"]),
        (1, &unguarded["metadata"]["name"])
    );
    assert!(sh("kubectl mountguard status").contains("Driver pods with no sidecar"));

    sh(&format!("kubectl -n {NAMESPACE} delete rolebinding mountguard-off"));
    set_chart("");
    until("the old replicas to go", || api::list("Pod", NAMESPACE, WEBHOOK_PODS).len() == 2);
    install::await_injection(Some(SIDECAR_IMAGE));
    install::restart_driver();
}

fn pods_start_with_no_replica_and_an_uninstall_leaves_nothing() {
    let (space, line) = (installed(), line());
    set_chart(
        r"--set controller.sickNode=taint,failClosed=false,timeoutSeconds=2,'nodeSelector.kubernetes\.io/hostname=node-1'",
    );
    until("status to see both replicas on one node", || {
        sh("kubectl mountguard status").contains("all on node-1")
    });
    space.create(&disk("data"));
    until("a Lease", || {
        // One that is admitted unchecked reserves nothing, so each try has a claim of its own.
        let name = lab::unique("holder");
        space.create(&claim(&name));
        space.try_create(&unplaced(&name, &name));
        !api::list("Lease", NAMESPACE, "app.kubernetes.io/managed-by=mountguard").is_empty()
    });

    sh(&format!("kubectl -n {NAMESPACE} scale deployment/mountguard --replicas 0"));
    sh(&format!("kubectl -n {NAMESPACE} delete pods -l {WEBHOOK_PODS} --force --grace-period 0"));
    space.create(&pod("stuck").claiming("typo"));
    space.start(&pod("db").claiming("data"));
    // The leader would put this mark back, so it shows that the clean-up has stopped it.
    space.event("VolumeStuck", "claim-not-found");
    let node = sick_node();
    let sick = ask("status")["sick_nodes"].take();
    assert_eq!((&sick[0]["node"], &sick[0]["tainted"]), (&json!(node.name), &json!(true)));

    *IS_INSTALLED.lock() = false;
    let began = Instant::now();
    sh(&format!("helm -n {NAMESPACE} uninstall mountguard --wait"));
    println!("the uninstall took {:.0?}", began.elapsed());
    line.await_ready("waiter");
    let nodes = sh("kubectl get nodes -o 'jsonpath={..taints} {..conditions}'");
    assert!(nodes.contains(r#""paper""#) && !nodes.contains("mountguard.io/"), "{nodes}");
    let is_withdrawn = |it: &Value| {
        it["reason"] == "SickMarkWithdrawn" && it["involvedObject"]["name"] == node.name
    };
    assert!(api::list("Event", "default", "").iter().any(is_withdrawn), "the leader was first");
    assert!(!space.get("Pod", "stuck").to_string().contains("mountguard.io/Stuck"));
    let kinds = "clusterroles,clusterrolebindings,roles,rolebindings,jobs,validatingadmissionpolicies,validatingadmissionpolicybindings,flowschemas,prioritylevelconfigurations";
    assert_eq!(
        sh(&format!("kubectl get {kinds} -A -l app.kubernetes.io/instance=mountguard -o name")),
        ""
    );
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        assert_eq!(api::get(kind, "", "mountguard"), None);
    }
    for kind in ["Lease", "Secret"] {
        until(&format!("every {kind} to go"), || api::list(kind, NAMESPACE, "").is_empty());
    }
    let left_sick = sick_node();
    let status = ask("status");
    assert!(
        status["leftovers"].to_string().contains(&format!("node/{}", left_sick.name)),
        "{status}"
    );
    let left =
        api::items(&status["leftovers"]).iter().filter(|it| it["namespace"] == install::DRIVER);
    assert_eq!((&status["installed"], left.count()), (&false.into(), 3), "{status}");
}

/// With the marks of a node that has just been found sick.
fn sick_node() -> PaperNode {
    let taints =
        ["paper", "mountguard.io/sick"].map(|key| json!({"key": key, "effect": "NoSchedule"}));
    let sick = json!({"type": "mountguard.io/Sick", "status": "True", "reason": "SickNode"});
    PaperNode::with(json!({"spec": {"taints": taints}, "status": {"conditions": [sick]}}))
}
