use serde_json::json;

use super::*;
use mountguard_fixtures::objects::*;

fn db() -> Json {
    pod("db").running_on("n1")
}

fn modes(modes: &[&str]) -> serde_json::Value {
    json!({"accessModes": modes})
}

#[test]
#[rustfmt::skip]
fn which_volumes_are_guarded() {
    const ROOK: &str = "rook-ceph.cephfs.csi.ceph.com";
    let inline = |name: &str, source: serde_json::Value| pod(name).volumes(json!([source]));
    let ebs = |id: &str| json!({"awsElasticBlockStore": {"volumeID": id}});
    let gce = |read_only: bool| json!({"gcePersistentDisk": {"pdName": "pd", "readOnly": read_only}});
    let azure = |uri: &str| json!({"azureDisk": {"diskURI": uri}});
    let twin = || volume("twin").spec(json!({"csi": {"volumeHandle": "vol-data"}}));
    let runner = || pod("runner").running_on("n1").volumes(json!([{"name": "work", "ephemeral": {}}]));
    let driver = |name: &str| volume("data").spec(json!({"csi": {"driver": name}}));
    let local = |name: &str| volume(name).spec(json!({"csi": {"volumeHandle": "local-ebs://dev/xvdf"}}));
    check([
        ("no holder -> free", vec![], pod("new")),
        ("a holder -> rejected", vec![db()], pod("new")),
        ("another claim -> free", vec![db(), claim("logs"), volume("logs")], pod("new").claiming("logs")),
        ("the same name in another namespace -> free", vec![db(), unbound_claim("data").in_namespace("x")], pod("new").in_namespace("x")),
        ("the volume also has ReadWriteMany -> free", vec![db(), volume("data").spec(modes(&["ReadWriteOnce", "ReadWriteMany"]))], pod("new")),
        ("the volume also has ReadOnlyMany -> free", vec![db(), volume("data").spec(modes(&["ReadWriteOnce", "ReadOnlyMany"]))], pod("new")),
        ("ReadWriteOncePod -> free", vec![db(), volume("data").spec(modes(&["ReadWriteOncePod"]))], pod("new")),
        ("unbound and ReadWriteOnce -> rejected", vec![db(), unbound_claim("data")], pod("new")),
        ("unbound and ReadWriteMany -> free", vec![db(), unbound_claim("data").spec(modes(&["ReadWriteMany"]))], pod("new")),
        ("a second volume with the same handle -> rejected", vec![db(), claim("twin"), twin()], pod("new").claiming("twin")),
        ("the same handle of another driver -> free", vec![db(), claim("twin"), twin().spec(json!({"csi": {"driver": "x"}}))], pod("new").claiming("twin")),
        ("a released twin whose claim's name was reused -> free", vec![twin(), unbound_claim("twin"), db().claiming("twin")], pod("new")),
        ("a handle that means each node's own disk -> free", vec![db(), local("data"), claim("twin"), local("twin")], pod("new").claiming("twin")),
        ("another pod's ephemeral claim -> rejected", vec![runner(), unbound_claim("runner-work")], pod("new").claiming("runner-work")),
        ("an ephemeral claim of its own -> free", vec![runner()], pod("new").volumes(json!([{"name": "work", "ephemeral": {}}]))),
        ("inline EBS in two spellings -> rejected", vec![inline("db", ebs("aws://a/vol-1"))], inline("new", ebs("vol-1"))),
        ("inline EBS that a claim uses -> rejected", vec![db()], inline("new", ebs("vol-data"))),
        ("a claim on an EBS disk that is used inline -> rejected", vec![inline("db", ebs("vol-data"))], pod("new")),
        ("inline GCE -> rejected", vec![inline("db", gce(false))], inline("new", gce(false))),
        ("inline GCE, read-only -> free", vec![inline("db", gce(true))], inline("new", gce(true))),
        ("inline Azure in another case -> rejected", vec![inline("db", azure("/Disks/A"))], inline("new", azure("/disks/a"))),
        ("a network file system -> shares", vec![db(), driver("efs.csi.aws.com")], pod("new")),
        ("a listed driver with an attach step -> rejected", vec![db(), driver("smb.csi.k8s.io"), csi_driver("smb.csi.k8s.io", true)], pod("new")),
        ("a listed driver whose attach step is not turned off -> rejected", vec![db(), driver("smb.csi.k8s.io"), Json::new("CSIDriver", "", "smb.csi.k8s.io")], pod("new")),
        ("Rook's CephFS as it comes -> rejected", vec![db(), driver(ROOK), csi_driver(ROOK, true)], pod("new")),
        ("Rook's CephFS with no CSIDriver -> rejected", vec![db(), driver(ROOK)], pod("new")),
        ("Rook's CephFS with no attach step -> shares", vec![db(), driver(ROOK), csi_driver(ROOK, false)], pod("new")),
        ("an unlisted driver with no attach step -> rejected", vec![db(), driver("iscsi"), csi_driver("iscsi", false)], pod("new")),
        ("built-in Azure Files -> shares", vec![db(), volume("data").spec(json!({"csi": null, "azureFile": {}}))], pod("new")),
        ("a driver that only ends like one -> rejected", vec![db(), driver("refs.csi.aws.com"), csi_driver("refs.csi.aws.com", false)], pod("new")),
        ("built-in NFS -> shares", vec![db(), volume("data").spec(json!({"csi": null, "nfs": {}}))], pod("new")),
        ("unbound in a network class -> shares", vec![db(), class("f", "nfs.csi.k8s.io"), unbound_claim("data").spec(json!({"storageClassName": "f"}))], pod("new")),
        ("the claim does not exist yet -> shares", vec![db().claiming("later")], pod("new").claiming("later")),
    ]);
}

