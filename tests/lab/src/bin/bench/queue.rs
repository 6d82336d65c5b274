//! What a gate costs a pod, and what a release costs the controller, on a real API server.

mod releases;

use std::thread::sleep;
use std::time::{Duration, Instant};

use itertools::Itertools;
use mountguard_lab::gate::is_gated;
use mountguard_lab::objects::{Object, unplaced};
use mountguard_lab::process::{Process, sh};
use mountguard_lab::space::Space;
use mountguard_lab::wait::{eventually_within, until};
use mountguard_lab::webhook::{Options, Webhook};
use mountguard_lab::{api, usage};
use mountguard_model::QUEUED_REASON;
use serde_json::json;

use self::releases::Releases;
use crate::report::{Samples, at_most, none_of, table};

const FREE_CLAIMS: usize = 200;
/// The controller is idle again by then, so that no pod waits for the last one's writes.
const BETWEEN_PODS: Duration = Duration::from_millis(200);
const LINES: [usize; 2] = [10, 1000];
const RELEASES: usize = 60;
/// Long enough for all that a release leads to, and for each pod of the short line to be told.
const TURN: Duration = Duration::from_secs(1);
/// What counts as no more, on a machine whose speed drifts.
const MAX_RATIO: f64 = 1.25;

pub(crate) fn run() {
    let webhook = Webhook::start(&Options::default());
    let controller = webhook.start_controller("controller.enabled=true");
    let mut idle = FreeClaims::new(&webhook, FREE_CLAIMS).delays();

    let short = Line::fill(&webhook, LINES[0]).cost(&controller);
    let beside = FreeClaims::new(&webhook, FREE_CLAIMS / 2);
    let long = Line::fill(&webhook, LINES[1]);
    let mut busy = beside.delays();
    let long = long.cost(&controller);

    table(
        "From a pod's create to its release on a free claim",
        &["The controller", "Median, ms (≤ 100)", "p99"],
    );
    for (name, delays) in
        [("Idle", &mut idle), ("Just after 1,000 pods join another line", &mut busy)]
    {
        let [median, p99] = [50, 99].map(|it| delays.percentile(it) / 1000.0);
        println!("| {name} | {} | {p99:.0} |", at_most(median, 100.0));
    }

    let columns = [
        "In line",
        "From the holder's end, median, ms",
        "The longest",
        "API requests",
        "Controller's CPU, ms",
        "Lists of pods (0)",
    ];
    table("One release", &columns);
    for (length, Cost { median, longest, requests, cpu, lists }) in
        LINES.iter().zip([&short, &long])
    {
        println!(
            "| {length} | {median:.0} | {longest:.0} | {requests:.1} | {cpu:.1} | {} |",
            none_of(*lists)
        );
    }
    let [median, requests, cpu] =
        [long.median / short.median, long.requests / short.requests, long.cpu / short.cpu]
            .map(|ratio| at_most(ratio, MAX_RATIO));
    println!("| Ratio (≤ {MAX_RATIO}) | {median} | | {requests} | {cpu} | |");
}

/// A namespace under `queue` with these claims, bound, on which the webhook gates.
fn with_claims(webhook: &Webhook, claims: &[String]) -> (Space, Releases) {
    let space = webhook.space();
    space.label("mountguard.io/rwo", "queue");
    for claim in claims {
        space.bound_claim(claim, json!({}));
    }
    until("the claims to be bound", || {
        space.list("PersistentVolumeClaim", "").iter().all(|it| it["status"]["phase"] == "Bound")
    });
    let probe = unplaced("probe", claims.last().unwrap());
    until("the webhook to gate", || is_gated(&space.dry_run(&probe).body));
    let releases = Releases::watch(&space);
    (space, releases)
}

#[track_caller]
fn create_gated(space: &Space, pod: &Object) {
    let reply = space.create(pod);
    assert!(is_gated(&reply.body), "{reply:?}");
}

struct FreeClaims {
    names: Vec<String>,
    space: Space,
    releases: Releases,
}

impl FreeClaims {
    fn new(webhook: &Webhook, count: usize) -> Self {
        let names: Vec<_> = (0..count).map(|n| format!("free-{n}")).collect();
        let (space, releases) = with_claims(webhook, &names);
        Self { names, space, releases }
    }

