//! Pods behind our gate.

use jiff::SignedDuration;
use mountguard_fixtures::objects::{self, NOW};
use mountguard_model::{Cache, GATE, Kind, ObjectRef, STUCK, TICKET};
use serde_json::{Value, json};

use super::world::{World, at};
use crate::{Conclusion, Holding, Index, Lead, Refusal, Report, Standing, is_suspect};

impl World {
    /// Puts it behind our gate, as created at this second.
    pub(super) fn gate(self, name: &str, second: i64, mode: &str) -> Self {
        let ticket = json!({"version": 1, "at": at(second), "claims": {"data": mode}});
        let metadata =
            json!({"creationTimestamp": at(second), "annotations": {TICKET: ticket.to_string()}});
        let spec = json!({"nodeName": null, "schedulingGates": [{"name": GATE}]});
        self.with("Pod", name, json!({"metadata": metadata, "spec": spec}))
    }

    fn of_a_job(self, name: &str) -> Self {
        let owners = json!([{"kind": "Job", "name": name}]);
        self.with("Pod", name, json!({"metadata": {"ownerReferences": owners}}))
    }

    fn waiter(self, name: &str, second: i64) -> Self {
        self.pod(name, "", "").of_a_job(name).gate(name, second, "queue")
    }

    fn holder(self, fields: Value) -> Self {
        self.with("Pod", "old", fields)
    }
}

/// `new` waits, and nobody holds its claim.
pub(super) fn alone(mode: &str) -> World {
    World::new().gate("new", 10, mode)
}

/// A Job's pod holds it on node `a`.
pub(super) fn behind(mode: &str) -> World {
    alone(mode).running("old", "", "a").of_a_job("old")
}

fn only(report: &Report) -> &Conclusion {
    let [(_, diagnosis)] = &report.stuck[..] else { panic!("{report:#?}") };
    let [only] = &diagnosis.causes[..] else { panic!("{report:#?}") };
    only
}

