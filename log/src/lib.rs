//! Standard error for servers that must never wait for it.
//!
//! A container's log is a pipe, which fills when the runtime stalls or the node's disk is full.
//! tracing-appender has such a queue too, but bounds it in lines, and prints when its flush times out.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{panic, thread};

use parking_lot::{Condvar, Mutex};

const MAX_QUEUED_BYTES: usize = 1 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Each write is one line, which is queued or dropped whole.
#[derive(Default)]
pub struct Log {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    lines: VecDeque<Box<[u8]>>,
    /// Of those lines, and of the one being written.
    bytes: usize,
    dropped: u64,
}

impl Log {
    /// Also takes over the report of a panic, which would otherwise wait for standard error.
    pub fn to_stderr() -> io::Result<Arc<Self>> {
        let log = Self::to(io::stderr())?;
        panic::set_hook(Box::new(|panic| {
            // A formatted message may quote the data that caused it, and that may be a secret.
            let cause = panic.payload().downcast_ref::<&str>();
            tracing::error!(at = panic.location().map(tracing::field::display), cause, "panicked");
        }));
        Ok(log)
    }

    fn to(mut output: impl Write + Send + 'static) -> io::Result<Arc<Self>> {
        let log = Arc::<Self>::default();
        let drained = log.clone();
        thread::Builder::new().name("log".into()).spawn(move || {
            loop {
                drained.write_next(&mut output);
            }
        })?;
        Ok(log)
    }

    fn write_next(&self, output: &mut impl Write) {
        let mut queue = self.queue.lock();
        self.changed.wait_while(&mut queue, |queue| queue.lines.is_empty());
        let line = queue.lines.pop_front().unwrap_or_default();
        drop(queue);
        let written = output.write_all(&line);
        let mut queue = self.queue.lock();
        queue.bytes -= line.len();
        queue.dropped += u64::from(written.is_err());
        self.changed.notify_all();
    }

    pub fn push(&self, line: &[u8]) {
        let mut queue = self.queue.lock();
        if queue.bytes + line.len() > MAX_QUEUED_BYTES {
            queue.dropped += 1;
        } else {
            queue.bytes += line.len();
            queue.lines.push_back(line.into());
            self.changed.notify_all();
        }
    }

    /// Lines that found the queue full, or could not be written.
    pub fn dropped(&self) -> u64 {
        self.queue.lock().dropped
    }

    /// For `main` to hold, however it ends.
    pub fn flush_on_drop(&self) -> Flush<'_> {
        Flush(self)
    }
}

/// Gives what is queued a second to get out.
#[must_use]
pub struct Flush<'a>(&'a Log);

impl Drop for Flush<'_> {
    fn drop(&mut self) {
        let Log { queue, changed } = self.0;
        changed.wait_while_for(&mut queue.lock(), |queue| queue.bytes > 0, FLUSH_TIMEOUT);
    }
}

/// This makes an `Arc<Log>` a writer for tracing-subscriber.
impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn every_line_is_written_whole_and_in_order_or_else_counted() {
        let (unread, pipe) = io::pipe().unwrap();
        let log = Log::to(pipe).unwrap();
        (0..4000).for_each(|number| log.push(format!("{number:0999}\n").as_bytes()));
        drop(log.flush_on_drop());
        assert!(log.queue.lock().bytes <= MAX_QUEUED_BYTES);

        let kept = usize::try_from(4000 - log.dropped()).unwrap();
        assert!((1000..3000).contains(&kept), "{kept}");
        let mut lines = BufReader::new(unread).lines().map(Result::unwrap);
        let old: Vec<_> = lines.by_ref().take(kept).collect();
        assert!(old.iter().all(|line| line.len() == 999) && old.is_sorted_by(|a, b| a < b));
        log.push(b"again\n");
        assert_eq!(lines.next().unwrap(), "again");
    }

    #[test]
    fn a_line_for_a_closed_pipe_is_counted() {
        let log = Log::to(io::pipe().unwrap().1).unwrap();
        log.push(b"lost\n");
        log.changed.wait_while(&mut log.queue.lock(), |queue| queue.bytes > 0);
        assert_eq!(log.dropped(), 1);
    }
}
