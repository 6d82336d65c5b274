//! Workers that each want a pod on one of a few claims.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use mountguard_lab::api::{self, Reply};
use mountguard_lab::lab;
use mountguard_lab::objects::{Object, pod};
use mountguard_lab::space::Space;
use mountguard_lab::wait::eventually_within;
use serde_json::Value;

pub(crate) const CLAIMS: [&str; 4] = ["a", "b", "c", "d"];
/// Kubernetes backs off for up to 2 minutes after a failed attach or mount, and may do so again.
const PATIENCE: Duration = Duration::from_mins(8);

/// It may go to any node.
pub(crate) fn user(name: &str, claim: &str) -> Object {
    pod(name).claiming(claim)
}

pub(crate) struct Churn<'a> {
    space: &'a Space,
    started: AtomicUsize,
    rejected: AtomicUsize,
    failed: AtomicUsize,
}

impl<'a> Churn<'a> {
    pub(crate) fn new(space: &'a Space) -> Self {
        Self { space, started: 0.into(), rejected: 0.into(), failed: 0.into() }
    }

    pub(crate) fn started(&self) -> usize {
        self.started.load(Relaxed)
    }

    pub(crate) fn rejected(&self) -> usize {
        self.rejected.load(Relaxed)
    }

    /// Every pod that is stored must come to run, even after `end`.
    pub(crate) fn work(&self, mut random: Rng, end: Instant) {
        while Instant::now() < end {
            let name = lab::unique("pod");
            let reply = self.space.try_create(&user(&name, random.choice(CLAIMS).unwrap()));
            let outcome = if reply.message().contains("denied the request: ReadWriteOnce") {
                &self.rejected
            // A create that lost its answer may have been stored all the same.
            } else if reply.is_ok() || self.ask("GET", &name).is_ok() {
                eventually_within(PATIENCE, &format!("{name} to run"), || {
                    api::is_ready(&self.ask("GET", &name).body).then_some(())
                });
                sleep(Duration::from_millis(random.u64(..1000)));
                self.ask("DELETE", &name);
                &self.started
            } else {
                &self.failed
            };
            outcome.fetch_add(1, Relaxed);
            sleep(Duration::from_millis(random.u64(..400)));
        }
    }

    /// Until the API server is there to answer.
    fn ask(&self, method: &str, pod: &str) -> Reply {
        let path = format!("{}/{pod}", api::collection("Pod", &self.space.name));
        eventually_within(PATIENCE, "the API server", || {
            Some(api::request(method, &path, &Value::Null))
                .filter(|it| it.is_ok() || it.code == 404)
        })
    }
}

impl fmt::Display for Churn<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (started, rejected, failed) =
            (self.started(), self.rejected(), self.failed.load(Relaxed));
        write!(
            f,
            "{started} admitted and started, {rejected} rejected, {failed} failed closed or met no API server"
        )
    }
}
