//! Planted secrets reach the driver and the caller, and nowhere else.

use mountguard_proto::{
    csi as spec,
    v1::{self, watch_response::Event},
};
use prost::Message;
use rustix::process::Signal;
use tonic::Code;

use crate::support::{
    Pod,
    client::Call,
    csi,
    driver::{Request, Step, fail},
    soon, until,
};

const PASSWORD: &str = "PLANTED1";
const KEY: &str = "PLANTED2-a-long-ceph-key==";
const FLAG: &str = "PLANTED3";
const TOKEN: &str = "PLANTED4.eyJhbGciOiJSUzI1NiJ9.c2lnbmF0dXJl";

/// Quotes each request whole. An unstage carries no secrets, so it quotes an earlier call's.
fn indiscreet(request: &Request) -> Vec<Step> {
    let quoted = String::from_utf8_lossy(&request.body);
    match request.method() {
        "NodeUnstageVolume" => fail(Code::Internal, &format!("busy: password={FLAG} key {KEY}")),
        _ if quoted.contains("vol-ok") => csi::obliging(request),
        _ => fail(Code::Aborted, &format!("bad request {quoted}")),
    }
}

fn calls(volume: &str) -> Vec<Call> {
    let secrets = csi::map(&[("password", PASSWORD), ("key", KEY)]);
    let mount_flags = vec![format!("user=db,password={FLAG}")];
    let mount = Some(spec::volume_capability::MountVolume { mount_flags });
    let capability = spec::VolumeCapability { mount };
    let tokens = format!(r#"{{"vault":{{"token":"{TOKEN}"}}}}"#);
    let stage = spec::NodeStageVolumeRequest {
        volume_id: volume.into(),
        publish_context: csi::map(&[("LUN", "0")]),
        staging_target_path: csi::staging_path(volume),
        volume_capability: Some(capability.clone()),
        secrets: secrets.clone(),
        ..Default::default()
    };
    let publish = spec::NodePublishVolumeRequest {
        volume_id: volume.into(),
        target_path: format!("/target/{volume}"),
        volume_context: csi::map(&[("csi.storage.k8s.io/serviceAccount.tokens", &tokens)]),
        ..Default::default()
    };
    let create = spec::CreateVolumeRequest {
        name: volume.into(),
        volume_capabilities: vec![capability],
        secrets,
        ..Default::default()
    };
    let malformed = [&stage.encode_to_vec()[..], b"\x0a\xff"].concat();
    vec![
        csi::call("CreateVolume", &create),
        csi::call("NodeStageVolume", &stage).with("authorization", "Bearer PLANTED5"),
        csi::call("NodePublishVolume", &publish),
        Call::new("/csi.v1.Node/NodeStageVolume", &malformed),
        Call::new("/vendor.v1.Extra/Login", format!("{volume} PLANTED6").as_bytes()),
    ]
}

#[tokio::test]
async fn no_secret_appears_in_logs_the_api_metrics_or_the_state_file() {
    let flags = ["--log-level", "trace", "--hung-retries", "1"];
    let (pod, _driver, mut sidecar, client) = Pod::running(&flags, indiscreet).await;
    let mut api = sidecar.api().await;
    let mut watch = api.watch(v1::WatchRequest::default()).await.unwrap().into_inner();

    for call in calls("vol-ok") {
        client.succeed(call).await;
    }
    for call in calls("vol-bad").into_iter().chain([csi::unstage("vol-ok")]) {
        let message = client.call(call).await.headers.remove("grpc-message").unwrap();
        assert!(String::from_utf8(message).unwrap().contains("PLANTED"), "the caller gets it all");
    }

    let listed = sidecar.calls(11).await;
    assert_eq!(listed[10].message, "busy: [redacted] key [redacted]");
    sidecar.raises("call-hung", v1::Severity::Warning).await;
    // Up to the end of the last call, however many findings come between.
    let mut events = Vec::new();
    while !matches!(events.last(), Some(Event::Call(call)) if call.message == listed[10].message) {
        events.push(soon("an event", watch.message()).await.unwrap().unwrap().event.unwrap());
    }
    until("the save", async || pod.read("state/state.json").contains("vol-ok")).await;
    let volume = v1::GetVolumeRequest { volume_id: "vol-bad".into(), ..Default::default() };
    let mut outputs = vec![
        format!("{listed:?}"),
        format!("{:?}", sidecar.findings().await),
        format!("{:?}", api.get_volume(volume).await.unwrap()),
        format!("{:?}", api.list_devices(v1::ListDevicesRequest::default()).await.unwrap()),
        format!("{events:?}"),
    ];
    let info = api.get_info(v1::GetInfoRequest {}).await.unwrap();
    let summaries = [format!("{info:?}"), sidecar.metrics().await];
    sidecar.signal(Signal::TERM);
    sidecar.exit().await;
    outputs.extend([pod.read("log"), pod.read("state/state.json")]);

    for output in &outputs {
        assert!(output.contains("vol-"), "nothing to search in: {output}");
    }
    for summary in &summaries {
        assert!(summary.contains("unread-message"), "nothing to search in: {summary}");
    }
    for output in outputs.iter().chain(&summaries) {
        assert!(!output.contains("PLANTED"), "{output}");
    }
}
