//! TLS for the port that takes reviews.

use std::io::ErrorKind;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use mountguard_certs::Tls;
use mountguard_server::listener;
use prometheus_client::metrics::counter::Counter;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Https {
    pub tls: Tls,
    pub failures: Counter,
    /// Is told how long each handshake took.
    pub on_handshake: Arc<dyn Fn(Duration) + Send + Sync>,
    /// Closes the connections that are open, each once its request is answered.
    pub hang_up: Arc<Notify>,
}

impl Https {
    /// Serves until `stop`, then finishes the requests in flight.
    pub(crate) async fn serve(self, port: TcpListener, routes: Router, stop: CancellationToken) {
        let connection = |stream| self.clone().connection(stream, routes.clone(), stop.clone());
        listener::accept(port, &stop, connection).await;
    }

    async fn connection(
        self,
        stream: TcpStream,
        routes: Router,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let (hang_up, dialled) = (pin!(self.hang_up.notified()), Instant::now());
        let handshake = TlsAcceptor::from(self.tls.config()).accept(stream);
        // A client that hangs up has had no quarrel with our certificate, nor we with its.
        let stream = timeout(HANDSHAKE_TIMEOUT, handshake).await?.inspect_err(|error| {
            self.failures.inc_by((error.kind() == ErrorKind::InvalidData).into());
        })?;
        (self.on_handshake)(dialled.elapsed());
        listener::http(stream, routes, stop.run_until_cancelled(hang_up)).await
    }
}
