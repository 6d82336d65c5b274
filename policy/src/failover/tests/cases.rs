use mountguard_fixtures::lost::{
    RENEWED, ago, attachment, ready, resident, shut_down, shutdown, silent, unreachable,
};
use mountguard_fixtures::objects::{
    HOST, Json, ZONE, claim, gated, namespace, node, pod, term, volume,
};
use mountguard_model::{FAILED_OVER, FAILOVER, Life, Node, POWERED_OFF, TICKET};
use serde_json::{Value, json};

use super::world::{CLAIMS, World, gist};
use crate::failover::{Mode, Rules};

const MOVED: &str = "taint, free data, fail db, delete db";

fn check<const N: usize>(cases: [(&str, World, &str); N]) {
    for (name, world, expected) in cases {
        assert_eq!(gist(&world.plan()), expected, "{name}");
    }
}

fn fenced() -> World {
    World::under(Mode::Fenced)
}

fn unproven() -> World {
    World::under(Mode::Proven)
}

fn proven() -> World {
    unproven().with(shut_down(n1()))
}

fn n1() -> Json {
    silent(&CLAIMS)
}

fn db() -> Json {
    resident("db", &["data"])
}

fn successor() -> Json {
    pod("next").on("n2").phase("Pending")
}

fn vouched(uid: &str, boot: &str, renewed: i64) -> World {
    let word = json!({"version": 1, "uid": uid, "bootID": boot, "renewed": ago(renewed)});
    unproven().with(n1().annotation(POWERED_OFF, &word.to_string()))
}

fn elsewhere(claim: &str) -> Json {
    volume(claim).spec(json!({"csi": {"driver": "rbd.csi.ceph.com"}}))
}

#[test]
fn it_takes_a_proof_that_is_newer_than_the_last_sign_of_life() {
    let taints = |all: Value| unproven().with(n1().spec(json!({"taints": all})));
    let dated = |age| Json(shutdown()).with(json!({"timeAdded": ago(age)})).0;
    let seen = |age| {
        taints(json!([shutdown(), unreachable()])).and(|it| it.watched.shut_down = Some(ago(age)))
    };
    check([
        ("off", World::under(Mode::Off).with(shut_down(n1())), "db: Off"),
        ("no proof", unproven(), "db: NoProof"),
        ("the cloud's taint", proven(), MOVED),
        ("rebooted, and ready", proven().with(ready(shut_down(n1()), "True", 2)), "db: SignOfLife"),
        (
            "rebooted, not ready",
            proven().with(ready(shut_down(n1()), "False", 99)),
            "db: SignOfLife",
        ),
        (
            "rebooted, with only a Lease so far",
            proven().and(|it| it.renewed = Some(ago(3))),
            "db: SignOfLife",
        ),
        ("and cut off after that", proven().and(|it| it.renewed = Some(ago(45))), "db: SpentProof"),
        (
            "rebooted, and silent again",
            taints(json!([shutdown(), unreachable()])),
            "db: SpentProof",
        ),
        ("seen to arrive after its last renewal", seen(RENEWED - 5), MOVED),
        ("seen to arrive before it", seen(RENEWED + 5), "db: SpentProof"),
        ("dated after it", taints(json!([dated(RENEWED - 5)])), MOVED),
        ("dated before it", taints(json!([dated(RENEWED + 5)])), "db: SpentProof"),
        ("no Lease", proven().and(|it| it.renewed = None), MOVED),
        ("a word", vouched("uid-n1", "boot-1", RENEWED), MOVED),
        ("on another Node", vouched("uid-old", "boot-1", RENEWED), "db: SpentProof"),
        ("on another boot", vouched("uid-n1", "boot-0", RENEWED), "db: SpentProof"),
        ("before a renewal", vouched("uid-n1", "boot-1", RENEWED + 10), "db: SpentProof"),
        ("no word at all", unproven().with(n1().annotation(POWERED_OFF, "true")), "db: NoProof"),
        ("a deleted Node", unproven().without(&n1()), "db: NoProof"),
    ]);
}