fn words(conclusion: &Conclusion) -> String {
    let commands = conclusion.fix.iter().filter_map(|it| it.command.clone());
    conclusion
        .evidence
        .iter()
        .map(ToString::to_string)
        .chain(commands)
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
#[rustfmt::skip]
fn each_wait_gets_its_variant_its_evidence_and_its_way_out() {
    let deleted = |second| json!({"metadata": {"deletionTimestamp": at(second), "deletionGracePeriodSeconds": 30}});
    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    let unschedulable = json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "2 Insufficient cpu", "lastTransitionTime": at(5)},
    ]}});
    let said = json!({"status": {"conditions": [{"type": STUCK, "status": "True", "reason": "Queued", "message": "kept for deployment/db"}]}});
    let strategy = |strategy| json!({"spec": {"strategy": strategy}, "status": {"replicas": 1}});
    let rolling = || alone("queue").running("old", "web-1", "a");
    let mut leaderless = behind("queue");
    leaderless.index.no_leader = Some("it is not installed".into());
    let shunning = json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": {}}]}}}});
    let logs = json!({"name": "logs", "persistentVolumeClaim": {"claimName": "logs"}});
    let both = json!({"version": 1, "at": at(10), "claims": {"data": "colocate", "logs": "colocate"}}).to_string();
    let apart = behind("colocate").with("PersistentVolumeClaim", "logs", json!({"status": {"phase": "Bound"}}))
        .running("far", "far-1", "b").with("Pod", "far", json!({"spec": {"volumes": [logs]}}))
        .with("Pod", "new", json!({"metadata": {"annotations": {TICKET: both}}, "spec": {"volumes": [logs, {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}));
    for (world, variant, expected) in [
        (behind("queue"), None, &["pod/old of job/old holds pvc/data on a", "1st of 1 in line for pvc/data, and has waited for 9 min"][..]),
        (behind("queue").holder(deleted(620)), None, &["on a, and is terminating"]),
        (behind("queue").holder(json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}})), None, &["has no node yet"]),
        (behind("queue").holder(deleted(100)), Some("stuck-holder"), &["why -n shop pod/old"]),
        (behind("queue").with("Node", "a", ready("Unknown")), Some("stuck-holder"), &["node/a is not ready"]),
        (behind("queue").without("Node", "a"), Some("stuck-holder"), &["node/a no longer exists"]),
        (behind("queue").holder(unschedulable), Some("unschedulable-holder"), &["Insufficient cpu", "delete pod old"]),
        (behind("queue").holder(json!({"status": {"phase": "Succeeded"}})), Some("unheld"), &["no pod holds pvc/data", "release -n shop pod/new"]),
        (alone("queue").with("Pod", "new", said), Some("unheld"), &["status of pod/new: kept for deployment/db"]),
        (alone("queue").attached("a", true).with("Node", "a", json!({"status": {"volumesInUse": ["kubernetes.io/csi/disk^vol-1"]}})), Some("unheld"), &["node/a still has its volume in use"]),
        (alone("queue").with("Pod", "new", json!({"spec": {"volumes": []}})), Some("unheld"), &["and no claim"]),
        (leaderless, Some("no-controller"), &["holds pvc/data", "it is not installed", "release -n shop"]),
        (alone("queue").without("PersistentVolumeClaim", "data"), Some("missing-claim"), &["is not in namespace shop"]),
        (behind("queue").with("PersistentVolumeClaim", "data", deleted(620)), Some("missing-claim"), &["is being deleted"]),
        (behind("queue").with("Pod", "new", json!({"spec": {"schedulingGates": [{"name": "quota"}, {"name": GATE}]}})), Some("foreign-gate"), &["since it has the gate quota"]),
        (alone("queue").running("old", "db-1", "a"), Some("lasting-holder"), &["of deployment/db", "pvc data mountguard.io/rwo=colocate"]),
        (alone("queue").running("old", "web-2", "a"), Some("lasting-holder"), &["of deployment/web"]),
        (rolling(), Some("rollout"), &["patch deployment/web"]),
        (rolling().holder(deleted(620)), None, &["is terminating"]),
        (rolling().with("Deployment", "web", strategy(json!({"rollingUpdate": {"maxUnavailable": 1}}))), None, &[]),
        (rolling().with("Deployment", "web", strategy(json!({"type": "RollingUpdate"}))), Some("rollout"), &[]),
        (alone("colocate").running("old", "web-1", "a"), None, &["holds pvc/data on a"]),
        (behind("colocate").running("older", "db-1", "a").with("Node", "a", json!({"spec": {"unschedulable": true}})), Some("holders-node"), &["node/a is cordoned", "uncordon a", "delete pod old older"]),
        (behind("colocate").holder(deleted(620)).with("Node", "a", json!({"spec": {"unschedulable": true}})), None, &["is terminating"]),
        (behind("colocate").with("Node", "a", ready("Unknown")), Some("holders-node"), &["node/a is not ready", "delete pod old --wait=false"]),
        (behind("colocate").holder(deleted(100)).with("Node", "a", ready("Unknown")), Some("stuck-holder"), &[]),
        (behind("colocate").with("Node", "a", json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})), Some("holders-node"), &["has the taint gpu"]),
        (behind("colocate").with("Pod", "new", json!({"spec": {"nodeSelector": {"pool": "x"}}})), Some("holders-node"), &["nodeSelector", "delete pod old"]),
        (behind("colocate").with("Pod", "new", shunning), Some("holders-node"), &["keeps it apart from pod/old"]),
        (behind("colocate").with("PersistentVolume", "pv", json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [objects::term("zone", "In", &["b"])]}}}})), Some("holders-node"), &["cannot reach the volume of pvc/data"]),
        (rolling().with("PersistentVolumeClaim", "data", json!({"metadata": {"annotations": {"mountguard.io/rwo": "Colocate"}}})), None, &[]),
        (apart, Some("holders-node"), &["also needs pvc/data, which is held on a", "delete pod far"]),
    ] {
        let report = world.ask(Some("pod/new"));
        let (it, words) = (only(&report), words(only(&report)));
        assert_eq!((it.cause.id, it.variant_id()), ("queued", variant), "{words}");
        assert!(expected.iter().all(|it| words.contains(it)), "{expected:?}\n{words}");
    }
}

fn line() -> World {
    let foreign = json!({"spec": {"schedulingGates": [{"name": "quota"}, {"name": GATE}]}});
    let world = behind("queue").waiter("z", 1).waiter("y", 2).waiter("b", 11).waiter("a", 12);
    world.waiter("not-yet", 0).with("Pod", "not-yet", foreign)
}

#[test]
fn the_oldest_goes_first_but_for_the_holders_own_replacement() {
    let said = words(only(&line().ask(Some("pod/new"))));
    assert!(said.contains("3rd of 5") && said.contains("before it: pod/z, pod/y"), "{said}");
    let restarting = line().running("old", "web-1", "a");
    let said = words(only(&restarting.ask(Some("pod/new"))));
    assert!(said.contains("1st of 5") && said.contains("goes before older ones"), "{said}");
}

fn groups(report: &Report) -> Vec<String> {
    let group = |(id, diagnosis): &(Option<_>, crate::Diagnosis)| {
        let id: &ObjectRef = id.as_ref().unwrap();
        let names: Vec<_> = diagnosis.affected.iter().map(|it| &*it.name).collect();
        let variant = diagnosis.causes[0].variant_id().unwrap_or(diagnosis.causes[0].cause.id);
        format!("{} {variant} {}", id.name, names.join(","))
    };
    report.stuck.iter().map(group).collect()
}

#[test]
fn a_line_gets_one_answer_after_all_that_is_wrong() {
    for report in [line().ask(None), line().ask(Some("pvc/data")), line().ask_dump()] {
        assert_eq!(groups(&report), ["not-yet foreign-gate ", "z queued z,y,new,b,a"]);
        assert!(report.healthy.is_empty());
    }
    let said =
        words(only(&line().with("Deployment", "web", json!({})).ask(Some("deployment/web"))));
    assert!(said.contains("pod/new is 3rd of 5"), "{said}");
}

