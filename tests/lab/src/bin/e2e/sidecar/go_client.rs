//! grpcurl, whose gRPC library is the kubelet's, sees the same through the sidecar as directly.

use std::path::Path;

use mountguard_lab::lab::{self, RUNTIME};
use mountguard_lab::process::{Output, try_sh_with};
use mountguard_lab::rig::{Relay, Rig};
use mountguard_lab::wait::until;
use mountguard_lab_driver::{Effect, Fault, Step};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;

crate::harness::tests! {
    Lab: answers_errors_and_large_messages_are_the_same,
    Lab: streams_and_unknown_services_are_the_same,
    Lab: a_driver_that_is_killed_mid_call_is_unavailable_both_ways,
}

const SOCKETS: [&str; 2] = ["driver.sock", "csi.sock"];

fn grpcurl(socket: &Path, flags: &str, method: &str, request: &Value) -> Output {
    let line = format!(
        "grpcurl -v -plaintext -authority localhost {flags} -d @ unix://{} {method}",
        socket.display()
    );
    let mut output = try_sh_with(&line, &request.to_string());
    output.stdout = output.stdout.lines().filter(|line| !line.starts_with("date: ")).collect();
    output
}

fn create(socket: &Path, flags: &str, request: &Value) -> Output {
    let flags =
        format!("-import-path '{}' -proto csi.proto {flags}", lab::source("tests/driver/proto"));
    grpcurl(socket, &flags, "csi.v1.Controller/CreateVolume", request)
}

fn inflict(rig: &Rig, name: &str, effect: Effect) {
    rig.cloud().inflict(&format!("default/{name}"), &Fault { step: Step::Create, effect }).unwrap();
}

fn answers_errors_and_large_messages_are_the_same() {
    let rig = Rig::start(&[]);
    inflict(&rig, "failing", Effect::Fail { code: 8, message: "quota:\n100% « naïve »".into() });
    let padded = |bytes| json!({"name": "large", "parameters": {"padding": "x".repeat(bytes)}});
    for (request, expected) in [
        (json!({"name": "plain"}), "\"id\": \"vol-"),
        (json!({"name": "failing"}), "100% « naïve »"),
        (padded((4 << 20) - 64), "\"id\": \"vol-"),
        (padded(4 << 20), "OutOfRange"),
    ] {
        let [direct, relayed] =
            SOCKETS.map(|socket| create(&rig.folder.join(socket), "", &request));
        assert!(direct.stdout.contains(expected) || direct.stderr.contains(expected), "{direct:?}");
        assert_eq!(relayed, direct);
    }
    // The client's clock and the server's race to end it, so either code may come on either socket.
    for socket in SOCKETS {
        inflict(&rig, socket, Effect::Hang);
        let late = create(&rig.folder.join(socket), "-max-time 5", &json!({"name": socket})).stderr;
        assert!(
            late.contains("DeadlineExceeded") || late.contains("Timeout expired"),
            "{socket}: {late}"
        );
    }
}

fn streams_and_unknown_services_are_the_same() {
    let folder = lab::scratch("streams");
    let incoming = RUNTIME.block_on(async {
        UnixListenerStream::new(UnixListener::bind(folder.join(SOCKETS[0])).unwrap())
    });
    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET);
    let server =
        tonic::transport::Server::builder().add_service(tonic_health::server::health_reporter().1);
    let server = RUNTIME
        .spawn(server.add_service(reflection.build_v1().unwrap()).serve_with_incoming(incoming));
    let relay = Relay::start(&folder, &[]);

    // grpcurl learns each method over reflection, which streams in both directions.
    let listing = json!({"list_services": ""});
    for (method, request, expected) in [
        ("grpc.health.v1.Health/Check", json!({}), "SERVING"),
        ("grpc.health.v1.Health/Watch", json!({"service": "absent"}), "NotFound"),
        (
            "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
            listing,
            "grpc.health.v1.Health",
        ),
    ] {
        let [direct, relayed] =
            SOCKETS.map(|socket| grpcurl(&folder.join(socket), "", method, &request));
        assert!(direct.stdout.contains(expected) || direct.stderr.contains(expected), "{direct:?}");
        assert_eq!(relayed, direct);
    }
    assert!(relay.sidecar.info().faults.iter().all(|fault| fault.kind != "decode"));
    server.abort();
}

fn a_driver_that_is_killed_mid_call_is_unavailable_both_ways() {
    for socket in SOCKETS {
        let rig = Rig::start(&[]);
        inflict(&rig, "db", Effect::Hang);
        let call = || create(&rig.folder.join(socket), "", &json!({"name": "db"}));
        std::thread::scope(|scope| {
            // The driver refuses one of two, which shows that it is working on the other.
            let calls = [scope.spawn(call), scope.spawn(call)];
            until("a refusal", || calls.iter().any(std::thread::ScopedJoinHandle::is_finished));
            rig.driver.signal(Signal::KILL);
            let errors = calls.map(|call| call.join().unwrap().stderr).concat();
            assert!(
                errors.contains("Code: Aborted") && errors.contains("Code: Unavailable"),
                "{socket}: {errors}"
            );
        });
    }
}
