//! The floor for a relay: it dials the driver for each client and copies bytes, and nothing else.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

/// Serves one client at a time, in the folder that its second argument names.
pub(crate) fn run() {
    std::env::set_current_dir(std::env::args().nth(2).unwrap()).unwrap();
    let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(2));
    // It takes in all that one end of the benchmark ever writes at once.
    let mut buffer = [0; 4096];
    for client in UnixListener::bind("bare.sock").unwrap().incoming() {
        let ends = [client.unwrap(), UnixStream::connect("driver.sock").unwrap()];
        // An end that closes may also show as an error.
        let _ = copy(&ends, &mut poll, &mut events, &mut buffer);
    }
}

fn copy(
    ends: &[UnixStream; 2],
    poll: &mut Poll,
    events: &mut Events,
    buffer: &mut [u8],
) -> io::Result<()> {
    for (index, end) in ends.iter().enumerate() {
        let source = &mut SourceFd(&end.as_raw_fd());
        poll.registry().register(source, Token(index), Interest::READABLE)?;
    }
    loop {
        poll.poll(events, None)?;
        for event in &*events {
            if event.is_read_closed() {
                return Ok(());
            }
            let Token(sender) = event.token();
            let length = (&ends[sender]).read(buffer)?;
            (&ends[1 - sender]).write_all(&buffer[..length])?;
        }
    }
}
