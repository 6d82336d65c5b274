//! The webhook against OPA, and against its own server with an empty handler.

pub(crate) mod load;
mod replay;
mod servers;

use std::time::Duration;

use base64::prelude::*;
use mountguard_lab::usage;
use serde_json::{Value, json};

use self::load::{Tally, review};
use self::replay::Replay;
use self::servers::{Host, Server, await_lists};
use crate::report::{at_least, at_most, table};
use crate::world::{self, World};

const DISTINCT_REVIEWS: usize = 1000;
const CHECKED_REJECTIONS: usize = 50;
const ROUNDS: usize = 10;
const ROUND: Duration = Duration::from_millis(500);

pub(crate) fn run() {
    let host = Host::new();
    eprintln!("loading {} pods into each server", World::LARGEST.pods);
    let replays = [World::LARGEST, World::TENTH]
        .map(|world| Replay::start(world, world.sample(CHECKED_REJECTIONS)));
    let opa = host.opa(World::LARGEST);
    let [ours, tenth] = replays.each_ref().map(|replay| host.ours(replay));
    let [mut ours, mut tenth, mut empty] =
        [ours, tenth, host.empty()].map(|it| host.connect(it, ""));
    let mut opa = host.connect(opa, "/v0/data/mountguard");
    for server in [&mut ours, &mut opa] {
        check_rejections(server);
    }

    let (mut against_opa, mut against_itself) = (Vec::new(), Vec::new());
    for (route, kind) in [("/mutate", "Mutation"), ("/validate", "Verdict from the index")] {
        for kilobytes in [3, 30] {
            let name = format!("{kind}, {kilobytes} KB");
            eprintln!("measuring: {name}");
            let entrants = [
                (&mut ours, World::LARGEST, true),
                (&mut opa, World::LARGEST, true),
                (&mut tenth, World::TENTH, true),
                (&mut empty, World::LARGEST, false),
            ];
            let [mut ours, mut opa, tenth, empty] = race(entrants, route, kilobytes * 1000);
            let (speed, peer) = (ours.per_second(), opa.per_second());
            let [p99, peer_p99] =
                [&mut ours, &mut opa].map(|it| it.latencies.percentile(99) / 1000.0);
            against_opa.push(format!(
                "| {name} | {speed:.0} | {peer:.0} | {} | {p99:.2} | {peer_p99:.1} | {} |",
                at_least(speed / peer, 15.0),
                at_most(p99 / peer_p99, 0.1),
            ));
            let [full, tenth, empty] = [ours, tenth, empty].map(|it| it.cpu_per_review());
            against_itself.push(format!(
                "| {name} | {full:.1} | {empty:.1} | {} | {tenth:.1} | {} |",
                at_least(empty / full, 0.7),
                at_most(full / tenth, 1.1),
            ));
        }
    }
    let columns = [
        "Review",
        "Ours, a second",
        "OPA's",
        "Ratio (≥ 15)",
        "Our p99, ms",
        "OPA's",
        "Ratio (≤ 0.1)",
    ];
    table("Against OPA", &columns);
    println!("{}", against_opa.join("\n"));
    let columns = [
        "Review",
        "CPU, µs",
        "Empty handler",
        "Share of its speed (≥ 0.7)",
        "A tenth of the pods",
        "Ratio (≤ 1.1)",
    ];
    table("Against itself", &columns);
    println!("{}", against_itself.join("\n"));

    eprintln!("listing everything again");
    for (replay, server) in replays.iter().zip([&ours, &tenth]) {
        replay.force_relist();
        await_lists(&server.process, 2);
    }
    let [ours, tenth, opa] = [ours, tenth, opa].map(|server| usage::peak(server.process.id()));
    table("Peak memory, MiB", &["Ours", "OPA's", "Ratio (≤ 0.2)", "Ours, a tenth of the pods"]);
    println!("| {ours:.0} | {opa:.0} | {} | {tenth:.0} |", at_most(ours / opa, 0.2));
}

/// Takes turns, so that a slow moment of the machine hits all alike. The flag says who is checked.
fn race<const N: usize>(
    entrants: [(&mut Server, World, bool); N],
    route: &str,
    bytes: usize,
) -> [Tally; N] {
    let mut runs = entrants.map(|(server, world, is_checked)| {
        let pods: Vec<_> = world.sample(DISTINCT_REVIEWS).collect();
        // Only a dry run is judged without a reservation.
        let beside_holder =
            |&n| review(&world::newcomer(n, "backup").pinned(&world::node_of(n)).0, true, bytes);
        let reviews: Vec<_> = pods.iter().map(beside_holder).collect();
        let path = format!("{}{route}", server.prefix);
        let script = server.load.rehearse(&path, &reviews, |position, response| {
            if is_checked {
                assert_eq!(response["uid"], reviews[position]["request"]["uid"]);
                check(route, pods[position], response);
            }
        });
        (server, script, Tally::default())
    });
    for _ in 0..ROUNDS {
        for (server, script, tally) in &mut runs {
            server.load.repeat(script, ROUND, tally);
        }
    }
    runs.map(|(.., tally)| tally)
}

fn check(route: &str, n: usize, response: &Value) {
    assert_eq!(response["allowed"], true, "{response}");
    if route == "/mutate" {
        let patch = BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
        let policy = json!({"op": "add", "path": "/spec/securityContext/fsGroupChangePolicy", "value": "OnRootMismatch"});
        let steps: Vec<Value> = serde_json::from_slice(&patch).unwrap();
        let is_note = |step: &Value| step.to_string().contains("ownership-changed");
        let is_right = steps.len() == 2 && steps.contains(&policy) && steps.iter().any(is_note);
        assert!(is_right, "{steps:?}");
    } else {
        let expected = format!("{}: both are bound to that node", holder(n));
        assert!(response["warnings"][0].as_str().unwrap().ends_with(&expected), "{response}");
    }
}

fn check_rejections(server: &mut Server) {
    let pods: Vec<_> = World::LARGEST.sample(CHECKED_REJECTIONS).collect();
    let reviews: Vec<_> =
        pods.iter().map(|&n| review(&world::newcomer(n, "second").0, true, 0)).collect();
    server.load.rehearse(&format!("{}/validate", server.prefix), &reviews, |position, response| {
        let message = response["status"]["message"].as_str().unwrap_or_default();
        assert!(
            response["allowed"] == false && message.contains(&holder(pods[position])),
            "{response}"
        );
    });
}

fn holder(n: usize) -> String {
    format!("pod {:?} on node {:?}", world::pod_name(n), world::node_of(n))
}
