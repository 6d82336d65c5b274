//! Admission against an API server in memory, on a paused clock.

mod bursts;
mod gates;
mod lag;
mod outages;
mod pace;
mod races;
mod recorded;
mod reservations;
mod retries;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mountguard_cluster::{
    Client, Events, FeatureProbe, Gatekeeper, Home, Index, Leases, Pool, Store,
};
use mountguard_fixtures::api_server::{self, ApiServer};
use mountguard_fixtures::objects::{Json, after_base, pod};
use mountguard_policy::Settings;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Admission, Context, Injection, Pacer};
use crate::review::{Review, Route};

/// What the chart's default timeout leaves a review.
const DEADLINE: Duration = Duration::from_millis(1750);

/// Three nodes and the bound claim `data`, then `objects`.
fn server(objects: &[Json]) -> ApiServer {
    ApiServer::with(after_base(objects), 1)
}

fn db() -> Json {
    pod("db").running_on("n1")
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

struct Replica {
    admission: Admission,
    server: ApiServer,
}

/// The `response` of a review.
#[derive(Debug)]
struct Response(Value);

impl Replica {
    /// It fails closed, so that no admission is an accident.
    fn launch(server: &ApiServer) -> Self {
        let client = Client::new(server.client(), Duration::from_mins(1));
        let home = Home::new(client.clone(), "mountguard", client.follow_owner("mountguard", None));
        let context = Context {
            settings: Settings::default(),
            index: Index::watch(&client, Store::default()),
            gatekeeper: Gatekeeper::watch(&home, "mountguard-controller"),
            leases: Leases::watch(home, api_server::now),
            pool: Pool::new(client.clone()),
            client: client.clone(),
        };
        let admission = Admission {
            context,
            fail_closed: true,
            injection: Injection::default(),
            features: FeatureProbe::new(client.clone(), "mountguard"),
            events: Events::start(client, "Admit"),
            pacer: Pacer::default(),
        };
        Self { admission, server: server.clone() }
    }

    async fn start(server: &ApiServer) -> Self {
        let replica = Self::launch(server);
        pass(1).await;
        assert!(replica.admission.context.index.read().is_current());
        replica
    }

    async fn ask(&self, route: Route, object: &Json, dry_run: bool) -> Response {
        let group = object.kind().api_version().split_once('/').map_or("", |(group, _)| group);
        let request = json!({
            "uid": "review", "operation": "CREATE", "namespace": "shop", "dryRun": dry_run, "object": object.0,
            "kind": {"group": group, "kind": object.0["kind"]},
        });
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let review = Review::parse(body.to_string().as_bytes(), route).unwrap();
        let answer = self.admission.answer(route, &review, Instant::now() + DEADLINE).await;
        let mut answer: Value = serde_json::from_slice(&answer.to_json("review").unwrap()).unwrap();
        Response(answer["response"].take())
    }

    async fn dry_run(&self, pod: &Json) -> Response {
        self.ask(Route::Validate, pod, true).await
    }

    /// As for a pod that a quota then refuses.
    async fn review(&self, pod: &Json) -> Response {
        self.ask(Route::Validate, pod, false).await
    }

    /// Stores the pod if it is admitted.
    async fn create(&self, pod: &Json) -> Response {
        let response = self.review(pod).await;
        if response.is_allowed() {
            self.server.travel().await;
            self.server.put(pod);
        }
        response
    }
}

impl Response {
    fn is_allowed(&self) -> bool {
        self.0["allowed"] == true
    }

    fn patch(&self) -> Value {
        let json = BASE64_STANDARD.decode(self.0["patch"].as_str().unwrap()).unwrap();
        serde_json::from_slice(&json).unwrap()
    }

    /// Asserts that it is admitted.
    #[track_caller]
    fn warnings(&self) -> Vec<String> {
        assert!(self.is_allowed(), "{self:?}");
        serde_json::from_value(self.0["warnings"].clone()).unwrap_or_default()
    }

    #[track_caller]
    fn assert_admitted(&self) {
        assert_eq!(self.warnings(), [""; 0]);
    }

    #[track_caller]
    fn assert_warns(&self, words: &str) {
        assert!(self.warnings().concat().contains(words), "{self:?}");
    }

    #[track_caller]
    fn assert_refused(&self, code: u16, words: &str) {
        let status = &self.0["status"];
        assert!(!self.is_allowed() && status["code"] == code, "{self:?}");
        assert!(status["message"].as_str().unwrap().contains(words), "{self:?}");
    }
}

/// The names of the pods that have reservations, expired or not.
fn reserved(server: &ApiServer) -> Vec<String> {
    let entries = server.list("leases").into_iter().flat_map(|lease| {
        let json = lease["metadata"]["annotations"]["mountguard.io/reservations"].as_str().unwrap();
        serde_json::from_str::<Value>(json).unwrap()["entries"].as_array().unwrap().clone()
    });
    entries.map(|entry| entry["pod"]["name"]["name"].as_str().unwrap().into()).collect()
}
