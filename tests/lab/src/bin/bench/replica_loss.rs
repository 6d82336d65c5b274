//! How many claims get two pods when one of the chart's two replicas is lost, and it fails open.

use std::time::{Duration, Instant};

use futures::future::join_all;
use itertools::Itertools;
use mountguard_lab::install::{self, NAMESPACE, WEBHOOK_PODS};
use mountguard_lab::kill::signal_container;
use mountguard_lab::lab::RUNTIME;
use mountguard_lab::objects::{claim, unplaced};
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::{api, lab};
use rustix::process::Signal;

use crate::report::table;

const CLAIMS: u32 = 40;
const ONE_CLAIM_EVERY: Duration = Duration::from_millis(250);
const ROUNDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    Deleted,
    Killed,
    Paused,
}

pub(crate) fn run() {
    install::chart("");
    let columns = ["The replica is", "Claims with two pods", "The last, s after the loss"];
    table(&format!("Two creates at once on each of {CLAIMS} claims, {ROUNDS} times"), &columns);
    for loss in [Loss::Deleted, Loss::Killed, Loss::Paused] {
        let rounds = [(); ROUNDS].map(|()| round(loss));
        let counts = rounds.iter().map(Vec::len).sorted().join(", ");
        let last = rounds.iter().flatten().max().map(|it| format!("{:.1}", it.as_secs_f64()));
        println!("| {loss:?} | {counts} | {} |", last.unwrap_or_default());
    }
}

/// Returns how long after the loss each claim that doubled had its pods created.
fn round(loss: Loss) -> Vec<Duration> {
    let replicas = || api::list("Pod", NAMESPACE, WEBHOOK_PODS);
    until("two ready replicas", || replicas().iter().map(api::is_ready).eq([true; 2]));
    let (space, victim) = (Space::guarded_by("chart"), api::name_of(&replicas()[0]).to_owned());
    // This also leaves the API server with open connections to both.
    assert!(contend(&space, 8, || {}).is_empty(), "a claim doubled with both replicas");

    let doubled = contend(&space, CLAIMS, || match loss {
        Loss::Deleted => drop(api::delete("Pod", NAMESPACE, &victim).ok()),
        Loss::Killed => signal_container(NAMESPACE, &victim, "webhook", Signal::KILL),
        Loss::Paused => signal_container(NAMESPACE, &victim, "webhook", Signal::STOP),
    });
    if loss == Loss::Paused {
        signal_container(NAMESPACE, &victim, "webhook", Signal::CONT);
    }
    // A second crash of one pod would have the kubelet back off.
    api::delete("Pod", NAMESPACE, &victim);
    until("it to be replaced", || api::get("Pod", NAMESPACE, &victim).is_none());
    doubled
}

fn contend(space: &Space, claims: u32, first: impl FnOnce()) -> Vec<Duration> {
    let names = (0..claims).map(|_| lab::unique("data")).collect_vec();
    space.create_at_once(&names.iter().map(|name| claim(name)).collect_vec());
    let path = api::collection("Pod", &space.name);
    first();
    let began = Instant::now();
    let contest = async |(turn, name): (u32, &String)| {
        let due = ONE_CLAIM_EVERY * turn;
        tokio::time::sleep_until((began + due).into()).await;
        let pods = ["a", "b"].map(|it| unplaced(&format!("{name}-{it}"), name));
        let replies = join_all(pods.iter().map(|pod| api::send("POST", &path, &pod.0))).await;
        let rejections = replies.iter().filter(|it| !it.is_ok()).map(api::Reply::rejection);
        let rejections = rejections.collect_vec();
        assert!(rejections.len() < 2, "{name} got no pod: {rejections:?}");
        rejections.is_empty().then_some(due)
    };
    RUNTIME.block_on(join_all((0..).zip(&names).map(contest))).into_iter().flatten().collect()
}
