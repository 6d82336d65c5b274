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

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use jiff::Timestamp;
use mountguard_certs::{Files, Manager, Tls};
use mountguard_cluster::{Client, Events, FeatureProbe, Index, Leases, Store};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::admission::{Admission, Context, Injection};
use crate::args::Args;
use crate::metrics::Metrics;
use crate::server::Https;

/// glibc's took a sixth of each review's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let args = match Args::read() {
        Ok(args) => args,
        Err(usage) => return fail(&usage, 2),
    };
    match run(args).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&format!("{error:#}"), 1),
    }
}

fn fail(cause: &str, code: u8) -> ExitCode {
    eprintln!("mountguard-webhook: {}", cause.split_whitespace().collect::<Vec<_>>().join(" "));
    code.into()
}

async fn run(args: Args) -> anyhow::Result<()> {
    // Everything that can be wrong with the set-up fails here, before the first line of log.
    let tls = Tls::new()?;
    let identity = args.tls_cert_file.clone().zip(args.tls_key_file.clone());
    let files = Files::load(identity, args.client_ca_file.clone(), &tls)?;
    let injection = args.inject_config.as_deref().map(Injection::read).transpose()?;
    let client = Client::for_server().await?;
    let metrics = Arc::new(Metrics::new(&client));
    let owner = client.follow_owner(&args.namespace, args.owner_deployment.clone());
    let manager = Manager::new(client.kube.clone(), args.certificates(owner.clone()), tls.clone())?;
    let listener = server::bind("--listen", args.listen).await?;
    let admin_listener = server::bind("--admin-listen", args.admin_listen).await?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;

    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_max_level(args.log_level)
        .with_writer(std::io::stderr)
        .init();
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

    let errors = metrics.certificate_errors.clone();
    let count_error = move || _ = errors.inc();
    if !tls.has_certificate() {
        tokio::spawn(manager.run(count_error.clone()));
    }
    tokio::spawn(files.follow(tls.clone(), count_error));

    let index = Index::watch(&client, Store::default());
    let leases = Leases::watch(client.clone(), &args.namespace, owner, Timestamp::now);
    let admission = Admission {
        events: Events::start(client.clone(), "Admit"),
        features: FeatureProbe::new(client.clone(), &args.namespace),
        context: Context { settings, client, index: index.clone(), leases },
        fail_closed: args.fail_closed,
        injection: injection.unwrap_or_default(),
    };

    let (leaving, stop) = (CancellationToken::new(), CancellationToken::new());
    let https = Https { tls: tls.clone(), failures: metrics.handshake_errors.clone() };
    let admin = server::admin_routes(index, tls, metrics.clone(), leaving.clone());
    tokio::spawn(server::serve(admin_listener, None, admin, CancellationToken::new()));
    let reviews = server::review_routes(admission, &metrics, &leaving);
    let serving = tokio::spawn(server::serve(listener, Some(https), reviews, stop.clone()));

    let delay = tokio::select! {
        _ = terminate.recv() => Duration::from_secs(args.shutdown_delay_seconds),
        _ = interrupt.recv() => Duration::ZERO,
    };
    // Reviews keep arriving until the API server has heard that this replica is not ready.
    info!(delay_seconds = delay.as_secs(), "shutting down");
    leaving.cancel();
    tokio::time::sleep(delay).await;
    stop.cancel();
    Ok(serving.await?)
}
