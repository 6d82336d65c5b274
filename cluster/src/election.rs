//! Choosing one leader, through a Lease.
//!
//! No clock is compared with another. A leader acts only for a while after it asked for a renewal,
//! and a rival waits for longer than that after it saw the Lease change. Only a process that
//! starts just after the Lease was deleted cannot tell that from a new install, and leads at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use mountguard_model::RELEASES_GATES;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{error, warn};

use crate::error::{Error, within};
use crate::home::Home;

/// Only Kubernetes' own fields carry meaning in version 1, and a later one must keep them.
const VERSION: (&str, &str) = ("mountguard.io/version", "1");
const ROUND: Duration = Duration::from_secs(2);
const ROUND_TIMEOUT: Duration = Duration::from_secs(3);
/// How long after a renewal the leader may begin an act.
const MANDATE: Duration = Duration::from_secs(8);
/// The rest of it is for writes that are on their way.
const LEASE: Duration = Duration::from_secs(12);
const MAX_LEASE: Duration = Duration::from_mins(5);

pub struct Election {
    home: Home,
    name: String,
    identity: String,
    /// Set by a leader that cannot act, so that no pod is gated for it.
    pub is_idle: Arc<AtomicBool>,
    /// The version that was last seen, and until when it keeps others out.
    seen: Option<(String, Instant)>,
    /// Whether the Lease has ever been seen to exist.
    has_existed: bool,
    /// When the last term ended, or will unless it is renewed.
    mandate: Option<Instant>,
    /// The holder of a Lease that was deleted may lead until then.
    wary_until: Option<Instant>,
}

/// The right to act. It ends by the clock, so also for a process that was paused.
#[derive(Clone)]
pub struct Term(watch::Receiver<Instant>);

impl Term {
    pub fn holds(&self) -> bool {
        self.0.has_changed().is_ok() && Instant::now() < *self.0.borrow()
    }
}

impl Election {
    /// No two processes may have the same `identity`.
    pub fn new(home: Home, name: &str, identity: String) -> Self {
        let (is_idle, seen, has_existed, mandate, wary_until) = Default::default();
        Self { home, name: name.into(), identity, is_idle, seen, has_existed, mandate, wary_until }
    }

    /// Waits to be elected, and then runs `work` until the term ends. It stands, and stays, only
    /// while it `is_fit`.
    pub async fn lead(&mut self, is_fit: impl Fn() -> bool, work: impl AsyncFnOnce(Term)) {
        let mut asked = Instant::now();
        while !is_fit() || self.round(&mut asked).await != Some(true) {
            sleep(ROUND).await;
        }
        let (mandate, term) = watch::channel(asked + MANDATE);
        let renewals = async {
            loop {
                sleep(ROUND).await;
                if !is_fit() {
                    return;
                }
                match self.round(&mut asked).await {
                    Some(true) => drop(mandate.send_replace(asked + MANDATE)),
                    Some(false) => return,
                    None => {}
                }
            }
        };
        let term = Term(term);
        let expiry = async {
            while term.holds() {
                let end = *term.0.borrow();
                sleep_until(end).await;
            }
        };
        // In this order, so that a term that ran out in a pause is not renewed.
        tokio::select! {
            biased;
            () = expiry => {}
            () = renewals => {}
            () = work(term.clone()) => {}
        }
    }

    /// Whether we hold the Lease now. None if the API server did not say.
    async fn round(&mut self, asked: &mut Instant) -> Option<bool> {
        *asked = Instant::now();
        match within(ROUND_TIMEOUT, self.stand()).await {
            Err(error) if error.code() == Some(409) => None,
            Err(error) if error.code() == Some(403) => {
                error!(lease = self.name, %error, "a right is missing");
                None
            }
            Err(error) => {
                warn!(lease = self.name, %error, "cannot take part in the election");
                None
            }
            Ok(holds) => {
                self.mandate = holds.then_some(*asked + MANDATE);
                Some(holds)
            }
        }
    }

    async fn stand(&mut self) -> Result<bool, Error> {
        let stored = self.read().await?;
        let now = Instant::now();
        if let Some(lease) = &stored {
            self.has_existed = true;
            let version = lease.resource_version().unwrap_or_default();
            if holder(lease).is_none_or(|it| it == self.identity) {
                self.seen = None;
            } else if self.seen.as_ref().is_none_or(|(seen, _)| *seen != version) {
                self.seen = Some((version, now + length(lease)));
            }
        }
        if self.seen.as_ref().is_some_and(|(_, until)| now < *until) {
            return Ok(false);
        }
        // Anyone may have taken or renewed it since we last looked, unless our own term still runs.
        if stored.is_none() && self.has_existed && self.mandate.is_none_or(|it| it <= now) {
            self.wary_until = Some(now + LEASE);
        }
        self.has_existed = true;
        let mut lease = stored.unwrap_or_default();
        if self.is_idle.load(Ordering::Relaxed) {
            lease.annotations_mut().remove(RELEASES_GATES);
        } else {
            lease.annotations_mut().insert(RELEASES_GATES.into(), self.identity.clone());
        }
        self.write(lease, Some(&self.identity), LEASE).await?;
        Ok(!self.is_wary(now))
    }

    fn is_wary(&self, now: Instant) -> bool {
        self.wary_until.is_some_and(|it| now < it)
    }

    /// Lets another replica lead at once, if this one did.
    pub async fn resign(&self) -> Result<(), Error> {
        let resign = async {
            match self.read().await?.filter(|it| holder(it) == Some(&self.identity)) {
                Some(lease) if !self.is_wary(Instant::now()) => {
                    self.write(lease, None, LEASE).await
                }
                _ => Ok(()),
            }
        };
        within(ROUND_TIMEOUT, resign).await
    }

    /// Takes the Lease from whoever has it, for this long, and waits until they have stopped.
    pub async fn seize(&self, length: Duration) -> Result<(), Error> {
        loop {
            let stored = self.read().await?;
            let was_held = stored.as_ref().is_none_or(|it| holder(it).is_some());
            match self.write(stored.unwrap_or_default(), Some(&self.identity), length).await {
                Err(error) if error.code() == Some(409) => sleep(ROUND / 4).await,
                Ok(()) if was_held => {
                    sleep(LEASE).await;
                    return Ok(());
                }
                written => return written,
            }
        }
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        self.home.read(&self.name).await
    }

    /// Fails unless the Lease is still as it was read.
    async fn write(
        &self,
        mut lease: Lease,
        new_holder: Option<&str>,
        length: Duration,
    ) -> Result<(), Error> {
        let (now, changes_hands) = (MicroTime(Timestamp::now()), holder(&lease) != new_holder);
        lease.metadata.name = Some(self.name.clone());
        lease.annotations_mut().entry(VERSION.0.into()).or_insert_with(|| VERSION.1.into());
        let spec = lease.spec.get_or_insert_default();
        if changes_hands && new_holder.is_some() {
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |it| it.saturating_add(1)));
        }
        spec.holder_identity = new_holder.map(Into::into);
        spec.lease_duration_seconds = length.as_secs().try_into().ok();
        spec.renew_time = Some(now);
        self.home.swap(lease).await.map(drop)
    }
}

pub(crate) fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|it| !it.is_empty())
}

fn length(lease: &Lease) -> Duration {
    let stated = lease.spec.as_ref().and_then(|it| it.lease_duration_seconds?.try_into().ok());
    stated.map_or(LEASE, Duration::from_secs).clamp(LEASE, MAX_LEASE)
}

#[cfg(test)]
mod tests;
