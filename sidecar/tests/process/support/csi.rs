//! The calls that the kubelet and the CSI sidecars make, and a driver that grants them all.

use std::collections::HashMap;

use mountguard_proto::csi;
use prost::Message;
use sha2::{Digest, Sha256};

use super::{
    client::Call,
    driver::{Request, Step, reply},
};

pub(crate) const DRIVER: &str = "test.mountguard.io";
pub(crate) const NODE: &str = "node-1";
pub(crate) const POD: &str = "0f2c6f0e-7d1b-4c53-9d57-6b1f3a8e2c44";

/// Attaches each volume under the name that its `volume_context` asks for.
pub(crate) fn obliging(request: &Request) -> Vec<Step> {
    match request.method() {
        "GetPluginInfo" => {
            reply(&csi::GetPluginInfoResponse { name: DRIVER.into(), vendor_version: "1.0".into() })
        }
        "NodeGetInfo" => reply(&csi::NodeGetInfoResponse { node_id: NODE.into() }),
        "CreateVolume" => {
            let volume_id =
                request.message::<csi::CreateVolumeRequest>().name.replace("pvc", "vol");
            let volume = Some(csi::create_volume_response::Volume { volume_id });
            reply(&csi::CreateVolumeResponse { volume })
        }
        "ControllerPublishVolume" => reply(&csi::ControllerPublishVolumeResponse {
            publish_context: request
                .message::<csi::ControllerPublishVolumeRequest>()
                .volume_context,
        }),
        _ => reply(&()),
    }
}

pub(crate) fn call(method: &str, message: &impl Message) -> Call {
    let service = match method {
        "Probe" | "GetPluginInfo" => "Identity",
        _ if method.starts_with("Node") => "Node",
        _ => "Controller",
    };
    Call::new(&format!("/csi.v1.{service}/{method}"), &message.encode_to_vec())
}

pub(crate) fn map(pairs: &[(&str, &str)]) -> HashMap<String, String> {
    pairs.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect()
}

pub(crate) fn staging_path(volume: &str) -> String {
    let hash = Sha256::digest(volume);
    format!("/var/lib/kubelet/plugins/kubernetes.io/csi/{DRIVER}/{hash:x}/globalmount")
}

fn target_path(volume: &str) -> String {
    let name = volume.replace("vol", "pvc");
    format!("/var/lib/kubelet/pods/{POD}/volumes/kubernetes.io~csi/{name}/mount")
}

pub(crate) fn probe() -> Call {
    call("Probe", &())
}

pub(crate) fn create(name: &str) -> Call {
    let parameters = map(&[
        ("csi.storage.k8s.io/pvc/namespace", "shop"),
        ("csi.storage.k8s.io/pvc/name", "data"),
    ]);
    let request = csi::CreateVolumeRequest { name: name.into(), parameters, ..Default::default() };
    call("CreateVolume", &request)
}

pub(crate) fn attach(volume: &str, name: (&str, &str)) -> Call {
    let request = csi::ControllerPublishVolumeRequest {
        volume_id: volume.into(),
        node_id: NODE.into(),
        volume_context: map(&[name]),
        ..Default::default()
    };
    call("ControllerPublishVolume", &request)
}

pub(crate) fn detach(volume: &str) -> Call {
    let request = csi::ControllerUnpublishVolumeRequest {
        volume_id: volume.into(),
        node_id: NODE.into(),
        ..Default::default()
    };
    call("ControllerUnpublishVolume", &request)
}

pub(crate) fn stage(volume: &str, name: (&str, &str)) -> Call {
    let request = csi::NodeStageVolumeRequest {
        volume_id: volume.into(),
        publish_context: map(&[name]),
        staging_target_path: staging_path(volume),
        ..Default::default()
    };
    call("NodeStageVolume", &request)
}

pub(crate) fn unstage(volume: &str) -> Call {
    let (volume_id, staging_target_path) = (volume.into(), staging_path(volume));
    call("NodeUnstageVolume", &csi::NodeUnstageVolumeRequest { volume_id, staging_target_path })
}

pub(crate) fn publish(volume: &str) -> Call {
    let (volume_id, target_path) = (volume.into(), target_path(volume));
    let request = csi::NodePublishVolumeRequest { volume_id, target_path, ..Default::default() };
    call("NodePublishVolume", &request)
}

pub(crate) fn unpublish(volume: &str) -> Call {
    let (volume_id, target_path) = (volume.into(), target_path(volume));
    call("NodeUnpublishVolume", &csi::NodeUnpublishVolumeRequest { volume_id, target_path })
}