#[test]
fn without_one_every_volume_must_be_fenced_and_the_silence_watched() {
    let watched = |age: Option<i64>| fenced().and(|it| it.watched.silent_since = age.map(ago));
    let both = || resident("db", &["data", "logs"]);
    let inline = |volume: Value| {
        let mut pod = db();
        pod.0["spec"]["volumes"].as_array_mut().unwrap().push(volume);
        fenced().with(pod)
    };
    let many = volume("data").spec(json!({"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}));
    check([
        ("long enough", watched(Some(30)), MOVED),
        ("not yet", watched(Some(29)), "db: Waiting"),
        ("just after an outage", watched(None), "db: Waiting"),
        ("a proof ends the wait", watched(None).with(shut_down(n1())), MOVED),
        ("Ready=False", fenced().with(ready(n1(), "False", 900)), "db: SignOfLife"),
        ("a fresh Lease", fenced().and(|it| it.renewed = Some(ago(39))), "db: SignOfLife"),
        (
            "a Lease from the future",
            fenced().and(|it| it.renewed = Some(ago(-900))),
            "db: SignOfLife",
        ),
        ("two volumes", fenced().with(both()), "taint, free data+logs, fail db, delete db"),
        ("one on another driver", fenced().with(both()).with(elsewhere("logs")), "db: NotFenced"),
        ("which a proof allows", proven().with(both()).with(elsewhere("logs")), MOVED),
        ("for many nodes", fenced().with(many), "db: NotFenced"),
        ("not attached", fenced().without(&attachment("data")), "db: NotFenced"),
        ("an inline share", inline(json!({"name": "x", "nfs": {"server": "a"}})), "db: NotFenced"),
        ("inline secrets", inline(json!({"name": "x", "csi": {"readOnly": true}})), MOVED),
        ("inline iSCSI", inline(json!({"name": "x", "iscsi": {}})), "db: UnknownVolume"),
        ("a later kind", inline(json!({"name": "x", "hologram": {}})), "db: UnknownVolume"),
        ("a token", inline(json!({"name": "x", "projected": {}})), MOVED),
        ("an image", inline(json!({"name": "x", "image": {}})), MOVED),
        ("scratch space", inline(json!({"name": "x", "emptyDir": {}})), MOVED),
        (
            "a host path",
            inline(json!({"name": "x", "hostPath": {"path": "/x"}})),
            "db: LocalVolume",
        ),
        (
            "an inline disk",
            inline(json!({"name": "x", "gcePersistentDisk": {}})),
            "db: UnknownVolume",
        ),
        ("a deleted Node", fenced().without(&n1()), "fail db, delete db, detach pv-data"),
        ("just deleted", watched(Some(4)).without(&n1()), "db: Waiting"),
    ]);
}

#[test]
fn it_stops_when_over_a_fifth_of_the_nodes_are_unreachable() {
    let second = || ready(node(2, "a"), "Unknown", 5);
    check([
        ("two of five", proven().with(second()), "db: TooManyUnreachable"),
        ("two of six", proven().with(second()).with(node(6, "a")), MOVED),
        ("one that answers", proven().with(ready(node(2, "a"), "False", 5)), MOVED),
    ]);
}

#[test]
fn the_most_careful_claim_decides() {
    let says = |name, mode| claim(name).annotation(FAILOVER, mode);
    let home = |mode| namespace().label(FAILOVER, mode);
    let ignoring = |world: World| world.and(|it| it.rules.claim_annotations = false);
    check([
        ("off", proven().with(says("data", "off")), "db: OptedOut"),
        (
            "as a label",
            proven().with(says("data", "proven").label(FAILOVER, "off")),
            "db: OptedOut",
        ),
        ("mistyped", proven().with(says("data", "false")), "db: OptedOut"),
        ("in any case", unproven().with(says("data", " Fenced ")), MOVED),
        ("more careful", fenced().with(says("data", "proven")), "db: NoProof"),
        ("the flag's off holds", World::under(Mode::Off).with(says("data", "fenced")), "db: Off"),
        ("its namespace", fenced().with(home("off")), "db: OptedOut"),
        ("by annotation", fenced().with(namespace().annotation(FAILOVER, "off")), "db: OptedOut"),
        ("over its namespace", fenced().with(home("off")).with(says("data", "fenced")), MOVED),
        (
            "one of two",
            fenced().with(resident("db", &["data", "logs"])).with(says("logs", "off")),
            "db: OptedOut",
        ),
        (
            "claims may not be bolder",
            ignoring(unproven().with(says("data", "fenced"))),
            "db: NoProof",
        ),
        ("but still more careful", ignoring(fenced().with(says("data", "off"))), "db: OptedOut"),
    ]);
}

#[test]
fn some_pods_always_stay() {
    let as_db = |pod| proven().with(pod);
    let on = |spec: Value| proven().with(volume("data").spec(spec));
    let only = |key, value| json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term(key, "In", &[value])]}}});
    let made = |age| json!({"metadata": {"creationTimestamp": ago(age)}});
    let ticket = gated("db", 0, &["data=colocate"]).0["metadata"]["annotations"][TICKET].clone();
    let ours = || db().selecting(HOST, "host-1").annotation(TICKET, ticket.as_str().unwrap());
    let owned = |template: Json| {
        proven().with(Json::new("StatefulSet", "shop", "db").spec(json!({"template": template.0})))
    };
    check([
        (
            "bare",
            as_db(db().with(json!({"metadata": {"ownerReferences": null}}))),
            "db: NoController",
        ),
        ("static", as_db(db().of("Node", "n1")), "db: NoController"),
        ("a daemon", as_db(db().of("DaemonSet", "db")), "db: DaemonSet"),
        ("an operator's", as_db(db().of("Cluster", "db")), MOVED),
        ("terminating", as_db(db().terminating()), MOVED),
        ("finished", as_db(db().phase("Succeeded")), ""),
        ("stateless", as_db(resident("db", &[])), "db: NoVolume"),
        ("pinned", as_db(db().selecting(HOST, "host-1")), "db: Pinned"),
        ("by us", as_db(ours()), MOVED),
        ("by affinity", as_db(db().node_terms([term(HOST, "In", &["host-1"])])), "db: Pinned"),
        ("by its template", owned(db().on("n1")), "db: Pinned"),
        (
            "by its template and us",
            owned(pod("db").selecting(HOST, "host-1")).with(ours()),
            "db: Pinned",
        ),
        ("not by its template", owned(pod("db")), MOVED),
        ("to two nodes", as_db(db().node_terms([term(HOST, "In", &["host-1", "host-2"])])), MOVED),
        ("put on the silent node", as_db(db().with(made(10))), "db: Pinned"),
        (
            "tolerant",
            as_db(db().spec(json!({"tolerations": [{"operator": "Exists"}]}))),
            "db: Tolerates",
        ),
        ("a new node under the old name", fenced().with(n1().with(made(300))), "db: NewNode"),
        ("a local volume", on(json!({"csi": null, "local": {"path": "/x"}})), "db: LocalVolume"),
        ("a driver's local volume", on(only("topolvm.io/node", "n1")), "db: LocalVolume"),
        ("a zone's volume", on(only(ZONE, "a")), MOVED),
        ("a share", on(json!({"csi": null, "nfs": {"server": "a"}})), "taint, fail db, delete db"),
        ("iSCSI", on(json!({"csi": null, "iscsi": {}})), "db: UnknownVolume"),
        ("a missing volume", proven().without(&volume("data")), "db: UnknownVolume"),
    ]);
}

