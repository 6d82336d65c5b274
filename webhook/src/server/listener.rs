//! Serving HTTP/1.1, which is what the API server speaks to webhooks.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use mountguard_certs::Tls;
use prometheus_client::metrics::counter::Counter;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

const MAX_CONNECTIONS: u16 = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 s for which the API server keeps an idle connection, so that we never close
/// one as it is being reused.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Https {
    pub tls: Tls,
    pub failures: Counter,
    /// Closes the connections that are open, each once its request is answered.
    pub hang_up: Arc<Notify>,
}

/// `[::]` stands for every address, also on a kernel without IPv6.
pub(crate) async fn bind(flag: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let mut choices = vec![address];
    if address.ip() == Ipv6Addr::UNSPECIFIED {
        choices.push((Ipv4Addr::UNSPECIFIED, address.port()).into());
    }
    TcpListener::bind(&*choices).await.with_context(|| format!("cannot listen on {flag} {address}"))
}

/// Serves until `stop`, then finishes the requests in flight.
pub(crate) async fn serve(
    listener: TcpListener,
    tls: Option<Https>,
    routes: Router,
    stop: CancellationToken,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS.into()));
    let accept = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let connection = connection(stream, tls.clone(), routes.clone(), stop.clone());
                    tokio::spawn(async move {
                        if let Err(error) = connection.await {
                            debug!(%peer, error = format!("{error:#}"), "connection failed");
                        }
                        drop(slot);
                    });
                }
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    };
    stop.run_until_cancelled(accept).await;
    drop(listener);
    if timeout(DRAIN_TIMEOUT, slots.acquire_many(MAX_CONNECTIONS.into())).await.is_err() {
        warn!("gave up waiting for open connections");
    }
}

async fn connection(
    stream: TcpStream,
    tls: Option<Https>,
    routes: Router,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    match tls {
        Some(Https { tls, failures, hang_up }) => {
            let hang_up = pin!(hang_up.notified());
            let handshake =
                timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls.config()).accept(stream));
            // A client that hangs up has had no quarrel with our certificate, nor we with its.
            let stream = handshake.await?.inspect_err(|error| {
                failures.inc_by((error.kind() == ErrorKind::InvalidData).into());
            })?;
            http(stream, routes, stop.run_until_cancelled(hang_up)).await
        }
        None => http(stream, routes, stop.cancelled()).await,
    }
}

async fn http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    hang_up: impl Future,
) -> anyhow::Result<()> {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    tokio::select! {
        biased;
        result = connection.as_mut() => return Ok(result?),
        _ = hang_up => connection.as_mut().graceful_shutdown(),
    }
    Ok(connection.await?)
}
