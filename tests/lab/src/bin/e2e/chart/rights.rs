//! What the API server lets the controller's account do.

use mountguard_lab::objects::{Object, parse_all, pod, unplaced, workload};
use mountguard_lab::paper::PaperNode;
use mountguard_lab::process::{sh, try_sh_with};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{api, lab};
use mountguard_model::{GATE, TICKET};
use serde_json::{Value, json};

crate::harness::tests! {
    Api: the_controller_may_change_only_its_own_marks,
    Api: the_controller_may_change_a_pod_only_to_release_it,
    Api: the_controller_may_write_only_mountguards_leases,
    Api: the_controller_may_free_volumes_only_as_a_failover_does,
    Api: the_controller_may_fail_and_delete_pods_only_as_a_failover_does,
    Api: rights_to_taint_evict_and_delete_come_with_their_modes,
    Api: the_controller_forwards_ports_only_in_the_drivers_namespaces,
    Lab: a_release_binds_port_forwards_in_the_namespaces_that_it_finds,
}

const OUR_TAINT: &str = "mountguard.io/failed-over";

/// The controller's account in a release of its own, with its roles and policies and no pod.
struct Account {
    home: Space,
    manifests: String,
}

impl Account {
    fn with(values: &str) -> Self {
        let home = Space::named(&lab::unique("mountguard"), "nobody");
        let chart = parse_all(&sh(&helm("template", &home.name, values)));
        let is_wanted = |it: &&Object| {
            it.name().contains("-controller")
                && ["Account", "Role", "Policy"].iter().any(|part| it.kind().contains(part))
        };
        let manifests: String = chart.iter().filter(is_wanted).map(|it| it.0.to_string()).collect();
        let created = try_sh_with("kubectl create -f -", &manifests);
        assert!(created.is_ok, "{}", created.stderr);
        Self { home, manifests }
    }

    /// Returns the answer, or else why there is none.
    fn send(&self, method: &str, path: &str, media: &str, body: &Value) -> Result<String, String> {
        let name = &self.home.name;
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", format!("application/{media}"))
            .header("impersonate-user", format!("system:serviceaccount:{name}:{name}-controller"));
        let request = request.body(body.to_string().into_bytes()).unwrap();
        lab::RUNTIME.block_on(api::client().request_text(request)).map_err(|it| it.to_string())
    }

    /// In its own namespace. It takes `VERB GROUP/RESOURCE[/SUBRESOURCE]`.
    fn may(&self, request: &str) -> bool {
        self.may_in(&self.home.name, request)
    }

    fn may_in(&self, namespace: &str, request: &str) -> bool {
        let mut words = request.split([' ', '/']);
        let [verb, group, resource, subresource] = std::array::from_fn(|_| words.next());
        let what = json!({
            "verb": verb, "group": group, "resource": resource, "subresource": subresource,
            "namespace": namespace, "name": "any",
        });
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let answer =
            self.send("POST", path, "json", &json!({"spec": {"resourceAttributes": what}}));
        serde_json::from_str::<Value>(&answer.unwrap()).unwrap()["status"]["allowed"] == true
    }

    /// Why a dry run of it is denied. A list is a JSON patch.
    fn denial(&self, target: &str, patch: &Value) -> Option<String> {
        let kind = if patch.is_array() { "json" } else { "strategic-merge" };
        self.send("PATCH", &format!("{target}?dryRun=All"), &format!("{kind}-patch+json"), patch)
            .err()
    }

