//! A watch that times each pod's release.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event, watcher};
use mountguard_lab::api;
use mountguard_lab::lab::RUNTIME;
use mountguard_lab::space::Space;
use tokio::task::JoinHandle;

const PATIENCE: Duration = Duration::from_mins(2);

pub(super) struct Releases {
    seen: Receiver<(String, Instant)>,
    task: JoinHandle<()>,
}

impl Releases {
    pub(super) fn watch(space: &Space) -> Self {
        let pods = kube::Api::<Pod>::namespaced(api::client(), &space.name);
        let mut events = watcher(pods, watcher::Config::default()).boxed();
        while !matches!(RUNTIME.block_on(events.next()), Some(Ok(Event::InitDone))) {}
        let (sender, seen) = channel();
        let task = RUNTIME.spawn(async move {
            let mut released = BTreeSet::new();
            while let Some(event) = events.next().await {
                if let Ok(Event::Apply(pod) | Event::InitApply(pod)) = event
                    && pod.spec.as_ref().is_some_and(|it| it.scheduling_gates.is_none())
                    && released.insert(pod.name_any())
                {
                    let _ = sender.send((pod.name_any(), Instant::now()));
                }
            }
        });
        Self { seen, task }
    }

    /// When the next one was, which must be this pod's.
    #[track_caller]
    pub(super) fn next(&self, pod: &str) -> Instant {
        let (released, at) = self.seen.recv_timeout(PATIENCE).expect("a release");
        assert_eq!(released, pod, "out of turn");
        at
    }
}

impl Drop for Releases {
    fn drop(&mut self) {
        self.task.abort();
    }
}
