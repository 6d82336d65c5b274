//! Serving HTTP/1.1, which is what the API server speaks to webhooks.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

const MAX_CONNECTIONS: u16 = 4096;
/// Longer than the 90 s for which the API server keeps an idle connection, so that we never close
/// one as it is being reused.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// `[::]` stands for every address, also on a kernel without IPv6.
pub fn bind(flag: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let mut listener = listen(address);
    if listener.is_err() && address.ip() == Ipv6Addr::UNSPECIFIED {
        listener = listen((Ipv4Addr::UNSPECIFIED, address.port()).into());
    }
    listener.with_context(|| format!("cannot listen on {flag} {address}"))
}

/// Past the usual backlog of 128 the kernel drops dials, and each is tried again only after a second.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MAX_CONNECTIONS.into())
}

/// Serves without TLS, for as long as the program runs.
pub async fn serve_plain(listener: TcpListener, routes: Router) {
    let connection = |stream| http(stream, routes.clone(), std::future::pending::<()>());
    accept(listener, &CancellationToken::new(), connection).await;
}

/// Takes connections until `stop`, then waits for those that are open.
pub async fn accept<C: Future<Output = anyhow::Result<()>> + Send + 'static>(
    listener: TcpListener,
    stop: &CancellationToken,
    connection: impl Fn(TcpStream) -> C,
) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS.into()));
    let accept = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    // It fails only on a connection that has already closed.
                    let _ = stream.set_nodelay(true);
                    let connection = connection(stream);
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

/// Serves one connection. After `hang_up` it closes once its request is answered.
pub async fn http(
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_burst_of_dials_gets_through_before_any_is_accepted() {
        let listener = bind("--listen", (Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let mut open = Vec::new();
        for _ in 0..300 {
            let dial = TcpStream::connect(listener.local_addr().unwrap());
            open.push(timeout(Duration::from_mins(1), dial).await.unwrap().unwrap());
        }
    }
}
