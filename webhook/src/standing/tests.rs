use axum::Router;
use axum::routing::get;
use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::after_base;
use mountguard_server::listener::serve_plain;
use tokio::net::TcpListener;

use super::Standing::{Early, Relieved, Unwell, Well, Withdrawn};
use super::*;

#[test]
fn what_its_peers_say_decides_where_an_unwell_replica_stands() {
    for (case, before, best_peer, is_stuck, expected) in [
        ("only this one is unwell", Well, Some(Health::Well), false, Relieved),
        ("an outage for all", Well, Some(Health::Unwell), false, Unwell),
        ("the outage reaches its peer", Relieved, Some(Health::Unwell), false, Unwell),
        ("no replica's watches work", Withdrawn, Some(Health::Unwell), true, Unwell),
        ("alone in an outage", Well, None, false, Unwell),
        ("alone, and the API server answers", Unwell, None, true, Withdrawn),
        ("its peer has been replaced", Relieved, None, false, Withdrawn),
    ] {
        assert_eq!(before.beside(best_peer, is_stuck), expected, "{case}");
    }
}

/// A program on loopback that gives this answer. Connections to it come from 127.0.0.1.
async fn saying(host: u8, answer: &'static str) -> SocketAddr {
    let listener = TcpListener::bind(SocketAddr::from(([127, 0, 0, host], 0))).await.unwrap();
    let address = listener.local_addr().unwrap();
    let routes = Router::new().route(PATH, get(async move || answer));
    tokio::spawn(serve_plain(listener, routes));
    address
}

#[tokio::test]
async fn only_another_replicas_word_counts() {
    let (well, unwell) = (saying(2, "well").await, saying(3, "unwell").await);
    let (ourselves, stranger) = (saying(1, "unwell").await, saying(4, "ok").await);
    assert_eq!(peers::best_of(vec![unwell, well, stranger]).await, Some(Health::Well));
    assert_eq!(peers::best_of(vec![unwell, stranger]).await, Some(Health::Unwell));
    assert_eq!(peers::best_of(vec![ourselves, stranger]).await, None);
}

#[tokio::test]
async fn a_replica_without_an_index_sends_reviews_back_only_if_a_peer_can_answer() {
    for (peer, expected) in [("well", Early), ("unwell", Well)] {
        let (server, peers) = (ApiServer::with(after_base(&[]), 1), vec![saying(2, peer).await]);
        server.set_link(Link::Cut);
        let client = Client::new(server.client(), Duration::from_mins(1));
        let (index, monitor) = (Index::watch(&client, Store::default()), Arc::<Monitor>::default());
        let running = monitor.clone();
        tokio::spawn(async move { running.run(&client, &index, || peers.clone()).await });
        assert_eq!(monitor.fresh_standing().await, expected, "{peer}");

        server.set_link(Link::Open);
        let mut checks = monitor.standing.subscribe();
        timeout(Duration::from_mins(1), checks.wait_for(|it| *it == Well)).await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_replica_outstays_an_outage_but_not_its_own_frozen_watches() {
    for (link, expected) in [
        (Link::Cut, Unwell),
        (Link::Silent, Unwell),
        (Link::Failing, Unwell),
        (Link::WatchesFrozen, Withdrawn),
    ] {
        let server = ApiServer::with(after_base(&[]), 1);
        let client = Client::new(server.client(), Duration::from_mins(1));
        let (index, monitor) = (Index::watch(&client, Store::default()), Arc::<Monitor>::default());
        let running = monitor.clone();
        tokio::spawn(async move { running.run(&client, &index, Vec::new).await });
        let after = async |seconds| {
            let mut seen = Vec::new();
            for _ in 0..seconds {
                sleep(Duration::from_secs(1)).await;
                seen.push(monitor.standing());
            }
            seen.dedup();
            seen
        };
        assert_eq!(after(60).await, [Well]);
        server.set_link(link);
        assert_eq!(after(60).await.last(), Some(&expected), "{link:?}");
        server.set_link(Link::Open);
        let recovery = after(60).await;
        assert!(recovery == [Well] || recovery == [expected, Well], "{link:?}: {recovery:?}");
    }
}
