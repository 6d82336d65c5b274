//! A one-replica Deployment that names no strategy rolls out under `queue`.

use mountguard_lab::api;
use mountguard_lab::objects::{Object, disk, workload};
use mountguard_lab::space::Space;
use mountguard_lab::writer::{Log, writer};

use super::steps::{MODE, assert_no_rejection_or_multi_attach, await_replaced, under};
use crate::fixes::steps::Chart;
use crate::shared::installed;

crate::harness::tests! {
    Kubelets: with_kubectl_to_another_node,
    Kubelets: with_helm_where_the_claim_is_in_the_same_release,
}

fn with_kubectl_to_another_node() {
    let space = under("queue");
    let mut holder = serde_json::Value::Null;
    for node in ["node-1", "node-2"] {
        let db = workload("Deployment", "db", writer("db", &["data"]).pinned(node));
        assert!(space.apply(&db, "").is_ok);
        space.kubectl("rollout status deployment/db --timeout 150s");
        holder = await_replaced(&space, "db", &holder);
    }
    let log = Log::through(&space, api::name_of(&holder), "data");
    assert_eq!((log.turns().len(), log.nodes()), (2, vec!["node-1", "node-2"]));
    assert_no_rejection_or_multi_attach(&space);
}

fn with_helm_where_the_claim_is_in_the_same_release() {
    let in_the_namespace = under("queue");
    let release = |space: &Space, claim: &Object| {
        let chart = Chart::new();
        // The second changes nothing, and each after it moves the pod.
        for node in ["node-1", "node-1", "node-2", "node-1"] {
            let db = workload("Deployment", "db", writer("db", &["own"]).pinned(node));
            chart.upgrade_with(space, &[claim, &db], "--wait --timeout 150s");
        }
        let log = Log::through(space, api::name_of(&space.await_pods("app=db", 1)[0]), "own");
        assert_eq!((log.turns().len(), log.nodes()), (3, vec!["node-1", "node-2", "node-1"]));
        assert_no_rejection_or_multi_attach(space);
    };
    let on_the_claim = installed();
    std::thread::scope(|scope| {
        scope.spawn(|| release(&in_the_namespace, &disk("own")));
        release(&on_the_claim, &disk("own").annotation(MODE, "queue"));
    });
}
