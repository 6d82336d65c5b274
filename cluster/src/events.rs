//! Warning Events, at a bounded rate.

use std::time::Duration;

use hashlink::LruCache;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use mountguard_model::{ObjectRef, Text};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::client::Client;
use crate::error::within;

const ONE_PER_OBJECT_EVERY: Duration = Duration::from_mins(1);
const ONE_IN_ALL_EVERY: Duration = Duration::from_millis(100);
const MAX_OBJECTS_REMEMBERED: usize = 4096;
const MAX_QUEUED: usize = 256;
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(5);
/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;

pub struct Events {
    queue: mpsc::Sender<(ObjectReference, Event)>,
    /// What Kubernetes calls the action of each.
    action: &'static str,
    /// By the object's UID, and the reason.
    last_sent: Mutex<LruCache<(Text, &'static str), Instant>>,
    dropped: Counter,
}

impl Events {
    pub fn start(client: Client, action: &'static str) -> Self {
        let (queue, mut queued) = mpsc::channel::<(ObjectReference, Event)>(MAX_QUEUED);
        let dropped = client.metrics.events_dropped.clone();
        client.tasks.clone().spawn("events", async move {
            while let Some((about, event)) = queued.recv().await {
                // A recorder that was kept would fold each note into the object's first.
                let recorder = Recorder::new(client.kube.clone(), "mountguard".into());
                if let Err(error) = within(PUBLISH_TIMEOUT, recorder.publish(&event, &about)).await
                {
                    warn!(claim = about.name, %error, "could not leave an event");
                    client.metrics.events_dropped.inc();
                }
                sleep(ONE_IN_ALL_EVERY).await;
            }
        });
        Self {
            queue,
            action,
            last_sent: Mutex::new(LruCache::new(MAX_OBJECTS_REMEMBERED)),
            dropped,
        }
    }

    /// Never waits: a review must not be slowed by its report.
    pub fn warn(
        &self,
        about: &ObjectRef,
        uid: &str,
        reason: &'static str,
        note: impl Fn() -> String,
    ) {
        let event = || {
            let reference = ObjectReference {
                api_version: Some(about.kind.api_version().into()),
                kind: Some(about.kind.name().into()),
                namespace: Some(about.namespace.to_string()),
                name: Some(about.name.to_string()),
                uid: Some(uid.into()),
                ..Default::default()
            };
            let note = fitted(&note());
            let (reason, action) = (reason.into(), self.action.into());
            (
                reference,
                Event {
                    type_: EventType::Warning,
                    reason,
                    note: Some(note),
                    action,
                    secondary: None,
                },
            )
        };
        let (key, mut last_sent) = ((uid.into(), reason), self.last_sent.lock());
        let is_due = last_sent.get(&key).is_none_or(|sent| sent.elapsed() >= ONE_PER_OBJECT_EVERY);
        if is_due && self.queue.try_send(event()).is_ok() {
            last_sent.insert(key, Instant::now());
        } else {
            self.dropped.inc();
        }
    }
}

/// Whole lines where it can, since half of a command could name another object.
fn fitted(note: &str) -> String {
    let head = &note[..note.floor_char_boundary(MAX_NOTE_BYTES)];
    let whole_lines = head.rsplit_once('\n').filter(|_| head.len() < note.len());
    whole_lines.map_or(head, |(lines, _)| lines).replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_loses_its_last_step_whole() {
        assert_eq!(fitted("problem\nfix"), "problem fix");
        assert_eq!(fitted(&format!("problem\nfix\ndelete {}", "x".repeat(2000))), "problem fix");
        assert_eq!(fitted(&"é".repeat(2000)).len(), MAX_NOTE_BYTES);
    }
}
