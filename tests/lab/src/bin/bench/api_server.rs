//! What the webhook adds to a real API server that holds a tenth of the largest cluster.

use std::time::Instant;

use base64::prelude::*;
use futures::StreamExt;
use mountguard_lab::api;
use mountguard_lab::lab::RUNTIME;
use mountguard_lab::objects::{Object, claim, pod};
use mountguard_lab::space::Space;
use mountguard_lab::usage;
use mountguard_lab::wait::until;
use mountguard_lab::webhook::{Options, Webhook};
use serde_json::json;

use crate::report::{Samples, at_most, table};
use crate::webhook::load::{Load, review};
use crate::world::{self, World};

const WORLD: World = World::TENTH;
const CREATES: usize = 500;

pub(crate) fn run() {
    let webhook = Webhook::start(&Options { values: &["timeoutSeconds=2"], ..Options::default() });
    let pid = webhook.replicas[0].process.id();
    let empty = usage::peak(pid);
    eprintln!("storing {} pods, claims and volumes", WORLD.pods);
    populate(&webhook);
    table("Peak memory on the real API server, MiB", &["Empty", "With 15,000 pods"]);
    println!("| {empty:.0} | {:.0} |", usage::peak(pid));

    creates(&webhook);
    reviews(&webhook);
}

fn populate(webhook: &Webhook) {
    let each = |plural| (0..WORLD.count(plural)).map(move |n| world::object(plural, n));
    store(each("namespaces"));
    store(each("namespaces").map(|it| {
        Object::new("ServiceAccount", "default").with(json!({"metadata": {"namespace": it.name()}}))
    }));
    for plural in ["nodes", "persistentvolumes", "persistentvolumeclaims", "pods"] {
        store(each(plural));
    }
    until("the index to be whole", || {
        webhook.metric("index_objects{resource=\"pods\"") >= WORLD.pods as u64
    });
}

pub(crate) fn store(objects: impl Iterator<Item = Object>) {
    let create = async |object: Object| {
        let path = api::collection(
            object.kind(),
            object.0["metadata"]["namespace"].as_str().unwrap_or_default(),
        );
        api::send("POST", &path, &object.0).await.ok();
    };
    RUNTIME.block_on(futures::stream::iter(objects).for_each_concurrent(16, create));
}

/// A namespace with this many free claims, `data-0` and up, which the index has.
fn with_claims(space: Space, count: usize, webhook: &Webhook) -> Space {
    let indexed = || webhook.metric("index_objects{resource=\"persistentvolumeclaims\"");
    let expected = indexed() + count as u64;
    let place = json!({"metadata": {"namespace": space.name}});
    store((0..count).map(|n| claim(&format!("data-{n}")).with(place.clone())));
    until("the index to have the claims", || indexed() >= expected);
    space
}

fn user(name: &str, n: usize) -> Object {
    pod(&format!("{name}-{n}")).claiming(&format!("data-{n}")).context(json!({"fsGroup": 2000}))
}

fn creates(webhook: &Webhook) {
    let [bare, guarded] =
        [Space::unguarded(), webhook.space()].map(|space| with_claims(space, CREATES, webhook));
    let mut samples: [[Samples; 2]; 3] = Default::default();
    let calls = webhook.metric("reviews_total");
    for n in 0..CREATES {
        let pods = [user("first", n), user("second", n), pod(&format!("plain-{n}"))];
        for (pod, samples) in pods.iter().zip(&mut samples) {
            for (space, samples) in [&bare, &guarded].into_iter().zip(samples) {
                let began = Instant::now();
                let reply = space.create(pod);
                samples.0.push(began.elapsed());
                assert!(reply.warnings.is_empty(), "{reply:?}");
                space.force_delete(pod.name());
            }
        }
    }
    // Two routes for each of two pods, and so none for the third.
    assert_eq!(webhook.metric("reviews_total") - calls, 4 * CREATES as u64);
    table("A pod's create, median", &["Pod", "No webhook, ms", "With it", "Ratio (≤ 2.5)"]);
    let names =
        ["On a free claim", "Taking over from a deleted pod", "With no claim, and so no call"];
    for (name, mut samples) in names.into_iter().zip(samples) {
        let [bare, guarded] = samples.each_mut().map(|it| it.percentile(50) / 1000.0);
        println!("| {name} | {bare:.2} | {guarded:.2} | {} |", at_most(guarded / bare, 2.5));
    }
}

fn reviews(webhook: &Webhook) {
    let configuration = api::get("ValidatingWebhookConfiguration", "", &webhook.name).unwrap();
    let ca = BASE64_STANDARD
        .decode(configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap());
    let replica = &webhook.replicas[0];
    let mut load = Load::connect(
        &replica.address,
        str::from_utf8(&ca.unwrap()).unwrap(),
        replica.process.id(),
    );
    let columns = ["Verdict", "A second", "p99, ms", "Our CPU, µs", "API requests for each"];
    table("Reviews sent straight to the webhook", &columns);
    for (name, count, is_pinned, dry_run, words) in [
        ("From the index", WORLD.pods, true, true, "both are bound"),
        ("With a confirmed rejection", 3000, false, false, "is in use by"),
        ("With a reservation", 3000, true, false, "both are bound"),
    ] {
        let review = |n| {
            let pod = world::newcomer(n, &format!("second-{n}"));
            review(&if is_pinned { pod.pinned(&world::node_of(n)) } else { pod }.0, dry_run, 3000)
        };
        let reviews: Vec<_> = WORLD.sample(count).map(review).collect();
        let before = webhook.metric("api_requests_total");
        let mut tally = load.once("/validate", &reviews, words);
        let requests = (webhook.metric("api_requests_total") - before) as f64 / count as f64;
        let p99 = tally.latencies.percentile(99) / 1000.0;
        println!(
            "| {name} | {:.0} | {p99:.1} | {:.0} | {requests:.1} |",
            tally.per_second(),
            tally.cpu_per_review()
        );
    }
    until("the reservations to be swept", || api::list("Lease", &webhook.name, "").is_empty());
}
