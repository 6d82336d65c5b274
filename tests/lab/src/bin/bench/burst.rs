//! Many creates at once, four for each claim, through two replicas with the chart's defaults.

use std::time::{Duration, Instant};

use futures::StreamExt;
use itertools::Itertools;
use mountguard_lab::api::{self, Reply};
use mountguard_lab::lab::{self, RUNTIME};
use mountguard_lab::objects::{Object, claim, pod};
use mountguard_lab::process::sh;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use mountguard_lab::webhook::{Options, Webhook};
use serde_json::{Value, json};

use crate::api_server::store;
use crate::report::{at_most, none_of, table};

const PODS_EACH: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Order {
    /// A claim's pods are created side by side.
    Together,
    /// Every claim gets its first pod before any gets its second.
    Apart,
}

pub(crate) fn run() {
    let options = Options { replicas: 2, values: &["timeoutSeconds=2"], ..Options::default() };
    let webhook = Webhook::start(&options);
    let (name, chart) = (&webhook.name, lab::source("deploy/chart"));
    sh(&format!(
        "helm template {name} '{chart}' -n {name} --set image.registry=localhost \
         --show-only=templates/flow-control.yaml | kubectl create -f -"
    ));
    let columns = [
        "In flight",
        "Order",
        "Seconds",
        "Claims with several pods",
        "Calls that timed out",
        "Undecided, % of those that reach us (< 1)",
        "Our requests for each rejection (≤ 2)",
    ];
    table("Four creates for each claim", &columns);
    for (in_flight, claims) in [(200, 200), (1000, 250)] {
        for order in [Order::Together, Order::Apart] {
            burst(&webhook, in_flight, claims, order);
        }
    }
}

fn burst(webhook: &Webhook, in_flight: usize, claims: usize, order: Order) {
    let space = with_bound_claims(webhook, claims);
    let claim_of = |n: usize| match order {
        Order::Together => n / PODS_EACH,
        Order::Apart => n % claims,
    };
    let user = |n| pod(&format!("pod-{n}")).claiming(&format!("data-{}", claim_of(n)));
    let pods = (0..claims * PODS_EACH).map(user).collect_vec();
    // A controller has its connection open already.
    let opening = (0..in_flight).map(|_| api::send("GET", "/livez/ping", &Value::Null));
    RUNTIME.block_on(futures::future::join_all(opening));

    let counts = || {
        let reviews = |rest| webhook.metric(&format!("reviews_total{{route=\"validate\"{rest}"));
        let requests = webhook.metric("api_requests_total");
        [failed_open(), reviews(""), reviews(",outcome=\"undecided"), requests]
    };
    let (before, began) = (counts(), Instant::now());
    let creates = futures::stream::iter(&pods).map(|pod| as_controller(&space, pod));
    let replies: Vec<_> = RUNTIME.block_on(creates.buffer_unordered(in_flight).collect());
    let (seconds, after) = (began.elapsed().as_secs_f64(), counts());
    let unexpected = replies.iter().find(|it| ![201, 403].contains(&it.code));
    assert!(unexpected.is_none(), "{unexpected:?}");

    let stored = space.list("Pod", "");
    let users =
        stored.iter().counts_by(|it| it["spec"]["volumes"][0]["persistentVolumeClaim"].to_string());
    assert_eq!(users.len(), claims, "a claim got no pod");
    let doubled = none_of(users.values().filter(|it| **it > 1).count() as u64);
    let [timed_out, reviews, undecided, requests] = [0, 1, 2, 3].map(|at| after[at] - before[at]);
    let undecided = at_most(100.0 * undecided as f64 / reviews as f64, 1.0);
    let cost = at_most(requests as f64 / (pods.len() - stored.len()) as f64, 2.0);
    println!(
        "| {in_flight} | {order:?} | {seconds:.1} | {doubled} of {claims} | {timed_out} | {undecided} | {cost} |"
    );

    until("the reservations to be swept", || webhook.reserved(&space).is_empty());
}

/// `data-0` and up, which both replicas have in their index.
fn with_bound_claims(webhook: &Webhook, count: usize) -> Space {
    let space = webhook.space();
    let indexed = || webhook.metric("index_objects{resource=\"persistentvolumeclaims\"");
    let expected = indexed() + (count * webhook.replicas.len()) as u64;
    let volume_name = |n| format!("{}-{n}", space.name);
    store((0..count).map(|n| {
        Object::new("PersistentVolume", &volume_name(n)).spec(json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": space.name, "name": format!("data-{n}")},
            "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": volume_name(n)},
        }))
    }));
    store((0..count).map(|n| {
        let place = json!({"metadata": {"namespace": space.name}});
        claim(&format!("data-{n}")).with(place).spec(json!({"volumeName": volume_name(n)}))
    }));
    until("the index to have the claims", || indexed() >= expected);
    space
}

/// The lab's administrator is exempt from the API server's queues, and a controller is not.
async fn as_controller(space: &Space, pod: &Object) -> Reply {
    let user = "system:serviceaccount:kube-system:job-controller";
    loop {
        let reply =
            api::send_as(Some(user), "POST", &api::collection("Pod", &space.name), &pod.0).await;
        if reply.code != 429 {
            return reply;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// How often the API server has given up on one of our entries.
fn failed_open() -> u64 {
    let page = sh("kubectl get --raw /metrics");
    let lines =
        page.lines().filter(|line| line.starts_with("apiserver_admission_webhook_fail_open_count"));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}
