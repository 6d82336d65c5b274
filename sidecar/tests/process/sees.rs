//! Findings, from the socket to the API. The rules' many cases are in the observer's unit tests.

use std::sync::atomic::{AtomicU32, Ordering};

use mountguard_proto::v1::{self, Severity};
use rustix::process::Signal;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::support::{
    Pod,
    client::{Call, Client},
    csi,
    driver::{Driver, Request, fail, hang},
    eventually,
    sidecar::Sidecar,
    until,
};

const LUN: (&str, &str) = ("LUN", "0");

#[tokio::test]
async fn reuse_and_conflict_are_found_on_both_sides_for_paths_and_luns() {
    type Side = (fn(&str, (&str, &str)) -> Call, fn(&str) -> Call, v1::Side);
    let sides: [Side; 2] = [
        (csi::attach, csi::detach, v1::Side::Controller),
        (csi::stage, csi::unstage, v1::Side::Node),
    ];
    let names = [
        (("devicePath", "/dev/sdf"), ("devicePath", "sdf"), "/dev/sdf"),
        (("LUN", "3"), ("LUN", "03"), "LUN 3"),
    ];
    for (take, release, side) in sides {
        for (name, respelt, shown) in names {
            let (_pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
            for call in [take("vol-a", name), release("vol-a"), take("vol-b", respelt)] {
                client.succeed(call).await;
            }
            let reuse = sidecar.raises("device-name-reused", Severity::Info).await;
            assert_eq!(reuse.volume_ids, ["vol-b", "vol-a"]);
            assert_eq!(reuse.device_name, shown);

            client.succeed(take("vol-c", name)).await;
            let conflict = sidecar.raises("device-name-conflict", Severity::Warning).await;
            sidecar.logged(&[("message", "finding"), ("kind", "device-name-conflict")]).await;
            let listed = sidecar.api().await.list_devices(v1::ListDevicesRequest::default()).await;
            let [device] = &listed.unwrap().into_inner().devices[..] else { panic!("one name") };
            assert_eq!((&*device.name, device.side()), (shown, side));
            assert_eq!(device.holder.as_ref().unwrap().volume_id, "vol-c");
            assert_eq!(device.conflicting_holders[0].volume_id, "vol-b");
            assert_eq!(device.earlier_holders[0].volume_id, "vol-a");

            client.succeed(release("vol-b")).await;
            sidecar.clears(&conflict).await;
        }
    }
}

#[tokio::test]
async fn sdb_is_xvdb_only_on_a_node_that_runs_on_xen() {
    for (hypervisor, conflicts) in [(None, 0), (Some("xen\n"), 1)] {
        let pod = Pod::new();
        hypervisor.inspect(|name| pod.write("sys/hypervisor/type", name));
        let _driver = Driver::start(&pod.private(), csi::obliging);
        let sidecar = Sidecar::start(&pod, &[]);
        let client = Client::once_listening(&pod.public()).await;
        // So that the volumes are not found to be unmounted.
        pod.mount(&[(1, "vol-a"), (2, "vol-b")]);
        for take in [csi::attach, csi::stage] {
            client.succeed(take("vol-a", ("devicePath", "/dev/xvdb"))).await;
            client.succeed(take("vol-b", ("devicePath", "/dev/sdb"))).await;
        }
        sidecar.calls(4).await;
        let raised = sidecar.metric(r#"findings_total{kind="device-name-conflict"}"#).await;
        assert_eq!(raised, Some(conflicts), "{hypervisor:?}");
    }
}

#[tokio::test]
async fn the_wrong_disk_is_critical_and_becomes_a_stale_mount_if_it_stays() {
    let (pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    pod.attach(0, "vol-a");
    pod.mount(&[(0, "vol-a"), (0, "vol-b")]);
    client.succeed(csi::stage("vol-a", LUN)).await;
    client.succeed(csi::stage("vol-b", LUN)).await;

    let wrong = sidecar.raises("wrong-device", Severity::Critical).await;
    assert_eq!(wrong.volume_ids, ["vol-b", "vol-a"]);
    sidecar.raises("device-shared", Severity::Critical).await;
    sidecar.raises("device-name-conflict", Severity::Critical).await;
    let series = r#"findings_active{kind="wrong-device",severity="critical"}"#;
    assert_eq!(sidecar.metric(series).await, Some(1));

    client.succeed(csi::unstage("vol-b")).await;
    sidecar.raises("stale-mount", Severity::Warning).await;
    pod.mount(&[(0, "vol-a")]);
    until("all to clear", async || sidecar.findings().await.iter().all(|it| !it.active)).await;
}

#[tokio::test]
async fn a_provisioner_that_never_answers_is_named_as_the_cause_of_later_refusals() {
    let attempts = AtomicU32::new(0);
    let script = move |request: &Request| match attempts.fetch_add(1, Ordering::Relaxed) {
        0 => hang(),
        1 => fail(Code::Aborted, "An operation with the given Volume pvc-1 already exists"),
        _ => csi::obliging(request),
    };
    let flags = ["--hung-after", "1h", "--hung-after", "CreateVolume=50ms", "--slow-after", "50ms"];
    let (_pod, driver, sidecar, client) = Pod::running(&flags, script).await;

    let first = client.begin(csi::create("pvc-1")).await;
    driver.has_received(1).await;
    let hung = sidecar.raises("call-hung", Severity::Warning).await;
    assert!(hung.summary.starts_with("CreateVolume for claim shop/data"), "{}", hung.summary);
    first.cancel();
    sidecar.logged(&[("message", "slow call"), ("claim", "shop/data")]).await;

    assert_eq!(client.call(csi::create("pvc-1")).await.code(), Some(Code::Aborted));
    assert_eq!(sidecar.calls(2).await[1].blocked_by_call_id, hung.call.as_ref().unwrap().id);
    assert_eq!(sidecar.raises("call-hung", Severity::Warning).await.id, hung.id);

    client.succeed(csi::create("pvc-1")).await;
    sidecar.clears(&hung).await;
    let request = v1::GetVolumeRequest { volume_id: "vol-1".into(), ..Default::default() };
    let volume = sidecar.api().await.get_volume(request).await.unwrap().into_inner();
    let [step] = &volume.timeline[..] else { panic!("one wait: {volume:?}") };
    assert_eq!((step.attempts, &*step.first_error_code, &*step.code), (3, "Canceled", "OK"));
}

#[tokio::test]
async fn an_exhausted_node_is_not_serving_until_it_recovers() {
    let (pod, _driver, sidecar, _) = Pod::running(&[], csi::obliging).await;
    pod.write("proc/sys/fs/file-nr", "100000\t0\t100000\n");
    let finding = sidecar.raises("node-exhausted", Severity::Warning).await;
    assert_eq!(sidecar.health("node").await, Ok(ServingStatus::NotServing));
    assert_eq!(sidecar.health("").await, Ok(ServingStatus::Serving));
    assert_eq!(sidecar.metric(r#"node_exhausted{resource="file-handles"}"#).await, Some(1));

    pod.write("proc/sys/fs/file-nr", "100\t0\t100000\n");
    sidecar.clears(&finding).await;
    assert_eq!(sidecar.health("node").await, Ok(ServingStatus::Serving));
}

#[tokio::test]
async fn after_sigkill_the_ledger_still_knows_who_holds_a_name() {
    let (pod, _driver, mut sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(csi::attach("vol-a", LUN)).await;
    until("the save", async || pod.read("state/state.json").contains("vol-a")).await;
    sidecar.signal(Signal::KILL);
    sidecar.exit().await;

    let sidecar = Sidecar::start(&pod, &[]);
    Client::once_listening(&pod.public()).await.succeed(csi::attach("vol-b", LUN)).await;
    let conflict = sidecar.raises("device-name-conflict", Severity::Warning).await;
    assert_eq!(conflict.volume_ids, ["vol-b", "vol-a"]);
}

#[tokio::test]
async fn a_damaged_state_file_is_set_aside_and_the_mount_table_fills_the_gap() {
    const DAMAGED: &str = r#"{"version":1,"driver":{"na"#;
    let pod = Pod::new();
    pod.write("state/state.json", DAMAGED);
    pod.attach(4, "vol-a");
    pod.mount(&[(4, "vol-a")]);
    let _driver = Driver::start(&pod.private(), csi::obliging);
    let sidecar = Sidecar::start(&pod, &[]);

    sidecar.logged(&[("level", "WARN"), ("kind", "state-file")]).await;
    assert_eq!(pod.read("state/state.json.damaged"), DAMAGED);
    let mut api = sidecar.api().await;
    let request = v1::GetVolumeRequest { volume_id: "vol-a".into(), ..Default::default() };
    let volume = eventually("adoption", async || api.get_volume(request.clone()).await.ok()).await;
    let volume = volume.into_inner();
    assert_eq!(volume.state(), v1::VolumeState::Staged);
    assert_eq!(
        (&*volume.mounts[0].kernel_device, &*volume.mounts[0].verification),
        ("loop4", "verified")
    );
}

#[tokio::test]
async fn a_thousand_clean_cycles_on_one_name_and_one_device_raise_nothing_but_reuse() {
    let (pod, _driver, sidecar, client) = Pod::running(&[], csi::obliging).await;
    client.succeed(csi::call("GetPluginInfo", &())).await;

    let raised = async |kind| sidecar.metric(&format!("findings_total{{kind=\"{kind}\"}}")).await;
    for cycle in 0..1000 {
        let volume = &*format!("vol-{cycle:017x}");
        pod.attach(0, volume);
        client.succeed(csi::attach(volume, LUN)).await;
        pod.mount(&[(0, volume)]);
        for call in [csi::stage(volume, LUN), csi::publish(volume), csi::unpublish(volume)] {
            client.succeed(call).await;
        }
        // Calls alone cannot raise most of the alarms, so some scans must meet a mount.
        if cycle % 100 == 50 {
            let request = v1::GetVolumeRequest { volume_id: volume.into(), ..Default::default() };
            until("a scan to verify the disk", async || {
                let volume = sidecar.api().await.get_volume(request.clone()).await;
                volume.is_ok_and(|it| {
                    it.get_ref().mounts.iter().any(|it| it.verification == "verified")
                })
            })
            .await;
        }
        pod.mount(&[]);
        client.succeed(csi::unstage(volume)).await;
        client.succeed(csi::detach(volume)).await;

        // The inbox holds 340 cycles, so an observer that gets no CPU still misses no call.
        if cycle % 200 == 199 {
            let reuses = async || raised("device-name-reused").await;
            until("each reuse on each side", async || reuses().await >= Some(2 * cycle)).await;
            assert_eq!(reuses().await, Some(2 * cycle));
        }
    }

    let detaches = r#"operations_seconds_count{driver_name="test.mountguard.io",method_name="/csi.v1.Controller/ControllerUnpublishVolume",grpc_status_code="OK"}"#;
    until("the last call", async || sidecar.metric(detaches).await == Some(1000)).await;
    for kind in
        ["device-name-conflict", "device-shared", "wrong-device", "stale-mount", "call-hung"]
    {
        assert_eq!(raised(kind).await, Some(0), "{kind}");
    }
    assert_eq!(sidecar.metric("mount_table_readable").await, Some(1));
}
