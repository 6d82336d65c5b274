//! mountguard's controller.
//!
//! ```text
//! watches ──> known ──> duties: explain, wake, sick, queue, failover ──> writer ──> conditions, Events, taints, gates
//! sidecars ───┘            └── run only in the leader, and only while the off switch is not set
//! ```

mod admin;
mod args;
mod context;
mod crowds;
mod explain;
mod failover;
mod known;
mod leader;
mod metrics;
mod pace;
mod queue;
mod sick;
mod sidecars;
#[cfg(test)]
mod testing;
mod wake;
mod withdraw;
mod writer;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use mountguard_cluster::{Client, Election, Home, Index};
use mountguard_log::Log;
use mountguard_server::listener::{bind, serve_plain};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use crate::args::Args;
use crate::known::Known;
use crate::metrics::Metrics;
use crate::writer::Writer;

/// With glibc's, the pages of a list leave holes between what is kept.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long a clean-up keeps the replicas from leading. An uninstall removes them well within it.
const UNINSTALL: Duration = Duration::from_mins(5);

fn main() -> ExitCode {
    // On one thread, so that nothing changes between a decision and the next `await`.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    mountguard_server::main(|args, log| runtime.enable_all().build()?.block_on(run(args, log)))
}

async fn run(args: Args, log: Arc<Log>) -> anyhow::Result<()> {
    let client = Client::for_server().await?;
    let metrics = Arc::new(Metrics::new(&client, log.clone()));
    let owner = client.follow_owner(&args.namespace, args.owner_deployment.clone());
    let host = std::env::var("HOSTNAME").unwrap_or_default();
    let identity = format!("{host}_{:08x}", fastrand::u32(..));
    let home = Home::new(client.clone(), &args.namespace, owner);
    let mut election = Election::new(home.clone(), &args.lease, identity.clone());
    if args.clean_up {
        mountguard_server::start_logging(log, args.log_level);
        election.seize(UNINSTALL).await.context("cannot stop the leader")?;
        let withdrawn = withdraw::everything(&client, &Writer::new(metrics, None)).await;
        if withdrawn.is_err() {
            // The uninstall stops here, so the replicas have work to do.
            hand_over(&election).await;
        }
        return withdrawn;
    }

    let listener = bind("--admin-listen", args.admin_listen)?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
    mountguard_server::start_logging(log, args.log_level);
    info!(
        version = env!("CARGO_PKG_VERSION"),
        admin_listen = %listener.local_addr()?,
        identity,
        sick_node = %args.settings.sick_node,
        failover = %args.failover().mode,
        "listening"
    );

    let known = Index::watch(&client, Known::new());
    client.tasks.spawn("sweep", known::sweep_forever(known.clone()));
    let routes = admin::routes(known.clone(), metrics.clone());
    client.tasks.spawn("admin port", serve_plain(listener, routes));
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        task = client.tasks.first_to_end() => bail!("the task {task:?} has died"),
        () = leader::stand(&mut election, &args, &home, &known, &metrics) => {}
    }
    info!("shutting down");
    hand_over(&election).await;
    Ok(())
}

async fn hand_over(election: &Election) {
    if let Err(error) = election.resign().await {
        warn!(%error, "cannot hand over, so the next leader must wait for the Lease to expire");
    }
}