#[test]
fn pods_that_share_a_volume_go_or_stay_together() {
    let daemon = |claim| resident("agent", &[claim]).of("DaemonSet", "agent");
    let backup = || resident("backup", &["data", "logs"]);
    let twin = volume("logs").spec(json!({"csi": {"volumeHandle": "vol-data"}}));
    check([
        (
            "both go",
            proven().with(backup()),
            "taint, free data+logs, fail backup, delete backup, fail db, delete db",
        ),
        ("one stays", proven().with(daemon("data")), "agent: DaemonSet, db: SharedVolume"),
        (
            "at one remove",
            proven().with(backup()).with(daemon("logs")),
            "agent: DaemonSet, backup: SharedVolume, db: SharedVolume",
        ),
        (
            "through another name",
            proven().with(daemon("logs")).with(twin),
            "agent: DaemonSet, db: SharedVolume",
        ),
        (
            "apart",
            proven().with(daemon("logs")),
            "taint, free data, fail db, delete db, agent: DaemonSet",
        ),
        ("one has finished", proven().with(daemon("data").phase("Succeeded")), MOVED),
        (
            "a detach comes after the last",
            fenced().without(&n1()).with(backup()),
            "fail backup, delete backup, detach pv-logs, fail db, delete db, detach pv-data",
        ),
    ]);
}

