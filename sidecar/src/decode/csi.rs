//! Which fields of which CSI messages say what a call is about, and which are secret.

use std::collections::HashMap;

use mountguard_device::DeviceName;
use mountguard_proto::csi;
use prost::{DecodeError, Message};

use super::secrets::Secrets;
use crate::{
    call::{Claim, Reply, Subject},
    text::{Text, VolumeId, field},
};

type Map = HashMap<String, String>;
type Request = Result<(Subject, Secrets), DecodeError>;
pub(super) type ReadRequest = fn(&[u8]) -> Request;
pub(super) type ReadReply = fn(&[u8]) -> Result<Option<Reply>, DecodeError>;

/// `None` for a method whose secrets we would not recognise.
pub(super) fn request_reader(method: &str) -> Option<ReadRequest> {
    Some(match method {
        "Probe"
        | "GetPluginInfo"
        | "GetPluginCapabilities"
        | "ControllerGetCapabilities"
        | "NodeGetCapabilities"
        | "NodeGetInfo"
        | "ListVolumes" => |_| Ok(Default::default()),
        "CreateVolume" => create,
        "ControllerPublishVolume" => attach,
        "NodeStageVolume" => stage,
        "NodePublishVolume" => publish,
        "ControllerUnpublishVolume" => |bytes| {
            let r = csi::ControllerUnpublishVolumeRequest::decode(bytes)?;
            let subject = Subject { node: field(&r.node_id), ..about(&r.volume_id) };
            Ok((subject, Secrets::of(r.secrets)))
        },
        "NodeUnstageVolume" => |bytes| {
            let r = csi::NodeUnstageVolumeRequest::decode(bytes)?;
            let subject = Subject { path: path(&r.staging_target_path), ..about(&r.volume_id) };
            Ok((subject, Secrets::default()))
        },
        "NodeUnpublishVolume" => |bytes| {
            let r = csi::NodeUnpublishVolumeRequest::decode(bytes)?;
            Ok((at_target(&r.volume_id, &r.target_path), Secrets::default()))
        },
        // In both, the only field that we read is the volume's ID, and it comes first.
        "NodeGetVolumeStats" | "ControllerGetVolume" => |bytes| {
            let r = csi::NodeGetVolumeStatsRequest::decode(bytes)?;
            Ok((about(&r.volume_id), Secrets::default()))
        },
        "DeleteVolume" => |bytes| {
            let r = csi::DeleteVolumeRequest::decode(bytes)?;
            Ok((about(&r.volume_id), Secrets::of(r.secrets)))
        },
        "ControllerExpandVolume" => |bytes| {
            let r = csi::ControllerExpandVolumeRequest::decode(bytes)?;
            Ok((about(&r.volume_id), Secrets::of(r.secrets).and_flags(r.volume_capability)))
        },
        "NodeExpandVolume" => |bytes| {
            let r = csi::NodeExpandVolumeRequest::decode(bytes)?;
            Ok((about(&r.volume_id), Secrets::of(r.secrets).and_flags(r.volume_capability)))
        },
        "ControllerModifyVolume" => |bytes| {
            let r = csi::ControllerModifyVolumeRequest::decode(bytes)?;
            Ok((about(&r.volume_id), Secrets::of(r.secrets)))
        },
        "ValidateVolumeCapabilities" => |bytes| {
            let r = csi::ValidateVolumeCapabilitiesRequest::decode(bytes)?;
            let secrets = Secrets::of(r.secrets).and_flags(r.volume_capabilities);
            Ok((about(&r.volume_id), secrets.and_tokens(&r.volume_context)))
        },
        "GetCapacity" => |bytes| {
            let r = csi::GetCapacityRequest::decode(bytes)?;
            Ok((Subject::default(), Secrets::default().and_flags(r.volume_capabilities)))
        },
        "CreateSnapshot" => |bytes| {
            let r = csi::CreateSnapshotRequest::decode(bytes)?;
            Ok((about(&r.source_volume_id), Secrets::of(r.secrets)))
        },
        "DeleteSnapshot" => |bytes| {
            let r = csi::DeleteSnapshotRequest::decode(bytes)?;
            Ok((Subject::default(), Secrets::of(r.secrets)))
        },
        "ListSnapshots" => |bytes| {
            let r = csi::ListSnapshotsRequest::decode(bytes)?;
            Ok((Subject::default(), Secrets::of(r.secrets)))
        },
        _ => return None,
    })
}

