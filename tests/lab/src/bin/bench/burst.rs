//! Many creates at once, through two replicas with the chart's defaults.

use std::time::{Duration, Instant};

use futures::StreamExt;
use itertools::{Itertools, iproduct};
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

const MIN_CREATES: usize = 800;
const PODS_EACH: usize = 4;
/// More than the webhook would ever list, as in a large cluster.
const OTHER_VOLUMES: usize = 1000;

#[derive(Clone, Copy, Debug)]
enum Order {
    /// A claim's pods are created side by side.
    Together,
    /// Every claim gets its first pod before any gets its second.
    Apart,
    /// Every pod has a claim of its own, so all are admitted.
    Unshared,
}

#[derive(Clone, Copy, Debug)]
enum Creator {
    /// The API server queues its requests, and runs about 100 at a time.
    Controller,
    /// In the group `system:masters`, whose requests all run at once.
    Administrator,
}

pub(crate) fn run() {
    let options = Options { replicas: 2, values: &["timeoutSeconds=2"], ..Options::default() };
    let webhook = Webhook::start(&options);
    let (name, chart) = (&webhook.name, lab::source("deploy/chart"));
    sh(&format!(
        "helm template {name} '{chart}' -n {name} --set image.registry=localhost \
         --show-only=templates/flow-control.yaml | kubectl create -f -"
    ));
    let _others = with_bound_claims(&webhook, OTHER_VOLUMES);
    let columns = [
        "In flight",
        "By",
        "Order",
        "Seconds",
        "Claims with several pods",
        "Calls that timed out: /mutate",
        "/validate",
        "Undecided, % of those that reach us (< 1)",
        "Our requests for each rejection (≤ 2)",
    ];
    table("A burst of creates", &columns);
    let (creators, orders) = (
        [Creator::Controller, Creator::Administrator],
        [Order::Together, Order::Apart, Order::Unshared],
    );
    for (in_flight, creator, order) in iproduct!([200, 1000], creators, orders) {
        burst(&webhook, in_flight, creator, order);
    }
}

fn burst(webhook: &Webhook, in_flight: usize, creator: Creator, order: Order) {
    let creates = in_flight.max(MIN_CREATES);
    let claims = if matches!(order, Order::Unshared) { creates } else { creates / PODS_EACH };
    let space = with_bound_claims(webhook, claims);
    let claim_of = |n: usize| match order {
        Order::Together => n / PODS_EACH,
        Order::Apart | Order::Unshared => n % claims,
    };
    let user = |n| pod(&format!("pod-{n}")).claiming(&format!("data-{}", claim_of(n)));
    let pods = (0..creates).map(user).collect_vec();
    // A real client has its one connection open already, where the lab's needs one for each create.
    let opening = (0..in_flight).map(|_| api::send("GET", "/livez/ping", &Value::Null));
    RUNTIME.block_on(futures::future::join_all(opening));

    let counts = || {
        let reviews = |rest| webhook.metric(&format!("reviews_total{{route=\"validate\"{rest}"));
        let page = sh("kubectl get --raw /metrics");
        let ours = format!("flowcontrol_dispatched_requests_total{{flow_schema=\"{}", webhook.name);
        let [unmutated, unvalidated] = ["mutate", "validate"]
            .map(|it| sum(&page, &format!("admission_webhook_fail_open_count{{name=\"{it}.")));
        [unmutated, unvalidated, reviews(""), reviews(",outcome=\"undecided"), sum(&page, &ours)]
    };
    let (before, began) = (counts(), Instant::now());
    let creates = futures::stream::iter(&pods).map(|pod| create(creator, &space, pod));
    let replies: Vec<_> = RUNTIME.block_on(creates.buffer_unordered(in_flight).collect());
    let (seconds, after) = (began.elapsed().as_secs_f64(), counts());
    let unexpected = replies.iter().find(|it| ![201, 403].contains(&it.code));
    assert!(unexpected.is_none(), "{unexpected:?}");

    let stored = space.list("Pod", "");
    let users =
        stored.iter().counts_by(|it| it["spec"]["volumes"][0]["persistentVolumeClaim"].to_string());
    assert_eq!(users.len(), claims, "a claim got no pod");
    let doubled = none_of(users.values().filter(|it| **it > 1).count() as u64);
    let [unmutated, unvalidated, reviews, undecided, requests] =
        std::array::from_fn(|at| after[at] - before[at]);
    // Each claim's Lease was written, unless its pod went unchecked.
    let least = (claims as u64).saturating_sub(undecided + unvalidated).max(1);
    assert!(requests >= least, "our requests are not in the chart's priority level");
    let undecided = at_most(100.0 * undecided as f64 / reviews as f64, 1.0);
    let cost = match pods.len() - stored.len() {
        0 => "None was rejected".into(),
        rejections => at_most(requests as f64 / rejections as f64, 2.0),
    };
    println!(
        "| {in_flight} | {creator:?} | {order:?} | {seconds:.1} | {doubled} of {claims} | {unmutated} | {unvalidated} | {undecided} | {cost} |"
    );

    // Or their sweep would count against the next burst.
    api::delete("Lease", &webhook.name, "?labelSelector=mountguard.io/reservation").ok();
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

async fn create(creator: Creator, space: &Space, pod: &Object) -> Reply {
    let user = match creator {
        Creator::Controller => Some("system:serviceaccount:kube-system:job-controller"),
        Creator::Administrator => None,
    };
    loop {
        let reply = api::send_as(user, "POST", &api::collection("Pod", &space.name), &pod.0).await;
        if reply.code != 429 {
            return reply;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Of the API server's series that start like this.
fn sum(page: &str, series: &str) -> u64 {
    let start = format!("apiserver_{series}");
    let lines = page.lines().filter(|line| line.starts_with(&start));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}