    /// Asserts that it is denied with these words, or else allowed.
    #[track_caller]
    fn check(&self, target: &str, patch: &Value, expected: Option<&str>) {
        match (self.denial(target, patch), expected) {
            (None, None) => {}
            (Some(denial), Some(words)) if denial.contains(words) => {}
            (denial, _) => panic!("{target} {patch}: {denial:?}, not {expected:?}"),
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        try_sh_with("kubectl delete --wait=false -f -", &self.manifests);
    }
}

fn helm(command: &str, name: &str, values: &str) -> String {
    let chart = lab::source("deploy/chart");
    format!("helm {command} {name} '{chart}' -n {name} --set image.registry=localhost,{values}")
}

fn driver_in(key: &str, namespace: &str) -> String {
    format!("sidecar.drivers.{key}.enabled=true,sidecar.drivers.{key}.namespace={namespace}")
}

fn the_controller_may_change_only_its_own_marks() {
    check_marks("off", [Some("no field"); 2]);
    check_marks("fenced", [Some("a phase only"), Some("only shrink")]);
}

#[rustfmt::skip]
fn check_marks(failover: &str, [phase, in_use]: [Option<&str>; 2]) {
    let account = Account::with(&format!("controller.sickNode=move,controller.failover={failover}"));
    let space = &account.home;
    let taint = |key: &str, effect: &str| json!({"key": key, "effect": effect});
    let taints = [taint("paper", "NoSchedule"), taint("mountguard.io/old", "NoSchedule")];
    let node = PaperNode::with(json!({"spec": {"taints": taints}}));
    let idle = || pod("app").spec(json!({"schedulerName": "nobody", "nodeSelector": {"pool": "none"}}));
    space.create(&idle());
    for kind in ["ReplicaSet", "StatefulSet", "DaemonSet"] {
        space.create(&workload(kind, &kind.to_lowercase(), idle()));
    }
    // Until then its own controller may write a status that lacks the conditions below.
    until("the StatefulSet to settle", || space.get("StatefulSet", "statefulset")["status"]["replicas"] == 1);
    for source in ["mountguard-controller", "kubelet"] {
        let about = json!({"kind": "Pod", "name": "app", "namespace": space.name});
        space.create(&Object::new("Event", source).with(json!({"involvedObject": about, "source": {"component": source}})));
    }

    let conditions = |list: Value| json!({"status": {"conditions": list}});
    let set = |r#type: &str, status: &str| conditions(json!([{"type": r#type, "status": status}]));
    let remove = |r#type: &str| conditions(json!([{"type": r#type, "$patch": "delete"}]));
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let add_taint = |key, effect| json!([{"op": "add", "path": "/spec/taints/-", "value": taint(key, effect)}]);
    let lift_taint = |place: u8| json!([{"op": "remove", "path": format!("/spec/taints/{place}")}]);
    let (field, condition, annotation) = (Some("no field"), Some("/ conditions"), Some("/ annotations"));

    let url = |kind: &str, name: &str| format!("{}/{name}", api::collection(kind, &space.name));
    let mut cases = Vec::new();
    for (kind, name, own_field, closed) in [
        ("Pod", "app", json!({"phase": "Failed"}), phase),
        ("Node", &node.name, json!({"volumesInUse": ["a"]}), in_use),
        ("ReplicaSet", "replicaset", json!({"replicas": 7}), field),
        ("StatefulSet", "statefulset", json!({"replicas": 7}), field),
        ("DaemonSet", "daemonset", json!({"numberMisscheduled": 7}), field),
    ] {
        let before = conditions(json!([{"type": "Theirs", "status": "True"}, {"type": "mountguard.io/Old", "status": "True"}]));
        space.patch(kind, &format!("{name}/status"), &before);
        space.patch(kind, name, &annotate("theirs", json!("1")));
        cases.extend([
            (set("mountguard.io/New", "True"), None),
            (set("mountguard.io/Old", "False"), None),
            (remove("mountguard.io/Old"), None),
            (set("Other", "True"), condition),
            (set("Theirs", "False"), condition),
            (remove("Theirs"), condition),
            (json!({"status": own_field}), closed),
            (json!({"metadata": {"labels": {"mountguard.io/sidecar": "node"}}}), field),
            (json!({"metadata": {"finalizers": ["mountguard.io/hold"]}}), field),
            (annotate("theirs", Value::Null), annotation),
            (annotate("mountguard.io/state", json!("1")), annotation.filter(|_| kind != "Node")),
        ].map(|(patch, denial)| (url(kind, name) + "/status", patch, denial)));
    }
    let (node, [ours, theirs]) = (url("Node", &node.name), ["mountguard-controller", "kubelet"].map(|it| url("Event", it)));
    cases.extend([
        (&node, add_taint("mountguard.io/sick", "NoSchedule"), None),
        (&node, lift_taint(1), None),
        (&node, add_taint("mountguard.io/sick", "NoExecute"), Some("/ taints")),
        (&node, add_taint("other", "NoSchedule"), Some("/ taints")),
        (&node, lift_taint(0), Some("/ taints")),
        (&node, json!({"spec": {"unschedulable": true}}), field),
        (&node, json!({"metadata": {"labels": null}}), field),
        (&ours, json!({"count": 2}), None),
        (&theirs, json!({"source": {"component": "mountguard-controller"}}), Some("its own Events")),
    ].map(|(target, patch, denial)| (target.clone(), patch, denial)));

    until("the policy to be in force", || account.denial(&node, &lift_taint(0)).is_some_and(|it| it.contains("/ taints")));
    for (target, patch, expected) in cases {
        account.check(&target, &patch, expected);
    }
    // Nobody else is held to it.
    api::request("PATCH", &node, &json!({"spec": {"unschedulable": true}})).ok();
}

fn the_controller_may_change_a_pod_only_to_release_it() {
    ["off", "proven"].into_iter().for_each(check_release);
}

#[rustfmt::skip]
fn check_release(failover: &str) {
    const THEIRS: &str = "example.com/quota";
    let account = Account::with(&format!("rwo=queue,controller.failover={failover}"));
    let space = &account.home;
    let add = |name: &str, gates: &[&str], selector: Value| {
        let gates: Vec<_> = gates.iter().map(|it| json!({"name": it})).collect();
        let created = pod(name).spec(json!({"schedulerName": "nobody", "schedulingGates": gates, "nodeSelector": selector}));
        space.create(&created);
        format!("{}/{name}", api::collection("Pod", &space.name))
    };
    let pool = || json!({"pool": "a"});
    let (ours, both) = (add("ours", &[GATE], Value::Null), add("both", &[GATE, THEIRS], pool()));
    let (theirs, free) = (add("theirs", &[THEIRS], pool()), add("free", &[], pool()));
    let status = |pod: &str| format!("{pod}/status");

    let lift = |gate: &str| Object(json!({"spec": {"schedulingGates": [{"name": gate, "$patch": "delete"}]}}));
    let nominate = || Object(json!({"status": {"nominatedNodeName": "node-1"}}));
    let (field, gate, selector, nomination) = (Some("no field"), Some("only the gate"), Some("a nodeSelector"), Some("nominate"));

    until("the policy to be in force", || account.denial(&both, &lift(THEIRS).0).is_some_and(|it| it.contains("only the gate")));
    for (target, patch, expected) in [
        (&ours, lift(GATE), None),
        (&both, lift(GATE), None),
        (&ours, lift(GATE).pinned("node-1"), None),
        (&both, lift(GATE).pinned("node-1"), None),
        (&status(&ours), nominate(), None),
        (&theirs, lift(THEIRS), gate),
        (&both, Object(json!({"spec": {"schedulingGates": null}})), gate),
        (&ours, Object(json!({})).pinned("node-1"), selector),
        (&theirs, Object(json!({})).pinned("node-1"), selector),
        (&ours, lift(GATE).spec(json!({"nodeSelector": {"disk": "ssd"}})), selector),
        (&status(&theirs), nominate(), nomination),
        (&status(&free), nominate(), nomination),
        (&ours, lift(GATE).spec(json!({"containers": [{"name": "main", "image": "other"}]})), field),
        (&free, Object(json!({"spec": {"containers": [{"name": "main", "image": "other"}]}})), field),
        (&free, Object(json!({"spec": {"activeDeadlineSeconds": 1}})), field),
        (&ours, lift(GATE).label("app", "other"), field),
        (&ours, lift(GATE).annotation(TICKET, "{}"), Some("/ annotations")),
    ] {
        account.check(target, &patch.0, expected);
    }
}

fn the_controller_may_write_only_mountguards_leases() {
    let account = Account::with("rwo=queue");
    let leases = api::collection("Lease", &account.home.name);
    let denials = |name: &str| {
        let (lease, path) = (Object::new("Lease", name), format!("{leases}/{name}?dryRun=All"));
        api::delete("Lease", &account.home.name, name);
        let create = account.send("POST", &format!("{leases}?dryRun=All"), "json", &lease.0);
        let stored = account.home.create(&lease).body;
        let update = account.send("PUT", &path, "json", &stored);
        let delete = account.send("DELETE", &path, "json", &json!({"dryRun": ["All"]}));
        [create, update, delete].map(Result::err)
    };
    until("each write of another's Lease to be denied", || {
        let is_denied = |it: &String| it.contains("only mountguard's Leases");
        denials("theirs").iter().all(|it| it.as_ref().is_some_and(is_denied))
    });
    for name in
        ["mountguard-turn-0a", "mountguard-0a", &format!("{}-controller", account.home.name)]
    {
        assert_eq!(denials(name), [None, None, None], "{name}");
    }
}

#[rustfmt::skip]
fn the_controller_may_free_volumes_only_as_a_failover_does() {
    let [on, off] = ["proven", "off"].map(|it| Account::with(&format!("controller.failover={it}")));
    let node = |taint: &str, ready: &str| PaperNode::with(json!({
        "spec": {"taints": [{"key": "paper", "effect": "NoSchedule"}, {"key": taint, "effect": "NoSchedule"}]},
        "status": {"conditions": [{"type": "Ready", "status": ready}], "volumesInUse": ["a", "b"]},
    }));
    let status = |node: &PaperNode| format!("/api/v1/nodes/{}/status", node.name);
    let silent = node(OUR_TAINT, "Unknown");
    let dead = status(&silent);
    let in_use = |list: Value| json!({"status": {"volumesInUse": list}});
    let shrink = Some("only shrink");

    for (account, words) in [(&on, "only shrink"), (&off, "no field")] {
        until("the policy to be in force", || account.denial(&dead, &in_use(json!(["c"]))).is_some_and(|it| it.contains(words)));
    }
    off.check(&dead, &in_use(json!(["a"])), Some("no field"));
    // Made last, since Kubernetes will call them unreachable too.
    let nodes = [node("mountguard.io/other", "Unknown"), node(OUR_TAINT, "False"), node(OUR_TAINT, "True")];
    let [untainted, unready, ready] = nodes.each_ref().map(status);
    for (target, patch, expected) in [
        (&dead, in_use(json!(["a"])), None),
        (&dead, in_use(json!([])), None),
        (&dead, in_use(json!(["a", "b", "c"])), shrink),
        (&untainted, in_use(json!(["a"])), shrink),
        (&unready, in_use(json!(["a"])), shrink),
        (&ready, in_use(json!([])), shrink),
        (&dead, json!({"status": {"volumesAttached": [{"name": "a", "devicePath": ""}]}}), Some("no field")),
        (&dead, json!({"status": {"phase": "Terminated"}}), Some("a phase only")),
        (&unready, json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}), Some("/ conditions")),
    ] {
        on.check(target, &patch, expected);
    }
}