#[test]
#[rustfmt::skip]
fn who_holds() {
    let gated = || pod("db").of("ReplicaSet", "db").spec(json!({"schedulingGates": [{"name": "quota"}]}));
    let unschedulable = |minutes| {
        let since = NOW - jiff::SignedDuration::from_mins(minutes);
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since});
        pod("db").of("ReplicaSet", "db").with(json!({"status": {"conditions": [condition]}}))
    };
    let cordoned = || node(1, "a").spec(json!({"unschedulable": true}));
    let pinned = || pod("db").selecting(HOST, "host-1");
    check([
        ("waiting for a cordoned node -> shares", vec![cordoned(), pinned()], pod("new")),
        ("waiting for a node that was uncordoned -> rejected", vec![cordoned(), node(1, "a"), pinned()], pod("new")),
        ("a DaemonSet's, waiting for a cordoned node -> rejected", vec![cordoned(), pinned().of("DaemonSet", "d")], pod("new")),
        ("running on a cordoned node -> rejected", vec![cordoned(), db()], pod("new")),
        ("pending -> rejected", vec![pod("db")], pod("new")),
        ("succeeded -> free", vec![db().phase("Succeeded")], pod("new")),
        ("failed -> free", vec![db().phase("Failed")], pod("new")),
        ("phase unknown -> rejected", vec![db().phase("Unknown")], pod("new")),
        ("terminating -> free", vec![db(), db().terminating()], pod("new")),
        ("the newcomer's own name -> free", vec![db()], pod("db")),
        ("gated -> shares", vec![gated()], pod("new")),
        ("gated, and so is the newcomer -> shares", vec![gated()], pod("new").spec(json!({"schedulingGates": [{"name": "quota"}]}))),
        ("gated, behind one that runs -> rejected", vec![gated(), pod("other").running_on("n1")], pod("new")),
        ("gated, of the same controller -> rejected", vec![gated()], pod("new").of("ReplicaSet", "db")),
        ("unschedulable for 4 minutes -> rejected", vec![unschedulable(4)], pod("new")),
        ("unschedulable for 6 minutes -> shares", vec![unschedulable(6)], pod("new")),
        ("unschedulable for 6 minutes, of the same controller -> rejected", vec![unschedulable(6)], pod("new").of("ReplicaSet", "db")),
    ]);
}