#[test]
fn a_long_line_hides_no_holder_and_makes_no_node_sick() {
    let world = (0..1000).fold(behind("queue"), |it, n| it.waiter(&format!("a-{n}"), 20));
    let report = world.ask(None);
    assert!(words(only(&report)).contains("pod/old of job/old holds pvc/data"));
    assert_eq!(report.stuck[0].1.affected.len(), 1001);
}

#[test]
fn a_new_pod_on_a_free_claim_is_only_passing_through() {
    let report = alone("queue").gate("new", 599, "queue").waiter("next", 599).ask(None);
    assert_eq!((report.stuck.len(), report.too_young), (0, 2));
}

#[test]
fn a_claim_that_awaits_a_gated_consumer_is_not_broken_but_one_with_no_class_is() {
    let unbound = |class| {
        let claim = json!({"spec": {"volumeName": null, "storageClassName": class}, "status": {"phase": "Pending"}});
        let late = json!({"provisioner": "disk", "volumeBindingMode": "WaitForFirstConsumer"});
        let world = alone("queue").without("PersistentVolume", "pv");
        world.with("PersistentVolumeClaim", "data", claim).with("StorageClass", "late", late)
    };
    for target in [None, Some("pvc/data")] {
        assert_eq!(groups(&unbound("late").ask(target)), ["new unheld "]);
        assert_eq!(groups(&unbound("typo").ask(target)), ["data no-storage-class ", "new unheld "]);
    }
    let claim = objects::claim("data").object().id();
    let standing = unbound("late").into_index().standing(&claim, at(600), SignedDuration::ZERO);
    assert_eq!(standing, Standing::Elsewhere);
}

#[test]
#[rustfmt::skip]
fn a_rejection_is_read_back_whatever_it_says_of_the_modes() {
    for (remark, last_step) in [
        ("The mode queue would have it wait its turn: annotate the claim mountguard.io/rwo=queue.", "Or give the claim that mode"),
        ("The mode queue did not make it wait: mountguard's controller has no leader, or another of its volumes rules that out.", "The webhook gates a pod only"),
        ("The mode queue cannot make it wait, since a pod with a nodeName takes no scheduling gate.", "Where mountguard's controller runs"),
        ("No mode would let it wait, since a DaemonSet's pod can run on its own node alone.", "Where mountguard's controller runs"),
    ] {
        let rejection = format!(
            "admission webhook \"validate.mountguard.io\" denied the request: ReadWriteOnce claim \"data\" is in use by pod \"old\" on node \"a\". \
             On any other node this pod would hang on Multi-Attach.\n{remark}\nFix: run it beside that pod."
        );
        let world = || {
            let refused = behind("queue").with("StatefulSet", "db", json!({})).event("StatefulSet/db", "FailedCreate", &rejection);
            refused.with("Event", "FailedCreate", json!({"lastTimestamp": at(500)}))
        };
        let report = world().ask(Some("statefulset/db"));
        let it = only(&report);
        assert_eq!((it.cause.id, it.confidence()), ("admission-denied", crate::Confidence::High), "{remark}");
        assert!(it.fix.last().unwrap().text.starts_with(last_step), "{remark}: {:#?}", it.fix);
        let index = world().into_index();
        let refusal = index.refusal_of(index.workload(&ObjectRef::new(Kind::StatefulSet, "shop", "db")).unwrap());
        let holders = vec![Holding { claim: "data".into(), pod: "old".into(), at: at(500) }];
        assert!(matches!(refusal, Some(Refusal::Ours { holders: found, .. }) if found == holders), "{remark}");
    }
}

#[test]
fn a_gated_pod_does_not_hold_the_claim_of_a_rejected_workload() {
    let rejection = r#"admission webhook "validate.mountguard.io" denied the request: ReadWriteOnce claim "data" is in use by pod "old""#;
    let world = alone("queue").with("StatefulSet", "db", json!({}));
    let world = world.event("StatefulSet/db", "FailedCreate", rejection);
    assert_eq!(only(&world.ask(Some("statefulset/db"))).variant_id(), Some("claim-free"));
}

#[test]
fn a_wait_in_line_is_nothing_for_the_controller_to_explain() {
    let marked = json!({"status": {"conditions": [{"type": STUCK, "status": "True"}]}});
    let pod = objects::pod("next").phase("Pending").with(marked);
    let gated = pod.clone().spec(json!({"schedulingGates": [{"name": GATE}]})).object();
    assert!(is_suspect(&pod.object()) && !is_suspect(&gated));
    assert_eq!((Lead::to(&pod.object()).len(), Lead::to(&gated).len()), (1, 0));

    let (mut index, id) = (Index::live(), gated.metadata().id(pod.kind()));
    index.apply(gated);
    assert_eq!(index.standing(&id, NOW, SignedDuration::ZERO), Standing::Elsewhere);
}
