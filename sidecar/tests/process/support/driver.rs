//! A gRPC server that plays a script. It is written on h2, so that it can also misbehave.

use std::{
    collections::BTreeMap,
    fs,
    future::poll_fn,
    net::Shutdown,
    os::{fd::OwnedFd, unix::net},
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, server::SendResponse};
use http::HeaderMap;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Message;
use tokio::{
    net::{UnixListener, UnixStream},
    task::{JoinHandle, JoinSet},
};
use tokio_util::sync::CancellationToken;
use tonic::Code;

use super::{client, until};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) headers: BTreeMap<String, Vec<u8>>,
    pub(crate) body: Vec<u8>,
}

impl Request {
    pub(crate) fn method(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }

    pub(crate) fn message<M: Message + Default>(&self) -> M {
        M::decode(&self.body[5..]).unwrap()
    }
}

pub(crate) enum Step {
    Headers,
    Data(Vec<u8>),
    Trailers(Code, String),
    Reset(Reason),
    /// Until the gate opens, or the caller resets the stream.
    WaitFor(CancellationToken),
}

pub(crate) fn reply(message: &impl Message) -> Vec<Step> {
    let data = client::framed(&message.encode_to_vec());
    vec![Step::Headers, Step::Data(data), Step::Trailers(Code::Ok, String::new())]
}

pub(crate) fn fail(code: Code, message: &str) -> Vec<Step> {
    vec![Step::Trailers(code, message.to_owned())]
}

pub(crate) fn hang() -> Vec<Step> {
    vec![Step::WaitFor(CancellationToken::new())]
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) requests: Vec<Request>,
    pub(crate) resets: Vec<Reason>,
}

struct Shared {
    script: Box<Script>,
    seen: Arc<Mutex<Seen>>,
    alive: CancellationToken,
}

type Script = dyn Fn(&Request) -> Vec<Step> + Send + Sync;

pub(crate) struct Driver {
    pub(crate) seen: Arc<Mutex<Seen>>,
    alive: CancellationToken,
    task: JoinHandle<()>,
}

impl Driver {
    pub(crate) fn start(
        socket: &Path,
        script: impl Fn(&Request) -> Vec<Step> + Send + Sync + 'static,
    ) -> Self {
        let _ = fs::remove_file(socket);
        let listener = UnixListener::bind(socket).unwrap();
        let (seen, alive) = (Arc::<Mutex<Seen>>::default(), CancellationToken::new());
        let shared = Shared { script: Box::new(script), seen: seen.clone(), alive: alive.clone() };
        Self { seen, alive, task: tokio::spawn(listen(listener, Arc::new(shared))) }
    }

    pub(crate) async fn has_received(&self, count: usize) {
        until("the driver to get a call", async || self.seen.lock().requests.len() >= count).await;
    }

    /// As SIGKILL would: every socket closes without a word, and the socket's file stays.
    pub(crate) async fn kill(self) {
        self.alive.cancel();
        self.task.await.unwrap();
    }
}

async fn listen(listener: UnixListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Some(accepted) = shared.alive.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        connections.spawn(connection(accepted.unwrap().0, shared.clone()));
    }
    // Closing is not enough while a child that another test has forked holds a copy of it.
    let socket = net::UnixStream::from(OwnedFd::from(listener.into_std().unwrap()));
    socket.shutdown(Shutdown::Both).unwrap();
    connections.shutdown().await;
}

async fn connection(socket: UnixStream, shared: Arc<Shared>) {
    let Ok(mut connection) = h2::server::handshake(socket).await else { return };
    let mut streams = JoinSet::new();
    while let Some(Ok((request, respond))) = connection.accept().await {
        while streams.try_join_next().is_some() {}
        streams.spawn(stream(request, respond, shared.clone()));
    }
}

async fn stream(
    request: http::Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    shared: Arc<Shared>,
) -> Result<(), h2::Error> {
    let (head, mut incoming) = request.into_parts();
    let mut body = Vec::new();
    client::read_body(&mut incoming, &mut body).await?;
    let headers = client::sorted(&head.headers);
    let request = Request { path: head.uri.path().to_owned(), headers, body };
    let steps = (shared.script)(&request);
    shared.seen.lock().requests.push(request);

    let head = || http::Response::builder().header("content-type", "application/grpc");
    let mut sending: Option<SendStream<Bytes>> = None;
    for step in steps {
        match (step, &mut sending) {
            (Step::Headers, _) => {
                sending = Some(respond.send_response(head().body(()).unwrap(), false)?);
            }
            (Step::Data(data), stream) => stream.as_mut().unwrap().send_data(data.into(), false)?,
            (Step::Trailers(code, message), Some(stream)) => {
                stream.send_trailers(trailers(code, &message))?;
            }
            (Step::Trailers(code, message), None) => {
                let mut only = head().body(()).unwrap();
                only.headers_mut().extend(trailers(code, &message));
                respond.send_response(only, true)?;
            }
            (Step::Reset(reason), _) => respond.send_reset(reason),
            (Step::WaitFor(gate), stream) => {
                let reset = poll_fn(|cx| match stream {
                    Some(stream) => stream.poll_reset(cx),
                    None => respond.poll_reset(cx),
                });
                if let Some(reason) = gate.run_until_cancelled(reset).await {
                    shared.seen.lock().resets.push(reason?);
                    break;
                }
            }
        }
    }
    Ok(())
}

fn trailers(code: Code, message: &str) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", (code as i32).into());
    let message = utf8_percent_encode(message, NON_ALPHANUMERIC).to_string();
    trailers.insert("grpc-message", message.parse().unwrap());
    trailers.insert("x-driver-bin", "AAEC".parse().unwrap());
    trailers
}
