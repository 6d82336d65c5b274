//! Standard error is a pipe that nobody reads.
#![cfg(test)]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

const KUBECONFIG: &str = "
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true}}]";
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_mins(1);

struct Webhook(Child);

impl Drop for Webhook {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn until(what: &str, mut check: impl FnMut() -> bool) {
    let began = Instant::now();
    while !check() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn it_goes_on_answering_counts_what_it_drops_and_stops_when_told() {
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, KUBECONFIG).unwrap();
    let flags =
        "--namespace=mountguard --listen=127.0.0.1:0 --admin-listen=127.0.0.1:0 --log-level=debug";
    let mut command = Command::new(env!("CARGO_BIN_EXE_mountguard-webhook"));
    command.args(flags.split(' ')).env("KUBECONFIG", config.path()).stderr(Stdio::piped());
    let mut webhook = Webhook(command.spawn().unwrap());
    let mut log = BufReader::new(webhook.0.stderr.take().unwrap()).lines();
    let first: serde_json::Value = serde_json::from_str(&log.next().unwrap().unwrap()).unwrap();
    let send = |request: &str| {
        let mut socket = TcpStream::connect(first["admin_listen"].as_str().unwrap()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(request.as_bytes()).unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        answer
    };

    until("lines to be dropped", || {
        // Each is a line of log.
        (0..500).for_each(|_| drop(send("not HTTP\r\n\r\n")));
        let page = send("GET /metrics HTTP/1.0\r\n\r\n");
        let (_, dropped) =
            page.split_once("\nmountguard_webhook_log_lines_dropped_total ").unwrap();
        !dropped.starts_with('0')
    });
    assert!(send("GET /livez HTTP/1.0\r\n\r\n").ends_with("ok\n"));
    kill_process(Pid::from_child(&webhook.0), Signal::INT).unwrap();
    until("it to exit", || webhook.0.try_wait().unwrap().is_some_and(|status| status.success()));
}
