use mountguard_fixtures::lost::silent;
use mountguard_fixtures::objects::{
    HOST, Json, ZONE, claim, claim_under, gated, node, pod, term, volume,
};
use mountguard_model::TICKET;
use serde_json::{Value, json};

use super::world::{EBS, asking, cpus, db, forecast, slots, troubles, web, whole, with_disk};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[track_caller]
fn check(cases: &[(&str, Vec<Json>, &str)]) {
    let found = cases.iter().map(|(name, objects, expected)| (name, troubles(objects), expected));
    let wrong: Vec<_> = found.filter(|(_, found, expected)| found != *expected).collect();
    assert!(wrong.is_empty(), "each with what was found, and what was expected: {wrong:#?}");
}

fn bound_to(key: &str, values: &[&str]) -> Json {
    let required = json!({"nodeSelectorTerms": [term(key, "In", values)]});
    volume("data").spec(json!({"nodeAffinity": {"required": required}}))
}

fn zonal() -> Json {
    bound_to(ZONE, &["a"])
}

fn pinned(pod: Json) -> Json {
    pod.selecting(HOST, "host-1")
}

fn n2(spec: impl Into<Value>) -> Json {
    node(2, "a").spec(spec)
}

fn tainted(effect: &str) -> Json {
    n2(json!({"taints": [{"key": "gpu", "effect": effect}]}))
}

fn driverless(node: u8) -> Json {
    Json::new("CSINode", "", &format!("n{node}"))
}

fn template(kind: &str, name: &str, spec: impl Into<Value>) -> Json {
    Json::new(kind, "shop", name).spec(json!({"template": {"spec": spec.into()}}))
}

/// As `colocate` leaves all but the first of a group.
fn released(name: &str) -> Json {
    let ticket = &gated(name, 0, &["data=colocate"]).0["metadata"]["annotations"][TICKET];
    pinned(db(name)).annotation(TICKET, ticket.as_str().unwrap())
}

fn apart(pod: Json, app: &str, key: &str) -> Json {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
    pod.spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}))
}

/// For all pods of the namespace.
fn budget(name: &str, healthy: u8, desired: u8) -> Json {
    let status = json!({
        "observedGeneration": 1, "currentHealthy": healthy, "desiredHealthy": desired,
        "disruptionsAllowed": healthy.saturating_sub(desired),
    });
    Json::new("PodDisruptionBudget", "shop", name)
        .with(json!({"spec": {"selector": {}}, "status": status}))
}

#[test]
#[rustfmt::skip]
fn which_pods_a_drain_takes() {
    let stuck = || pinned(db("db"));
    check(&[
        ("a free disk", vec![db("db")], ""),
        ("on another node", vec![stuck().on("n2")], ""),
        ("of a DaemonSet", vec![stuck().of("DaemonSet", "agent")], ""),
        ("a mirror", vec![stuck().annotation("kubernetes.io/config.mirror", "1")], ""),
        ("finished", vec![stuck().phase("Succeeded"), pod("bare").on("n1").phase("Failed")], ""),
        ("on its way out", vec![stuck().terminating()], ""),
        ("bare", vec![pod("bare").running_on("n1")], "bare stranded not-replaced"),
        ("bare, with no volume", vec![pod("bare").running_on("n1").volumes(json!([]))], "bare at-risk not-replaced"),
        ("of a Job", vec![db("db").of("Job", "backup")], ""),
        ("of a run", vec![db("db").of("TaskRun", "build")], "db at-risk not-replaced"),
    ]);
}