#[rustfmt::skip]
fn the_controller_may_fail_and_delete_pods_only_as_a_failover_does() {
    const OURS: &str = "FailoverByMountguard";
    let [on, off] = ["fenced,controller.sickNode=move", "off"].map(|it| Account::with(&format!("controller.failover={it}")));
    let (space, node) = (&on.home, PaperNode::with(json!({})));
    // The garbage collector cannot look up an owner of this group, so it leaves the pod.
    let owned = |kind: &str, pod: Object| pod.with(json!({"metadata": {"ownerReferences": [
        {"apiVersion": "example.com/v1", "kind": kind, "name": "db", "uid": "1", "controller": true},
    ]}}));
    let user = |name: &str| pod(name).claiming("data").on(&node.name);
    let mark = |phase: &str, status: &str, reason: &str| json!({"status": {
        "phase": phase, "conditions": [{"type": "DisruptionTarget", "status": status, "reason": reason}],
    }});
    let add = |pod: Object, status: &Value| {
        space.create(&pod);
        space.patch("Pod", &format!("{}/status", pod.name()), status);
        format!("{}/{}", api::collection("Pod", &space.name), pod.name())
    };
    let phase = |phase: &str| json!({"status": {"phase": phase}});
    let (running, fail) = (phase("Running"), mark("Failed", "True", OURS));
    let member = |name: &str, status: &Value| add(owned("StatefulSet", user(name)), status);
    let (db, evicted) = (member("db", &running), member("evicted", &mark("Running", "True", "DeletionByTaintManager")));
    let (marked, crashed, done) = (member("marked", &fail), member("crashed", &mark("Failed", "True", "Other")), member("done", &phase("Succeeded")));
    let (bare, daemon) = (add(user("bare"), &running), add(owned("DaemonSet", user("daemon")), &running));
    let stateless = add(owned("StatefulSet", pod("stateless").on(&node.name)), &running);
    let unplaced = add(owned("StatefulSet", unplaced("unplaced", "data")), &phase("Pending"));
    let (only_failed, condition) = (Some("a phase only"), Some("/ conditions"));
    let status = |pod: &str| format!("{pod}/status");

    for (account, words) in [(&on, "a phase only"), (&off, "no field")] {
        until("the policy to be in force", || account.denial(&status(&db), &phase("Failed")).is_some_and(|it| it.contains(words)));
    }
    off.check(&status(&db), &fail, Some("no field"));
    for (target, patch, expected) in [
        (&db, &fail, None),
        (&evicted, &fail, None),
        (&db, &mark("Succeeded", "True", OURS), only_failed),
        (&db, &mark("Failed", "False", OURS), only_failed),
        (&db, &mark("Failed", "True", "Other"), only_failed),
        (&db, &mark("Running", "True", OURS), condition),
        (&crashed, &fail, condition),
        (&marked, &running, only_failed),
        (&done, &fail, only_failed),
        (&bare, &fail, only_failed),
        (&daemon, &fail, only_failed),
        (&stateless, &fail, only_failed),
        (&unplaced, &fail, only_failed),
    ] {
        on.check(&status(target), patch, expected);
    }

    let dry = json!({"dryRun": ["All"], "gracePeriodSeconds": 0});
    on.send("DELETE", &marked, "json", &dry).unwrap();
    for pod in [&db, &evicted, &crashed, &bare] {
        let denial = on.send("DELETE", pod, "json", &dry).unwrap_err();
        assert!(denial.contains("may delete only"), "{pod}: {denial}");
    }
    // An eviction marks and deletes a pod too, but not as a request of ours.
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db"}});
    on.send("POST", &format!("{db}/eviction"), "json", &eviction).unwrap();
    assert!(space.get("Pod", "db")["metadata"]["deletionTimestamp"].is_string());
}

