//! Each volume of a pod has its own clues, names and fix.

use mountguard_model::Harm;
use serde_json::json;

use super::objects::{answers, commands};
use super::remedies::harms;
use super::world::World;
use crate::sidecar::{Finding, FindingKind, Method, Severity, Site};

const CLAIM: &str = "PersistentVolumeClaim";

/// The claim `logs`, whose volume `pv-2` of the driver `other` is attached to this node.
fn with_logs(world: World, node: &str) -> World {
    let csi = json!({"driver": "other", "volumeHandle": "vol-2"});
    let attachment =
        json!({"attacher": "other", "nodeName": node, "source": {"persistentVolumeName": "pv-2"}});
    world
        .with(CLAIM, "logs", json!({"spec": {"volumeName": "pv-2"}, "status": {"phase": "Bound"}}))
        .with("PersistentVolume", "pv-2", json!({"spec": {"accessModes": ["ReadWriteOnce"], "csi": csi}}))
        .with("VolumeAttachment", "logs", json!({"spec": attachment, "status": {"attached": true}}))
        .with("CSINode", "b", json!({"spec": {"drivers": [{"name": "disk", "nodeID": "i-0b"}, {"name": "other", "nodeID": "b"}]}}))
}

fn claiming(world: World, pod: &str, claims: &[&str]) -> World {
    let volumes =
        claims.iter().map(|it| json!({"name": it, "persistentVolumeClaim": {"claimName": it}}));
    world.with("Pod", pod, json!({"spec": {"volumes": volumes.collect::<Vec<_>>()}}))
}

#[test]
fn of_two_holders_only_the_dead_node_is_tainted() {
    let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    for claims in [["logs", "data"], ["data", "logs"]] {
        for (dead, variants) in
            [("a", ["dead-node", "stale-attachment"]), ("c", ["stale-attachment", "dead-node"])]
        {
            let world =
                with_logs(World::new().attached("a", true), "c").with("Node", "c", json!({}));
            let report =
                claiming(world, "new", &claims).with("Node", dead, silent.clone()).ask(None);
            assert_eq!(
                answers(&report),
                variants.map(|it| format!("pod/new multi-attach {it}")).join(", ")
            );
            assert_eq!(harms(&report), [(Harm::TaintOutOfService, format!("node/{dead}"))]);
        }
    }
}

#[test]
fn a_fix_names_the_volume_that_failed_and_its_own_driver() {
    let plugin = |world: World, name: &str| {
        let registrar = json!({"name": "registrar", "args": [format!("--kubelet-registration-path=/plugins/{name}/csi.sock")]});
        world.with("Pod", &format!("{name}-b"), json!({"spec": {"nodeName": "b", "containers": [registrar]}, "status": {"phase": "Running"}}))
    };
    for (volume, driver) in [("pv", "disk"), ("pv-2", "other")] {
        let error = format!(
            "MountVolume.MountDevice failed for volume {volume:?} : code = DeadlineExceeded"
        );
        let world = with_logs(World::new().attached("b", true), "b").event(
            "Pod/new",
            "FailedMount",
            &error,
        );
        let report =
            claiming(plugin(plugin(world, "disk"), "other"), "new", &["data", "logs"]).ask(None);
        assert_eq!(
            commands(&report),
            format!(
                "kubectl mountguard calls --volume {volume}\nkubectl -n shop logs {driver}-b --all-containers --prefix --tail=100"
            )
        );
    }
}

#[test]
fn a_call_counts_only_on_the_pods_node_and_in_its_life() {
    let (on, for_id) = (
        |node: &str| Site { node: Some(node.into()), ..Site::default() },
        |id: &str| Site { node: None, node_id: id.into() },
    );
    for (site, start, expected) in [
        (on("b"), 5, "csi-call-timeout"),
        (for_id("i-0b"), 5, "csi-call-timeout"),
        (on("a"), 5, "unknown"),
        (for_id("i-0a"), 5, "unknown"),
        (on("b"), -500, "unknown"),
    ] {
        let mut world =
            World::new().attached("b", true).call(Method::NodeStageVolume, start, 90_000, false);
        world.index.calls.get_mut("pv").unwrap()[0].site = site.clone();
        assert_eq!(answers(&world.ask(None)), format!("pod/new {expected}"), "{site:?} {start}");
    }
}

#[test]
fn a_wrong_disk_has_an_intruder_and_an_owner() {
    let world = |node: &str| {
        let owned_by = |claim| json!({"spec": {"claimRef": {"namespace": "shop", "name": claim}}});
        let world =
            with_logs(World::new().running("new", "web-2", "b").running("owner", "db-1", "b"), "b");
        let mut world = claiming(world, "owner", &["logs"])
            .with("PersistentVolume", "pv", owned_by("data"))
            .with("PersistentVolume", "pv-2", owned_by("logs"));
        let finding = Finding {
            kind: FindingKind::WrongDevice,
            severity: Severity::Critical,
            site: Site { node: Some(node.into()), ..Site::default() },
            volumes: vec!["vol-1".into(), "vol-2".into()],
            summary: "vol-1 is mounted from the wrong disk".into(),
            evidence: Vec::new(),
        };
        world
            .index
            .findings
            .extend(finding.volumes.iter().map(|it| (it.clone(), vec![finding.clone()])));
        world
    };
    for (pod, summary) in
        [("pod/new", "This pod got another"), ("pod/owner", "Another pod got this")]
    {
        let report = world("b").ask(Some(pod));
        let conclusion = &report.stuck[0].1.causes[0];
        assert!(conclusion.advice().summary.starts_with(summary));
        assert_eq!(
            conclusion.evidence[0].to_string(),
            "pvc/data in shop (vol-1) is mounted from the disk of pvc/logs in shop (vol-2), so pod/new may be writing to it"
        );
        assert!(
            commands(&report).starts_with("kubectl cordon b && kubectl -n shop delete pod new\n")
        );
    }
    // What is left on the node that it came from is not held against it.
    let moved = world("a").ask(None);
    assert_eq!(answers(&moved), "pod/owner wrong-device");
    assert!(commands(&moved).starts_with("kubectl cordon a\n"), "{}", commands(&moved));
}
