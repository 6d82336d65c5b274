use std::time::Duration;

use mountguard_diagnosis::{self as diagnosis, diagnose};
use mountguard_fixtures::api_server::{ApiServer, Link, now};
use mountguard_fixtures::objects::{Json, after_base, pod};
use mountguard_model::{Kind, Name, ObjectRef};
use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::store::Store;

fn watch<C: Cache + Send + Sync + 'static>(server: &ApiServer, cache: C) -> Index<C> {
    Index::watch(&Client::new(server.client(), Duration::from_mins(1)), cache)
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

fn pods(index: &Index<Store>) -> Vec<Name> {
    index.read().cache.names(Kind::Pod).collect()
}

#[tokio::test(start_paused = true)]
async fn a_quiet_cluster_stays_current_and_a_silent_link_does_not() {
    let server = ApiServer::with(after_base(&[]), 1);
    let index = watch(&server, Store::default());
    assert!(!index.read().has_synced());
    pass(300).await;
    assert!(index.read().is_current());
    server.set_link(Link::Silent);
    pass(31).await;
    assert!(index.read().has_synced() && !index.read().is_current());
}

#[tokio::test(start_paused = true)]
async fn after_a_gap_in_history_it_lists_again_and_forgets_what_has_gone() {
    let server = ApiServer::with(after_base(&[pod("old")]), 1);
    let index = watch(&server, Store::default());
    pass(2).await;
    server.set_link(Link::Cut);
    pass(1).await;
    server.delete(&pod("old"));
    server.put(&pod("new"));
    server.compact();
    assert_eq!(pods(&index), [Name::new("shop", "old")]);

    server.set_link(Link::Open);
    pass(15).await;
    assert_eq!(pods(&index), [Name::new("shop", "new")]);
    assert!(index.read().cache.has_departed("uid-old"));
}

#[tokio::test(start_paused = true)]
async fn a_diagnosis_follows_the_watches() {
    let stuck = pod("db").volumes(json!([])).on("n1").phase("Pending");
    let server = ApiServer::with(after_base(std::slice::from_ref(&stuck)), 1);
    let index = watch(&server, diagnosis::Index::live());
    let causes = async || {
        pass(1).await;
        let found = diagnose(&index.read().cache, &ObjectRef::new(Kind::Pod, "shop", "db"), now());
        found.causes.iter().map(|it| (it.cause.id, it.variant)).collect::<Vec<_>>()
    };
    let event = |message: &str| {
        let about = json!({"kind": "Pod", "name": "db", "uid": "uid-db"});
        Json::new("Event", "shop", "db.1")
            .with(json!({"involvedObject": about, "message": message}))
    };
    assert_eq!(causes().await, [("unknown", None)]);
    server.put(&event(r#"secret "tls" not found"#));
    assert_eq!(causes().await, [("secret-not-found", None)]);
    server.put(&event(r#"configmap "app" not found"#));
    assert_eq!(causes().await, [("configmap-not-found", None)]);
    server.delete(&event(""));
    server.put(&stuck.clone().claiming("typo"));
    assert_eq!(causes().await, [("claim-not-found", None)]);
    server.put(&stuck.phase("Running"));
    assert_eq!(causes().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_panics_is_reported_and_one_that_cannot_connect_is_not() {
    struct Brittle;
    impl Cache for Brittle {
        const PODS: &str = "";
        fn takes(kind: Kind) -> bool {
            kind == Kind::Pod
        }
        fn apply(&mut self, _: mountguard_model::Object) {
            panic!("a bug");
        }
        fn remove(&mut self, _: &ObjectRef) {}
        fn names(&self, _: Kind) -> Box<dyn Iterator<Item = Name> + '_> {
            Box::new(std::iter::empty())
        }
    }
    let server = ApiServer::with([pod("db")], 1);
    server.set_link(Link::Cut);
    let client = Client::new(server.client(), Duration::from_mins(1));
    let _index = Index::watch(&client, Brittle);
    let ended = || tokio::time::timeout(Duration::from_mins(5), client.tasks.first_to_end());
    assert!(ended().await.is_err());
    server.set_link(Link::Open);
    assert_eq!(ended().await, Ok("pods"));
}
