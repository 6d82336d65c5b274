//! The duty itself in two leaders at once, which are paused and killed, behind watches that stall.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use mountguard_fixtures::api_server::{ApiServer, Link};
use mountguard_fixtures::objects::*;
use mountguard_model::Pod;
use tokio::time::{sleep, timeout};

use crate::queue;
use crate::testing::{DEFAULTS, leader};

const SEEDS: u64 = 20;
const PODS: i64 = 8;
const CLAIMS: [&str; 3] = ["a=queue", "b=queue", "c=colocate"];

async fn replica(server: &ApiServer, mut rng: Rng, is_calm: &Cell<bool>) {
    loop {
        let context = leader(server, DEFAULTS).await;
        let mut duty = pin!(queue::run(&context));
        while rng.u8(..12) > 0 || is_calm.get() {
            drop(timeout(Duration::from_millis(rng.u64(..400)), &mut duty).await);
            sleep(Duration::from_millis(if is_calm.get() { 0 } else { rng.u64(..3).pow(2) * 200 }))
                .await;
        }
    }
}

/// Those that are past the gate and have not stopped. They are never two, or never apart.
fn holders(server: &ApiServer, seed: u64) -> Vec<(Json, Pod)> {
    let pods = server.list("pods").into_iter().map(Json).map(|it| (it.clone(), it.parse::<Pod>()));
    let live = pods.filter(|(_, it)| !it.has_our_gate() && !it.has_stopped()).collect_vec();
    let on = |claim| {
        live.iter().map(|it| &it.1).filter(move |it| it.claims().any(|(_, it)| it.name == claim))
    };
    assert!(on("a").count() < 2 && on("b").count() < 2, "seed {seed}: two holders");
    assert!(on("c").filter_map(Pod::node).all_equal(), "seed {seed}: two nodes");
    live
}

fn advance(server: &ApiServer, (json, pod): (Json, Pod), rng: &mut Rng) {
    if pod.node().is_none() {
        let pinned = pod.spec.node_selector.get(HOST).map(|it| it.replace("host-", "n"));
        server.put(&json.running_on(&pinned.unwrap_or_else(|| format!("n{}", rng.u8(1..=3)))));
    } else if !pod.metadata.is_terminating() {
        server.put(&json.terminating());
    } else {
        server.put(&json.clone().phase("Failed"));
        rng.bool().then(|| server.delete(&json));
    }
}

async fn story(server: &ApiServer, mut rng: Rng, is_calm: &Cell<bool>, seed: u64) {
    let mut made = 0;
    for step in 0..1000 {
        sleep(Duration::from_millis(rng.u64(..300))).await;
        is_calm.set(step >= 100);
        let is_frozen = !is_calm.get() && step / 10 % 2 == 1;
        server.set_link(if is_frozen { Link::WatchesFrozen } else { Link::Open });
        if made < PODS && rng.u8(..4) == 0 {
            let count = rng.usize(1..=2);
            server.put(&gated(&format!("p{made}"), -made, &rng.choose_multiple(CLAIMS, count)));
            made += 1;
        }
        if let Some(holder) = rng.choice(holders(server, seed)).filter(|_| rng.bool()) {
            advance(server, holder, &mut rng);
        }
        if made == PODS && super::gated_pods(server).is_empty() {
            return;
        }
    }
    panic!("seed {seed}: {} stranded", super::gated_pods(server));
}

#[test]
fn never_two_holders_and_nobody_is_stranded() {
    for seed in 0..SEEDS {
        let claims = CLAIMS
            .map(|it| it.split_once('=').unwrap())
            .map(|(name, mode)| [claim_under(name, mode), volume(name)]);
        // A thread for each, since the paused time of day belongs to its thread.
        let run = move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .start_paused(true)
                .build();
            runtime.unwrap().block_on(async {
                let (server, is_calm) =
                    (ApiServer::with(after_base(&claims.concat()), seed), Cell::new(false));
                let mut rng = Rng::with_seed(seed);
                tokio::select! {
                    biased;
                    () = story(&server, rng.fork(), &is_calm, seed) => {}
                    () = Box::pin(replica(&server, rng.fork(), &is_calm)) => {}
                    () = Box::pin(replica(&server, rng.fork(), &is_calm)) => {}
                }
            });
        };
        std::thread::spawn(run).join().unwrap();
    }
}
