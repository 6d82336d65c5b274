//! Every version of a namespace's pods, with when it was seen.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt};
use mountguard_model::Pod;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::api;
use crate::lab::RUNTIME;
use crate::space::Space;
use crate::wait::eventually;

struct Version {
    seen: Instant,
    pod: Pod,
    is_gone: bool,
}

pub struct Recording {
    versions: Arc<Mutex<Vec<Version>>>,
    task: JoinHandle<()>,
}

impl Recording {
    pub fn of(space: &Space) -> Self {
        let path = api::collection("Pod", &space.name) + "?watch=true&resourceVersion=0";
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        let (client, versions) = (api::client(), Arc::<Mutex<Vec<_>>>::default());
        let recorded = versions.clone();
        let task = RUNTIME.spawn(async move {
            let mut lines = Box::pin(client.request_stream(request).await.unwrap().lines());
            while let Some(Ok(line)) = lines.next().await {
                let seen = Instant::now();
                let event: Value = serde_json::from_str(&line).unwrap();
                let pod = serde_json::from_str(&event["object"].to_string()).unwrap();
                recorded.lock().push(Version { seen, pod, is_gone: event["type"] == "DELETED" });
            }
        });
        Self { versions, task }
    }

    /// From the moment that the API server showed `holder` as stopped, until `next` lost our gate.
    /// It asserts that they came in that order.
    #[track_caller]
    pub fn handover(&self, holder: &str, next: &str) -> Duration {
        let freed = self.first(holder, |it| it.is_gone || it.pod.has_stopped());
        let released = self.first(next, |it| !it.pod.has_our_gate());
        assert!(freed <= released, "{next} was released before {holder} had stopped");
        released - freed
    }

    #[track_caller]
    fn first(&self, pod: &str, is_wanted: impl Fn(&Version) -> bool) -> Instant {
        eventually(&format!("a change of {pod}"), || {
            let versions = self.versions.lock();
            Some(versions.iter().find(|it| it.pod.metadata.name == pod && is_wanted(it))?.seen)
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.task.abort();
    }
}
