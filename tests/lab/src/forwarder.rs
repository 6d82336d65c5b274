//! A TCP forwarder on loopback, to stand for a Service or for a network that fails.

use std::time::Duration;

use tokio::io::{self, copy_bidirectional};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::lab::RUNTIME;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Open,
    /// Connections are dropped.
    Cut,
    /// A new connection carries nothing at first, as if its client were busy.
    SlowToStart,
}

pub struct Forwarder {
    pub port: u16,
    link: watch::Sender<Link>,
    task: JoinHandle<()>,
}

impl Forwarder {
    /// Each connection goes to the next of these addresses that accepts it.
    pub fn to(targets: Vec<String>) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        // A Service has no backlog to overflow, which would hold a dial back for a second.
        let listener = RUNTIME.block_on(async { socket.listen(4096) }).unwrap();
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
    if *link.borrow() == Link::SlowToStart {
        tokio::time::sleep(Duration::from_millis(600)).await;
    }
    tokio::select! {
        biased;
        () = async { drop(link.wait_for(|link| *link == Link::Cut).await) } => Ok(()),
        ended = copy_bidirectional(&mut client, &mut server) => ended.map(drop),
    }
}
