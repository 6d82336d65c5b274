//! Whatever breaks on the observing side, calls go on, and the failure shows.

use std::{fs, io, net::TcpListener};

use futures::future::join_all;
use mountguard_proto::v1;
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
async fn an_observer_that_is_stuck_on_its_log_stops_no_call() {
    let pod = Pod::new();
    let _driver = Driver::start(&pod.private(), csi::obliging);
    let (mut unread, log) = io::pipe().unwrap();
    fs::File::create(pod.path("log")).unwrap();
    let sidecar = Sidecar::logging_to(&pod, &["--log-level", "debug"], log.into());
    let client = Client::once_listening(&pod.public()).await;

    // Long lines fill the pipe early. The queue then fills too, with the observer's batch besides.
    let call = csi::unstage(&"v".repeat(1000));
    for _ in 0..50 {
        join_all((0..100).map(|_| client.succeed(call.clone()))).await;
    }

    let mut file = fs::File::create(pod.path("log")).unwrap();
    std::thread::spawn(move || io::copy(&mut unread, &mut file));
    sidecar.has_fault("overload").await;
    let series = r#"operations_in_flight{driver_name="unknown-driver",method_name="/csi.v1.Node/NodeUnstageVolume"}"#;
    until("no call to be left in flight", async || sidecar.metric(series).await == Some(0)).await;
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
