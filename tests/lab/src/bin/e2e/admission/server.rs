//! The HTTPS server itself.

use mountguard_lab::forwarder::{Forwarder, Link};
use mountguard_lab::objects::{Object, claim, pod, unplaced};
use mountguard_lab::process::try_sh_with;
use mountguard_lab::wait::until;
use mountguard_lab::webhook::{Options, Replica, Webhook};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::shared::WEBHOOK;

crate::harness::tests! {
    Lab: a_bad_review_gets_a_4xx_and_the_server_carries_on,
    Lab: a_patch_keeps_fields_that_are_newer_than_our_types,
    Api: a_pod_without_claims_never_reaches_the_webhook,
    Api: slow_handshakes_make_it_pace_a_burst,
    Api: a_review_whose_caller_hangs_up_counts_as_undecided,
    Api: a_review_that_is_cut_off_counts_as_undecided,
    Lab: on_sigterm_it_turns_unready_keeps_answering_and_then_exits,
}

/// Returns the body, a line break and the status.
pub(crate) fn post(replica: &Replica, route: &str, flags: &str, body: &str) -> String {
    let curl =
        "curl --silent --insecure --noproxy '*' --data-binary @- --write-out '\n%{http_code}'";
    let url = format!("https://{}/{route}?timeout=30s", replica.address);
    try_sh_with(&format!("{curl} {flags} '{url}'"), body).stdout
}

pub(crate) fn review(namespace: &str, pod: &Object) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "42", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": namespace, "dryRun": true, "object": pod.0}})
}

fn real_review(namespace: &str, pod: &Object) -> String {
    let pod = pod.clone().with(json!({"metadata": {"uid": pod.name()}}));
    Object(review(namespace, &pod)).with(json!({"request": {"dryRun": false}})).0.to_string()
}

#[rustfmt::skip]
fn a_bad_review_gets_a_4xx_and_the_server_carries_on() {
    let good = review("default", &pod("any"));
    let changed = |patch: Value| Object(good.clone()).with(patch).0.to_string();
    for route in ["validate", "mutate", "inject"] {
        for (body, status, cause) in [
            (String::new(), "400", "not an AdmissionReview"),
            ("[".repeat(100_000), "400", "not an AdmissionReview"),
            (changed(json!({"request": null})), "400", "missing field `request`"),
            (changed(json!({"apiVersion": "admission.k8s.io/v1beta1"})), "400", "expected AdmissionReview admission.k8s.io/v1"),
            (changed(json!({"request": {"object": null}})), "400", "request.object is missing"),
            (changed(json!({"request": {"object": {"spec": {"volumes": 7}}}})), "400", "is not a Pod"),
            (" ".repeat(9 << 20), "413", "larger than 8 MiB"),
            (good.to_string(), "200", r#""uid":"42","allowed":true"#),
        ] {
            let answer = post(&WEBHOOK.replicas[0], route, "", &body);
            assert!(answer.ends_with(status) && answer.contains(cause), "/{route} {body:.60}: {answer}");
        }
    }
}

fn a_patch_keeps_fields_that_are_newer_than_our_types() {
    let space = WEBHOOK.space();
    let pod = unplaced("db", "data")
        .context(json!({"fsGroup": 7, "fromTheFuture": [1]}))
        .spec(json!({"alsoNew": {"a": null}}));
    let answer = post(&WEBHOOK.replicas[0], "mutate", "", &review(&space.name, &pod).to_string());
    let answer: Value = serde_json::from_str(answer.trim_end_matches("200")).unwrap();
    let patch =
        try_sh_with("base64 --decode", answer["response"]["patch"].as_str().unwrap()).stdout;
    let expected = json!([
        {"op": "add", "path": "/spec/securityContext/fsGroupChangePolicy", "value": "OnRootMismatch"},
        {"op": "add", "path": "/metadata/annotations", "value": {"mountguard.io/ownership-changed": "fsGroupChangePolicy=OnRootMismatch"}},
    ]);
    assert_eq!(serde_json::from_str::<Value>(&patch).unwrap(), expected);
}

fn a_pod_without_claims_never_reaches_the_webhook() {
    let mut webhook = Webhook::with_values(&["failClosed=true"]);
    webhook.replicas.clear();
    let space = webhook.space();
    space.create(&pod("plain").mounting("tmp", json!({"emptyDir": {}})).on("paper-1"));
    assert!(space.try_create(&unplaced("db", "data")).message().contains("failed calling webhook"));
}

fn slow_handshakes_make_it_pace_a_burst() {
    const PODS: usize = 20;
    let webhook = Webhook::with_values(&[]);
    let space = webhook.space();
    space.create(&claim("data"));
    let pod = unplaced("db", "data").context(json!({"fsGroup": 7}));
    let review = real_review(&space.name, &pod);
    let way = Forwarder::to(vec![webhook.replicas[0].address.clone()]);
    way.set(Link::SlowToStart);
    let burst = format!(
        "curl --silent --insecure --noproxy '*' --data-binary @- --parallel --parallel-immediate \
         'https://127.0.0.1:{}/mutate?timeout=30s&pod=[1-{PODS}]'",
        way.port
    );
    until("a pod to wait its turn", || {
        let answers = try_sh_with(&burst, &review).stdout;
        assert_eq!(answers.matches("JSONPatch").count(), PODS, "{answers}");
        webhook.metric("paced_pods_total") > 0
    });
}

fn a_review_whose_caller_hangs_up_counts_as_undecided() {
    let webhook = Webhook::with_values(&[]);
    let (space, replica) = (webhook.space(), &webhook.replicas[0]);
    space.create(&claim("data"));
    let [first, second] = ["a", "b"].map(|it| real_review(&space.name, &unplaced(it, "data")));
    until("the hang-up to be logged and counted", || {
        // The first is never stored, so the review of the second waits 5 s for it.
        post(replica, "validate", "", &first);
        post(replica, "validate", "--max-time 2", &second);
        replica.process.log().contains("hung up before the answer")
            && webhook.metric(r#"reviews_total{route="validate",outcome="undecided"}"#) > 0
    });
}

fn a_review_that_is_cut_off_counts_as_undecided() {
    let webhook = Webhook::with_values(&[]);
    let count = |it| webhook.metric(&format!(r#"reviews_total{{route="inject",outcome="{it}"}}"#));
    until("the review to be counted", || {
        post(&webhook.replicas[0], "inject", "--max-time 1 --header 'Content-Length: 99'", "{");
        count("undecided") + count("malformed") > 0
    });
    assert_eq!(count("malformed"), 0);
}

fn on_sigterm_it_turns_unready_keeps_answering_and_then_exits() {
    let (values, flags) = (&["failClosed=true"], &["--shutdown-delay-seconds=20"]);
    let mut webhook = Webhook::start(&Options { values, flags, ..Options::default() });
    let space = webhook.space();
    space.create(&claim("data"));
    webhook.replicas[0].process.signal(Signal::TERM);
    until("/readyz to fail", || !webhook.replicas[0].is_ready());
    space.create(&unplaced("db", "data"));
    assert!(webhook.replicas[0].process.exit().success());
    let log = webhook.replicas[0].process.log();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
}