fn rights_to_taint_evict_and_delete_come_with_their_modes() {
    for (mode, taints, evicts, deletes) in [
        ("sickNode=report", false, false, false),
        ("sickNode=taint", true, false, false),
        ("sickNode=move", true, true, false),
        ("failover=proven", true, false, true),
    ] {
        let account = Account::with(&format!("controller.{mode}"));
        let of_nodes =
            |verb| account.may_in("kube-node-lease", &format!("{verb} coordination.k8s.io/leases"));
        until("its roles", || {
            account.may("create coordination.k8s.io/leases")
                && account.may("watch /pods")
                && of_nodes("get") == deletes
        });
        assert!(!of_nodes("update") && !of_nodes("list"), "{mode}");
        for (request, is_allowed) in [
            ("patch /nodes", taints),
            ("create /pods/eviction", evicts),
            ("get /secrets", false),
            ("get /pods/log", false),
            ("create /pods/portforward", false),
            ("delete /pods", deletes),
            ("delete storage.k8s.io/volumeattachments", deletes),
            ("patch storage.k8s.io/volumeattachments", false),
            ("deletecollection /pods", false),
            ("delete /nodes", false),
            ("delete /persistentvolumeclaims", false),
            ("patch /pods", true),
            ("update /pods", false),
            ("create /pods/binding", false),
            ("patch /pods/ephemeralcontainers", false),
            ("patch apps/statefulsets", false),
            ("deletecollection coordination.k8s.io/leases", false),
        ] {
            assert_eq!(account.may(request), is_allowed, "{mode}: {request}");
        }
    }
}

