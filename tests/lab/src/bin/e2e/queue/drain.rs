//! A drain, under both modes.

use mountguard_lab::api;
use mountguard_lab::objects::workload;
use mountguard_lab::process::{Process, sh, try_sh};
use mountguard_lab::wait::until;
use mountguard_lab::writer::{Log, writer};
use serde_json::json;

use super::steps::{await_blocked, await_replaced, await_together, node_of, replicas_apart, under};

crate::harness::tests! {
    Kubelets Alone: replicas_move_together_and_writers_do_not_overlap,
    Kubelets Long: one_that_waits_on_a_disruption_budget_is_reported_with_the_way_out,
}

/// So that a failure does not leave the next tests with one node.
pub(crate) struct Cordon<'a>(pub &'a str);

impl Drop for Cordon<'_> {
    fn drop(&mut self) {
        try_sh(&format!("kubectl uncordon {}", self.0));
    }
}

fn replicas_move_together_and_writers_do_not_overlap() {
    let (web, leaving, staying) = (under("colocate"), under("queue"), under("queue"));
    web.create(&replicas_apart());
    let node = &await_together(&web);
    let there =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let preferred = json!([{"weight": 100, "preference": there}]);
    let drawn = json!({"preferredDuringSchedulingIgnoredDuringExecution": preferred});
    let db = || writer("db", &["data"]);
    leaving.create(&workload(
        "Deployment",
        "db",
        db().spec(json!({"affinity": {"nodeAffinity": drawn}})),
    ));
    staying.create(&workload("Deployment", "db", db().pinned(node)));
    let old = [&leaving, &staying].map(|it| it.await_pods("app=db", 1).remove(0));
    assert_eq!(node_of(&old[0]), node);

    let cordon = Cordon(node);
    sh(&format!("kubectl drain {node} --timeout 150s --pod-selector 'app in (web,db)'"));
    let other = &await_together(&web);
    assert_ne!(other, node);
    let moved = await_replaced(&leaving, "db", &old[0]);
    drop(cordon);
    let returned = await_replaced(&staying, "db", &old[1]);

    for (space, new, next) in [(&leaving, moved, other), (&staying, returned, node)] {
        let log = Log::through(space, api::name_of(&new), "data");
        assert_eq!((log.turns().len(), log.nodes()), (2, vec![&**node, next]));
        assert_eq!(space.events("FailedCreate"), [""; 0]);
    }
    assert_eq!(web.events("FailedCreate"), [""; 0]);
}

fn one_that_waits_on_a_disruption_budget_is_reported_with_the_way_out() {
    let space = under("colocate");
    space.create(&replicas_apart());
    let node = &await_together(&space);
    space.kubectl("create poddisruptionbudget web --selector app=web --min-available 1");
    until("the budget to count", || {
        space.kubectl("get pdb web -o jsonpath={.status.disruptionsAllowed}") == "3"
    });

    let _cordon = Cordon(node);
    let mut drain = Process::start("kubectl", ["drain", node, "--pod-selector", "app=web"]);
    let holders = || {
        let mut pods = space.list("Pod", "app=web");
        pods.retain(|it| it["spec"]["nodeName"] == **node);
        pods
    };
    until("all but one to be evicted", || holders().len() == 1);
    let last = api::name_of(&holders()[0]).to_owned();
    let said = await_blocked(&space, "web-", &format!("pod/{last}"));
    assert!(said.contains("cordoned") && said.contains("delete"), "{said}");

    space.stop(&last);
    assert!(drain.exit().success());
    assert_ne!(&await_together(&space), node);
}
