//! `empty-server CERTIFICATE KEY`: the webhook's own server, with a handler that reads a review and
//! does nothing with it. The benchmark measures the webhook against this.

#[path = "../src/server/body.rs"]
mod body;
#[path = "../src/server/https.rs"]
mod https;

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::routing::post;
use mountguard_certs::{Files, Tls};
use prometheus_client::metrics::counter::Counter;
use tokio_util::sync::CancellationToken;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let tls = Tls::new()?;
    Files::load(paths.next().zip(paths.next()), None, &tls)?;
    let socket = mountguard_server::listener::bind("loopback", ([127, 0, 0, 1], 0).into())?;
    println!("listening on {}", socket.local_addr()?);

    let answer = post(async |review: Body| {
        drop(body::read(review).await);
        r#"{"response":{"allowed":true}}"#
    });
    let routes = Router::new().route("/mutate", answer.clone()).route("/validate", answer);
    let https = https::Https {
        tls,
        failures: Counter::default(),
        on_handshake: Arc::new(drop),
        hang_up: Arc::default(),
    };
    tokio::spawn(https.serve(socket, routes, CancellationToken::new())).await?;
    Ok(())
}
