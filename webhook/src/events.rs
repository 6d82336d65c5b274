//! Events on claims. A controller's pods have no reader for a warning or a rejection, but a claim does.

use std::sync::Arc;
use std::time::Duration;

use hashlink::LruCache;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use mountguard_policy::object::Name;
use mountguard_policy::sharing::Conflict;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use crate::metrics::Metrics;

const ONE_PER_CLAIM_EVERY: Duration = Duration::from_mins(1);
const ONE_IN_ALL_EVERY: Duration = Duration::from_millis(100);
const MAX_CLAIMS_REMEMBERED: usize = 4096;
const MAX_QUEUED: usize = 256;
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(5);
/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;

pub(crate) struct Events {
    queue: mpsc::Sender<(ObjectReference, Event)>,
    /// By the claim's UID, and whether the pod was rejected.
    last_sent: Mutex<LruCache<(String, bool), Instant>>,
    metrics: Arc<Metrics>,
}

impl Events {
    pub(crate) fn start(client: kube::Client, metrics: Arc<Metrics>) -> Self {
        let (queue, mut queued) = mpsc::channel::<(ObjectReference, Event)>(MAX_QUEUED);
        let dropped = metrics.events_dropped.clone();
        tokio::spawn(async move {
            while let Some((claim, event)) = queued.recv().await {
                // A recorder that was kept would fold each note into the claim's first.
                let recorder = Recorder::new(client.clone(), "mountguard".into());
                let published = timeout(PUBLISH_TIMEOUT, recorder.publish(&event, &claim)).await;
                if let Err(error) = published.map_err(anyhow::Error::new).and_then(|sent| Ok(sent?))
                {
                    warn!(claim = claim.name, %error, "could not leave an event");
                    dropped.inc();
                }
                sleep(ONE_IN_ALL_EVERY).await;
            }
        });
        Self { queue, last_sent: Mutex::new(LruCache::new(MAX_CLAIMS_REMEMBERED)), metrics }
    }

    /// Never waits: a review must not be slowed by its report.
    pub(crate) fn report(&self, claim: &Name, claim_uid: &str, pod: &Name, conflict: &Conflict) {
        let key = (claim_uid.to_owned(), conflict.rejects);
        let mut last_sent = self.last_sent.lock();
        let is_due = last_sent.get(&key).is_none_or(|sent| sent.elapsed() >= ONE_PER_CLAIM_EVERY);
        if is_due
            && self.queue.try_send((reference(claim, claim_uid), event(pod, conflict))).is_ok()
        {
            last_sent.insert(key, Instant::now());
        } else {
            self.metrics.events_dropped.inc();
        }
    }
}

fn reference(claim: &Name, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("PersistentVolumeClaim".into()),
        namespace: Some(claim.namespace.to_string()),
        name: Some(claim.name.to_string()),
        uid: Some(uid.into()),
        ..Default::default()
    }
}

fn event(pod: &Name, conflict: &Conflict) -> Event {
    let (reason, verb) = if conflict.rejects {
        ("SecondPodRejected", "Rejected")
    } else {
        ("SecondPodAdmitted", "Admitted")
    };
    let mut note = format!("{verb} pod {:?}: {}", pod.name, conflict.message.replace('\n', " "));
    note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
    Event {
        type_: EventType::Warning,
        reason: reason.into(),
        note: Some(note),
        action: "Admit".into(),
        secondary: None,
    }
}
