//! A gRPC client that interprets nothing, so that tests can compare all that it receives.

use std::{collections::BTreeMap, path::Path};

use bytes::Bytes;
use h2::{
    Reason, RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::HeaderMap;
use tokio::net::UnixStream;
use tonic::Code;

use super::{eventually, soon};

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) path: String,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
    pub(crate) body: Vec<u8>,
}

impl Call {
    pub(crate) fn new(path: &str, message: &[u8]) -> Self {
        Self { path: path.to_owned(), headers: Vec::new(), body: framed(message) }
    }

    pub(crate) fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push((name, value));
        self
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Answer {
    pub(crate) headers: BTreeMap<String, Vec<u8>>,
    pub(crate) body: Vec<u8>,
    pub(crate) trailers: BTreeMap<String, Vec<u8>>,
    pub(crate) broken: Option<Break>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Break {
    /// The kubelet reads this as `Unavailable`, and will clean up.
    ConnectionLost,
    /// It reads most of these as `Internal`, and will not.
    Reset(Reason),
}

impl Answer {
    pub(crate) fn code(&self) -> Option<Code> {
        let status = self.trailers.get("grpc-status").or_else(|| self.headers.get("grpc-status"));
        status.map(|status| Code::from_bytes(status))
    }
}

#[derive(Clone)]
pub(crate) struct Client(SendRequest<Bytes>);

pub(crate) struct Pending(pub(crate) ResponseFuture, SendStream<Bytes>);

impl Client {
    pub(crate) async fn once_listening(socket: &Path) -> Self {
        let connect = async || UnixStream::connect(socket).await.ok();
        let socket = eventually("the socket to listen", connect).await;
        let (requests, connection) = h2::client::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        Self(requests)
    }

    pub(crate) async fn begin(&self, call: Call) -> Pending {
        let mut head = http::Request::post(format!("http://localhost{}", call.path));
        let grpc = [("content-type", "application/grpc"), ("te", "trailers")];
        for (name, value) in grpc.into_iter().chain(call.headers) {
            head = head.header(name, value);
        }
        let mut requests = self.0.clone().ready().await.unwrap();
        let (response, mut body) = requests.send_request(head.body(()).unwrap(), false).unwrap();
        body.send_data(call.body.into(), true).unwrap();
        Pending(response, body)
    }

    pub(crate) async fn call(&self, call: Call) -> Answer {
        self.begin(call).await.answer().await
    }

    pub(crate) async fn succeed(&self, call: Call) {
        assert_eq!(self.call(call).await.code(), Some(Code::Ok));
    }
}

impl Pending {
    pub(crate) async fn answer(self) -> Answer {
        let mut answer = Answer::default();
        let reading = async {
            let (head, mut body) = self.0.await?.into_parts();
            answer.headers = sorted(&head.headers);
            read_body(&mut body, &mut answer.body).await?;
            answer.trailers = sorted(&body.trailers().await?.unwrap_or_default());
            Ok::<_, h2::Error>(())
        };
        let error = soon("an answer", reading).await.err();
        answer.broken =
            error.map(|error| error.reason().map_or(Break::ConnectionLost, Break::Reset));
        answer
    }

    pub(crate) fn cancel(mut self) {
        self.1.send_reset(Reason::CANCEL);
    }
}

pub(crate) fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat()
}

pub(super) fn sorted(headers: &HeaderMap) -> BTreeMap<String, Vec<u8>> {
    headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
}

pub(super) async fn read_body(from: &mut RecvStream, into: &mut Vec<u8>) -> Result<(), h2::Error> {
    while let Some(data) = from.data().await.transpose()? {
        from.flow_control().release_capacity(data.len())?;
        into.extend_from_slice(&data);
    }
    Ok(())
}
