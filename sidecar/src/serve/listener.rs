//! Serves HTTP/1 and gRPC on one TCP port, which may be busy at first.

use std::{
    collections::VecDeque,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::sleep,
};

use crate::{fault::Fault, shared::Shared};

/// These share descriptors and memory with the relay. The oldest connection makes way for a new
/// one, so that idle clients can starve neither the relay nor the kubelet's probe.
const MAX_CONNECTIONS: usize = 32;
const MAX_STREAMS: u32 = 16;
const MAX_BUFFER: usize = 64 * 1024;
const RETRY: Duration = Duration::from_secs(1);

pub(super) async fn serve(
    port: &'static str,
    address: SocketAddr,
    router: Router,
    fault: Fault,
    shared: &Shared,
) {
    // `[::]` stands for every address, also on a kernel without IPv6.
    let fallback = (address.ip() == Ipv6Addr::UNSPECIFIED)
        .then(|| SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port())));
    let choices: Vec<_> = [address].into_iter().chain(fallback).collect();
    let listener = loop {
        match TcpListener::bind(&*choices).await {
            Ok(listener) => break listener,
            Err(error) => shared.fault(fault, format!("cannot listen on {address}: {error}")),
        }
        sleep(RETRY).await;
    };
    tracing::info!(port, address = %listener.local_addr().unwrap_or(address), "serving");

    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.retain(|connection| !connection.is_finished());
                if connections.len() == MAX_CONNECTIONS {
                    connections.pop_front().inspect(JoinHandle::abort);
                }
                connections.push_back(tokio::spawn(connection(stream, router.clone())));
            }
            Err(error) => {
                shared.fault(fault, format!("cannot accept on {address}: {error}"));
                sleep(RETRY).await;
            }
        }
    }
}

async fn connection(stream: TcpStream, router: Router) {
    let _ = stream.set_nodelay(true);
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(MAX_BUFFER);
    http.http2().max_concurrent_streams(MAX_STREAMS).max_send_buf_size(MAX_BUFFER);
    let service = TowerToHyperService::new(router);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!(%error, "a client's connection failed");
    }
}