fn the_controller_forwards_ports_only_in_the_drivers_namespaces() {
    let (drivers, other) = (Space::unguarded(), Space::unguarded());
    for (is_known, refusal) in [(true, "cannot get resource"), (false, "drivers' namespaces")] {
        let driver = driver_in("ebs", &drivers.name);
        let account =
            Account::with(&format!("{driver},controller.driverNamespacesExist={is_known}"));
        // Only a request that is let through learns that there is no such pod.
        let answer = |space: &Space| {
            let path = api::collection("Pod", &space.name) + "/absent/portforward";
            account.send("GET", &path, "json", &Value::Null).unwrap_err()
        };
        until(refusal, || {
            answer(&other).contains(refusal) && answer(&drivers).contains("NotFound")
        });
    }
}

fn a_release_binds_port_forwards_in_the_namespaces_that_it_finds() {
    let present = Space::unguarded();
    let bindings = |second: &str| {
        let values = [driver_in("ebs", &present.name), driver_in("gcePd", second)].join(",");
        let install = helm("install --dry-run=server -o json", &lab::unique("mountguard"), &values);
        let release: Value = serde_json::from_str(&sh(&install)).unwrap();
        let objects = parse_all(release["manifest"].as_str().unwrap());
        let found = objects.iter().filter(|it| it.kind().ends_with("RoleBinding"));
        let found = found.filter(|it| it.name().ends_with("-sidecars"));
        json!(found.map(|it| &it.0["metadata"]["namespace"]).collect::<Vec<_>>())
    };
    assert_eq!(bindings("kube-public"), json!([present.name, "kube-public"]));
    assert_eq!(bindings("absent"), json!([null]));
}
