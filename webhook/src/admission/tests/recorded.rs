//! The answers for each pod and workload in `tests/recorded/reviews.jsonl`, word for word.

use std::fmt::Write;

use base64::Engine;
use mountguard_fixtures::api_server::ApiServer;
use mountguard_fixtures::objects::Json;
use mountguard_fixtures::recorded::assert_as_recorded;
use mountguard_model::Kind;
use serde_json::Value;

use super::Replica;
use crate::review::Route;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded");

fn objects(file: &str) -> impl Iterator<Item = Json> {
    let lines = std::fs::read_to_string(format!("{FOLDER}/{file}")).unwrap();
    lines
        .lines()
        .map(|line| Json(serde_json::from_str(line).unwrap()))
        .collect::<Vec<_>>()
        .into_iter()
}

#[tokio::test(start_paused = true)]
async fn every_answer_is_as_recorded() {
    let mut replica = Replica::start(&ApiServer::with(objects("cluster.jsonl"), 1)).await;
    replica.admission.injection =
        super::Injection::read(format!("{FOLDER}/inject.json").as_ref()).unwrap();
    let mut answers = String::new();
    for object in objects("reviews.jsonl") {
        for route in [Route::Mutate, Route::Validate, Route::Inject] {
            if route == Route::Inject && object.kind() != Kind::Pod {
                continue;
            }
            let mut response = replica.ask(route, &object, true).await.0;
            if let Some(patch) = response["patch"].as_str() {
                let patch = base64::engine::general_purpose::STANDARD.decode(patch).unwrap();
                response["patch"] = serde_json::from_slice::<Value>(&patch).unwrap();
            }
            let name = object.0["metadata"]["name"].as_str().unwrap();
            writeln!(answers, "{name} /{} {response}", <&str>::from(route)).unwrap();
        }
    }
    assert_as_recorded(format!("{FOLDER}/answers.txt"), &answers);
}