#[test]
#[rustfmt::skip]
fn provably_the_same_node() {
    let host = |names: &[&str]| term(HOST, "In", names);
    let preferred = json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": host(&["host-1"])}]}}});
    let pinned = |name: &str, to: &str| volume(name).spec(json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [host(&[to])]}}}));
    let both = json!([{"persistentVolumeClaim": {"claimName": "data"}}, {"persistentVolumeClaim": {"claimName": "ssd"}}]);
    let pulling = json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}});
    check([
        ("nodeName -> shares", vec![db()], pod("new").on("n1")),
        ("nodeName elsewhere -> rejected", vec![db()], pod("new").on("n2")),
        ("the hostname label -> shares", vec![db()], pod("new").selecting(HOST, "host-1")),
        ("the node's name as a hostname label -> rejected", vec![db()], pod("new").selecting(HOST, "n1")),
        ("affinity for the hostname -> shares", vec![db()], pod("new").node_terms([host(&["host-1"])])),
        ("a DaemonSet's matchFields -> shares", vec![db()], pod("new").node_terms([json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]})])),
        ("two hostnames -> rejected", vec![db()], pod("new").node_terms([host(&["host-1", "host-2"])])),
        ("one of two terms points elsewhere -> rejected", vec![db()], pod("new").node_terms([host(&["host-1"]), host(&["host-2"])])),
        ("one of two terms points nowhere -> shares", vec![db()], pod("new").node_terms([host(&["host-1"]), host(&["gone"]), json!({})])),
        ("a zone -> rejected", vec![db()], pod("new").selecting(ZONE, "a")),
        ("a zone with one node -> shares", vec![db().on("n3")], pod("new").selecting(ZONE, "b")),
        ("a zone without the other node -> shares", vec![db()], pod("new").selecting(ZONE, "a").node_terms([term(HOST, "NotIn", &["host-2"])])),
        ("Lt -> shares", vec![db()], pod("new").node_terms([term("rank", "Lt", &["2"])])),
        ("Gt -> shares", vec![db().on("n3")], pod("new").node_terms([term("rank", "Gt", &["2"])])),
        ("Exists on one node -> shares", vec![db(), node(1, "a").label("gpu", "")], pod("new").node_terms([term("gpu", "Exists", &[])])),
        ("DoesNotExist on two nodes -> rejected", vec![db(), node(2, "a").label("gpu", "")], pod("new").node_terms([term("gpu", "DoesNotExist", &[])])),
        ("a preference -> rejected", vec![db()], pod("new").spec(preferred)),
        ("a node-local volume -> shares", vec![db(), pinned("data", "host-1")], pod("new")),
        ("its other volume is local to the node -> shares", vec![db(), claim("ssd"), pinned("ssd", "host-1")], pod("new").volumes(both.clone())),
        ("the holder can only go there -> shares", vec![pod("db").selecting(HOST, "host-1")], pod("new").on("n1")),
        ("the holder's other volume sends it there -> shares", vec![pod("db").volumes(both), claim("ssd"), pinned("ssd", "host-1")], pod("new").on("n1")),
        ("the holder can go anywhere -> rejected", vec![pod("db")], pod("new").on("n1")),
        ("with the running holder, though another is stuck -> shares", vec![db(), pod("a").on("n2")], pod("new").on("n1")),
        ("with the stuck holder -> rejected", vec![db(), pod("a").on("n2")], pod("new").on("n2")),
        ("with one holder, while the other only pulls its image -> shares", vec![pod("a").on("n1").with(pulling), pod("b").on("n2")], pod("new").on("n2")),
    ]);
}

#[test]
fn a_cluster_of_one_node_proves_it() {
    let mut cluster = cluster(&[db()]);
    for node in ["n2", "n3"] {
        cluster.remove(mountguard_model::Kind::Node, &mountguard_model::Name::global(node));
    }
    assert_eq!(
        outcome(&judge(&consumer(&pod("new")), &cluster, &[], &Settings::default(), NOW)),
        "shares"
    );
}