#[test]
fn a_pod_that_waits_gets_what_a_vanished_one_left() {
    let left = |world: World| world.without(&db()).with(successor());
    check([
        ("with a proof", left(proven()), "taint, free data"),
        ("with none", left(unproven()), "next: NoProof"),
        (
            "opted out",
            left(fenced()).with(claim("data").annotation(FAILOVER, "off")),
            "next: OptedOut",
        ),
        ("no Node", left(fenced()).without(&n1()), "detach pv-data"),
        ("unmounted in time", left(fenced()).with(silent(&[])), ""),
        (
            "never past its holder",
            fenced().with(db().of("DaemonSet", "db")).with(successor()),
            "db: DaemonSet",
        ),
        ("nobody waits", fenced().without(&db()), ""),
    ]);
}

#[test]
fn a_person_needs_a_proof_or_gives_one() {
    let asks = |world: World, says_off, only: Option<Json>| {
        let only = only.map(|it| [it.object().id()].into());
        world
            .with(resident("other", &["logs"]))
            .and(|it| it.rules = Rules::for_a_person(says_off, only))
    };
    let vouched = "vouch, taint, free data, fail db, delete db";
    check([
        ("no word", asks(unproven(), false, Some(db())), "db: NoProof"),
        (
            "a bold claim",
            asks(unproven().with(claim("data").annotation(FAILOVER, "fenced")), false, Some(db())),
            "db: NoProof",
        ),
        ("one pod", asks(unproven(), true, Some(db())), vouched),
        ("its successor", asks(unproven().with(successor()), true, Some(successor())), vouched),
        (
            "all",
            asks(proven(), false, None),
            "taint, free data+logs, fail db, delete db, fail other, delete other",
        ),
        (
            "a live node",
            asks(unproven().with(ready(n1(), "False", 99)), true, Some(db())),
            "db: SignOfLife",
        ),
        (
            "no Node",
            asks(unproven().without(&n1()), true, Some(db())),
            "fail db, delete db, detach pv-data",
        ),
    ]);
}

#[test]
fn another_finishes_the_job_unless_the_node_has_stirred() {
    let anew = |count| fenced().after(count).and(|it| it.watched.silent_since = None);
    let stirred = |count| anew(count).and(|it| it.renewed = Some(ago(45)));
    check([
        ("after the taint", anew(1), "free data, fail db, delete db"),
        ("after the volumes", anew(2), "fail db, delete db"),
        ("after the mark", anew(3), "delete db"),
        ("at the end", anew(4), ""),
        ("a renewal since", stirred(2), "db: Waiting"),
        ("a marked pod frees nothing more", stirred(3).with(n1()), "delete db"),
    ]);
}

#[test]
fn a_node_is_readmitted_once_it_has_cleaned_up() {
    let back = |count, status, age, in_use: &[&str]| {
        let world = fenced().after(count);
        let in_use =
            json!({"status": {"volumesInUse": silent(in_use).0["status"]["volumesInUse"]}});
        let node = ready(world.node(), status, age).with(in_use);
        world.with(node)
    };
    let newer = ready(n1(), "True", 99).annotation(FAILED_OVER, r#"{"version":2}"#);
    check([
        ("clean", back(4, "True", 30, &["logs"]), "readmit"),
        ("just back", back(4, "True", 29, &[]), "n1: Settling"),
        ("not ready", back(4, "False", 99, &[]), "n1: Settling"),
        ("still mounted", back(4, "True", 99, &["data"]), "n1: StaleMount"),
        ("back before its pod went", back(2, "True", 99, &["data"]), "readmit, db: SignOfLife"),
        ("a later release's record", fenced().without(&db()).with(newer), "n1: UnreadableRecord"),
    ]);
}

#[test]
fn version_1_of_the_annotations_opens_whole() {
    let life = r#""version":1,"uid":"u","bootID":"b","renewed":"2027-01-15T08:00:00.123456Z""#;
    let node: Node = n1()
        .annotation(POWERED_OFF, &format!("{{{life}}}"))
        .annotation(FAILED_OVER, &format!(r#"{{{life},"volumes":["ebs.csi.aws.com^vol-1"]}}"#))
        .parse();
    let renewed = "2027-01-15T08:00:00.123456Z".parse().ok();
    let life = Life { uid: "u".into(), boot_id: "b".into(), renewed };
    let record = node.quarantine().unwrap();
    assert_eq!((node.vouched_off().as_ref(), &record.life), (Some(&life), &life));
    assert_eq!(record.volumes, ["ebs.csi.aws.com^vol-1".into()].into());
}
