//! Whatever breaks on the observing side, calls go on, and the failure shows.

use std::{
    fs,
    io::{self, BufRead},
    net::TcpListener,
};

use futures::future::join_all;
use mountguard_proto::v1;
use rustix::process::Signal;
use tokio::net::TcpStream;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::support::{
    Pod,
    client::{Call, Client},
    csi,
    driver::Driver,
    sidecar::Sidecar,
    until,
};

#[tokio::test]
async fn busy_ports_stop_no_call_and_are_taken_once_free() {
    // A loopback address of its own, so that no other test can take the ports once they are free.
    let squatters = [(); 2].map(|()| TcpListener::bind("127.98.11.1:0").unwrap());
    let [api, admin] = squatters.each_ref().map(|it| it.local_addr().unwrap().to_string());
    let flags = ["--api-listen", &api, "--admin-listen", &admin];
    let (_pod, _driver, sidecar, client) = Pod::running(&flags, csi::obliging).await;

    sidecar.logged(&[("message", "fault"), ("kind", "api-port")]).await;
    sidecar.logged(&[("message", "fault"), ("kind", "admin-port")]).await;
    client.succeed(csi::attach("vol-1", ("LUN", "0"))).await;

    drop(squatters);
    assert_eq!(sidecar.calls(1).await[0].volume_id, "vol-1");
    sidecar.has_fault("api-port").await;
}

#[tokio::test]
async fn a_state_directory_that_cannot_be_written_stops_no_call() {
    let pod = Pod::new();
    pod.write("state", "a file, where a directory should be");
    let _driver = Driver::start(&pod.private(), csi::obliging);
    let sidecar = Sidecar::start(&pod, &[]);

    let client = Client::once_listening(&pod.public()).await;
    client.succeed(csi::attach("vol-1", ("LUN", "0"))).await;
    client.succeed(csi::attach("vol-2", ("LUN", "0"))).await;
    sidecar.raises("device-name-conflict", v1::Severity::Warning).await;
    // The failed read at the start is a fault of the same kind.
    let mut api = sidecar.api().await;
    until("a save to fail", async || {
        let faults = api.get_info(v1::GetInfoRequest {}).await.unwrap().into_inner().faults;
        faults.iter().any(|it| it.kind == "state-file" && it.last_message.contains("cannot write"))
    })
    .await;
}

#[tokio::test]
async fn an_unreadable_mount_table_is_said_and_the_rest_goes_on() {
    let (pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    fs::remove_file(pod.path(&format!("proc/{}/mountinfo", std::process::id()))).unwrap();

    client.succeed(csi::stage("vol-1", ("LUN", "0"))).await;
    client.succeed(csi::stage("vol-2", ("LUN", "0"))).await;
    sidecar.raises("device-name-conflict", v1::Severity::Warning).await;
    sidecar.has_fault("mount-table").await;

    let info = sidecar.api().await.get_info(v1::GetInfoRequest {}).await.unwrap().into_inner();
    assert!(!info.mount_table_readable);
    assert!(info.mount_table_error.contains("mountinfo"), "{}", info.mount_table_error);
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_no_call_no_port_and_no_shutdown() {
    let pod = Pod::new();
    let _driver = Driver::start(&pod.private(), csi::obliging);
    let (unread, log) = io::pipe().unwrap();
    let mut sidecar = Sidecar::logging_to(&pod, &["--log-level", "debug"], log.into());
    let client = Client::once_listening(&pod.public()).await;
    // It is read until it has named both ports.
    let (mut lines, mut start) = (io::BufReader::new(unread).lines(), String::new());
    while start.matches(r#""serving""#).count() < 2 {
        start += &(lines.next().unwrap().unwrap() + "\n");
    }
    pod.write("log", &start);

    let call = csi::unstage(&"v".repeat(1000));
    until("lines to be dropped", async || {
        join_all((0..100).map(|_| client.succeed(call.clone()))).await;
        sidecar.metric("log_lines_dropped_total").await > Some(0)
    })
    .await;
    assert_eq!(sidecar.health("").await, Ok(ServingStatus::Serving));
    client.succeed(csi::attach("vol-1", ("LUN", "0"))).await;
    client.succeed(csi::attach("vol-2", ("LUN", "0"))).await;
    sidecar.raises("device-name-conflict", v1::Severity::Warning).await;

    sidecar.signal(Signal::TERM);
    assert!(sidecar.exit().await.success());
    assert!(pod.read("state/state.json").contains("vol-2"));
}

#[tokio::test]
async fn the_heap_goes_back_down_after_bursts_of_connections() {
    let (pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(csi::probe()).await;
    sidecar.calls(1).await;
    let (before, socket, mut peak) = (sidecar.heap_kib(), pod.public(), 0);
    for round in 0..4 {
        let burst = join_all((0..300).map(async |number| {
            let client = Client::once_listening(&socket).await;
            client.succeed(csi::unstage(&format!("vol-{round}-{number}"))).await;
            client
        }));
        let _open = burst.await;
        peak = sidecar.heap_kib().max(peak);
    }
    assert!(peak > before + 8192, "from {before} to {peak} KiB is no burst");
    until("the heap to shrink", async || sidecar.heap_kib() < before + 4096).await;
}

#[tokio::test]
async fn a_request_that_cannot_be_read_is_still_timed() {
    let (_pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(Call::new("/csi.v1.Node/NodeStageVolume", b"\x0a\xff")).await;
    client.succeed(csi::unstage("vol-1")).await;

    let calls = sidecar.calls(2).await;
    let seen: Vec<_> = calls.iter().map(|call| (&*call.method, &*call.volume_id)).collect();
    assert_eq!(seen, [("NodeStageVolume", ""), ("NodeUnstageVolume", "vol-1")]);
    sidecar.has_fault("unread-message").await;
}

#[tokio::test]
async fn idle_connections_to_the_admin_port_starve_neither_the_probe_nor_the_relay() {
    let (_pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    let address = sidecar.address("admin").await;
    let mut idle = Vec::new();
    for _ in 0..120 {
        idle.push(TcpStream::connect(&address).await.unwrap());
    }

    assert_eq!(sidecar.health("").await, Ok(ServingStatus::Serving));
    client.succeed(csi::probe()).await;
    until("the oldest to be closed", async || sidecar.open_files() < 64).await;
}
