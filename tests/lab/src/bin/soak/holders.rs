//! A watch that notes each moment at which two pods hold one claim.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::{self, Event, watcher};
use mountguard_lab::api;
use mountguard_lab::lab::RUNTIME;
use mountguard_lab::space::Space;
use mountguard_lab::wait::until;
use parking_lot::Mutex;

#[derive(Default)]
struct State {
    has_listed: bool,
    /// The claim that each pod holds.
    claims: BTreeMap<String, String>,
    seen: BTreeSet<String>,
    clashes: Vec<String>,
}

pub(crate) struct Holders(Arc<Mutex<State>>);

impl Holders {
    pub(crate) fn watch(space: &Space) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let (pods, shared) = (kube::Api::namespaced(api::client(), &space.name), state.clone());
        RUNTIME.spawn(async move {
            let mut events = watcher(pods, watcher::Config::default()).boxed();
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => shared.lock().record(event),
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        until("the watch to start", || state.lock().has_listed);
        Self(state)
    }

    pub(crate) fn seen(&self) -> usize {
        self.0.lock().seen.len()
    }

    pub(crate) fn clashes(&self) -> Vec<String> {
        self.0.lock().clashes.clone()
    }
}

impl State {
    fn record(&mut self, event: Event<Pod>) {
        match event {
            Event::Init => self.claims.clear(),
            Event::InitDone => self.has_listed = true,
            Event::Apply(pod) | Event::InitApply(pod)
                if pod.metadata.deletion_timestamp.is_none() =>
            {
                let (name, mut volumes) = (pod.name_any(), pod.spec.unwrap().volumes.unwrap());
                let claim = volumes.remove(0).persistent_volume_claim.unwrap().claim_name;
                let rivals =
                    self.claims.iter().filter(|(rival, held)| **rival != name && **held == claim);
                self.clashes
                    .extend(rivals.map(|(rival, _)| format!("{rival} and {name} on {claim}")));
                self.seen.insert(name.clone());
                self.claims.insert(name, claim);
            }
            Event::Apply(pod) | Event::InitApply(pod) | Event::Delete(pod) => {
                self.seen.insert(pod.name_any());
                self.claims.remove(&pod.name_any());
            }
        }
    }
}