pub(super) fn reply_reader(method: &str) -> Option<ReadReply> {
    Some(match method {
        "CreateVolume" => |bytes| {
            let volume = csi::CreateVolumeResponse::decode(bytes)?.volume;
            Ok(volume.and_then(|volume| VolumeId::new(&volume.volume_id)).map(Reply::Created))
        },
        "ControllerPublishVolume" => |bytes| {
            let r = csi::ControllerPublishVolumeResponse::decode(bytes)?;
            Ok(device_name(&r.publish_context).map(Reply::Attached))
        },
        "GetPluginInfo" => |bytes| Ok(plugin(&csi::GetPluginInfoResponse::decode(bytes)?)),
        "NodeGetInfo" => {
            |bytes| Ok(field(&csi::NodeGetInfoResponse::decode(bytes)?.node_id).map(Reply::Node))
        }
        _ => return None,
    })
}

fn plugin(info: &csi::GetPluginInfoResponse) -> Option<Reply> {
    Some(Reply::Plugin { name: field(&info.name)?, version: field(&info.vendor_version) })
}

fn create(bytes: &[u8]) -> Request {
    let r = csi::CreateVolumeRequest::decode(bytes)?;
    let parameter = |key| field(r.parameters.get(key)?);
    let claim = parameter("csi.storage.k8s.io/pvc/namespace")
        .zip(parameter("csi.storage.k8s.io/pvc/name"))
        .map(|(namespace, name)| Claim { namespace, name });
    let subject = Subject { volume_name: field(&r.name), claim, ..Subject::default() };
    Ok((subject, Secrets::of(r.secrets).and_flags(r.volume_capabilities)))
}

fn attach(bytes: &[u8]) -> Request {
    let r = csi::ControllerPublishVolumeRequest::decode(bytes)?;
    let subject = Subject { node: field(&r.node_id), ..about(&r.volume_id) };
    let secrets = Secrets::of(r.secrets).and_flags(r.volume_capability);
    Ok((subject, secrets.and_tokens(&r.volume_context)))
}

fn stage(bytes: &[u8]) -> Request {
    let r = csi::NodeStageVolumeRequest::decode(bytes)?;
    let subject = Subject { path: path(&r.staging_target_path), ..about(&r.volume_id) };
    let secrets = Secrets::of(r.secrets).and_flags(r.volume_capability);
    Ok((attached_as(subject, &r.publish_context), secrets.and_tokens(&r.volume_context)))
}

fn publish(bytes: &[u8]) -> Request {
    let r = csi::NodePublishVolumeRequest::decode(bytes)?;
    let ephemeral =
        r.volume_context.get("csi.storage.k8s.io/ephemeral").is_some_and(|value| value == "true");
    let subject = Subject { ephemeral, ..at_target(&r.volume_id, &r.target_path) };
    let secrets = Secrets::of(r.secrets).and_flags(r.volume_capability);
    Ok((attached_as(subject, &r.publish_context), secrets.and_tokens(&r.volume_context)))
}

fn about(volume: &str) -> Subject {
    Subject { volume: VolumeId::new(volume), ..Subject::default() }
}

fn attached_as(subject: Subject, publish_context: &Map) -> Subject {
    let disk = publish_context.get("volumeID").and_then(|id| VolumeId::new(id));
    Subject { device_name: device_name(publish_context), disk, ..subject }
}

fn device_name(publish_context: &Map) -> Option<DeviceName> {
    DeviceName::from_publish_context(|key| publish_context.get(key).map(String::as_str))
}

/// The kubelet's target paths are the only place where a pod is named.
fn at_target(volume: &str, target: &str) -> Subject {
    let from_end: Vec<_> = target.trim_end_matches('/').rsplit('/').take(6).collect();
    let (pod_uid, volume_name) = match from_end[..] {
        ["mount", name, "kubernetes.io~csi", "volumes", pod, "pods"]
        | [pod, name, "publish", "volumeDevices", ..] => (field(pod), field(name)),
        _ => (None, None),
    };
    Subject { pod_uid, volume_name, path: path(target), ..about(volume) }
}

/// Spelled as the mount table would.
fn path(path: &str) -> Option<Text> {
    field(path.trim_end_matches('/'))
}