#[test]
#[rustfmt::skip]
fn not_proven_but_admitted() {
    let selector = json!({"matchLabels": {"app": "db"}});
    let task = |name: &str| pod(name).beside("assistant");
    let backup = || pod("backup").of("Job", "backup").running_on("n1");
    let app = |name: &str| pod(name).label("app", "db").of_deployment("db", "1");
    let pinned_companion = || pod("tail").of_deployment("tail", "1").selecting(HOST, "host-1").running_on("n1");
    check([
        ("affinity for the holder -> shares", vec![db()], pod("new").beside("db")),
        ("affinity for another pod -> rejected", vec![db()], pod("new").beside("web")),
        ("affinity for the holder's zone -> rejected", vec![db()], pod("new").pod_term(json!({"topologyKey": ZONE, "labelSelector": selector}))),
        ("affinity in another namespace -> rejected", vec![db()], pod("new").pod_term(json!({"topologyKey": HOST, "labelSelector": selector, "namespaces": ["x"]}))),
        ("affinity in every namespace -> shares", vec![db()], pod("new").pod_term(json!({"topologyKey": HOST, "labelSelector": selector, "namespaceSelector": {}}))),
        ("affinity with no selector -> rejected", vec![db()], pod("new").pod_term(json!({"topologyKey": HOST}))),
        ("affinity, but pinned elsewhere -> rejected", vec![db()], pod("new").beside("db").selecting(HOST, "host-2")),
        ("affinity, but it bypasses the scheduler -> rejected", vec![pod("db")], pod("new").beside("db").on("n2")),
        ("the same term as the holder -> shares", vec![task("a").running_on("n1")], task("b")),
        ("each holder has affinity for it -> shares", vec![task("a").running_on("n1"), task("b")], pod("assistant")),
        ("only one holder has affinity for it -> rejected", vec![task("a").running_on("n1"), db()], pod("assistant")),
        ("a backup Job holds, and its database returns -> shares", vec![backup()], pod("db-0").of("StatefulSet", "db")),
        ("a Volcano Job holds, and a database returns -> shares", vec![custom_owned(backup(), "batch.volcano.sh", "Job", "backup")], pod("db-0").of("StatefulSet", "db")),
        ("a backup Job holds, and a bare pod comes -> rejected", vec![backup()], pod("new")),
        ("a backup Job holds, and another Job comes -> rejected", vec![backup()], pod("new").of("Job", "other")),
        ("a backup Job and the old pod hold -> rejected", vec![backup(), app("old").running_on("n1")], app("new")),
        ("a backup Job and a companion hold -> shares", vec![backup(), pod("tail").beside("db").running_on("n1")], app("new")),
        ("a pinned companion has outlived the application -> shares", vec![app("old").running_on("n1"), pinned_companion(), app("old").terminating()], app("new")),
        ("the same, and the application's next version comes -> shares", vec![app("old").running_on("n1"), pinned_companion(), app("old").terminating()], app("new").of_deployment("db", "2")),
        ("the same, and a stranger comes -> rejected", vec![app("old").running_on("n1"), pinned_companion(), app("old").terminating()], pod("new").of_deployment("web", "1")),
        ("the companion came after the application had gone -> rejected", vec![app("old").running_on("n1"), app("old").terminating(), pinned_companion()], app("new")),
        ("the departed pod was stuck on another node -> rejected", vec![pinned_companion(), app("old").on("n2"), app("old").terminating()], app("new")),
    ]);
}

#[test]
#[rustfmt::skip]
fn modes_and_where_they_come_from() {
    const RWO: &str = "mountguard.io/rwo";
    let on_claim = |mode: &str| claim("data").annotation(RWO, mode);
    let on_namespace = |mode: &str| namespace().label(RWO, mode);
    check([
        ("warn -> warned", vec![db(), on_claim("warn")], pod("new")),
        ("off -> free", vec![db(), on_claim("off")], pod("new")),
        ("exclusive, and no holder -> free", vec![on_claim("exclusive")], pod("new")),
        ("exclusive, on the holder's node -> rejected", vec![db(), on_claim("exclusive")], pod("new").on("n1")),
        ("exclusive, after a Job -> rejected", vec![db().of("Job", "j"), on_claim("exclusive")], pod("new").of("StatefulSet", "s")),
        ("the namespace's label -> warned", vec![db(), on_namespace("warn")], pod("new")),
        ("the claim outranks the namespace -> rejected", vec![db(), on_namespace("off"), on_claim("deny")], pod("new")),
        ("case and spaces -> free", vec![db(), on_claim(" OFF\n")], pod("new")),
        ("a typo leaves it to the namespace -> warned", vec![db(), on_namespace("warn"), on_claim("of")], pod("new")),
    ]);

    let flag = Settings { rwo: Rwo::Warn, ..Settings::default() };
    assert_eq!(outcome(&verdict(&[db()], &pod("new"), &flag)), "warned");
    assert_eq!(outcome(&verdict(&[db(), on_namespace("deny")], &pod("new"), &flag)), "rejected");
    let locked = Settings { claim_annotations: false, ..Settings::default() };
    assert_eq!(outcome(&verdict(&[db(), on_claim("off")], &pod("new"), &locked)), "rejected");
    assert_eq!(
        verdict(&[on_claim("\u{1b}[2Jdney")], &pod("new"), &Settings::default()).warnings.iter().map(Warning::to_string).collect::<Vec<_>>(),
        [r#"ignored mountguard.io/rwo="\u{1b}[2Jdney" on claim "data": valid values are deny, exclusive, queue, colocate, warn, off"#]
    );
}
