//! Relays a CSI driver's socket, times its calls and watches its devices.
//!
//! Data flows one way, across two threads:
//!
//! ```text
//! relay thread                   observer thread
//! relay -> decode -> inbox  ==>  observer -> calls, ledger -> findings -> serve
//!                                              host ----^
//! ```
//!
//! The relay thread forwards bytes and then decodes a copy. It never waits for the observer, logs
//! nothing and writes no file, so nothing to the right of the inbox can fail or delay a call.
//!
//! `--wrong-device refuse` makes one exception: the answer to a stage or publish waits at the `gate`.

mod alteration;
mod call;
mod calls;
mod config;
mod decode;
mod driver;
mod fault;
mod findings;
mod gate;
mod host;
mod in_use;
mod inbox;
mod ledger;
mod measurement;
mod method;
mod observer;
mod relay;
mod serve;
mod shared;
mod tasks;
#[cfg(test)]
mod testing;
mod text;

use std::{
    io,
    panic::resume_unwind,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use mountguard_log::Log;
use thread_priority::{
    NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy,
    set_thread_priority_and_policy, thread_native_id,
};
use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
    task::{JoinError, LocalSet},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{filter::Targets, prelude::*};

pub use crate::config::{Config, ConfigError};
#[cfg(feature = "fuzzing")]
pub use crate::decode::replay::fuzz;
use crate::{gate::Gate, inbox::Inbox};

/// How long the observer gets to save its state once the relay has stopped.
const LAST_SAVE: Duration = Duration::from_secs(3);

/// Why the sidecar could not start. Once it has, only a signal stops it.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot start: {0}")]
    Runtime(#[from] io::Error),
}

/// Runs the sidecar until SIGTERM or SIGINT, and then until the calls in flight have ended.
pub fn run(config: Config, log: Arc<Log>) -> Result<(), StartError> {
    config.check()?;
    log_as_json(config.log_level, log.clone());

    let relay_runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut terminate, mut interrupt) = {
        let _context = relay_runtime.enter();
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };

    let config = Arc::new(config);
    let (inbox, gate) = (Arc::new(Inbox::default()), Arc::new(Gate::default()));
    let relay_stopped = CancellationToken::new();
    let observer_stopped =
        spawn_observer(config.clone(), log, inbox.clone(), gate.clone(), relay_stopped.clone())?;

    let signalled = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    // As a task it is polled when it has work. The future that is blocked on is polled at every wake-up.
    let tasks = LocalSet::new();
    let relay = tasks.spawn_local(async move { relay::run(&config, inbox, gate, signalled).await });
    if let Err(Ok(panic)) = tasks.block_on(&relay_runtime, relay).map_err(JoinError::try_into_panic)
    {
        resume_unwind(panic);
    }
    // This ends the calls that outlasted --shutdown-timeout, while the observer still listens.
    drop(tasks);

    relay_stopped.cancel();
    // Not a join: a stuck disk must not keep the pod from ending.
    let _ = observer_stopped.recv_timeout(LAST_SAVE);
    Ok(())
}

fn spawn_observer(
    config: Arc<Config>,
    log: Arc<Log>,
    inbox: Arc<Inbox>,
    gate: Arc<Gate>,
    stop: CancellationToken,
) -> io::Result<mpsc::Receiver<()>> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        // One each for the mount table, checks, the node's resources and the state file.
        .max_blocking_threads(4)
        // Each has a heap of its own, which is given back only when it ends.
        .thread_keep_alive(Duration::from_secs(1))
        .build()?;
    let (stopped, on_stopped) = mpsc::channel();
    thread::Builder::new().name("observer".to_owned()).spawn(move || {
        yield_to_the_relay();
        runtime.block_on(tasks::run(config, log, inbox, gate, stop));
        let _ = stopped.send(());
    })?;
    Ok(on_stopped)
}

/// Lets the relay take the core from this thread, and those that it starts, at any moment. The
/// container's share of the machine stays the same, so a busy node does not starve them.
fn yield_to_the_relay() {
    let idle = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle);
    // Where a sandbox refuses, some calls only take a little longer.
    let _ = set_thread_priority_and_policy(thread_native_id(), ThreadPriority::Min, idle);
}

/// Only our own events, at any level: a library's trace could show a caller's bytes.
fn log_as_json(level: tracing::Level, log: Arc<Log>) {
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(log);
    let ours = Targets::new().with_targets([(module_path!(), level), ("mountguard_log", level)]);
    // It fails only if the program that embeds us has set up its own logging.
    let _ = tracing_subscriber::registry().with(json).with(ours).try_init();
}
