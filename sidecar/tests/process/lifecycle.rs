//! Either process may start late, die or be told to stop.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    time::{Duration, Instant},
};

use rustix::process::Signal;
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::support::{
    Pod,
    client::{Break, Client},
    csi,
    driver::{Driver, Request, Step, hang},
    sidecar::Sidecar,
    until,
};

async fn refuses(pod: &Pod) -> bool {
    UnixStream::connect(pod.public()).await.is_err()
}

#[tokio::test]
async fn before_the_driver_starts_the_sidecar_is_ready_but_does_not_listen() {
    let pod = Pod::new();
    let sidecar = Sidecar::start(&pod, &[]);
    assert_eq!(sidecar.health("").await, Ok(ServingStatus::Serving));
    assert_eq!(sidecar.health("csi").await, Ok(ServingStatus::NotServing));
    assert!(refuses(&pod).await);

    let _driver = Driver::start(&pod.private(), csi::obliging);
    Client::once_listening(&pod.public()).await.succeed(csi::probe()).await;
    until("csi to serve", async || sidecar.health("csi").await == Ok(ServingStatus::Serving)).await;
}

#[tokio::test]
async fn while_the_driver_is_down_clients_are_refused_and_then_served_again() {
    let (pod, driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(csi::probe()).await;

    driver.kill().await;
    until("the socket to go, with no client's help", async || !pod.public().exists()).await;
    assert_eq!(sidecar.health("").await, Ok(ServingStatus::Serving));

    let _driver = Driver::start(&pod.private(), csi::obliging);
    Client::once_listening(&pod.public()).await.succeed(csi::probe()).await;
}

#[tokio::test]
async fn a_driver_that_dies_between_calls_is_noticed_at_the_next_connection() {
    let pod = Pod::new();
    let driver = Driver::start(&pod.private(), csi::obliging);
    let sidecar = Sidecar::start(&pod, &[]);
    sidecar.logged(&[("message", "relaying")]).await;

    driver.kill().await;
    until("clients to be refused", async || refuses(&pod).await).await;
    sidecar.has_fault("upstream").await;
}

#[tokio::test]
async fn sigkill_is_a_lost_connection_and_the_next_sidecar_replaces_the_stale_socket() {
    let script = |it: &Request| if it.method() == "Probe" { csi::obliging(it) } else { hang() };
    let (pod, driver, mut sidecar, client) = Pod::running(&[], script).await;
    let pending = client.begin(csi::stage("vol-1", ("LUN", "0"))).await;
    driver.has_received(1).await;

    sidecar.signal(Signal::KILL);
    assert_eq!(pending.answer().await.broken, Some(Break::ConnectionLost));
    sidecar.exit().await;
    assert!(pod.public().exists());

    let _next = Sidecar::start(&pod, &[]);
    Client::once_listening(&pod.public()).await.succeed(csi::probe()).await;
}

#[tokio::test]
async fn a_live_socket_is_left_to_its_owner_until_it_goes() {
    let pod = Pod::new();
    let owner = UnixListener::bind(pod.public()).unwrap();
    let _driver = Driver::start(&pod.private(), csi::obliging);
    let sidecar = Sidecar::start(&pod, &[]);
    sidecar.has_fault("socket").await;
    assert_eq!(sidecar.metric("relaying").await, Some(0));

    drop(owner);
    sidecar.logged(&[("message", "relaying")]).await;
    Client::once_listening(&pod.public()).await.succeed(csi::probe()).await;
}

#[tokio::test]
async fn a_removed_socket_comes_back_with_the_mode_of_the_drivers() {
    let (pod, _driver, _sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(csi::probe()).await;
    fs::set_permissions(pod.private(), Permissions::from_mode(0o660)).unwrap();
    fs::remove_file(pod.public()).unwrap();

    Client::once_listening(&pod.public()).await.succeed(csi::probe()).await;
    assert_eq!(fs::metadata(pod.public()).unwrap().permissions().mode() & 0o777, 0o660);
    client.succeed(csi::probe()).await;
}

#[tokio::test]
async fn on_sigterm_a_call_in_flight_finishes_and_is_saved() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let slow = move |it: &Request| {
        [Step::WaitFor(held.clone())].into_iter().chain(csi::obliging(it)).collect()
    };
    let (pod, driver, mut sidecar, client) =
        Pod::running(&["--shutdown-timeout", "1h"], slow).await;
    let _idle = Client::once_listening(&pod.public()).await;
    let pending = client.begin(csi::attach("vol-1", ("LUN", "0"))).await;
    driver.has_received(1).await;

    sidecar.signal(Signal::TERM);
    until("NOT_SERVING", async || sidecar.health("").await == Ok(ServingStatus::NotServing)).await;
    assert!(refuses(&pod).await);
    gate.cancel();

    assert_eq!(pending.answer().await.code(), Some(Code::Ok));
    assert!(sidecar.exit().await.success());
    assert!(!pod.public().exists());
    assert!(pod.read("state/state.json").contains("vol-1"));
}

#[tokio::test]
async fn on_sigterm_a_hung_call_is_cut_at_the_timeout() {
    let flags = ["--shutdown-timeout", "100ms"];
    let (_pod, driver, mut sidecar, client) = Pod::running(&flags, |_| hang()).await;
    let pending = client.begin(csi::create("pvc-1")).await;
    driver.has_received(1).await;

    let signalled = Instant::now();
    sidecar.signal(Signal::TERM);
    assert_eq!(pending.answer().await.broken, Some(Break::ConnectionLost));
    assert!(signalled.elapsed() >= Duration::from_millis(100));
    assert!(sidecar.exit().await.success());
}

#[tokio::test]
async fn at_exit_a_socket_that_is_no_longer_ours_stays() {
    let (pod, _driver, mut sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(csi::probe()).await;
    let _other = UnixListener::bind(pod.path("other.sock")).unwrap();
    fs::rename(pod.path("other.sock"), pod.public()).unwrap();

    sidecar.signal(Signal::TERM);
    assert!(sidecar.exit().await.success());
    assert!(!refuses(&pod).await);
}

#[tokio::test]
async fn a_connection_for_each_call_leaves_no_descriptor_behind() {
    let (pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(csi::probe()).await;
    sidecar.address("api").await;
    sidecar.address("admin").await;
    let before = sidecar.open_files();

    // More than are observed at once, so a leaked place would show too.
    for _ in 0..300 {
        Client::once_listening(&pod.public()).await.succeed(csi::probe()).await;
    }
    until("the descriptors to close", async || sidecar.open_files() <= before).await;
    let series = r#"operations_seconds_count{driver_name="unknown-driver",method_name="/csi.v1.Identity/Probe",grpc_status_code="OK"}"#;
    until("every call to be counted", async || sidecar.metric(series).await == Some(301)).await;
}