#[test]
#[rustfmt::skip]
fn where_its_volumes_can_be_had() {
    let by_label = |zones| volume("data").label("failure-domain.beta.kubernetes.io/zone", zones);
    let scratch = || db("db").volumes(json!([{"name": "tmp", "ephemeral": {}}]));
    let scratch_claim = || claim("db-tmp").spec(json!({"volumeName": "pv-data"}));
    let on_host = || volume("data").spec(json!({"csi": null, "hostPath": {"path": "/srv"}}));
    let folder = |path, read_only| db("db").spec(json!({
        "volumes": [{"name": "v", "hostPath": {"path": path}}],
        "containers": [{"volumeMounts": [{"name": "v", "readOnly": read_only}]}],
    }));
    check(&[
        ("a second node in the zone", vec![db("db"), zonal()], ""),
        ("the last of its zone", vec![db("db"), zonal(), node(2, "b")], "db stranded volume-zone +a"),
        ("regional", vec![db("db"), bound_to(ZONE, &["a", "b"]), node(2, "c")], ""),
        ("a zone by label", vec![db("db"), by_label("a"), node(2, "b")], "db stranded volume-zone +a"),
        ("two zones by label", vec![db("db"), by_label("a__b"), node(2, "c")], ""),
        ("local", vec![db("db"), bound_to(HOST, &["host-1"])], "db stranded local-volume"),
        ("local by a driver's key", vec![db("db"), node(1, "a").label("lvm.io/id", "n1"), bound_to("lvm.io/id", &["n1"])], "db stranded local-volume"),
        ("replicated to another host", vec![db("db"), bound_to(HOST, &["host-1", "host-3"])], ""),
        ("whose other host is cordoned", vec![db("db"), bound_to(HOST, &["host-1", "host-2"]), n2(json!({"unschedulable": true}))], "db stranded no-usable-node"),
        ("an ephemeral claim is made anew", vec![scratch(), scratch_claim(), bound_to(HOST, &["host-1"])], ""),
        ("but needs a slot", vec![scratch(), scratch_claim(), slots(2, 0), slots(3, 0)], "db stranded no-attach-slot +a"),
        ("a deleted claim", vec![db("db"), claim("data").terminating()], "db stranded claim-deleted"),
        ("of a claim template", vec![db("db").claiming("data-db"), claim("data-db").terminating()], "db at-risk claim-deleted"),
        ("a hostPath volume with no affinity", vec![db("db"), on_host()], "db at-risk host-data"),
        ("a folder of the node", vec![folder("/srv/db", false)], "db at-risk host-data"),
        ("that it only reads", vec![folder("/srv/db", true)], ""),
        ("that every node has", vec![folder("/var/log/pods", false)], ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn which_nodes_are_a_refuge() {
    let unready = |status| node(2, "a").with(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}));
    let tolerant = || db("db").spec(json!({"tolerations": [{"operator": "Exists"}]}));
    let ebs_zone = "topology.ebs.csi.aws.com/zone";
    let unusable = "db stranded no-usable-node +a";
    check(&[
        ("cordoned", vec![db("db"), zonal(), n2(json!({"unschedulable": true}))], unusable),
        ("cordoned, whatever it tolerates", vec![tolerant(), zonal(), n2(json!({"unschedulable": true}))], unusable),
        ("not ready", vec![db("db"), zonal(), unready("False")], unusable),
        ("silent", vec![db("db"), zonal(), unready("Unknown")], unusable),
        ("tainted", vec![db("db"), zonal(), tainted("NoSchedule")], unusable),
        ("tolerated", vec![tolerant(), zonal(), tainted("NoExecute")], ""),
        ("only disliked", vec![db("db"), zonal(), tainted("PreferNoSchedule")], ""),
        ("no driver", vec![db("db"), driverless(2), driverless(3)], "db stranded no-driver unasked"),
        ("no driver on one", vec![db("db"), driverless(2), slots(3, 9)], "db at-risk no-driver unasked"),
        ("no driver where it would not go", vec![db("db"), zonal(), slots(2, 9), driverless(3)], ""),
        ("no driver, and so not its label", vec![db("db"), node(1, "a").label(ebs_zone, "a"), bound_to(ebs_zone, &["a"]), driverless(2)], "db stranded no-driver +a"),
        ("no inline driver", vec![web("web").volumes(json!([{"csi": {"driver": "secrets"}}])), slots(2, 9), slots(3, 9)], "web stranded no-driver unasked"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_the_pod_itself_asks_for() {
    let by_name = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}]);
    let twin = |name, node| web(name).label("app", "web").on(node);
    let spread = |key, taints| web("web").spec(json!({"topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": taints,
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]}));
    check(&[
        ("its hostname", vec![pinned(web("web"))], "web stranded pinned"),
        ("its name", vec![web("web").node_terms(by_name)], "web stranded pinned"),
        ("a nodeName in its template", vec![web("web"), template("StatefulSet", "web", json!({"nodeName": "n1"}))], "web stranded pinned"),
        ("in its Deployment's", vec![web("web").of_deployment("web", "1"), template("Deployment", "web", json!({"nodeName": "n1"}))], "web stranded pinned"),
        ("a pool of one", vec![web("web").selecting("rank", "1")], "web stranded node-selector +a"),
        ("a label that no node has any more", vec![web("web").selecting("rank", "9")], "web stranded node-selector"),
        ("a selector against its volume", vec![db("db").node_terms(json!([term("rank", "In", &["1", "3"])])), zonal()], "db stranded node-selector +a"),
        ("our pin", vec![released("db")], ""),
        ("our pin, as its template shows", vec![released("db"), template("StatefulSet", "db", json!({}))], ""),
        ("its own pin under colocate", vec![released("db"), template("StatefulSet", "db", json!({"nodeSelector": {HOST: "host-1"}}))], "db stranded pinned"),
        ("a replica on each node", vec![apart(web("web"), "web", HOST), twin("b", "n2"), twin("c", "n3")], "web stranded anti-affinity +a"),
        ("a node to spare", vec![apart(web("web"), "web", HOST), twin("b", "n2")], ""),
        ("a replica in each zone", vec![apart(web("web"), "web", ZONE), node(2, "b"), twin("c", "n3")], "web stranded anti-affinity +a"),
        ("shunned by another", vec![db("db"), zonal(), apart(web("web"), "db", HOST).on("n2")], "db stranded anti-affinity +a"),
        ("of another namespace", vec![db("db"), zonal(), apart(web("web"), "db", HOST).on("n2").in_namespace("far")], ""),
        ("spread over nodes", vec![spread(HOST, "Ignore"), twin("b", "n2"), twin("c", "n3")], "web stranded topology-spread +a"),
        ("over usable nodes", vec![spread(HOST, "Honor"), twin("b", "n2"), twin("c", "n3")], ""),
        ("over zones", vec![spread(ZONE, "Ignore"), twin("c", "n3")], ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn slots_and_room() {
    let two = || [with_disk(db("a")), with_disk(db("b"))].concat();
    let lodger = || with_disk(db("lodger").on("n2"));
    let and = |one: Vec<Json>, more: &[Json]| [&one, more].concat();
    let attached = Json::new("VolumeAttachment", "", "va").spec(json!({"nodeName": "n2", "source": {"persistentVolumeName": "pv-old"}}));
    let many = || volume("data").spec(json!({"accessModes": ["ReadWriteMany"]}));
    let small = || vec![cpus(2, "a", 2), cpus(3, "b", 0)];
    let urgent = |policy| asking(web("web"), 2).spec(json!({"priority": 9, "preemptionPolicy": policy}));
    let port = |name, node| web(name).on(node).spec(json!({"containers": [{"ports": [{"hostPort": 80}]}]}));
    check(&[
        ("one slot left", and(lodger(), &[db("db"), zonal(), slots(2, 2)]), ""),
        ("none left", and(lodger(), &[db("db"), zonal(), slots(2, 1)]), "db stranded no-attach-slot +a"),
        ("a finished pod has none", and(with_disk(db("done").on("n2").phase("Succeeded")), &[db("db"), zonal(), slots(2, 1)]), ""),
        ("a volume still attached has one", vec![db("db"), zonal(), slots(2, 1), volume("old"), attached], "db stranded no-attach-slot +a"),
        ("two for one", and(two(), &[slots(2, 1), slots(3, 0)]), "a contested no-attach-slot +a, b contested no-attach-slot +a"),
        ("two for one each", and(two(), &[slots(2, 1), slots(3, 1)]), ""),
        ("one that could go elsewhere may take it", and(with_disk(db("a")), &[db("db"), zonal(), slots(2, 1), slots(3, 1)]), "db at-risk no-attach-slot +a"),
        ("a stranded pod takes none", and(with_disk(pinned(db("a"))), &[db("db"), zonal(), slots(2, 1)]), "a stranded pinned"),
        ("a shared volume that is there", vec![db("db"), db("peer").on("n2"), many(), slots(2, 1), slots(3, 0)], ""),
        ("a group takes one", vec![db("a"), released("b"), claim_under("data", "colocate"), slots(2, 1), slots(3, 0)], ""),
        ("just enough cpu", and(small(), &[asking(web("web"), "1500m"), asking(web("old"), 0.5).on("n2")]), ""),
        ("too little", and(small(), &[asking(web("web"), "1501m"), asking(web("old"), 0.5).on("n2")]), "web stranded no-room +a"),
        ("it preempts", and(small(), &[urgent("PreemptLowerPriority"), asking(web("old"), 1).on("n2")]), ""),
        ("it may not", and(small(), &[urgent("Never"), asking(web("old"), 1).on("n2")]), "web stranded no-room +a"),
        ("only the lesser of two stays out", and(small(), &[urgent("PreemptLowerPriority"), asking(web("low"), 1)]), "low contested no-room +a"),
        ("the scarcer of two is named", and(["a", "b", "c"].map(|it| with_disk(asking(db(it), 1))).concat(),
            &[slots(2, 2), slots(3, 9), cpus(2, "a", 2), cpus(3, "b", 2), cpus(4, "b", 9), slots(4, 0), asking(web("d"), 2)]),
            "a at-risk no-room +a, b at-risk no-room +a, c at-risk no-room +a"),
        ("a host port", vec![port("a", "n1"), port("b", "n2"), port("c", "n3")], "a stranded no-room +a"),
    ]);
}

#[test]
#[rustfmt::skip]
fn companions() {
    let colocate = || claim_under("data", "colocate");
    let alias = || [claim("alias"), volume("alias").spec(json!({"csi": {"driver": EBS, "volumeHandle": "vol-data"}}))];
    let agent = || db("agent").of("DaemonSet", "agent");
    let kin = |name| web(name).label("app", "kin").beside("kin");
    check(&[
        ("a DaemonSet keeps the volume", vec![db("db"), agent()], "db stranded companion"),
        ("through another claim", [&alias()[..], &[db("db"), agent().claiming("alias")]].concat(), "db stranded companion"),
        ("not one that any node can mount", vec![db("db"), agent(), volume("data").spec(json!({"csi": null, "nfs": {}}))], ""),
        ("a nodeName keeps it", vec![db("db"), db("ui"), template("StatefulSet", "ui", json!({"nodeName": "n1"}))], "db stranded companion, ui stranded pinned"),
        ("a pinned sharer", vec![db("db"), pinned(db("ui"))], "db at-risk companion, ui stranded pinned"),
        ("under colocate", vec![db("db"), pinned(db("ui")), colocate()], "db contested companion, ui stranded pinned"),
        ("a bare sharer goes for good", vec![db("db"), pod("shell").running_on("n1")], "shell stranded not-replaced"),
        ("a group moves", vec![db("a"), released("b"), colocate()], ""),
        ("as its tickets show", vec![released("a"), released("b")], ""),
        ("nothing keeps two together", vec![db("a"), db("b")], "a at-risk companion, b at-risk companion"),
        ("an affinity does", vec![db("a"), db("b").beside("a")], ""),
        ("it follows a pinned pod", vec![pinned(web("a")), web("b").beside("a"), web("c").beside("b")], "a stranded pinned, b stranded companion, c stranded companion"),
        ("to a new node", vec![db("a"), zonal(), node(2, "b"), web("b").beside("a")], "a stranded volume-zone +a, b stranded companion +a"),
        ("it follows a mirror", vec![web("a").annotation("kubernetes.io/config.mirror", "1"), web("b").beside("a")], "b stranded companion"),
        ("or its twin elsewhere", vec![pinned(web("a")), web("a2").label("app", "a").on("n2"), web("b").beside("a")], "a stranded pinned"),
        ("each waits for the other", vec![web("a").beside("b"), web("b").beside("a")], "a stranded companion, b stranded companion"),
        ("the first of a kind goes anywhere", vec![kin("a"), kin("b")], ""),
        ("it cannot follow everywhere", vec![web("a"), db("b").beside("a"), zonal()], "b at-risk companion"),
        ("no node has room for both", vec![asking(web("a"), 1), asking(web("b"), 1).beside("a"), cpus(2, "a", 1), cpus(3, "b", 1)], "b stranded companion"),
    ]);
}

#[test]
#[rustfmt::skip]
fn disruption_budgets() {
    let group = |budget| vec![db("a"), released("b"), claim_under("data", "colocate"), budget];
    let unready = || web("web").with(json!({"status": {"conditions": []}}));
    let lenient = budget("all", 0, 1).spec(json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"}));
    let of_ui = budget("ui", 1, 1).spec(json!({"selector": {"matchLabels": {"app": "ui"}}}));
    let blocked = "web stranded disruption-budget";
    check(&[
        ("one at a time", vec![web("a"), web("b"), budget("all", 2, 1)], ""),
        ("none to spare", vec![web("web"), budget("all", 1, 1)], blocked),
        ("of another namespace", vec![web("web"), budget("all", 1, 1).in_namespace("far")], ""),
        ("with no selector", vec![web("web"), budget("all", 1, 1).spec(json!({"selector": null}))], ""),
        ("two budgets", vec![web("web"), budget("one", 9, 1), budget("two", 9, 1)], blocked),
        ("a Pending pod", vec![unready().phase("Pending"), budget("all", 0, 1)], ""),
        ("an unready one among healthy ones", vec![unready(), budget("all", 1, 1)], ""),
        ("among too few", vec![unready(), budget("all", 0, 1)], blocked),
        ("that may always go", vec![unready(), lenient], ""),
        ("a group that may not all go", group(budget("all", 2, 1)), "a stranded disruption-budget, b stranded disruption-budget"),
        ("a group that may", group(budget("all", 3, 1)), ""),
        ("a sharer that may not go", vec![db("db"), db("ui").beside("db"), of_ui], "db stranded companion, ui stranded disruption-budget"),
        ("used up by a stranded pod", vec![pinned(web("a")), web("b"), budget("all", 2, 1)], "a stranded pinned, b at-risk disruption-budget"),
        ("by one of two", vec![pinned(web("a")), pinned(web("b")), budget("all", 2, 1)],
            "a stranded pinned, a contested disruption-budget, b stranded pinned, b contested disruption-budget"),
    ]);
}

#[test]
fn what_is_missing_is_named_only_where_it_could_matter() {
    let gaps = |objects: &[Json]| {
        let whole = [
            cpus(2, "a", 1),
            cpus(3, "b", 1),
            web("far").on("n2").in_namespace("far"),
            template("StatefulSet", "db", json!({})),
            budget("all", 9, 1),
        ];
        let gaps = forecast(&[&whole, objects].concat()).gaps;
        let kinds = gaps.iter().map(|it| format!("{it:?}").split('(').next().unwrap().to_owned());
        kinds.collect::<Vec<_>>().join(" ")
    };
    let uncounted = budget("all", 1, 1).with(json!({"status": null}));
    for (objects, expected) in [
        (vec![web("db")], ""),
        (vec![db("db"), slots(2, 9)], "CsiNode Attachments"),
        (vec![db("db").claiming("lost")], "Claim"),
        (vec![db("db").claiming("lost"), claim("lost")], "Volume"),
        (vec![web("other")], "Template"),
        (vec![released("other").volumes(json!([]))], "AssumedOurPin"),
        (vec![web("db"), uncounted], "BudgetStatus"),
        (vec![web("db"), node(3, "b"), web("beyond").on("n9")], "Allocatable Node"),
        (
            vec![web("db"), web("far").in_namespace("far").phase("Failed")],
            "PodsElsewhere OtherNamespaces",
        ),
    ] {
        assert_eq!(gaps(&objects), expected);
    }
}

#[test]
fn a_stateful_set_keeps_its_order() {
    let set = |policy| {
        Json::new("StatefulSet", "shop", "db")
            .spec(json!({"replicas": 2, "podManagementPolicy": policy}))
    };
    let (ordered, member) = (|| set("OrderedReady"), |name| web(name).of("StatefulSet", "db"));
    let unready = || member("db-0").on("n2").with(json!({"status": {"conditions": []}}));
    let blocked = "db-1 stranded companion";
    check(&[
        ("all well", vec![ordered(), member("db-0").on("n2"), member("db-1")], ""),
        ("the first is unready", vec![ordered(), unready(), member("db-1")], blocked),
        ("in parallel", vec![set("Parallel"), unready(), member("db-1")], ""),
        ("Pending", vec![ordered(), unready().on(""), member("db-1")], blocked),
        ("missing", vec![whole(), ordered(), member("db-1")], blocked),
        ("missing from a dump", vec![ordered(), member("db-1")], ""),
        (
            "stranded",
            vec![ordered(), pinned(member("db-0")), member("db-1")],
            "db-0 stranded pinned, db-1 contested companion",
        ),
        (
            "a later one is",
            vec![ordered(), member("db-0"), pinned(member("db-1"))],
            "db-1 stranded pinned",
        ),
        (
            "restarting",
            vec![ordered(), pinned(member("db-0")).terminating()],
            "db-0 stranded pinned",
        ),
        ("scaled away", vec![ordered(), pinned(member("db-2")).terminating()], ""),
    ]);
}

#[test]
fn what_is_lost_already_is_no_good_news() {
    let replica = |pod: Json| pod.of_deployment("app", "abc");
    let without_volume = claim("data").spec(json!({"volumeName": "gone"}));
    check(&[
        ("a dead node", vec![silent(&[]), web("db")], "db stranded node-unreachable"),
        (
            "evicted from it",
            vec![silent(&[]), replica(db("app")).terminating()],
            "app stranded node-unreachable",
        ),
        ("with no disk", vec![silent(&[]), replica(web("app"))], ""),
        ("a claim", vec![whole(), db("db").claiming("gone")], "db stranded claim-deleted"),
        ("a volume", vec![whole(), without_volume.clone(), db("db")], "db stranded claim-deleted"),
        ("either, in a dump", vec![without_volume, db("db"), db("other").claiming("gone")], ""),
    ]);
}

#[test]
fn a_companion_may_leave_the_zone() {
    let near = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "cache"}}});
    let follower = || db("db").pod_term(near.clone());
    check(&[
        ("it cannot follow", vec![zonal(), follower(), web("cache")], "db at-risk companion"),
        ("it can", vec![follower(), web("cache")], ""),
        ("both are kept there", vec![zonal(), follower(), web("cache").selecting(ZONE, "a")], ""),
        ("the companion stays", vec![zonal(), follower(), web("cache").on("n2")], ""),
    ]);
}
