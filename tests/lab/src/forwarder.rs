//! A TCP forwarder on loopback, to stand for a Service or for a network that fails.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::lab::RUNTIME;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Open,
    /// Connections are dropped.
    Cut,
    /// No answer gets through.
    Silent,
    /// Answers to watches of whole collections are held back. It needs plain HTTP.
    WatchesFrozen,
    /// A create arrives, but its connection is dropped in place of the answer. It needs plain HTTP.
    CreatesUnanswered,
}

pub struct Forwarder {
    pub port: u16,
    link: watch::Sender<Link>,
    task: JoinHandle<()>,
}

impl Forwarder {
    /// Each connection goes to the next of these addresses that accepts it.
    pub fn to(targets: Vec<String>) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (link, state) = watch::channel(Link::Open);
        let task = RUNTIME.spawn(async move {
            let mut targets = targets;
            while let Ok((client, _)) = listener.accept().await {
                targets.rotate_left(1);
                tokio::spawn(forward(client, targets.clone(), state.clone()));
            }
        });
        Self { port, link, task }
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward(
    mut client: TcpStream,
    targets: Vec<String>,
    mut link: watch::Receiver<Link>,
) -> io::Result<()> {
    let targets: Vec<_> =
        targets.iter().map(|target| target.parse::<std::net::SocketAddr>().unwrap()).collect();
    let mut server = TcpStream::connect(&*targets).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut answers, mut to_server)) =
        (client.split(), server.split());
    let (is_watch, is_doomed) = (AtomicBool::new(false), AtomicBool::new(false));
    let (state, mut gate) = (link.clone(), link.clone());
    let up = async {
        let mut buffer = vec![0; 16 << 10];
        while let length @ 1.. = requests.read(&mut buffer).await? {
            let text = String::from_utf8_lossy(&buffer[..length]);
            is_watch.store(
                text.contains("watch=true") && !text.contains("metadata.name"),
                Ordering::Relaxed,
            );
            if text.starts_with("POST ") && *state.borrow() == Link::CreatesUnanswered {
                is_doomed.store(true, Ordering::Relaxed);
            }
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    let down = async {
        let mut buffer = vec![0; 16 << 10];
        while let length @ 1.. = answers.read(&mut buffer).await? {
            if is_doomed.load(Ordering::Relaxed) {
                break;
            }
            let passes = |link: &Link| match link {
                Link::Open | Link::CreatesUnanswered => true,
                Link::WatchesFrozen => !is_watch.load(Ordering::Relaxed),
                Link::Cut | Link::Silent => false,
            };
            drop(gate.wait_for(passes).await.map_err(io::Error::other)?);
            to_client.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        biased;
        () = async { drop(link.wait_for(|link| *link == Link::Cut).await) } => Ok(()),
        ended = up => ended,
        ended = down => ended,
    }
}
