//! A watch that notes each moment at which the pods of one claim break their mode's promise.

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
use mountguard_model::{GATE, TICKET};
use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Deny,
    Queue,
    Colocate,
}

impl Mode {
    pub(crate) const ALL: [Self; 3] = [Self::Deny, Self::Queue, Self::Colocate];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Queue => "queue",
            Self::Colocate => "colocate",
        }
    }
}

/// A pod that is past our gate, and may run yet.
struct Holder {
    claim: String,
    node: Option<String>,
    is_terminating: bool,
    has_ticket: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Seen {
    pub pods: BTreeSet<String>,
    /// Those that came through our gate.
    pub released: BTreeSet<String>,
    /// Those that were on one node with another holder.
    pub joined: BTreeSet<String>,
    /// Those that are behind it now.
    pub gated: BTreeSet<String>,
    pub clashes: Vec<String>,
}

struct State {
    mode: Mode,
    has_listed: bool,
    holders: BTreeMap<String, Holder>,
    seen: Seen,
}

pub(crate) struct Holders(Arc<Mutex<State>>);

impl Holders {
    pub(crate) fn watch(space: &Space, mode: Mode) -> Self {
        let state =
            State { mode, has_listed: false, holders: BTreeMap::new(), seen: Seen::default() };
        let state = Arc::new(Mutex::new(state));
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

    pub(crate) fn seen(&self) -> Seen {
        self.0.lock().seen.clone()
    }
}

impl State {
    fn record(&mut self, event: Event<Pod>) {
        match event {
            Event::Init => {
                self.holders.clear();
                self.seen.gated.clear();
            }
            Event::InitDone => self.has_listed = true,
            Event::Apply(pod) | Event::InitApply(pod) => {
                self.forget(&pod);
                self.add(&pod);
            }
            Event::Delete(pod) => self.forget(&pod),
        }
    }

    fn forget(&mut self, pod: &Pod) {
        let name = pod.name_any();
        self.holders.remove(&name);
        self.seen.gated.remove(&name);
        self.seen.pods.insert(name);
    }

    /// It does not ask the model who holds, since that is under test.
    fn add(&mut self, pod: &Pod) {
        let (name, spec) = (pod.name_any(), pod.spec.as_ref().unwrap());
        if spec.scheduling_gates.iter().flatten().any(|it| it.name == GATE) {
            self.seen.gated.insert(name);
            return;
        }
        let volume = spec.volumes.as_ref().unwrap()[0].persistent_volume_claim.as_ref();
        let holder = Holder {
            claim: volume.unwrap().claim_name.clone(),
            node: spec.node_name.clone(),
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
            has_ticket: pod.annotations().contains_key(TICKET),
        };
        self.seen.released.extend(holder.has_ticket.then(|| name.clone()));
        let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
        if matches!(phase, Some("Succeeded" | "Failed"))
            || holder.is_terminating && holder.node.is_none()
        {
            return;
        }
        for (rival, other) in self.holders.iter().filter(|it| it.1.claim == holder.claim) {
            if holder.clashes_with(other, self.mode) {
                self.seen.clashes.push(format!("{rival} and {name} on {}", holder.claim));
            } else if holder.node.is_some() && holder.node == other.node {
                self.seen.joined.insert(name.clone());
            }
        }
        self.holders.insert(name, holder);
    }
}

impl Holder {
    fn clashes_with(&self, other: &Self, mode: Mode) -> bool {
        // Admission does not wait for a terminating pod. It also judges what comes while no leader is fresh.
        let succeeds = |new: &Self, old: &Self| !new.has_ticket && old.is_terminating;
        let are_apart = self.node.is_some() && other.node.is_some() && self.node != other.node;
        !succeeds(self, other) && !succeeds(other, self) && (mode != Mode::Colocate || are_apart)
    }
}