    /// It leaves the controller nothing of these to look after.
    fn delays(self) -> Samples {
        eprintln!("gating a pod on each of {} free claims", self.names.len());
        let delays = self.names.iter().map(|name| {
            create_gated(&self.space, &unplaced(name, name));
            let created = Instant::now();
            let delay = self.releases.next(name).saturating_duration_since(created);
            self.space.force_delete(name);
            sleep(BETWEEN_PODS);
            delay
        });
        let delays = Samples(delays.collect());
        remove(self.space);
        delays
    }
}

/// Waits until it is gone, so that its removal is not measured.
fn remove(space: Space) {
    let name = space.name.clone();
    drop(space);
    until("the namespace to go", || api::get("Namespace", "", &name).is_none());
}

struct Line {
    length: usize,
    space: Space,
    releases: Releases,
}

/// Times are in milliseconds, and all but the lists are for one release.
struct Cost {
    median: f64,
    longest: f64,
    requests: f64,
    cpu: f64,
    lists: u64,
}

impl Line {
    fn pod(n: usize) -> String {
        format!("pod-{n}")
    }

    /// With a holder, and this many behind it.
    fn fill(webhook: &Webhook, length: usize) -> Self {
        eprintln!("putting {length} pods in line");
        let (space, releases) = with_claims(webhook, &["data".into()]);
        let line = Self { length, space, releases };
        line.join(0);
        line.take_over(0);
        (1..=length).for_each(|n| line.join(n));
        line
    }

    fn join(&self, n: usize) {
        create_gated(&self.space, &unplaced(&Self::pod(n), "data"));
    }

    /// Waits for this pod's release, and plays its scheduler and kubelet. Returns when that was.
    fn take_over(&self, n: usize) -> Instant {
        let name = Self::pod(n);
        let released = self.releases.next(&name);
        let binding = Object::new("Binding", &name).with(json!({"target": {"name": "paper-1"}}));
        let pods = api::collection("Pod", &self.space.name);
        api::request("POST", &format!("{pods}/{name}/binding"), &binding.0).ok();
        self.space.set_phase(&name, "Running");
        released
    }

    /// In each turn the holder ends, and one more pod joins.
    fn cost(self, controller: &Process) -> Cost {
        eventually_within(Duration::from_mins(10), "each pod to be told that it waits", || {
            sleep(TURN);
            let events = self.space.list("Event", "");
            let told = events.iter().filter(|it| it["reason"] == QUEUED_REASON);
            (told.unique_by(|it| &it["involvedObject"]["name"]).count() >= self.length)
                .then_some(())
        });
        eprintln!("releasing {RELEASES} of {}", self.length);
        let (requests, lists) = (requests_of(controller), lists_of_pods());
        let cpu = usage::cpu(controller.id());
        let delays = (0..RELEASES).map(|n| {
            let began = Instant::now();
            self.space.set_phase(&Self::pod(n), "Succeeded");
            let ended = Instant::now();
            let released = self.take_over(n + 1);
            assert!(released > began, "{} did not wait", Self::pod(n + 1));
            self.space.force_delete(&Self::pod(n));
            self.join(n + 1 + self.length);
            sleep(TURN.saturating_sub(began.elapsed()));
            released.saturating_duration_since(ended)
        });
        let mut delays = Samples(delays.collect());
        let cpu = usage::cpu(controller.id()).saturating_sub(cpu);
        let cost = Cost {
            median: delays.percentile(50) / 1000.0,
            longest: delays.percentile(100) / 1000.0,
            requests: (requests_of(controller) - requests) as f64 / RELEASES as f64,
            cpu: cpu.as_secs_f64() * 1000.0 / RELEASES as f64,
            lists: lists_of_pods() - lists,
        };
        remove(self.space);
        cost
    }
}

fn requests_of(controller: &Process) -> u64 {
    let line = controller.logged("message", "listening");
    let admin = line["admin_listen"].as_str().unwrap();
    let page = sh(&format!("curl --fail --silent --noproxy '*' http://{admin}/metrics"));
    total(&page, &["mountguard_controller_api_requests_total{"])
}

/// By anyone, since the controller does not count its own.
fn lists_of_pods() -> u64 {
    let page = sh("kubectl get --raw /metrics");
    total(&page, &["apiserver_request_total{", r#"resource="pods""#, r#"verb="LIST""#])
}

/// The sum of the series that have all of these parts.
fn total(page: &str, parts: &[&str]) -> u64 {
    let lines = page.lines().filter(|line| parts.iter().all(|it| line.contains(it)));
    let total = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
    assert!(total > 0, "no series has {parts:?}");
    total
}
