//! Asking the other replicas how they are.

use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::Request;
use http::header::HOST;
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// On the admin port. Replicas of different releases ask each other, so it and its words must stay.
pub(crate) const PATH: &str = "/peerz";
const MAX_ASKED: usize = 16;
const MAX_ANSWER_BYTES: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Health {
    Well,
    Unwell,
}

/// None if no other replica says.
pub(super) async fn best_of(replicas: Vec<SocketAddr>) -> Option<Health> {
    let asked = replicas.into_iter().take(MAX_ASKED).map(|it| timeout(TIMEOUT, ask(it)));
    let (mut answers, mut best) = (asked.collect::<FuturesUnordered<_>>(), None);
    while best != Some(Health::Well)
        && let Some(answer) = answers.next().await
    {
        best = answer.ok().flatten().or(best);
    }
    best
}

/// The address may by now be another program's, so only the exact words count.
async fn ask(replica: SocketAddr) -> Option<Health> {
    let stream = TcpStream::connect(replica).await.ok()?;
    let is_ourselves = stream.local_addr().ok()?.ip() == replica.ip();
    if is_ourselves {
        return None;
    }
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.ok()?;
    let exchange = async move {
        let request = Request::get(PATH).header(HOST, replica.to_string()).body(String::new());
        let body = sender.send_request(request.ok()?).await.ok()?.into_body();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.ok()?.to_bytes();
        str::from_utf8(&body).ok()?.parse().ok()
    };
    tokio::join!(exchange, connection).0
}
