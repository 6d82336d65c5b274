//! mountguard's admission webhook.
//!
//! ```text
//! API server ──watches──> index ──┐
//!     │                           ├──> policy ──> verdict or patch
//!     └──────review──> admission ─┘       │
//!                          └──confirms, reserves and reports through the API server
//! ```

mod admission;
mod answer;
mod args;
mod metrics;
mod review;
mod server;
mod standing;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use jiff::Timestamp;
use mountguard_certs::{Files, Manager, Tls};
use mountguard_cluster::{
    Client, Events, FeatureProbe, Gatekeeper, Home, Index, Leases, Pool, Replicas, Store,
};
use mountguard_log::Log;
use mountguard_server::listener::{bind, serve_plain};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::admission::{Admission, Context, Injection, Pacer};
use crate::args::Args;
use crate::metrics::Metrics;
use crate::server::{Https, Readiness};
use crate::standing::Monitor;

/// glibc's took a sixth of each review's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    mountguard_server::main(run)
}

#[tokio::main]
async fn run(args: Args, log: Arc<Log>) -> anyhow::Result<()> {
    // Everything that can be wrong with the set-up fails here, before the first line of log.
    let tls = Tls::new()?;
    let identity = args.tls_cert_file.clone().zip(args.tls_key_file.clone());
    let files = Files::load(identity, args.client_ca_file.clone(), &tls)?;
    let injection = args.inject_config.as_deref().map(Injection::read).transpose()?;
    let client = Client::for_server().await?;
    let metrics = Arc::new(Metrics::new(&client, log.clone()));
    let owner = client.follow_owner(&args.namespace, args.owner_deployment.clone());
    let manager = Manager::new(client.kube.clone(), args.certificates(owner.clone()), tls.clone())?;
    let listener = bind("--listen", args.listen)?;
    let admin_listener = bind("--admin-listen", args.admin_listen)?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;

    mountguard_server::start_logging(log, args.log_level);
    let settings = args.settings;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        listen = %listener.local_addr()?,
        admin_listen = %admin_listener.local_addr()?,
        rwo = %settings.rwo,
        ownership = %settings.ownership,
        fail_closed = args.fail_closed,
        "listening"
    );

    let tasks = client.tasks.clone();
    let errors = metrics.certificate_errors.clone();
    let count_error = move || _ = errors.inc();
    if !tls.has_certificate() {
        tasks.spawn("certificates", manager.run(count_error.clone()));
    }
    tasks.spawn("certificate files", files.follow(tls.clone(), count_error));

    let index = Index::watch(&client, Store::default());
    let home = Home::new(client.clone(), &args.namespace, owner);
    let gatekeeper = Gatekeeper::watch(&home, &args.controller_lease);
    let leases = Leases::watch(home, Timestamp::now);
    let monitor = Arc::<Monitor>::default();
    tasks.spawn("standing", {
        let replicas = Replicas::watch(&client, &args.namespace, args.owner_deployment);
        let port = admin_listener.local_addr()?.port();
        let replicas = move || replicas.addresses().iter().map(|&ip| (ip, port).into()).collect();
        let (monitor, client, index) = (monitor.clone(), client.clone(), index.clone());
        async move { monitor.run(&client, &index, replicas).await }
    });
    let admission = Admission {
        events: Events::start(client.clone(), "Admit"),
        features: FeatureProbe::new(client.clone(), &args.namespace),
        context: Context {
            settings,
            pool: Pool::new(client.clone()),
            client,
            index: index.clone(),
            leases,
            gatekeeper: gatekeeper.clone(),
        },
        fail_closed: args.fail_closed,
        injection: injection.unwrap_or_default(),
        pacer: Pacer::new(metrics.paced_pods.clone()),
    };

    let (leaving, stop) = (CancellationToken::new(), CancellationToken::new());
    let (failures, pacer) = (metrics.handshake_errors.clone(), admission.pacer.clone());
    let on_handshake = Arc::new(move |took| pacer.note_handshake(took));
    let https =
        Https { tls: tls.clone(), failures, on_handshake, hang_up: monitor.stepped_aside.clone() };
    let readiness = Readiness { index, tls, monitor, leaving: leaving.clone() };
    let admin = server::admin_routes(readiness.clone(), gatekeeper, metrics.clone());
    tasks.spawn("admin port", serve_plain(admin_listener, admin));
    let reviews = server::review_routes(admission, &metrics, &readiness);
    let mut serving = tokio::spawn(https.serve(listener, reviews, stop.clone()));

    let delay = tokio::select! {
        _ = terminate.recv() => Duration::from_secs(args.shutdown_delay_seconds),
        _ = interrupt.recv() => Duration::ZERO,
        task = tasks.first_to_end() => bail!("the task {task:?} has died"),
        _ = &mut serving => bail!("the task that serves reviews has died"),
    };
    // Reviews keep arriving until the API server has heard that this replica is not ready.
    info!(delay_seconds = delay.as_secs(), "shutting down");
    leaving.cancel();
    tokio::time::sleep(delay).await;
    stop.cancel();
    Ok(serving.await?)
}
