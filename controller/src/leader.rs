//! When the duties run: in the leader, and while the off switch is known not to be set.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mountguard_cluster::{Client, Election, Home, Index, Term};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{error, info, warn};

use crate::args::Args;
use crate::context::Context;
use crate::known::Known;
use crate::metrics::Metrics;
use crate::{crowds, explain, failover, queue, sick, sidecars, wake, withdraw};

const ASK_EVERY: Duration = Duration::from_secs(2);
/// For how long the last answer about the switch holds, if no other comes.
const ANSWER_LASTS: Duration = Duration::from_secs(8);
const WITHDRAW_AGAIN_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Switch {
    Unknown,
    On,
    Off,
}

/// Stands for election again and again.
pub(crate) async fn stand(
    election: &mut Election,
    args: &Args,
    home: &Home,
    known: &Index<Known>,
    metrics: &Arc<Metrics>,
) {
    let is_idle = election.is_idle.clone();
    loop {
        let lead = async |term: Term| {
            info!("leading");
            metrics.leader.set(1);
            let context = || {
                let (home, known, term) = (home.clone(), known.clone(), Some(term.clone()));
                Context::new(args.settings, home, known, metrics.clone(), term)
            };
            let (position, seen) = watch::channel(Switch::Unknown);
            tokio::join!(
                watch_switch(&home.client, args, position, &is_idle),
                obey(seen, args, context)
            );
        };
        Box::pin(election.lead(|| known.read().is_current(), lead)).await;
        warn!("no longer leading");
        is_idle.store(false, Ordering::Relaxed);
        metrics.leader.set(0);
        metrics.switched_off.set(0);
        metrics.switch_unknown.set(0);
    }
}

async fn watch_switch(
    client: &Client,
    args: &Args,
    position: watch::Sender<Switch>,
    is_idle: &AtomicBool,
) {
    let mut answered = Instant::now();
    loop {
        let ask = client.is_switched_off(&args.namespace, &args.webhook_service_account);
        let answer = timeout(ANSWER_LASTS / 2, ask).await;
        let new = match answer.map_err(anyhow::Error::from).and_then(|it| Ok(it?)) {
            Ok(is_off) => {
                answered = Instant::now();
                if is_off { Switch::Off } else { Switch::On }
            }
            Err(error) => {
                error!(%error, "cannot see the off switch, and does not act until it can");
                if answered.elapsed() < ANSWER_LASTS { *position.borrow() } else { Switch::Unknown }
            }
        };
        is_idle.store(answered.elapsed() >= ANSWER_LASTS, Ordering::Relaxed);
        position.send_if_modified(|old| std::mem::replace(old, new) != new);
        sleep(ASK_EVERY).await;
    }
}

async fn obey(mut switch: watch::Receiver<Switch>, args: &Args, context: impl Fn() -> Context) {
    loop {
        let (position, context) = (*switch.borrow_and_update(), context());
        context.metrics.switched_off.set((position == Switch::Off).into());
        context.metrics.switch_unknown.set((position == Switch::Unknown).into());
        let work = async {
            match position {
                Switch::Unknown => {}
                Switch::On => Box::pin(duties(&context, args)).await,
                Switch::Off => stand_down(&context).await,
            }
            pending::<()>().await;
        };
        tokio::select! {
            biased;
            Ok(()) = switch.changed() => {}
            () = work => {}
        }
    }
}

async fn duties(context: &Context, args: &Args) {
    let failover = args.failover();
    tokio::join!(
        sidecars::run(context),
        explain::run(context),
        sick::run(context),
        failover::run(context, &failover),
        wake::run(context),
        queue::run(context),
        crowds::run(context),
    );
}

async fn stand_down(context: &Context) {
    warn!("the off switch is set");
    let mut left = None;
    loop {
        while let Err(error) = withdraw::from(&context.client, &context.writer, &mut left).await {
            error!(error = format!("{error:#}"), "some of our marks are still there");
            sleep(WITHDRAW_AGAIN_AFTER).await;
        }
        // A pod that was gated just before the switch was set may be stored after our list.
        sleep(ASK_EVERY).await;
        left = Some(context.known.read().cache.lines.gated().cloned().collect());
    }
}
