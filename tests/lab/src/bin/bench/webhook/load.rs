//! Sends reviews over TLS and HTTP/1.1, each connection one after the other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use mountguard_lab::usage;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::report::Samples;
use crate::world;

const CONNECTIONS: usize = 16;

/// The review of a pod's create, about this long.
pub(crate) fn review(pod: &Value, dry_run: bool, bytes: usize) -> Value {
    let (kind, metadata) = (json!({"group": "", "version": "v1", "kind": "Pod"}), &pod["metadata"]);
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": metadata["uid"], "name": metadata["name"], "namespace": metadata["namespace"],
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "operation": "CREATE", "dryRun": dry_run, "object": pod, "oldObject": null,
        "userInfo": {"username": "system:serviceaccount:kube-system:job-controller", "groups": ["system:authenticated"]},
    }});
    world::padded(review, "/request/object", bytes)
}

/// One server, with open connections to it.
pub(crate) struct Load {
    pid: u32,
    runtime: Runtime,
    connections: Vec<Connection>,
}

/// Requests, each with the answer that has been checked.
pub(crate) struct Script(Vec<(Vec<u8>, Vec<u8>)>);

#[derive(Default)]
pub(crate) struct Tally {
    pub latencies: Samples,
    elapsed: Duration,
    cpu: Duration,
}

impl Tally {
    pub(crate) fn per_second(&self) -> f64 {
        self.latencies.0.len() as f64 / self.elapsed.as_secs_f64()
    }

    /// The server's, in microseconds.
    pub(crate) fn cpu_per_review(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.latencies.0.len() as f64
    }
}

impl Load {
    pub(crate) fn connect(address: &str, ca: &str, pid: u32) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
        #[expect(deprecated, reason = "it is the provider that the webhook has")]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ClientConfig::builder_with_provider(provider.into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let tls = TlsConnector::from(Arc::new(config));
        let open = async |_| {
            let stream = TcpStream::connect(address).await.unwrap();
            stream.set_nodelay(true).unwrap();
            let stream = tls.connect("127.0.0.1".try_into().unwrap(), stream).await.unwrap();
            Connection { stream, received: Vec::with_capacity(4096) }
        };
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let connections = runtime.block_on(join_all((0..CONNECTIONS).map(open)));
        Self { pid, runtime, connections }
    }

    /// Sends each review once, and lets `check` see its position and the `response` to it.
    pub(crate) fn rehearse(
        &mut self,
        path: &str,
        reviews: &[Value],
        check: impl Fn(usize, &Value),
    ) -> Script {
        let lines = reviews.iter().enumerate().map(|(position, review)| {
            let request = request(path, review);
            let answer = self.runtime.block_on(self.connections[0].exchange(&request)).to_vec();
            check(position, &serde_json::from_slice::<Value>(&answer).unwrap()["response"]);
            (request, answer)
        });
        Script(lines.collect())
    }

    /// Repeats the script for this long. Every answer must be the one that was checked.
    pub(crate) fn repeat(&mut self, script: &Script, length: Duration, tally: &mut Tally) {
        let end = Instant::now() + length;
        let lines = script.0.iter().cycle().take_while(|_| Instant::now() < end);
        let lines = lines.map(|(request, answer)| (&request[..], answer));
        self.send(lines, tally, |expected, answer| {
            assert!(answer == *expected, "an answer changed");
        });
    }

    /// Sends each review once. Each answer must have these words, and none be undecided.
    pub(crate) fn once(&mut self, path: &str, reviews: &[Value], words: &str) -> Tally {
        let requests: Vec<_> = reviews.iter().map(|review| request(path, review)).collect();
        let mut tally = Tally::default();
        self.send(requests.iter().map(|request| (&request[..], ())), &mut tally, |(), answer| {
            let answer = str::from_utf8(answer).unwrap();
            assert!(answer.contains(words) && !answer.contains("unchecked"), "{answer}");
        });
        tally
    }

    fn send<'a, T>(
        &mut self,
        lines: impl Iterator<Item = (&'a [u8], T)>,
        tally: &mut Tally,
        check: impl Fn(T, &[u8]),
    ) {
        let lines = std::cell::RefCell::new(lines);
        let next = || lines.borrow_mut().next();
        let drive = async |connection: &mut Connection| {
            let mut latencies = Vec::new();
            while let Some((request, expected)) = next() {
                let sent = Instant::now();
                check(expected, connection.exchange(request).await);
                latencies.push(sent.elapsed());
            }
            latencies
        };
        let (began, cpu) = (Instant::now(), usage::cpu(self.pid));
        let all: futures::stream::FuturesUnordered<_> =
            self.connections.iter_mut().map(&drive).collect();
        tally.latencies.0.extend(self.runtime.block_on(futures::StreamExt::concat(all)));
        tally.elapsed += began.elapsed();
        tally.cpu += usage::cpu(self.pid).saturating_sub(cpu);
    }
}

fn request(path: &str, review: &Value) -> Vec<u8> {
    let body = review.to_string();
    let headers = format!(
        "host: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {}",
        body.len()
    );
    format!("POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}").into()
}

struct Connection {
    stream: TlsStream<TcpStream>,
    received: Vec<u8>,
}

impl Connection {
    /// By hand, since a full client would cost more than the server that it measures.
    async fn exchange(&mut self, request: &[u8]) -> &[u8] {
        self.stream.write_all(request).await.unwrap();
        self.stream.flush().await.unwrap();
        self.received.clear();
        loop {
            assert!(
                self.stream.read_buf(&mut self.received).await.unwrap() > 0,
                "the server hung up"
            );
            let Some((head, body)) = str::from_utf8(&self.received).unwrap().split_once("\r\n\r\n")
            else {
                continue;
            };
            let mut headers = head.lines().filter_map(|line| line.split_once(": "));
            let length =
                headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length")).unwrap().1;
            if length.parse() == Ok(body.len()) {
                assert!(head.starts_with("HTTP/1.1 200"), "{head}\n{body}");
                return &self.received[head.len() + 4..];
            }
        }
    }
}
